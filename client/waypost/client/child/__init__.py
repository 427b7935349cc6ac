"""Running the command that a wrapper wraps, as if nothing wrapped it.

This package keeps to cheap imports, for the reason that `client/wrapper.py` gives.
"""

import os
import sys

from waypost.client.child.guardian import NOT_EXECUTABLE, SIGNALLED, STOPPING, guard, shell_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Iterable, Mapping, Sequence
    from typing import BinaryIO
else:
    import _signal as signal

TIMED_OUT = 124  # As timeout(1) has it.

_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_FORWARDED = {*STOPPING, signal.SIGUSR1, signal.SIGUSR2}
_SI_KERNEL = 0x80


class Ending:
    """How a command ended. `stopped_by` is the signal with which somebody told it to stop."""

    def __init__(self, status: int, timed_out: bool = False, stopped_by: int | None = None) -> None:
        self.status = status
        self.timed_out = timed_out
        self.stopped_by = stopped_by
        self.output = ""
        self.stdout: bytes | None = None

    def never_success_if_stopped(self) -> "Ending":
        """Count a stopped command as failed, since its trap may exit 0 with the work half done."""
        if self.stopped_by and not self.status:
            self.status = SIGNALLED + self.stopped_by
        return self

    def pass_on(self) -> int:
        """The wrapper's exit status. A shell leaves its loop only for a child that itself dies of Ctrl-C."""
        if self.stopped_by == signal.SIGINT and self.status == SIGNALLED + signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        return self.status


def run(
    command: "Sequence[str]",
    env: "Mapping[str, str]",
    *,
    timeout_s: float | None = None,
    keep_output: bool = False,
    keep_stdout_bytes: int = 0,
    hold_stdout: bool = False,
    inherits: "Iterable[int]" = (),
) -> Ending:
    """Run a command to its end, with `env` added to ours, and those of our descriptors that it `inherits`."""
    relay = None
    if keep_output or keep_stdout_bytes:
        from waypost.client.child.relay import Relay

        relay = Relay(keep_stdout_bytes, hold_stdout=hold_stdout)
    whole_env = _callers_env() | dict(env)
    awaited, usual_mask = _hold_signals()
    try:
        taken_orders, given_orders = os.pipe()
        guardian = os.fork()
        if guardian == 0:
            status = NOT_EXECUTABLE
            try:
                os.close(given_orders)
                if relay:
                    relay.redirect()
                for descriptor in inherits:
                    os.set_inheritable(descriptor, True)
                status = guard(command, whole_env, usual_mask, taken_orders)
            finally:
                os._exit(status)  # This copy of the client must not return, nor close its store.
        os.close(taken_orders)
        if relay:
            relay.start()
        with open(given_orders, "wb", buffering=0) as orders:
            ending = _supervise(guardian, orders, awaited, timeout_s)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
    if relay:
        ending.output = relay.finish()
        if relay.stdout is not None:
            ending.stdout = bytes(relay.stdout)
        if relay.reader_left and ending.status:
            ending.stopped_by = signal.SIGPIPE
    return ending


def _callers_env() -> dict[str, str]:
    """In the C locale Python sets LC_CTYPE for itself, which would change how the command reads bytes."""
    env = dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as file:
            given = [each for each in os.fsdecode(file.read()).split("\0") if each.startswith("LC_CTYPE=")]
    except OSError:
        return env
    env.pop("LC_CTYPE", None)
    env.update(each.partition("=")[::2] for each in given)
    return env


def _hold_signals() -> "tuple[set[signal.Signals], Iterable[int]]":
    """Queue signals, so that none falls between the fork and the wait. Return them, and the former mask."""
    own = {signal.SIGCHLD, signal.SIGALRM}
    for number in own:
        # Without a handler, macOS drops SIGCHLD, and a late alarm would kill us.
        signal.signal(number, lambda *_: None)
    # What the caller ignores (nohup does) stays ignored, here and in the command.
    awaited = own | {each for each in _FORWARDED if signal.getsignal(each) != signal.SIG_IGN}
    return awaited, signal.pthread_sigmask(signal.SIG_BLOCK, awaited)


def _supervise(
    guardian: int, orders: "BinaryIO", awaited: "set[signal.Signals]", timeout_s: float | None
) -> Ending:
    stopped_by = None
    signal.setitimer(signal.ITIMER_REAL, timeout_s or 0)
    while True:
        number, typed = _next_signal(awaited)
        if number in _FORWARDED:
            stopped_by = number if number in STOPPING else stopped_by
            if not typed and not orders.closed:  # A terminal signals the whole group itself.
                try:
                    orders.write(bytes([number]))
                except BrokenPipeError:
                    continue  # The command has just ended.
        elif (ended := os.waitpid(guardian, os.WNOHANG))[0]:
            return Ending(TIMED_OUT if orders.closed else shell_status(ended[1]), orders.closed, stopped_by)
        elif number == signal.SIGALRM and timeout_s:
            orders.close()


def _next_signal(awaited: "set[signal.Signals]") -> tuple[int, bool]:
    """The next signal, and whether it was typed at the terminal."""
    if sys.platform == "linux":
        info = signal.sigwaitinfo(awaited)
        return info.si_signo, info.si_signo in _KEYBOARD and info.si_code == _SI_KERNEL
    number = signal.sigwait(awaited)
    return number, number in _KEYBOARD and _in_foreground()


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
