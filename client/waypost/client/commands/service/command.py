"""The `service` commands."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from waypost.client import setup
from waypost.client.commands.service.state import state_of
from waypost.client.local import Local, runs
from waypost.client.transport.control import await_managed, stop_daemon
from waypost.client.transport.managers.base import ManagerFailed, Service
from waypost.client.transport.managers.known import installed_for, service_for
from waypost.protocol.address import socket_folder
from waypost.protocol.cli.grammar import Invocation, Output, notes
from waypost.protocol.errors import Unavailable, WaypostError
from waypost.protocol.formats.text import printable, rows
from waypost.protocol.system.folder import Folder
from waypost.protocol.system.listening import make_socket_folder


class NotInstalled(Unavailable):
    kind = "not_installed"


def _files(service: Service, folder: str | None = None) -> setup.Wanted:
    contents = (setup.File(text.encode(), 0o644) for text in service.contents())
    return dict(zip(service.paths(folder), contents, strict=True))


@contextmanager
def _without_daemon(root: str) -> Iterator[None]:
    """Stop the daemon, and keep any other from starting. Commands work in direct mode meanwhile."""
    with closing(Folder.create(root)) as folder:
        while (lock := folder.take_daemon_lock()) is None:
            stop_daemon(root)
        try:
            yield
        finally:
            os.close(lock)


def _remove(service: Service, cli: Invocation) -> Output:
    service.unload()
    removed = setup.carry_out(dict.fromkeys(service.paths()), cli)
    service.forget()
    return removed


@runs("service install")
def install(local: Local) -> Output:
    cli = local.cli
    service = service_for(cli.root, cli.args.get("manager"))
    if service.access_warning:
        local.say(service.access_warning)  # Not a refusal: the user may have given that access already.
    if "output" in cli.args:
        return setup.carry_out(_files(service, cli.path(cli.args["output"])), cli)
    files = _files(service)
    service.check_reachable()
    make_socket_folder(socket_folder())
    if earlier := installed_for(cli.root):
        earlier.unload()
        files = dict.fromkeys(earlier.paths()) | files  # This removes the files of another manager.
    try:
        with _without_daemon(cli.root):
            written = setup.carry_out(files, cli)
            if earlier and earlier.manager != service.manager:
                earlier.forget()
            service.load()
        if not (running := await_managed(cli.root)):
            raise ManagerFailed(
                f"{service.manager} did not bring up the daemon, so the service was removed again",
                hint=f"see why with `{service.log_command}`",
            )
    except (WaypostError, OSError):
        with suppress(WaypostError, OSError):  # Half a service would stand in the way of auto-start.
            _remove(service, cli)
        raise
    written.stderr = notes(f"{service.manager} runs the daemon as {service.name}, with pid {running.pid}")
    return written


@runs("service uninstall")
def uninstall(local: Local) -> Output:
    cli = local.cli
    root = os.path.realpath(cli.path(cli.args["folder"])) if "folder" in cli.args else cli.root
    if service := installed_for(root):
        return _remove(service, cli)
    nothing = setup.carry_out({}, cli)
    nothing.stderr = notes(f"no service is installed for {printable(root)}")
    return nothing


@runs("service status")
def status(local: Local) -> Output:
    service = installed_for(local.cli.root)
    if service is None:
        raise NotInstalled(
            f"no service is installed for {local.cli.root}",
            hint="run `waypost service install`, or go on without: any command starts the daemon",
        )
    state = state_of(service)
    table = [
        ("status", state.status),
        ("manager", state.manager),
        ("name", state.name),
        ("project", state.root),
        ("pid", state.pid),
        *(("file", path) for path in state.files),
        ("log", state.log),
    ]
    if state.problem:
        problem = notes(state.problem) + "next: run `waypost service install` again\n"
        return Output(rows(table), problem, Unavailable.exit_code, data=state)
    return Output(rows(table), data=state)
