"""Finding the files that `--input` patterns name.

The client finds any number, anywhere. The daemon uses the same code under a `ReadGuard`: it answers small
jobs itself, and leaves the rest to the client.

The walk is our own so that the guard can bound it, and because neither library treats links as bash does:
`glob` goes round their loops, and `wcmatch` either does that or leaves out linked folders.
"""

import errno
import os
import stat
import time

from waypost.protocol.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

MAX_SERVED_ENTRIES = 500
MAX_SERVED_BYTES = 2**20
# Both change on their own, so a folder that holds them would never count as unchanged.
BOOKKEEPING = frozenset({".git", ".waypost"})
LEADS_NOWHERE = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP})
# What bash understands between brackets and `fnmatch` does not.
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": '#-/:-@[-`{-~!"',
    "space": " \t-\r",
    "upper": "A-Z",
    "word": "a-zA-Z0-9_",
    "xdigit": "0-9a-fA-F",
}

FileStats = dict[str, os.stat_result]


class Found:
    """What a search saw, under absolute paths. `folders` are those that stand for every file below them."""

    def __init__(self, began_ns: int, files: FileStats | None = None) -> None:
        self.began_ns = began_ns
        self.files = files or {}
        self.folders: FileStats = {}


class BadInput(UsageError):
    kind = "bad_input"


class NeedsClient(Exception):
    """The job is too large for the daemon, or may lead out of its project."""


class ReadGuard:
    """Keeps the daemon to a few milliseconds of reading inside its project.

    Raises NeedsClient beyond that.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._entries_left = MAX_SERVED_ENTRIES
        self._bytes_left = MAX_SERVED_BYTES
        self._visited = {root}

    def visit(self, path: str) -> None:
        """Call this before looking at a path. It refuses links, since they could lead anywhere."""
        if path not in self._visited:
            if not f"{os.path.normpath(path)}/".startswith(f"{self._root}/"):
                raise NeedsClient
            self.spend(entries=1)
            self.visit(os.path.dirname(path))
            if os.path.islink(path):
                raise NeedsClient
            self._visited.add(path)

    def spend(self, *, entries: int = 0, size_bytes: int = 0) -> None:
        self._entries_left -= entries
        self._bytes_left -= size_bytes
        if self._entries_left < 0 or self._bytes_left < 0:
            raise NeedsClient


def find_inputs(patterns: "Iterable[str]", cwd: str, guard: ReadGuard | None = None) -> Found:
    """Raises BadInput for a pattern that yields no file."""
    search = _Search(guard)
    for pattern in patterns:
        matched_before = search.matched
        search.add_pattern(pattern, cwd)
        if search.matched == matched_before:
            raise BadInput(
                f"the input {pattern[:200]!r} matches no file",
                hint="correct --input; it is relative to the working directory",
            )
    return search.found


def find_all(folder: str) -> Found:
    """Every file below a folder, of which there may be none. Raises BadInput if one cannot be read."""
    search = _Search(None)
    search.add_pattern(".", folder)
    return search.found


def unreadable(path: str, error: OSError) -> BadInput:
    return BadInput(
        f"cannot read the input {path!r}: {error.strerror}", hint="make it readable, or take it off --input"
    )


class _Search:
    def __init__(self, guard: ReadGuard | None) -> None:
        self.found = Found(time.time_ns())
        self.matched = 0
        self._guard = guard

    def add_pattern(self, pattern: str, cwd: str) -> None:
        start = "/" if pattern.startswith("/") else cwd
        parts = [part for part in pattern.split("/") if part not in ("", ".")]
        literal = f"{start.rstrip('/')}/{'/'.join(parts)}" if parts else start
        try:
            # A file that is really called `[id].tsx` is not a pattern.
            if pattern and not self._add(literal) and _has_wildcard(pattern):
                for path in self._matches(start, parts):
                    self._add(path)
        except OSError as error:
            raise unreadable(error.filename, error) from None

    def _add(self, path: str, above: tuple[tuple[int, int], ...] = ()) -> bool:
        """Add a file, or all below a folder; False if there is none. It follows links, not loops."""
        if self._guard:
            self._guard.visit(path)
        try:
            status = os.stat(path)
        except OSError as error:
            if error.errno not in LEADS_NOWHERE:
                raise
            return False
        if "/.." in path:
            path = _without_dots(path)
        if stat.S_ISREG(status.st_mode):
            self.found.files[path] = status
            self.matched += 1
        elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in above:
            self.found.folders[path] = status
            above = (*above, (status.st_dev, status.st_ino))
            for entry in self._entries(path):
                self._add(entry.path, above)
        return True

    def _matches(self, folder: str, parts: list[str]) -> "Iterator[str]":
        """As in bash with globstar: wildcards pass over hidden names, and `**` may end at a link."""
        if not parts:
            yield folder
            return
        part, rest = parts[0], parts[1:]
        if not _has_wildcard(part):
            yield from self._matches(os.path.join(folder, part), rest)
        elif part == "**":
            yield from self._matches(folder, rest or ["*"])
            for entry in self._entries(folder) if rest else ():
                if entry.name.startswith("."):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield from self._matches(entry.path, parts)
                elif entry.is_symlink():
                    yield from self._matches(entry.path, rest)
        else:
            from fnmatch import filter as fitting  # It loads `re`, which plain paths can do without.

            entries = self._entries(folder)
            paths = {each.name: each.path for each in entries if part[0] == "." or each.name[0] != "."}
            for name in {*fitting(paths, _for_fnmatch(part)), *paths.keys() & {part}}:
                yield from self._matches(paths[name], rest)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        if self._guard:
            self._guard.visit(folder)
        entries = []
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    if self._guard:
                        self._guard.spend(entries=1)
                    if entry.name not in BOOKKEEPING:
                        entries.append(entry)
        except OSError as error:
            if error.errno not in LEADS_NOWHERE:
                raise
        return entries


def _has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def _for_fnmatch(part: str) -> str:
    for name, members in _CLASSES.items():
        part = part.replace(f"[:{name}:]", members)
    return part.replace("[^", "[!")


def _without_dots(path: str) -> str:
    """Resolve `..` as the kernel does, which after a link is not what the text suggests."""
    before, dots, after = f"{path}/".rpartition("/../")
    return os.path.normpath(os.path.join(os.path.realpath(before + dots), after)) if dots else path
