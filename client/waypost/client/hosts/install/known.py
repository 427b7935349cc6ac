"""The hosts that `setup` knows, and whether each is set up."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from waypost.client import setup
from waypost.client.hosts.install.base import Installer
from waypost.client.hosts.install.claude import Claude
from waypost.client.hosts.install.codex import Codex
from waypost.client.hosts.install.gemini import Gemini
from waypost.client.hosts.install.opencode import OpenCode
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.errors import UsageError, as_waypost_error

INSTALLERS: dict[str, type[Installer]] = {each.name: each for each in (Claude, Codex, Gemini, OpenCode)}


class HostStatus(msgspec.Struct):
    """`installed` is a host that is on the machine, and that this project shows no sign of."""

    host: str
    state: Literal["set up", "out of date", "not set up", "installed", "unreadable"]
    detail: str
    run: str | None = None
    remarks: list[str] = []


def _differing(wanted: setup.Wanted) -> list[str]:
    return [path for path, file in wanted.items() if setup.differs(file, setup.read_file(path))]


def _out_of_date(host: Installer) -> HostStatus | None:
    has_grants = host.has_grants()
    wanted = host.connection(undo=False) | host.skill_file(undo=False) if host.is_connected() else {}
    remarks = list(host.remarks)
    stale = _differing(wanted) + _differing(host.grants(undo=False) if has_grants else {})
    host.remarks = remarks  # Remarks on grants are only for `setup --allow`.
    if not stale:
        return None
    run = f"waypost setup {host.name}{' --user' * host.user}{' --allow' * has_grants}"
    return HostStatus(host.name, "out of date", f"{host.title} has an old or partial {stale[0]}", run)


def _status(installer: type[Installer], cli: Invocation) -> HostStatus | None:
    scopes = host, _ = installer(cli), installer(cli, user=True)
    connected = [scope for scope in scopes if scope.is_connected()]
    if connected or host.is_connected_only_elsewhere():
        if stale := next(filter(None, map(_out_of_date, scopes)), None):
            return stale
        where = " and ".join(dict.fromkeys(scope.folder for scope in connected)) or "a plugin or local hooks"
        allow = ", with --allow" if any(scope.has_grants() for scope in scopes) else ""
        detail = f"{host.title} is set up in {where}{allow}"
        return HostStatus(host.name, "set up", detail, remarks=connected[0].remarks if connected else [])
    run = f"waypost setup {host.name}"
    if host.is_used_here:
        return HostStatus(host.name, "not set up", f"{host.title} is used here, and is not set up", run)
    return (
        HostStatus(host.name, "installed", f"{host.title} is installed", run) if host.is_on_machine else None
    )


def host_statuses(cli: Invocation) -> Iterator[HostStatus]:
    for name, installer in INSTALLERS.items():
        try:
            if status := _status(installer, cli):
                yield status
        except (UsageError, OSError) as error:
            yield HostStatus(name, "unreadable", str(as_waypost_error(error)), f"waypost setup {name}")
