"""The checks. Each yields what it found, or raises the error that is its finding."""

import errno
import os
import shlex
import shutil
import socket
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

import msgspec

from waypost.client.commands.doctor import backups
from waypost.client.commands.service.state import state_of
from waypost.client.hosts.install.known import INSTALLERS, host_statuses
from waypost.client.setup.installed import installed_script
from waypost.client.transport.control import running_daemon
from waypost.client.transport.managers.known import all_installed, installed_for
from waypost.client.transport.route import send_once
from waypost.protocol import VERSION
from waypost.protocol.address import is_direct, socket_folder, socket_path
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.errors import (
    AmbiguousWorkflow,
    Corrupt,
    NoAnswer,
    NoWorkflow,
    Unavailable,
    WaypostError,
    as_waypost_error,
)
from waypost.protocol.formats.text import some
from waypost.protocol.identity import HOST_IDS
from waypost.protocol.manifest import hooks
from waypost.protocol.messages.state import Read, Recover
from waypost.protocol.system.folder import STORE_FILE, folder_path
from waypost.protocol.system.listening import check_socket_folder, check_socket_path
from waypost.protocol.system.sandbox import may_write_store, sandboxing_host, store_refusal
from waypost.protocol.system.settings import SETTINGS_FILE, load_settings
from waypost.protocol.system.ulimits import is_limited

_ANSWER_S = 3.0


class Result(msgspec.Struct):
    """What a check found. Waypost works in spite of a warning. `exit_code` is that of a failure."""

    status: Literal["ok", "warn", "fail"]
    detail: str
    mend: str | None = None
    exit_code: int = 0
    name: str = ""


def _failed(error: WaypostError) -> Result:
    return Result("fail", str(error), error.hint, error.exit_code)


def _store(cli: Invocation) -> Iterator[Result]:
    findings = send_once(cli.root, cli.request(Recover, dry_run=True), direct=True).findings
    for finding in findings:
        problem = f"{finding.path}: {finding.problem}"
        if finding.blocks:
            yield _failed(Corrupt(problem, hint="run `waypost recover`"))
        else:
            yield Result("warn", problem, "none is needed; `waypost recover` would bring it back")
    path = f"{folder_path(cli.root)}/{STORE_FILE}"
    if not findings:
        yield Result("ok", f"{path} is sound" if os.path.exists(path) else f"none yet in {cli.root}")


def _backups(cli: Invocation) -> Iterator[Result]:
    if places := backups.writable_places(cli.root):
        yield Result("ok", f"written to {' and '.join(places)}")
    else:
        yield Result("warn", "no backup can be written", "set XDG_STATE_HOME to a folder of your own")
    remove = bool(cli.args.get("remove_orphans"))
    for orphan in backups.orphans(remove=remove):
        if remove:
            yield Result("ok", f"removed the backups of {orphan}")
        else:
            yield Result(
                "warn",
                f"a project is gone, but not its backups: {orphan}",
                "delete all such backups with `waypost doctor --remove-orphans`, "
                "or make the folder again and run `waypost recover` in it",
            )


def _settings(cli: Invocation) -> Iterator[Result]:
    load_settings(cli.checkout, cli.root)
    has_file = any(os.path.isfile(f"{each}/{SETTINGS_FILE}") for each in (cli.checkout, cli.root))
    yield Result("ok", SETTINGS_FILE if has_file else "the defaults")


def _socket(cli: Invocation) -> Iterator[Result]:
    path = socket_path(cli.root)
    check_socket_path(path)
    with suppress(FileNotFoundError):
        check_socket_folder(socket_folder())
    yield Result("ok", path)


def _refuses_sockets() -> bool:
    """A sandbox says no before the kernel can say that there is no such file."""
    try:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(f"{socket_folder()}/absent")
    except OSError as error:
        return error.errno == errno.EPERM
    return False


def _sandbox(cli: Invocation) -> Iterator[Result]:
    if _refuses_sockets():
        yield Result(
            "warn",
            "Unix sockets are refused, so commands run in direct mode: as safe, but slower",
            "none is needed; for speed, `source waypost.sh` in blocks with many calls",
        )
    elif sandboxing_host():
        yield Result("warn", "no daemon is started from a sandbox", "run `waypost daemon start` outside it")
    elif is_limited():
        yield Result(
            "warn", "no daemon is started under a hard `ulimit`", "run `waypost daemon start` without it"
        )
    else:
        yield Result(
            "ok", "direct mode, as WAYPOST_DIRECT asks" if is_direct() else "Unix sockets are allowed"
        )
    if not may_write_store(cli.root):
        if sandboxing_host():
            raise store_refusal(cli.root, "direct mode changes the store")
        place = folder if os.path.isdir(folder := folder_path(cli.root)) else cli.root
        raise Unavailable(f"{place} cannot be written", hint="check its permissions and the sandbox's roots")


def _daemon(cli: Invocation) -> Iterator[Result]:
    if _refuses_sockets():
        yield Result("ok", "out of reach, and not needed")
        return
    try:
        running = running_daemon(cli.root, _ANSWER_S)
    except NoAnswer:
        raise NoAnswer("it does not answer", hint="end it with `waypost daemon stop`") from None
    if running is None:
        yield Result("ok", "not running; it starts when needed")
    elif running.version == VERSION:
        yield Result("ok", f"pid {running.pid}, version {VERSION}")
    else:
        restart = "waypost service install" if running.manager else "waypost daemon stop"
        yield Result(
            "warn",
            f"pid {running.pid} has version {running.version}, and this command {VERSION}",
            f"keep one installation, the newer, and from it run `{restart}`",
        )


def _versions(cli: Invocation) -> Iterator[Result]:
    yield Result("ok", f"Waypost {VERSION}, Python {sys.version.split()[0]}, SQLite {sqlite3.sqlite_version}")
    ours, found = installed_script("waypost"), shutil.which("waypost")
    if found is None or not os.path.samefile(found, ours):
        yield Result(
            "warn",
            f"scripts and hooks will run another installation, {found}"
            if found
            else "waypost is not on PATH",
            f"put {os.path.dirname(ours)} first on PATH",
        )


def _service(cli: Invocation) -> Iterator[Result]:
    if (service := installed_for(cli.root)) is None:
        yield Result("ok", "none installed; none is needed")
    elif _refuses_sockets():
        yield Result("ok", f"{service.name} is installed, and out of reach")
    elif (state := state_of(service)).problem:
        yield Result("warn", f"{state.name}: {state.problem}", "run `waypost service install` again")
    else:
        yield Result("ok", f"{state.name} is {state.status} under {state.manager}")
    for orphan in all_installed():
        if not os.path.isdir(orphan.root):
            uninstall = f"run `waypost service uninstall {shlex.quote(orphan.root)}`"
            yield Result("warn", f"{orphan.name} is for a project that is gone", uninstall)


def _identity(cli: Invocation) -> Iterator[Result]:
    hosts = (each for each in INSTALLERS.values() if cli.env.get(each.shell_variable))
    host = next((each for each in hosts if not cli.env.get(HOST_IDS[each.name])), None)
    if host and not cli.env.get("WAYPOST_SESSION"):
        yield Result(
            "warn",
            f"you have no id of your own under {host.title}: "
            f"you are one owner with {cli.owner or 'all callers without a session id'}",
            f"run `waypost setup {host.name}` and restart {host.title}; until then, pass `-w ID`",
        )
    elif cli.owner:
        yield Result("ok", f"you are {cli.owner}")
    else:
        yield Result(
            "ok",
            "you have no id of your own: you are one owner with all callers without a session id",
            "for work side by side, pass `-w ID`, or set WAYPOST_SESSION for each conversation",
        )
    try:
        reached = send_once(cli.root, cli.request(Read, keys=[]), direct=True).workflow
        yield Result("ok", f"commands reach {reached}")
    except AmbiguousWorkflow as error:
        ids = [candidate["id"] for candidate in error.details["candidates"]]
        yield Result("warn", f"commands could mean any of {some(ids)}, and are refused", error.hint)
    except (NoWorkflow, Corrupt, Unavailable):
        pass  # Having none is fine, and the store has a check of its own.


def _hooks(cli: Invocation) -> Iterator[Result]:
    for host in host_statuses(cli):
        if host.state == "set up":
            yield Result("ok", "; ".join([host.detail, *host.remarks]))
        elif host.state != "installed":
            yield Result("warn", host.detail, f"run `{host.run}`")


_CHECKS: dict[str, Callable[[Invocation], Iterator[Result]]] = {
    "versions": _versions,
    "store": _store,
    "backups": _backups,
    "settings": _settings,
    "sandbox": _sandbox,
    "socket": _socket,
    "daemon": _daemon,
    "service": _service,
    "identity": _identity,
    "hooks": _hooks,
}


def examine(cli: Invocation) -> Iterator[Result]:
    """One check's failure does not keep the others from running."""
    for name, check in (_CHECKS | {check.__name__: check for check in hooks("doctor")}).items():
        found: list[Result] = []
        try:
            found.extend(check(cli))
        except (WaypostError, OSError) as error:
            found.append(_failed(as_waypost_error(error)))
        yield from (msgspec.structs.replace(each, name=name) for each in found)
