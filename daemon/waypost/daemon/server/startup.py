"""Becoming the project's one daemon."""

import gc
import os
import pkgutil
import time
from contextlib import closing, suppress
from typing import get_args

import anyio

from waypost.daemon.engine.transactions import Engine
from waypost.daemon.server import logs
from waypost.daemon.server.daemon import Daemon
from waypost.daemon.server.endpoint import Endpoint
from waypost.daemon.server.manager import Manager
from waypost.protocol.address import connect, socket_path
from waypost.protocol.cli.grammar import all_commands
from waypost.protocol.errors import Conflict
from waypost.protocol.families import load_module
from waypost.protocol.manifest import DaemonHook, hooks, manifests
from waypost.protocol.messages.daemon import Stop
from waypost.protocol.system import ulimits
from waypost.protocol.system.folder import Folder
from waypost.protocol.system.listening import is_listening
from waypost.protocol.wire import encode_request

_LOCK_WAIT_S = 0.2  # A client that asks whether a daemon runs holds the lock for an instant.
_TAKE_OVER_S = 15.0
_LOCK_RETRY_S = 0.01


def _load_everything() -> None:
    """Import every module now, so that an upgrade of the installed files cannot mix two versions."""
    for package in ("waypost.protocol", "waypost.daemon"):
        for module in pkgutil.walk_packages(load_module(package).__path__, f"{package}."):
            if not module.name.endswith(".__main__"):
                load_module(module.name)
    all_commands()
    for dropin in manifests():
        for target in (*dropin.methods.values(), *dropin.spaces.values(), *dropin.preload):
            dropin.load(target)
    for name in get_args(DaemonHook):
        hooks(name)


def _ask_to_stop(path: str) -> None:
    if sock := connect(path):
        with suppress(OSError), closing(sock):
            sock.settimeout(_TAKE_OVER_S)
            sock.sendall(encode_request(Stop()))
            sock.recv(1)


def _take_lock(folder: Folder, manager: Manager) -> int:
    """Take the daemon lock. A managed daemon replaces one that a client started; any other gives up."""
    deadline = time.monotonic() + (_TAKE_OVER_S if manager.name else _LOCK_WAIT_S)
    path = socket_path(folder.root)
    while (lock := folder.take_daemon_lock()) is None:
        if time.monotonic() > deadline:
            raise Conflict(
                f"a daemon is running for {folder.root} already", hint="run `waypost daemon stop` first"
            )
        # With a passed socket we would be asking ourselves. The other daemon sees that its own is gone.
        if manager.name and manager.listener is None:
            _ask_to_stop(path)
        time.sleep(_LOCK_RETRY_S)
    if manager.listener is None and is_listening(path):
        raise Conflict(
            f"a service listens for {folder.root} already", hint="run `waypost service uninstall` first"
        )
    return lock


def run(root: str, manager: Manager, lock: int | None = None, listener: int | None = None) -> int:
    """Serve until stopped, and return the exit status.

    A client that spawns the daemon passes the lock and the socket that it holds.
    """
    ulimits.lift()
    spawned = lock is not None
    folder = Folder(root) if spawned else Folder.create(root)
    if lock is None:
        lock = _take_lock(folder, manager)  # Held until this process ends.
    with suppress(OSError):  # On a full disk, the daemon can still serve reads.
        os.write(lock, b"%d" % os.getpid())
    if manager.listener is None:
        endpoint = Endpoint(socket_path(root), listener)
    else:
        endpoint = Endpoint.borrowed(manager.listener)
    engine = Engine(folder)
    try:
        os.chdir("/")
        folder.ignore_in_git()
        # launchd would add stderr to a file that nothing rotates.
        logs.configure(folder, to_stderr=not spawned and manager.name != "launchd")
        _load_everything()
        gc.freeze()

        async def serve() -> int:
            async with anyio.create_task_group() as tasks:
                daemon = Daemon(engine, endpoint, manager, tasks)
                await daemon.serve()
                tasks.cancel_scope.cancel()
            return daemon.exit_status

        exit_status = anyio.run(serve, backend_options={"use_uvloop": True})
    finally:
        endpoint.withdraw()
        endpoint.sock.close()
        engine.close()
    logs.log.info("daemon.stopped")
    return exit_status
