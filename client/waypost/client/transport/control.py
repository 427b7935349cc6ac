"""Finding, starting and stopping a project's daemon."""

import os
import signal
import time
from collections import deque
from contextlib import closing, suppress

from waypost.client.transport.link import ask, timeout_s, wait_until_gone
from waypost.client.transport.pauses import drive
from waypost.client.transport.route import send_once
from waypost.client.transport.spawn import spawn
from waypost.protocol.address import connect, peer_pid, socket_path
from waypost.protocol.errors import NoAnswer, Unavailable
from waypost.protocol.messages.daemon import DaemonStatus, Running, Stop
from waypost.protocol.messages.workflow import List
from waypost.protocol.system.folder import STARTUP_FILE, Folder
from waypost.protocol.system.listening import is_listening
from waypost.protocol.system.sandbox import check_daemon_may_start

_RETRY_S = 0.01
_STOP_GRACE_S = 5.0
_REBIND_S = 2.5  # A daemon whose socket was removed has put it back by then.
_MANAGER_START_S = 10.0


class NotRunning(Unavailable):
    kind = "not_running"


def _unreachable(root: str) -> Unavailable:
    return Unavailable(
        f"a daemon runs for {root}, but its socket cannot be reached from here",
        hint="commands work in direct mode meanwhile; repeat this outside the sandbox",
    )


def running_daemon(root: str, within_s: float | None = None) -> Running | None:
    """Ask for the daemon's status, waiting if it is starting or stopping. An idle service is not woken."""
    with suppress(FileNotFoundError), closing(Folder(root)) as folder:
        deadline = time.monotonic() + _REBIND_S
        while folder.has_daemon():
            if running := drive(ask(socket_path(root), DaemonStatus(), within_s)):
                return running
            if time.monotonic() > deadline:
                raise _unreachable(root)
            time.sleep(_RETRY_S)
    return None


def await_managed(root: str) -> Running | None:
    """The daemon that a manager has been told to start, once it answers."""
    deadline = time.monotonic() + min(timeout_s(), _MANAGER_START_S)
    while time.monotonic() < deadline:
        running = drive(ask(socket_path(root), DaemonStatus()))
        if running and running.manager:
            return running
        time.sleep(10 * _RETRY_S)
    return None


def start_daemon(root: str) -> Running:
    if not is_listening(socket_path(root)):
        check_daemon_may_start(root)
    with closing(Folder.create(root)) as folder:
        # This replaces an older daemon, and reports a damaged store.
        send_once(root, List(limit=0), direct=False)
        if running := running_daemon(root):
            return running
        try:
            is_managed = spawn(folder) == "manager"
        except PermissionError:
            raise Unavailable(
                "Unix sockets are refused here, as they are in agents' sandboxes",
                hint="go on without a daemon: every command works in direct mode",
            ) from None
        if running := await_managed(root) if is_managed else running_daemon(root):
            return running
        if is_managed:
            raise NotRunning("the service did not start the daemon", hint="see `waypost service status`")
        with open(folder.open(STARTUP_FILE, os.O_RDONLY), errors="replace") as file:
            reason = "".join(deque(file, 2)).strip()
        raise Unavailable(f"the daemon did not start: {reason}", hint="see why with `waypost daemon run`")


def _kill(folder: Folder) -> None:
    """End a daemon that does not answer, if its pid can be vouched for."""
    sock = connect(socket_path(folder.root))
    if sock is None:
        raise _unreachable(folder.root)
    with closing(sock):
        pid = peer_pid(sock)
    if pid <= 0 or pid != folder.daemon_pid():
        raise _unreachable(folder.root)
    os.kill(pid, signal.SIGKILL)


def stop_daemon(root: str) -> bool:
    """Stop the daemon, wait until it has gone, and return whether there was one."""
    try:
        folder = Folder(root)
    except FileNotFoundError:
        return False
    with closing(folder):
        if not folder.has_daemon():
            return False
        pid, grace_s = folder.daemon_pid(), min(timeout_s(), _STOP_GRACE_S)
        deadline = time.monotonic() + grace_s
        with suppress(NoAnswer):
            while time.monotonic() < deadline and folder.has_daemon():
                if stopping := drive(ask(socket_path(root), Stop(), grace_s)):
                    pid = stopping.pid
                    break
                time.sleep(_RETRY_S)
        # Another caller may start the next daemon at once; that one is not ours to end.
        if not drive(wait_until_gone(folder, grace_s, pid)):
            _kill(folder)
            drive(wait_until_gone(folder, timeout_s(), pid))
    return True
