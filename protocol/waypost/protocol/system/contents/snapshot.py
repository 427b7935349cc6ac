"""A record of files and folders as they are, which can later tell whether any of them is gone or different.

Each entry has a stamp and a digest. Only an entry whose stamp has changed is read again, so an unchanged
tree costs one `lstat` an entry. What has been added to a folder since does not count.
"""

import os
import stat
import time

from waypost.protocol.system.contents.fingerprint import content_digest, is_settled, new_hash, stamp_of
from waypost.protocol.system.contents.inputs import BOOKKEEPING, ReadGuard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_WIDTH = 32  # The bytes in a stamp, and in a digest.
_UNSETTLED = bytes(_WIDTH)


class FileSnapshot:
    """Three columns, which decode far faster than rows. Paths are joined by NUL, each after its folder."""

    def __init__(self, paths: bytes, stamps: bytes, digests: bytes) -> None:
        self.paths, self.stamps, self.digests = paths, stamps, digests


def _walk(path: str) -> "Iterator[tuple[str, os.stat_result]]":
    waiting = [path]
    while waiting:
        path = waiting.pop()
        yield path, (status := os.lstat(path))
        if stat.S_ISDIR(status.st_mode):
            waiting += [f"{path}/{name}" for name in os.listdir(path) if name not in BOOKKEEPING]


def _digest(path: str, status: os.stat_result) -> bytes:
    if stat.S_ISREG(status.st_mode):
        return content_digest(path, status)
    target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    return new_hash(os.fsencode(f"{stat.S_IFMT(status.st_mode)} {target}")).digest()


def _trusted_stamp(status: os.stat_result, now_ns: int) -> bytes:
    return stamp_of(status) if is_settled(status.st_ctime_ns, now_ns=now_ns) else _UNSETTLED


def take_snapshot(paths: "Iterable[str]", base: str) -> FileSnapshot:
    """Record these absolute paths and all below them. Only a link that is itself named is followed.

    Raises OSError.
    """
    tops = [each for path in paths for each in dict.fromkeys([path, os.path.realpath(path)])]
    names, stamps, digests = [], [], []
    for top in dict.fromkeys(tops):
        now_ns = time.time_ns()
        for path, status in _walk(top):
            names.append("." if path == base else path.removeprefix(f"{base}/"))
            stamps.append(_trusted_stamp(status, now_ns))
            digests.append(_digest(path, status))
    return FileSnapshot(os.fsencode("\0".join(names)), b"".join(stamps), b"".join(digests))


def compare(snapshot: FileSnapshot, base: str, guard: ReadGuard | None = None) -> FileSnapshot | None:
    """None if anything is gone or differs. Otherwise the snapshot with its stamps brought up to date."""
    if guard:
        guard.spend(entries=len(snapshot.stamps) // _WIDTH)
    now_ns, stamps = time.time_ns(), bytearray(snapshot.stamps)
    folder = os.open(base, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for start, name in zip(range(0, len(stamps), _WIDTH), snapshot.paths.split(b"\0"), strict=False):
            if guard and name != b".":
                guard.visit(os.path.dirname(os.path.join(base, os.fsdecode(name))))
            status = os.lstat(name, dir_fd=folder)
            if not stamps.startswith(stamp_of(status), start):
                if guard and stat.S_ISREG(status.st_mode):
                    guard.spend(size_bytes=status.st_size)
                digest = _digest(os.path.join(base, os.fsdecode(name)), status)
                if not snapshot.digests.startswith(digest, start):
                    return None
                stamps[start : start + _WIDTH] = _trusted_stamp(status, now_ns)
    except OSError:
        return None
    finally:
        os.close(folder)
    return FileSnapshot(snapshot.paths, bytes(stamps), snapshot.digests)
