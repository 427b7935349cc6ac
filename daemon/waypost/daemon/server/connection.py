"""One client's socket: bounded lines in, lines out, and one request at a time.

It works by callbacks. A task for each connection would cost a small write more than its SQL does.

When a client closes with a reply unread, uvloop calls `read` once more and then stops watching the socket.
Sending the next reply reveals that. So where there is nothing to send, the socket is registered anew.
"""

import asyncio
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from waypost.protocol.bounds import MAX_BUFFERED_BYTES, MAX_REQUEST_BYTES, too_large
from waypost.protocol.errors import Unavailable, WaypostError
from waypost.protocol.wire import encode_reply

_CHUNK_BYTES = 2**16
_SEND_TIMEOUT_S = 60.0


class Clients:
    """The open connections. `answer` is given each line, and calls `reply` or `close` once it is done."""

    def __init__(self, answer: "Callable[[Connection, bytes], None]") -> None:
        self.answer = answer
        self.loop = asyncio.get_running_loop()
        self.open: set[Connection] = set()
        self.under_way: set[Connection] = set()  # Those whose reply has not left yet.
        self.requests = 0
        self.last_reply_at = time.monotonic()
        self.takes_requests = True
        self._held: dict[Connection, int] = {}
        self._held_bytes = 0

    def hold(self, connection: "Connection", size_bytes: int) -> None:
        """Count the bytes buffered for a slow client. Past the limit, the longest stalled are cut off."""
        self.release(connection)
        self._held[connection] = size_bytes
        self._held_bytes += size_bytes
        while self._held_bytes > MAX_BUFFERED_BYTES and (stalled := next(iter(self._held))) is not connection:
            stalled.refuse(Unavailable("the daemon holds too many unfinished requests", hint="send it again"))

    def release(self, connection: "Connection") -> None:
        self._held_bytes -= self._held.pop(connection, 0)

    def close(self) -> None:
        for connection in list(self.open):
            connection.close()


class Connection:
    def __init__(self, sock: socket.socket, clients: Clients) -> None:
        sock.setblocking(False)
        self._sock, self._clients, self._loop = sock, clients, clients.loop
        self._buffer = bytearray()
        self._unsent: bytes | memoryview = b""
        self._send_timer: asyncio.TimerHandle | None = None  # Set while the client is slow to read.
        self._is_reading = self._is_busy = self._is_closed = False
        clients.open.add(self)

    def read(self) -> None:
        if self._is_busy:  # What has arrived can wait, and the loop would report it again and again.
            self._stop_reading()
            return
        try:
            chunk = self._sock.recv(_CHUNK_BYTES)
        except BlockingIOError:
            self._start_reading()
            return
        except OSError:
            self.close()
            return
        if searched := len(self._buffer):
            self._clients.release(self)
            # A last line may lack its newline. One that was cut short is not JSON, and does nothing.
            chunk = chunk or b"\n"
        if chunk:
            self._buffer += chunk
            self._take_line(searched)
        else:
            self.close()

    def _take_line(self, searched: int = 0) -> None:
        buffer, clients = self._buffer, self._clients
        end = buffer.find(b"\n", searched)
        self._is_busy = end >= 0
        if self._is_closed:
            return
        if end < 0 and len(buffer) > MAX_REQUEST_BYTES:
            self.refuse(too_large("the request", MAX_REQUEST_BYTES))
        elif end < 0:
            clients.hold(self, len(buffer))
            self._stop_reading()
            self._start_reading()
        elif not clients.takes_requests:
            self.close()
        else:
            line = bytes(buffer[: end + 1])
            del buffer[: end + 1]
            if line.isspace():
                self.reply(None)
            else:
                clients.requests += 1
                clients.under_way.add(self)
                clients.answer(self, line)

    def reply(self, line: bytes | None) -> None:
        """End the request. A notification has no line."""
        if line is None:
            self._stop_reading()
            self._go_on()
        elif not self._is_closed:
            self._unsent = line + b"\n"
            self._send()

    def _send(self) -> None:
        if self._send_timer:
            self._stop_sending()
        try:
            sent = self._sock.send(self._unsent)
        except BlockingIOError:
            sent = 0
        except OSError:
            self.close()
            return
        if sent == len(self._unsent):
            self._unsent = b""
            self._go_on()
        else:
            self._unsent = memoryview(self._unsent)[sent:]
            self._send_timer = self._loop.call_later(_SEND_TIMEOUT_S, self.close)
            self._loop.add_writer(self._sock.fileno(), self._send)
            self._clients.hold(self, memoryview(self._unsent.obj).nbytes)

    def _go_on(self) -> None:
        self._clients.under_way.discard(self)
        self._clients.last_reply_at = time.monotonic()
        if self._buffer:
            self._loop.call_soon(self._take_line)  # The other clients get their turn first.
        else:
            self._is_busy = False
            self._start_reading()

    def _start_reading(self) -> None:
        if not (self._is_reading or self._is_closed):
            self._loop.add_reader(self._sock.fileno(), self.read)
            self._is_reading = True

    def _stop_reading(self) -> None:
        if self._is_reading:
            self._loop.remove_reader(self._sock.fileno())
            self._is_reading = False

    def _stop_sending(self) -> None:
        self._clients.release(self)
        if self._send_timer:
            self._loop.remove_writer(self._sock.fileno())
            self._send_timer.cancel()
            self._send_timer = None

    def refuse(self, error: WaypostError) -> None:
        """Close, and say why unless a reply is half sent."""
        if not self._unsent:
            with suppress(OSError):
                self._sock.send(encode_reply(None, error) + b"\n")
        self.close()

    def close(self) -> None:
        self._stop_reading()
        self._stop_sending()
        self._sock.close()
        self._buffer, self._unsent, self._is_closed = bytearray(), b"", True
        self._clients.open.discard(self)
        self._clients.under_way.discard(self)

    def hung_up(self) -> bool:
        """Whether the client has gone altogether. `nc` closes only its sending half, and still listens."""
        if self._is_closed:
            return True
        poller = select.poll()
        poller.register(self._sock, select.POLLOUT)
        return any(events & select.POLLHUP for _, events in poller.poll(0))
