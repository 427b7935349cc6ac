"""setup, and setup HOST."""

import os
import shutil
from contextlib import closing, suppress

from waypost.client import setup
from waypost.client.hosts.install import private
from waypost.client.hosts.install.base import Installer
from waypost.client.hosts.install.known import INSTALLERS, host_statuses
from waypost.client.local import Local, runs
from waypost.protocol.cli.grammar import Output, notes
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import rows
from waypost.protocol.system.folder import Folder

_ALLOW = "--allow lets the commands that only touch workflow state run with no prompt, and from a sandbox"


@runs("setup")
def find_hosts(local: Local) -> Output:
    found = list(host_statuses(local.cli))
    table = rows((each.detail, f"run: {each.run}" if each.run else "nothing to run") for each in found)
    none = f"no agent host was found; run `waypost setup HOST` with one of {', '.join(INSTALLERS)}\n"
    return Output(f"{table or none}{_ALLOW}; --user sets up all your projects.\n", data={"hosts": found})


def _shares_skill(host: Installer) -> bool:
    """Whether another host that is set up reads the same skill file."""
    for installer in INSTALLERS.values():
        other = installer(host.cli, user=host.user)
        with suppress(UsageError, OSError):
            if other.name != host.name and other.skill_path == host.skill_path and other.is_connected():
                return True
    return False


def _connection(host: Installer, *, allow: bool, undo: bool) -> setup.Wanted:
    if not undo and host.is_connected_only_elsewhere():
        if allow:
            host.remarks.append(f"{host.title} calls Waypost already, so only the grants are added")
            return {}
        host.remarks.append(f"{host.title} called Waypost already; remove one set-up, or hooks may run twice")
    wanted = host.connection(undo=undo)
    if not (undo and _shares_skill(host)):
        wanted |= host.skill_file(undo=undo)
    for path in () if host.user else wanted:
        setup.check_within(host.cli.checkout, path)
    return wanted


def _wanted(host: Installer, *, allow: bool, undo: bool) -> setup.Wanted:
    cli, wanted = host.cli, _connection(host, allow=allow, undo=undo)
    if allow or undo:
        grants = host.grants(undo=undo)
        for path in host.private_files():
            checkout = cli.checkout if path.startswith(host.folder) else cli.root
            if grants:
                setup.check_within(checkout, path)
            # A file that outlasts our grants holds the user's own, and stays ignored.
            if not undo or (path in grants and grants[path] is None):
                wanted |= private.ignored(checkout, path, undo=undo)
        wanted |= grants
    return wanted


def _remove_empty_folders(host: Installer, wanted: setup.Wanted) -> None:
    kept = (host.cli.checkout, host.cli.root, host.home, host.user_folder)
    for path in wanted:
        with suppress(OSError):
            while (path := os.path.dirname(path)) not in kept:
                os.rmdir(path)


def set_up_host(local: Local) -> Output:
    cli = local.cli
    undo, allow = cli.args.get("undo", False), cli.args.get("allow", False)
    host = INSTALLERS[local.command.name.removeprefix("setup ")](cli, user=cli.args.get("user", False))
    wanted = _wanted(host, allow=allow, undo=undo)
    output = setup.carry_out(wanted, cli)
    if not cli.args.get("dry_run"):
        if undo:
            _remove_empty_folders(host, wanted)
        elif allow and not host.user:
            with closing(Folder.create(cli.root)) as folder:  # A sandbox opens only a folder that exists.
                folder.ignore_in_git()
    remarks = list(dict.fromkeys(host.remarks))
    if not undo and not shutil.which("waypost"):
        remarks.append("the host runs `waypost`, which is not on PATH; install it with pipx or `uv tool`")
    if not undo and not allow and not host.has_grants():
        remarks.append(f"no permission was granted; {_ALLOW}")
    output.stderr += notes(*remarks)
    return output


for _name in INSTALLERS:
    runs(f"setup {_name}")(set_up_host)
