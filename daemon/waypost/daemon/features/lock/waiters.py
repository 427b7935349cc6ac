"""The queue for a lock: a numbered ticket for each waiting request, as a file in `.waypost/waiters`.

The daemon and direct callers share it. A ticket counts while its file has a kernel lock and is touched now
and then, so a waiter that has given up, died or been suspended holds nobody up.
"""

import os
import time
from contextlib import suppress
from typing import BinaryIO
from zlib import crc32

from waypost.protocol.system.folder import folder_path, try_lock

TOUCH_EVERY_S = 1.0
_SUSPENDED_AFTER_S = 5.0
_KEPT_S = 60.0  # A request that comes back within this time, as after the daemon's restart, keeps its place.
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Queue:
    """One request's view of a lock's queue, under the write lock. `key` tells the request from others."""

    def __init__(self, root: str, lock_name: str, key: str) -> None:
        self._folder = f"{folder_path(root)}/waiters"
        self._tickets: list[str] = []
        if not os.path.islink(self._folder):
            with suppress(OSError):
                self._tickets = sorted(name for name in os.listdir(self._folder) if _is_for(name, lock_name))
        tag = f" {lock_name} {crc32(key.encode()):08x}"
        last = int(self._tickets[-1].partition(" ")[0]) if self._tickets else 0
        self._own = next((name for name in self._tickets if name.endswith(tag)), f"{last + 1:012}{tag}")

    def is_first(self) -> bool:
        return not any(self._is_waiting(name) for name in self._tickets if name < self._own)

    def _is_waiting(self, name: str) -> bool:
        with suppress(OSError), open(os.open(f"{self._folder}/{name}", _FLAGS), "rb") as ticket:
            age_s = abs(time.time() - os.fstat(ticket.fileno()).st_mtime)
            if not try_lock(ticket.fileno()):
                return age_s < _SUSPENDED_AFTER_S
            if age_s > _KEPT_S:
                os.unlink(f"{self._folder}/{name}")
        return False

    def join(self) -> BinaryIO | None:
        """Take a place, or keep it. The first time, returns the ticket, to be held open during the wait."""
        # Where no file can be made, as on a full disk, the request still waits, behind those that have one.
        with suppress(OSError):
            if not os.path.lexists(self._folder):
                os.mkdir(self._folder, 0o700)
            if not os.path.islink(self._folder):
                descriptor = os.open(f"{self._folder}/{self._own}", _FLAGS | os.O_CREAT, 0o600)
                ticket = os.fdopen(descriptor, "rb")
                os.utime(descriptor)
                if try_lock(descriptor):
                    return ticket
                ticket.close()
        return None

    def leave(self) -> None:
        if self._own in self._tickets:
            with suppress(OSError):
                os.unlink(f"{self._folder}/{self._own}")


def _is_for(ticket: str, lock_name: str) -> bool:
    parts = ticket.split(" ")
    return len(parts) == 3 and parts[0].isdecimal() and parts[1] == lock_name
