"""Client logic is written once, as generators that yield whenever they have to wait.

`drive` runs them by blocking; the async client runs the same ones on its event loop.
"""

import time
from collections.abc import Generator
from typing import TYPE_CHECKING, TypeVar

import msgspec

if TYPE_CHECKING:
    import _socket

R = TypeVar("R")


class Pause(msgspec.Struct):
    """Wait this long, or until `sock` is ready if that comes sooner."""

    seconds: float
    sock: "_socket.socket | None" = None
    writing: bool = False


Pausing = Generator[Pause, None, R]


def drive(pausing: Pausing[R]) -> R:
    try:
        while True:
            pause = next(pausing)
            if pause.sock is None:
                time.sleep(pause.seconds)
            else:
                import select  # Direct mode has no socket to wait for.

                poller = select.poll()
                poller.register(pause.sock, select.POLLOUT if pause.writing else select.POLLIN)
                poller.poll(min(pause.seconds, 3600) * 1000)
    except StopIteration as done:
        result: R = done.value
        return result
    finally:
        pausing.close()
