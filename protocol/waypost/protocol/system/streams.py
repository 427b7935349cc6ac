"""What this process's standard streams are, found without reading them. The launcher imports this."""

import os
import stat

# The launcher adds it to the variables that it sends for `step`. It is never taken from the environment.
STREAMS_VARIABLE = "_WAYPOST_STREAMS"


def is_pipe(descriptor: int) -> bool:
    """Sockets count too: they are what Node and some shells connect a child process with."""
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def queued_bytes() -> int:
    """How much waits in the pipe that is standard input."""
    import fcntl
    import sys
    import termios

    return int.from_bytes(fcntl.ioctl(0, termios.FIONREAD, bytes(4)), sys.byteorder)


def lack_of_input() -> str:
    """`empty` or `idle`, as `NoInput` has them, or an empty string if standard input may have data."""
    if is_pipe(0):
        import select

        if not select.select([0], [], [], 0)[0]:
            return "idle"
        return "" if queued_bytes() else "empty"
    status = os.fstat(0)
    is_null = stat.S_ISCHR(status.st_mode) and status.st_rdev == os.stat(os.devnull).st_rdev
    return "empty" if is_null or os.isatty(0) else ""


def is_output_mixed() -> bool:
    """Whether standard output may also get colours or standard error."""
    return os.isatty(1) or os.path.sameopenfile(1, 2)


def describe_streams() -> str:
    """`lack_of_input`, then whether standard output is `plain` or `mixed`."""
    return f"{lack_of_input()} {'mixed' if is_output_mixed() else 'plain'}"
