"""The daemon's life: accept clients until it is stopped, idle, or its project is gone."""

import os
import pwd
import signal
import time
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup

from waypost.daemon.engine.transactions import Engine
from waypost.daemon.server.connection import Clients
from waypost.daemon.server.dispatch import Dispatcher
from waypost.daemon.server.endpoint import Endpoint
from waypost.daemon.server.listener import Listener
from waypost.daemon.server.logs import log, log_fault
from waypost.daemon.server.manager import EXIT_RESTART, Manager
from waypost.daemon.server.scheduler import Scheduler
from waypost.daemon.server.upgrade import InstalledCode
from waypost.protocol import VERSION
from waypost.protocol.address import socket_path
from waypost.protocol.errors import WaypostError
from waypost.protocol.messages.daemon import Running
from waypost.protocol.system.listening import is_listening
from waypost.protocol.system.settings import Settings, load_settings

_TICK_S = 1.0
_BACKUP_AFTER_S = 0.25
_BACKUP_PAUSE_S = 0.005
_DRAIN_S = 2.0
_DRAIN_CHECK_S = 0.005


def _log_callback_fault(_loop: object, context: dict[str, Any]) -> None:
    """The loop's own handler would print the exception's text, which may quote a user's value."""
    log_fault("callback.crashed", context.get("exception") or RuntimeError())


class Daemon:
    def __init__(self, engine: Engine, endpoint: Endpoint, manager: Manager, tasks: TaskGroup) -> None:
        self.exit_status = 0
        self.root = engine.folder.root
        self.scheduler = Scheduler(engine, tasks)
        self._tasks = tasks
        self._engine = engine
        self._clients = Clients(Dispatcher(self).answer)
        self._endpoint = endpoint
        self._manager = manager
        self._code = InstalledCode()
        self._home = os.environ.get("HOME")
        self._started_at = time.time()
        self._stopping = anyio.Event()
        self._listener = self._listen()

    def _listen(self) -> Listener:
        return Listener(self._endpoint.sock, self._clients, self._stop_if_reinstalled)

    def status(self) -> Running:
        return Running(
            VERSION,
            self.root,
            os.getpid(),
            self._endpoint.path,
            self._started_at,
            len(self._clients.open),
            self._clients.requests,
            self._manager.name,
        )

    def stop(self, reason: str) -> None:
        if not self._stopping.is_set():
            log.info("daemon.stopping", reason=reason)
            self._manager.notify("STOPPING=1")
            self._stopping.set()
            self._clients.takes_requests = False
            self._listener.close()
            self._endpoint.withdraw()
            self.scheduler.drop_waiting()

    def note_home(self, home: str | None) -> None:
        """Give way to a caller with the account's own HOME, so that the backups go there again.

        That happens once after, say, a test suite has started the daemon. The reverse never does.
        """
        if home and home != self._home and not self._manager.name:
            with suppress(KeyError):  # A container's user may have no account.
                if home == pwd.getpwuid(os.geteuid()).pw_dir:
                    self.stop("other_home")

    async def serve(self) -> None:
        """Return once it has stopped. The caller then cancels the tasks."""
        self._clients.loop.set_exception_handler(_log_callback_fault)
        self._tasks.start_soon(self._stop_on_signal)
        self._tasks.start_soon(self._check_each_tick)
        self._tasks.start_soon(self._keep_backup)
        self._tasks.start_soon(self.scheduler.notice_outside_commits)
        self._tasks.start_soon(self._manager.feed_watchdog)
        log.info("daemon.started", version=VERSION, pid=os.getpid(), manager=self._manager.name)
        self._manager.notify("READY=1")
        await self._stopping.wait()
        with anyio.move_on_after(_DRAIN_S):
            while self._clients.under_way:
                await anyio.sleep(_DRAIN_CHECK_S)
        self._clients.close()

    def _stop_if_reinstalled(self) -> None:
        """The client then sends its request again, to the new code. A service waits for the installer."""
        if not self._manager.name and self._code.was_reinstalled():
            self.stop("upgraded")

    async def _stop_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async for number in signals:
                self.stop(signal.Signals(number).name)

    async def _check_each_tick(self) -> None:
        settings = Settings()
        while True:
            await anyio.sleep(_TICK_S)
            with suppress(WaypostError, OSError):  # The commands that use settings report a wrong file.
                settings = load_settings(self.root)
            if not self._engine.folder.is_in_place():
                self.stop("project_gone")
            elif self._lock_is_gone():
                self.exit_status = EXIT_RESTART if self._manager.name else 0
                self.stop("lock_gone")
            elif self._code.has_changed():
                # Clients leave a managed daemon alone: the manager might only bring the old one back.
                self.exit_status = EXIT_RESTART if self._manager.name else 0
                self.stop("upgraded")
            elif self._manager.allows_idle_exit and self._idle_s() > settings.idle_exit_s:
                self.stop("idle")
            elif not self._endpoint.is_in_place():
                self._rebind()
            elif self._manager.listener is None and self._endpoint.path != socket_path(self.root):
                self.stop("socket_taken")  # A service now listens, and callers try its socket first.

    async def _keep_backup(self) -> None:
        failing = False
        while True:
            await self.scheduler.backup_due()
            await anyio.sleep(_BACKUP_AFTER_S)
            try:
                while self._engine.back_up():
                    await anyio.sleep(_BACKUP_PAUSE_S)
                failing = False
            except OSError as error:
                if not failing:
                    log.warning("backup.failed", errno=error.errno)
                failing = True

    def _lock_is_gone(self) -> bool:
        """Whether the daemon lock's file was removed.

        Without it, clients cannot find this daemon to stop it.
        """
        try:
            return not self._engine.folder.has_daemon()
        except (WaypostError, OSError):
            return False

    def _idle_s(self) -> float:
        return 0.0 if self._clients.under_way else time.monotonic() - self._clients.last_reply_at

    def _rebind(self) -> None:
        if self._stopping.is_set():
            return
        if is_listening(self._endpoint.path):  # As when systemd binds it at log-in.
            self.stop("socket_taken")
            return
        self._listener.close()
        try:
            self._endpoint.rebind()
            self._listener = self._listen()
            log.info("socket.rebound")
        except (WaypostError, OSError):
            self.stop("socket_gone")
