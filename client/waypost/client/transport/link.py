"""Talking to one daemon over its socket."""

import time
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from waypost.client.transport.pauses import Pause, Pausing
from waypost.protocol import address
from waypost.protocol.errors import NoAnswer, UsageError
from waypost.protocol.request import Request, max_wait_s
from waypost.protocol.system.folder import Folder
from waypost.protocol.wire import decode_result, encode_request

if TYPE_CHECKING:
    import _socket

R = TypeVar("R")
_LOCK_RETRY_S = 0.005


def timeout_s() -> float:
    try:
        return address.timeout_s()
    except ValueError:
        raise UsageError(
            "WAYPOST_TIMEOUT is not a number of seconds", hint="set it to 30, or unset it"
        ) from None


def no_answer() -> NoAnswer:
    return NoAnswer(
        f"the daemon did not answer within {timeout_s():g}s; a change that was sent may yet be made",
        hint="end it with `waypost daemon stop`, then check with `waypost history`",
    )


def exchange(sock: "_socket.socket", request: Request[R], within_s: float | None = None) -> Pausing[R]:
    """Raises the daemon's error, NoAnswer, or OSError when the daemon has gone away."""
    deadline = time.monotonic() + (within_s or timeout_s() + max_wait_s(request))

    def ready(*, writing: bool) -> Pause:
        if (left_s := deadline - time.monotonic()) <= 0:
            raise no_answer()
        return Pause(left_s, sock, writing)

    rest = memoryview(encode_request(request))
    while rest:
        try:
            rest = rest[sock.send(rest) :]
        except BlockingIOError:
            yield ready(writing=True)
    chunks = [b""]
    while not chunks[-1].endswith(b"\n"):
        yield ready(writing=False)
        try:
            chunks.append(sock.recv(2**16))
        except BlockingIOError:
            continue
        if not chunks[-1]:
            raise ConnectionResetError
    return decode_result(request, b"".join(chunks))


def ask(path: str, request: Request[R], within_s: float | None = None) -> Pausing[R | None]:
    """One request to the daemon at a socket, or None if there is none. Starts nothing."""
    sock = address.connect(path)
    if sock is None:
        return None
    with closing(sock):
        try:
            return (yield from exchange(sock, request, within_s))
        except OSError:
            return None


def wait_until_gone(folder: Folder, within_s: float, pid: int) -> Pausing[bool]:
    """Whether the daemon with this pid gave up its lock in time."""
    deadline = time.monotonic() + within_s
    while folder.has_daemon() and folder.daemon_pid() == pid:
        if time.monotonic() > deadline:
            return False
        yield Pause(_LOCK_RETRY_S)
    return True
