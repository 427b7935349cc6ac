"""Users' files, changed as part of a request: all of them or none, once, and durably.

A handler's writes are collected here, and `renames.py` puts them in place just before the request commits.
"""

import os
import sqlite3
import stat
import time
from functools import cache

from waypost.daemon.store import versions
from waypost.daemon.store.mark import Stamp, stamp
from waypost.daemon.store.renames import Renames
from waypost.protocol.address import STATE_FOLDER
from waypost.protocol.bounds import too_large
from waypost.protocol.errors import Unavailable
from waypost.protocol.system.checkouts import checkout_holding, checkout_name
from waypost.protocol.system.folder import folder_path

MAX_FILE_BYTES = 64 * 2**20
_GUARDED = {".git", STATE_FOLDER}  # Git may run what is written to `.git`.


def inside(root: str, path: str) -> str:
    """Return the real path. Raises Unavailable if it leaves the project or links into .git or .waypost."""
    real = os.path.realpath(os.path.join(root, path))
    if not f"{real}/".startswith(root.rstrip("/") + "/"):
        raise Unavailable(
            f"{path} leads outside the project {root}",
            hint="replace the link with the real file or folder",
            path=path,
        )
    is_linked = real != os.path.normpath(os.path.join(root, path))
    if is_linked and _GUARDED & set(real[len(root) :].lower().split("/")):
        raise Unavailable(
            f"{path} is a link into .git or {STATE_FOLDER}",
            hint="replace the link with the real file or folder",
            path=path,
        )
    return real


def aside_path(root: str, name: str, now: float) -> str:
    """A new name under `.waypost/damaged`, where nothing is ever removed."""
    folder = f"{folder_path(root)}/damaged"
    if os.path.islink(folder):
        raise Unavailable(f"{folder} is a link", hint="move it away", path=folder)
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    return f"{folder}/{moment}-{os.urandom(3).hex()}-{name}"


class Files:
    """Paths are absolute or relative to the caller's checkout. Reads see this request's own writes."""

    def __init__(self, db: sqlite3.Connection, root: str, checkout: str, now: float) -> None:
        self._db, self._root, self._checkout, self._now = db, root, checkout, now
        self._seen: dict[str, Stamp] = {}
        self._wanted: dict[str, tuple[bytes | None, int | None]] = {}
        self._verified: dict[str, bytes] = {}
        # A request names each file many times, and resolving a path takes a system call for each part.
        self._inside = cache(inside)
        self.renames = Renames(db, root, cache(self._locate))
        self.renames.settle_crashed()

    @property
    def changed(self) -> bool:
        return bool(self._wanted)

    def resolve(self, path: str) -> str:
        is_link = self._wanted and os.path.islink(os.path.join(self._checkout, path))
        if is_link and (entry := self._entry(path)) in self._wanted:
            return entry  # This request has removed the link.
        return self._inside(self._checkout, path)

    def _entry(self, path: str) -> str:
        """As `resolve`, but where the file itself is a link, the link."""
        return self._entry_inside(self._checkout, path)

    def _entry_inside(self, checkout: str, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._inside(checkout, folder), name)

    def _locate(self, target: str) -> str:
        """Return a target's full path. It may be in any checkout, when it is from another's crashed write."""
        path = os.path.normpath(os.path.join(self._root, target))
        return self._entry_inside(checkout_holding(self._root, path, self._checkout), path)

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None when there is no such file."""
        real = self.resolve(path)
        if real in self._wanted:
            return self._wanted[real][0]
        found = stamp(real)
        self._seen.setdefault(real, found)
        if found is None:
            return None
        if not stat.S_ISREG(os.stat(real).st_mode):
            raise Unavailable(f"{path} is not a plain file", hint="move it away", path=path)
        if found[1] > MAX_FILE_BYTES:
            raise too_large(path, MAX_FILE_BYTES)
        with open(real, "rb", buffering=0) as file:
            return file.readall()

    def write(self, path: str, content: bytes, mode: int | None = None) -> None:
        """A file keeps its mode; `mode` is for a new one. Missing folders are made."""
        self._wanted[self.resolve(path)] = (content, mode)

    def write_verified(self, path: str, content: bytes) -> None:
        """As `write`, but the request fails unless the file then reads back the same."""
        self.write(path, content)
        self._verified[self.resolve(path)] = content

    def remove(self, path: str) -> None:
        """Remove a file. If it is a link, only the link is removed."""
        self._wanted[self._entry(path)] = (None, None)

    def set_aside(self, path: str) -> str:
        """Keep a copy of a damaged file, and return the copy's path."""
        copy = aside_path(self._root, os.path.basename(path), self._now)
        self._wanted[inside(self._root, copy)] = (self.read(path) or b"", 0o600)
        return copy

    def keep(self, path: str, content: bytes) -> None:
        """Remember a good version of a file, for recovery. The newest few are kept."""
        versions.keep(self._db, self._relative(self.resolve(path)), content, self._now)

    def kept(self, path: str) -> bytes | None:
        """A file's newest good version that is intact, or None."""
        return versions.newest(self._db, self._relative(self.resolve(path)))

    def kept_paths(self) -> list[str]:
        """This checkout's files that have a good version, relative to it. The one last kept comes last."""
        top = self._relative(self._checkout)
        paths = (path.removeprefix(top) for path in versions.paths(self._db) if path.startswith(top))
        return [path for path in paths if not path.startswith("../")]

    def _relative(self, real: str) -> str:
        """A file's name in the store, which tells the checkouts apart."""
        return os.path.join(
            checkout_name(self._root, self._checkout), real[len(self._checkout) :].lstrip("/")
        )

    def publish(self) -> bool:
        """For the engine, before it commits. False when someone else changed a file since it was read."""
        return self.renames.carry_out(self._wanted, self._seen)

    def reads_back(self) -> bool:
        """For the engine, after `publish`: whether the disk has what `write_verified` was given."""
        self._wanted.clear()  # From here on, reads go to the disk.
        return all(self.read(real) == content for real, content in self._verified.items())
