"""The checksum of a small store's main file. It shows damage that leaves size and time unchanged."""

import _thread
import os
from zlib import crc32

_MAX_BYTES = 8 * 2**20  # Direct mode reads this much on each call.
_CHUNK_BYTES = 2**16

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's among them. So none is
# closed until every connection to that file is.
_descriptors: dict[tuple[int, int], int] = {}
_users: dict[tuple[int, int], int] = {}
_lock = _thread.allocate_lock()


class MainFile:
    """Open it before connecting to the store, and close it after disconnecting."""

    def __init__(self, path: str) -> None:
        with _lock:
            status = os.stat(path)
            self._file = status.st_dev, status.st_ino
            if self._file not in _descriptors:
                _descriptors[self._file] = os.open(path, os.O_RDONLY)
            _users[self._file] = _users.get(self._file, 0) + 1
            self._descriptor = _descriptors[self._file]

    def checksum(self) -> int | None:
        """Return the file's checksum, or None if it is too large to read on every call."""
        size_bytes, crc = os.fstat(self._descriptor).st_size, 0
        if size_bytes > _MAX_BYTES:
            return None
        for start in range(0, size_bytes, _CHUNK_BYTES):
            crc = crc32(os.pread(self._descriptor, _CHUNK_BYTES, start), crc)
        return crc

    def close(self) -> None:
        with _lock:
            _users[self._file] -= 1
            if not _users[self._file]:
                del _users[self._file]
                os.close(_descriptors.pop(self._file))
