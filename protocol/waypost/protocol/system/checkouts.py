"""The checkouts of a repository, read from git's own files."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, count

from waypost.protocol.address import (
    STATE_FOLDER,
    common_git_folder,
    find_checkout,
    is_same_folder,
    linked_git_folder,
    project_key,
    read_git_file,
    root_of,
)
from waypost.protocol.errors import UsageError
from waypost.protocol.system import durable

_BRANCH_PREFIX = "ref: refs/heads/"
_NAME_FILE = "waypost-name"  # In git's record of a worktree, which follows it when it is moved.
_USED_NAMES = "waypost-names"  # In the repository's git folder. It has an empty file for each name in use.


def checkout_name(root: str, checkout: str) -> str:
    """How records name a checkout. It is relative, so that it stays right when the project is moved."""
    return "" if is_same_folder(checkout, root) else os.path.relpath(checkout, root)


def lasting_name(root: str, checkout: str) -> str:
    """Return the name that the look-up uses. It stays the same when a worktree that has work is moved.

    A name is never used twice, so a worktree at the path of a moved or removed one gets a number too.
    """
    name = checkout_name(root, checkout)
    if not name or (record := linked_git_folder(checkout)) is None:
        return name
    if kept := read_git_file(f"{record}/{_NAME_FILE}"):
        return kept
    names = chain([name], (f"{name}+{number}" for number in count(2)))
    return next(each for each in names if not os.path.lexists(_sign_of_use(record, each)))


def _sign_of_use(record: str, name: str) -> str:
    return f"{common_git_folder(record)}/{_USED_NAMES}/{project_key(name)}"


def keep_name(checkout: str, name: str) -> None:
    """Record the worktree's name in git's folder. If a sandbox forbids that, it stays known by its path."""
    record = linked_git_folder(checkout) if name else None
    if record and not read_git_file(f"{record}/{_NAME_FILE}"):
        with suppress(OSError):
            durable.replace(f"{record}/{_NAME_FILE}", os.fsencode(name), 0o644)
            durable.replace(_sign_of_use(record, name), b"", 0o644)


def checkout_path(root: str, name: str) -> str:
    return os.path.normpath(os.path.join(root, name))


def place_cells(checkout: str, branch: str) -> tuple[str, ...]:
    """Return the checkout and branch cells for a row of plain output. The main checkout has none."""
    return (checkout, branch) if checkout else ()


def belongs(root: str, checkout: str) -> bool:
    """Whether a real path is the root or one of its worktrees, as git's files on both sides confirm."""
    if "\0" in checkout or checkout != os.path.realpath(checkout):
        return False
    if is_same_folder(checkout, root):
        return True
    own = linked_git_folder(checkout)
    if own is None or not is_same_folder(root_of(checkout, own), root):
        return False
    if is_same_folder(own, root):  # Git keeps no record of a checkout made with --separate-git-dir.
        return "bare = true" not in read_git_file(f"{own}/config")
    is_registered = os.path.dirname(own) == f"{common_git_folder(own)}/worktrees"
    return is_registered and is_same_folder(os.path.dirname(_recorded_link(own)), checkout)


def check_belongs(root: str, checkout: str) -> str:
    if not belongs(root, checkout):
        raise UsageError(
            f"{checkout[:500]} is not on record as a worktree of the repository at {root}",
            hint=f"if it was moved: git -C {shlex.quote(checkout[:500])} worktree repair; "
            "in place of a copy, make one with `git worktree add`",
        )
    return checkout


def _recorded_link(own: str) -> str:
    """The path of the `.git` file of the worktree that has this record."""
    return os.path.join(own, read_git_file(f"{own}/gitdir").rstrip("\r\n"))


def _worktree_records(root: str) -> list[str]:
    git_folder = linked_git_folder(root) or (
        f"{root}/.git" if os.path.isdir(f"{root}/.git/objects") else root
    )
    with suppress(OSError):
        return [f"{git_folder}/worktrees/{name}" for name in sorted(os.listdir(f"{git_folder}/worktrees"))]
    return []


def worktrees(root: str, wanted: Callable[[str], bool]) -> list[str]:
    """The repository's linked worktrees that still exist, and are `wanted`."""
    recorded = (os.path.dirname(os.path.realpath(_recorded_link(each))) for each in _worktree_records(root))
    return [each for each in recorded if wanted(each) and belongs(root, each)]


def checkout_holding(root: str, path: str, likely: str) -> str:
    """The checkout that an absolute path lies in, else the root. `likely` is one that is known to belong."""
    path = os.path.normpath(path)
    for known in (likely, root):
        if path.startswith(f"{known}/"):
            return known
    return next(iter(worktrees(root, lambda each: path.startswith(f"{each}/"))), root)


def has_own_store(worktree: str) -> bool:
    return os.path.isdir(f"{worktree}/{STATE_FOLDER}")


def other_stores(root: str, shown: str | None = None) -> list[str]:
    """Return a note on each worktree that has a store of its own, except the worktree `shown`."""
    return [
        f"a worktree also has a store of its own: waypost list -C {shlex.quote(each)}"
        for each in worktrees(root, has_own_store)
        if each != shown
    ]


def superprojects(checkout: str) -> Iterator[str]:
    """The checkouts around a submodule, from the nearest outward."""
    while (outer := find_checkout(os.path.dirname(checkout))) != checkout:
        if not os.path.isfile(f"{outer}/.gitmodules"):
            return
        yield (checkout := outer)


def branch_of(checkout: str) -> str:
    """Return the branch. It is empty outside git, with a detached HEAD, and in a reftable repository."""
    head = read_git_file(f"{linked_git_folder(checkout) or f'{checkout}/.git'}/HEAD").strip()
    branch = head.removeprefix(_BRANCH_PREFIX)
    return branch if branch not in (head, ".invalid") and branch.isprintable() else ""
