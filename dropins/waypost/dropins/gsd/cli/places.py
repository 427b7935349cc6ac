"""Which config.json a GSD command line means. Each tool's own search is followed, as they differ."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from waypost.dropins.gsd import sessions
from waypost.dropins.gsd.cli.words import Misuse, Words
from waypost.protocol.address import common_git_folder, find_checkout, linked_git_folder
from waypost.protocol.cli.grammar import Handover, Invocation
from waypost.protocol.errors import UsageError
from waypost.protocol.formats import jsonedit
from waypost.protocol.messages.gsd import PLANNING

_MAX_CLIMB = 10


class Place(NamedTuple):
    """Folders relative to the checkout. A key that the first one's config lacks is read from the second."""

    folder: str
    inherit_from: str | None


def find_planning(cli: Invocation, words: Words, start: str) -> str:
    """The path of `.planning` for a caller in `start`. It need not exist."""
    if not os.path.isdir(start):
        raise Misuse(f"Invalid --cwd: {start}")
    start = os.path.realpath(start)
    if not words.sdk and not _has_planning(start):
        start = _main_worktree(start) or start
    planning = os.path.join(start if _has_planning(start) else _climb(cli, start), PLANNING)
    # Worktrees may share one `.planning` by a link. Other links are not followed out of the project:
    # otherwise a cloned repository could make Waypost change another program's config.json.
    real = os.path.realpath(planning)
    return real if os.path.basename(real) == PLANNING else planning


def project_root(cli: Invocation, planning: str) -> str:
    """The checkout that holds `.planning`. A `.waypost` beside a nested one would split the project."""
    if cli.project is not None:
        named = find_checkout(cli.cwd, cli.project)
        if planning == os.path.join(named, PLANNING):
            return named
    return find_checkout(os.path.dirname(planning), env=cli.env)


def locate(cli: Invocation, words: Words, planning: str) -> Place:
    """Where in `.planning` the caller's config.json lies, given its workstream and GSD_PROJECT."""
    workstream = words.value("--ws") or cli.env.get("GSD_WORKSTREAM", "").strip()
    if workstream == "." and words.command == "yolo-state":
        workstream = ""
    elif not workstream:
        workstream = _stored_workstream(cli, words, planning)
    elif not _is_workstream_name(workstream):
        raise Misuse("Invalid workstream name: must be alphanumeric, hyphens, underscores, or dots")
    project = "" if words.sdk and workstream else cli.env.get("GSD_PROJECT", "")
    if any(part in project for part in ("/", "\\", "..")):
        raise Misuse(f"GSD_PROJECT contains invalid path characters: {project}")
    below = ("workstreams", workstream) if workstream else ()
    folder = os.path.relpath(os.path.join(planning, project, *below), cli.checkout)
    inherits = workstream and words.command == "config-get" and _follows_core(cli, words)
    return Place(folder, os.path.relpath(planning, cli.checkout) if inherits else None)


def _follows_core(cli: Invocation, words: Words) -> bool:
    return not words.sdk and sessions.is_core(_describe_session(cli))


def _has_planning(folder: str) -> bool:
    return os.path.isdir(f"{folder}/{PLANNING}")


def _upward(folder: str) -> list[str]:
    folders = [folder]
    while folders[-1] != "/":
        folders.append(os.path.dirname(folders[-1]))
    return folders


def _main_worktree(start: str) -> str | None:
    """The main worktree, if `start` lies in a linked one."""
    top = next((folder for folder in _upward(start) if os.path.exists(f"{folder}/.git")), None)
    own = None if top is None else linked_git_folder(top)
    if own is None or (common := common_git_folder(own)) == own:  # A submodule has no common folder.
        return None
    return os.path.dirname(common)


def _climb(cli: Invocation, start: str) -> str:
    """The nearest parent whose `.planning` GSD would use, or else `start`."""
    home = os.path.realpath(cli.env.get("HOME") or "/")
    folders = _upward(start)[: _MAX_CLIMB + 1]
    for depth, parent in enumerate(folders[1:], 1):
        if parent == home:
            break
        if _has_planning(parent) and (
            any(os.path.exists(f"{folder}/.git") for folder in folders[: depth + 1])
            or _lists_sub_repo(cli, parent, os.path.basename(folders[depth - 1]))
        ):
            return parent
    return start


def _lists_sub_repo(cli: Invocation, parent: str, child: str) -> bool:
    path = f"{parent}/{PLANNING}/config.json"
    if not os.path.isfile(path):
        return False
    with suppress(UsageError, ValueError):
        config = jsonedit.loads(os.fsdecode(cli.read_file(path)))
        lists = (jsonedit.lookup(config, path) for path in (["sub_repos"], ["planning", "sub_repos"]))
        return child in next((each for each in lists if isinstance(each, list)), [])
    return False


def _is_workstream_name(name: str) -> bool:
    return ".." not in name and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name) is not None


def _stored_workstream(cli: Invocation, words: Words, planning: str) -> str:
    """The active workstream, from the session's pointer or the project's.

    gsd-sdk reads only the project's. In a session without a pointer, GSD Core falls back on the project's,
    and the older gsd-tools does not.
    """
    if not os.path.isdir(f"{planning}/workstreams"):
        return ""
    description = "" if words.sdk else _describe_session(cli)
    has_session = sessions.has_session(description)
    name = sessions.workstream_in(description, planning) if has_session else ""
    if not name and (not has_session or sessions.is_core(description)):
        name = sessions.read_pointer(f"{planning}/active-workstream")
    return name if _is_workstream_name(name) and os.path.isdir(f"{planning}/workstreams/{name}") else ""


def _describe_session(cli: Invocation) -> str:
    if not cli.served:
        return sessions.describe(cli.env)
    if sessions.POINTERS not in cli.env:
        raise Handover
    return cli.env[sessions.POINTERS]
