"""The digest of the files that a check covers. Only a client can work it out, since it takes git.

A checkout's digest is that of the index which `git add --all` would make, so a commit does not change it.
Git has the ids of the unchanged files already, and only the others are read. Nothing is written to `.git`.
"""

import os
import stat
import time

from waypost.client.transport.git import Git
from waypost.protocol.address import is_git_checkout, linked_git_folder
from waypost.protocol.errors import Unavailable
from waypost.protocol.system.contents.cache import cache_path, save_cache
from waypost.protocol.system.contents.fingerprint import fingerprint, new_hash, stamp_of
from waypost.protocol.system.contents.inputs import BadInput, FileStats, Found, find_all, find_inputs

TYPE_CHECKING = False  # `check` loads this module.
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any

_STATUS = (
    "status",
    "--porcelain",
    "-z",
    "--untracked-files=all",
    "--no-renames",
    "--ignore-submodules=all",
    ".",
)
# `git status` vouches for files and links, but not for submodules, conflicts, or entries marked as skipped.
_VOUCHED = (b"H 10", b"H 12")
_PATHS_PER_CALL = 500


def _ask(folder: str, *words: str) -> bytes:
    with Git(folder, *words) as git:
        return git.output()


def _ignored(folder: str, paths: "Iterable[str]") -> set[str]:
    """Those of the paths that git ignores. There are none outside a repository."""
    try:
        with Git(folder, "check-ignore", "--stdin", "-z") as git:
            return set(os.fsdecode(git.finish(os.fsencode("\0".join(paths)))[1]).split("\0"))
    except Unavailable:
        return set()


def _is_in_git(folder: str) -> bool:
    if os.path.lexists(f"{folder}/.git"):
        return True
    try:
        with Git(folder, "check-ignore", ".") as git:
            status, ignored, _ = git.finish()
    except Unavailable:
        return False
    return status in (0, 1) and not ignored  # It is a folder of a repository that does not ignore it.


def _place(folder: str) -> tuple[bytes, str, list[str]]:
    """Return the folder's path within its repository, the index's path, and git's options for the two."""
    if is_git_checkout(folder):
        return b"", f"{linked_git_folder(folder) or f'{folder}/.git'}/index", ["--work-tree=."]
    prefix, index, _ = _ask(folder, "rev-parse", "--show-prefix", "--git-path", "index").split(b"\n")
    return prefix, os.path.join(folder, os.fsdecode(index)), []


def _path_of(entry: bytes) -> bytes:
    return entry.partition(b"\t")[2]


def _stamp(path: str) -> bytes | None:
    try:
        return stamp_of(os.stat(path))
    except FileNotFoundError:
        return None


def _lstats(folder: str, names: "Iterable[bytes]") -> "Iterator[tuple[str, os.stat_result]]":
    for name in names:
        path = f"{folder}/{os.fsdecode(name)}"
        try:
            yield path, os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            continue


def _is_nested_repository(folder: str) -> bool:
    """A worktree that lies inside a checkout is somebody else's work, and no part of it."""
    is_worktree = os.path.basename(os.path.dirname(linked_git_folder(folder) or "")) == "worktrees"
    return os.path.lexists(f"{folder}/.git") and not is_worktree


def _listed_stats(folder: str) -> FileStats:
    """Every file of a folder that git knows, whether tracked or not, but for those that it ignores."""
    listed = _ask(folder, "ls-files", "--cached", "--others", "--exclude-standard", "-z")
    found: FileStats = {}
    for path, status in _lstats(folder, {name.rstrip(b"/") for name in listed.split(b"\0")[:-1]}):
        if not stat.S_ISDIR(status.st_mode):
            found[path] = status
        elif _is_nested_repository(path):
            found |= _listed_stats(path)
    return found


class _Repository:
    """One reading of a folder that git knows: its index, and the paths that may differ from it."""

    def __init__(self, root: str, folder: str) -> None:
        self._root, self._folder, self._algorithm = root, folder, ""
        prefix, index, options = _place(folder)
        while True:
            before = _stamp(index)
            with Git(folder, *options, *_STATUS) as status:
                listing = _ask(folder, *options, "ls-files", "--stage", "-v", "-z")
                self._entries = listing.split(b"\0")[:-1]  # While `git status` is still busy.
                unvouched = [each for each in self._entries if each[:4] not in _VOUCHED]
                changes = status.output().split(b"\0")[:-1]
            if _stamp(index) == before:  # Otherwise the two may have read different indexes.
                break
        start = 3 + len(prefix)
        self._suspects = {each[start:].rstrip(b"/") for each in changes if each[1:2] != b" "}
        for entry in unvouched:
            path = f"{folder}/{os.fsdecode(_path_of(entry))}"
            is_left_out = entry[:1] in b"Ss" and not os.path.lexists(path)  # By a sparse checkout.
            is_unfetched = entry[2:4] == b"16" and os.path.isdir(path) and not os.listdir(path)
            if not (is_left_out or is_unfetched):
                self._suspects.add(_path_of(entry))

    def digest(self) -> str:
        entries = self._edited_entries() if self._suspects else self._entries
        return new_hash(b"\0".join(entries)).hexdigest()

    def _edited_entries(self) -> list[bytes]:
        """The index's entries, with each suspect as it is now."""
        from bisect import bisect_left

        entries, fresh, start = [], self._fresh_entries(), 0
        for name in sorted(self._suspects):
            entries += self._entries[start : bisect_left(self._entries, name, key=_path_of)]
            start = bisect_left(self._entries, name + b"\1", key=_path_of)  # Past each of its stages.
            if entry := fresh.get(f"{self._folder}/{os.fsdecode(name)}"):
                entries.append(b"H %b 0\t%b" % (entry.encode(), name))
        return entries + self._entries[start:]

    def _fresh_entries(self) -> dict[str, str]:
        """The mode and the id of each suspect that exists."""
        fresh, regular = {}, Found(time.time_ns())
        for path, status in _lstats(self._folder, self._suspects):
            if stat.S_ISREG(status.st_mode):
                regular.files[path] = status
            elif stat.S_ISLNK(status.st_mode):
                fresh[path] = f"120000 {self._link_id(path)}"
            elif _is_nested_repository(path):
                fresh[path] = f"160000 {_Repository(self._root, path).digest()}"
        ids = _remembered(self._root, regular, self._folder, "", digest_of=_object_ids).split()
        for path, object_id in zip(sorted(regular.files), ids, strict=True):
            fresh[path] = f"{100755 if regular.files[path].st_mode & stat.S_IXUSR else 100644} {object_id}"
        return fresh

    def _link_id(self, path: str) -> str:
        import hashlib

        self._algorithm = self._algorithm or _ask(self._folder, "rev-parse", "--show-object-format").decode()
        target = os.fsencode(os.readlink(path))
        return hashlib.new(self._algorithm.strip(), b"blob %d\0%b" % (len(target), target)).hexdigest()


def _object_ids(files: FileStats, folder: str) -> str:
    """The ids that git would give the files, after its filters, in the order of their paths."""
    names = [path.removeprefix(f"{folder}/") for path in sorted(files)]
    batches = (names[start : start + _PATHS_PER_CALL] for start in range(0, len(names), _PATHS_PER_CALL))
    return "".join(_ask(folder, "hash-object", "--", *batch).decode() for batch in batches)


def _remembered(root: str, found: Found, base: str, key: str, **how: "Any") -> str:
    memo_path = cache_path(root, "content-" + new_hash(os.fsencode(f"{base}\0{key}")).hexdigest()[:32])
    result = fingerprint(found, base, memo_path, **how)
    if result.memo and found.files:
        save_cache(memo_path, result.memo)
    return result.digest


class Covered:
    """What `inputs` match from `cwd`, a folder of the checkout. No inputs stand for the whole checkout.

    Its methods raise BadInput for an input that matches no file, and Unavailable if git fails.
    """

    def __init__(self, root: str, checkout: str, inputs: "Sequence[str]" = (), cwd: str = ".") -> None:
        self._root, self.checkout, self._inputs, self._cwd = root, checkout, inputs, cwd

    def stats(self) -> Found:
        """Every file that is covered, for `touched`."""
        return self._stats(self._without_index())

    def digest(self) -> str:
        return self._digest(self._without_index())

    def stats_and_digest(self) -> tuple[Found, str]:
        """The stats are taken first, so that no edit falls between the two."""
        found = self._without_index()
        return self._stats(found), self._digest(found)

    def _stats(self, found: Found | None) -> Found:
        return Found(time.time_ns(), found.files if found else _listed_stats(self.checkout))

    def _digest(self, found: Found | None) -> str:
        if found is None:
            return _Repository(self._root, self.checkout).digest()
        return _remembered(self._root, found, self.checkout, "\0".join([self._cwd, *self._inputs]))

    def _without_index(self) -> Found | None:
        """The files that are covered, or None if they are a whole checkout that git knows."""
        if self._inputs:
            return self._named()
        return None if _is_in_git(self.checkout) else find_all(self.checkout)

    def _named(self) -> Found:
        """The inputs' files, without those that git ignores, unless an input matches no others."""
        found, inside = Found(time.time_ns()), f"{self.checkout}/"
        cwd = os.path.normpath(os.path.join(self.checkout, self._cwd))
        matches = [find_inputs([pattern], cwd).files for pattern in self._inputs]
        ignored = _ignored(
            self.checkout, (path for each in matches for path in each if path.startswith(inside))
        )
        for each in matches:
            found.files |= {path: each[path] for path in each.keys() - ignored} or each
        return found


def contents_asked(root: str, checkout: str, asked: "dict[str, dict[str, Any]]") -> dict[str, str]:
    """The answer to ContentNeeded. Inputs that are gone get a digest that no check can have passed on."""
    contents = {}
    for key, files in asked.items():
        try:
            contents[key] = Covered(root, checkout, files["inputs"], files["cwd"]).digest()
        except BadInput:
            contents[key] = ""
    return contents
