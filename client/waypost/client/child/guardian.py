"""The process that stands between a wrapper and its command, so that nothing outlives a killed wrapper.

The command stays in the caller's process group, where a terminal's keys and an agent host's group kill
reach it with no help from us. It can therefore not be signalled as a group; the guardian follows the parent
links instead. It takes orders through a pipe: a byte is a signal to pass on, and the pipe's end, whether
the wrapper closed it or died, means "end everything".
"""

import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Iterable, Mapping, Sequence

    import psutil
else:
    import _signal as signal

try:
    # `ctypes` around it would add a tenth to a wrapper's time. Loading it after the fork takes twice as long.
    import _ctypes
except ImportError:  # Python can be built without it.
    _ctypes = None  # type: ignore[assignment]

# The statuses that shells use.
NOT_EXECUTABLE = 126
NOT_FOUND = 127
SIGNALLED = 128

STOPPING = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 2.0
_POLL_S = 0.01


def guard(
    command: "Sequence[str]", env: "Mapping[str, str]", signal_mask: "Iterable[int]", orders: int
) -> int:
    """Run the command and return its status. For a forked process in which signals are blocked."""
    _adopt_orphans()
    try:
        pid = os.posix_spawnp(
            command[0],
            list(command),
            env,
            setsigmask=signal_mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these two.
        )
    except (OSError, ValueError) as error:
        missing = isinstance(error, FileNotFoundError | ValueError)
        reason = "command not found" if missing else getattr(error, "strerror", "")
        os.write(2, f"waypost: {command[0]!r}: {reason}\n".encode())
        return NOT_FOUND if missing else NOT_EXECUTABLE
    obeying = _thread.allocate_lock()
    _thread.start_new_thread(_obey, (orders, pid, obeying))
    while (ended := os.wait())[0] != pid:
        pass
    with obeying:
        return shell_status(ended[1])


def shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else SIGNALLED - code


def _adopt_orphans() -> None:
    """On Linux, become the parent of descendants that lose theirs, so that none gets away."""
    if sys.platform == "linux" and _ctypes:
        prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[arg-type]
        _ctypes.call_function(prctl, (_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def _obey(orders: int, pid: int, obeying: _thread.LockType) -> None:
    while order := os.read(orders, 1):
        with obeying:
            # A shell does not pass on a request to stop, so each of its jobs has to be told.
            _send(order[0], _family(pid) if order[0] in STOPPING else [pid])
    with obeying:
        for number in (signal.SIGTERM, signal.SIGCONT):
            _send(number, _family(pid))
        # Repeating the kill catches whatever was forked while the last one was under way.
        for repeated in (0, signal.SIGKILL):
            deadline = time.monotonic() + _GRACE_S
            while _send(repeated, _family(pid)) and time.monotonic() < deadline:
                time.sleep(_POLL_S)


def _send(number: int, pids: list[int]) -> bool:
    """Send the signal, and return whether any process was there to receive it."""
    reached = False
    for pid in pids:
        try:
            os.kill(pid, number)
        except (ProcessLookupError, PermissionError):
            continue
        reached = True
    return reached


def _family(command_pid: int) -> list[int]:
    """Our living descendants; where a sandbox hides the process table, the command alone."""
    try:
        import psutil  # Only a command that has to be stopped pays for it.

        # Another pid namespace's /proc would give us the numbers of strangers.
        if psutil.LINUX and os.readlink("/proc/self") != str(os.getpid()):
            return [command_pid]
        processes = list(psutil.process_iter(["ppid", "status"]))
    except (OSError, ImportError):  # The command may have removed the environment that we run from.
        return [command_pid]
    children: dict[int, list[psutil.Process]] = {}
    for process in processes:
        if process.info["status"] != psutil.STATUS_ZOMBIE:
            children.setdefault(process.info["ppid"], []).append(process)
    family = [os.getpid()]
    for pid in family:
        family += [child.pid for child in children.pop(pid, ()) if not _is_waypost_daemon(child)]
    return family[1:]


def _is_waypost_daemon(process: "psutil.Process") -> bool:
    """The command may have started the project's daemon, which serves others too."""
    from itertools import pairwise

    import psutil

    try:
        return ("-m", "waypost.daemon") in pairwise(process.cmdline())
    except psutil.Error:
        return False
