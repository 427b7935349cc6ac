"""A hash of a set of files: their relative paths, their contents, and which of them are executable.

Reading is avoided as git avoids it. A stamp of every file's size, inode and times is kept beside the last
digest, and stands for the contents while it is unchanged. A file that was written within the current tick
of the file system's clock could be written again with no change to its stamp, so such a stamp is not kept.
"""

import os
import stat
from _blake2 import blake2b  # `hashlib` has the same one, but takes 3 ms to load OpenSSL.
from _struct import Struct

from waypost.protocol.system.contents.cache import load_cache
from waypost.protocol.system.contents.inputs import FileStats, Found, ReadGuard, unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_CHUNK_BYTES = 2**20
_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_100_000_000  # FAT keeps even seconds.
_pack_stamp = Struct("QQqq").pack


class Fingerprint:
    """`memo` is worth saving with `save_cache` for the next call, if there is one."""

    def __init__(self, digest: str, memo: bytes | None = None) -> None:
        self.digest, self.memo = digest, memo


def new_hash(data: bytes = b"") -> blake2b:
    """Begin a hash of 32 bytes."""
    return blake2b(data, digest_size=32)


def stamp_of(status: os.stat_result) -> bytes:
    """Pack a file's inode, size and times. Unlike mtime, ctime cannot be set back by `touch` or `rsync`."""
    return _pack_stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_settled(changed_ns: int, *, now_ns: int) -> bool:
    """Whether any later write is sure to give the file another change time."""
    return now_ns - changed_ns > (_FINE_TICK_NS if changed_ns % 10**9 else _COARSE_TICK_NS)


def chunks(path: str) -> "Iterator[bytes]":
    # Should it have become a pipe since it was listed, the daemon must not wait for a writer.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while chunk := os.read(descriptor, _CHUNK_BYTES):
            yield chunk
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)


def content_digest(path: str, status: os.stat_result) -> bytes:
    digest = new_hash(b"x" if status.st_mode & stat.S_IXUSR else b"-")
    for chunk in chunks(path):
        digest.update(chunk)
    return digest.digest()


def _digest(files: FileStats, base: str) -> str:
    inside = os.path.join(base, "")
    digest = new_hash()
    for relative, path in sorted((path.removeprefix(inside), path) for path in files):
        digest.update(os.fsencode(relative) + b"\0" + content_digest(path, files[path]))
    return digest.hexdigest()


def fingerprint(
    found: Found,
    base: str,
    memo_path: str,
    guard: ReadGuard | None = None,
    digest_of: "Callable[[FileStats, str], str]" = _digest,
) -> Fingerprint:
    """Hash files, with paths relative to `base`. Raises BadInput, and NeedsClient if the `guard` refuses."""
    paths = sorted(found.files)
    stamps = new_hash(os.fsencode("\0".join([digest_of.__name__, base, *paths, ""])))
    stamps.update(b"".join(map(stamp_of, map(found.files.__getitem__, paths))))
    if (memo := load_cache(memo_path, guard)).startswith(stamps.digest()):
        return Fingerprint(memo.removeprefix(stamps.digest()).decode())
    statuses = found.files.values()
    if guard:
        guard.spend(size_bytes=sum(status.st_size for status in statuses))
    try:
        digest = digest_of(found.files, base)
    except OSError as error:
        raise unreadable(error.filename, error) from None
    settled = all(is_settled(status.st_ctime_ns, now_ns=found.began_ns) for status in statuses)
    return Fingerprint(digest, stamps.digest() + digest.encode() if settled else None)


def touched(before: Found, after: Found) -> list[str]:
    """The paths that were written between two searches, even if they now hold what they held before."""
    old, new = before.files | before.folders, after.files | after.folders
    rewritten = {path for path in old.keys() & new.keys() if stamp_of(old[path]) != stamp_of(new[path])}
    return sorted(rewritten | (old.keys() ^ new.keys()))
