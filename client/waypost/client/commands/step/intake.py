"""What a command takes from standard input, learnt without standing in its way.

Standard input is never read ahead: it may stay open for ever, or belong to a `while read` loop around us.
"""

import os
import stat
import sys

from waypost.client.child.arrivals import Arrivals, has_ended
from waypost.protocol.system.contents.fingerprint import new_hash
from waypost.protocol.system.streams import is_pipe, lack_of_input, queued_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self

_CHUNK_BYTES = 2**20


class Intake:
    """Standard input from now until it is closed.

    `content` is `empty`, `idle`, a digest of all the data, or None when that cannot be known yet.
    """

    def __init__(self) -> None:
        self._status = os.fstat(0)
        self._is_file = stat.S_ISREG(self._status.st_mode)
        # The watch comes first, so that nothing can arrive unseen after the look.
        self._arrivals = Arrivals() if is_pipe(0) and not has_ended() else None
        self._start = self._position()
        self.content = lack_of_input() or (None if self._arrivals else self._digest())

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *details: object) -> None:
        if self._arrivals:
            self._arrivals.close()

    @property
    def has_data(self) -> bool:
        return self.content not in ("empty", "idle")

    def taken_bytes(self) -> int | None:
        """How much has been read since. None when the data that was on offer may have changed meanwhile."""
        taken = self._position() - self._start
        is_rewritten = self._is_file and os.fstat(0).st_ctime_ns != self._status.st_ctime_ns
        may_have_grown = self._arrivals and (self._arrivals.have_come() or not self._arrivals.is_sure)
        return None if is_rewritten or may_have_grown else taken

    def is_unread(self) -> bool:
        """Whether data was on offer and the command left it. A file can be read without a trace."""
        return self.has_data and is_pipe(0) and self.taken_bytes() == 0

    def drop(self, count_bytes: int) -> None:
        """Take what a run would have taken, so that the next reader goes on from the same place."""
        if self._is_file:
            os.lseek(0, count_bytes, os.SEEK_CUR)
        elif count_bytes:
            os.read(0, count_bytes)

    def _position(self) -> int:
        if self._is_file:
            return os.lseek(0, 0, os.SEEK_CUR)
        return -queued_bytes() if is_pipe(0) else 0

    def _digest(self) -> str | None:
        digest = new_hash()
        try:
            if self._is_file:
                offset = self._start
                while chunk := os.pread(0, _CHUNK_BYTES, offset):
                    digest.update(chunk)
                    offset += len(chunk)
                return digest.hexdigest()
            if is_pipe(0) and len(data := self._peek(-self._start)) == -self._start:
                return new_hash(data).hexdigest()
        except OSError:
            pass
        return None

    def _peek(self, count_bytes: int) -> bytes:
        if stat.S_ISSOCK(self._status.st_mode):
            import socket

            with socket.socket(fileno=os.dup(0)) as sock:
                return sock.recv(count_bytes, socket.MSG_PEEK)
        if sys.platform != "linux":
            return b""
        try:
            import ctypes
        except ImportError:  # Python can be built without it.
            return b""
        copy, feed = os.pipe()
        with open(copy, "rb") as file:
            ctypes.CDLL(None).tee(0, feed, ctypes.c_size_t(count_bytes), os.SPLICE_F_NONBLOCK)
            os.close(feed)
            return file.read()
