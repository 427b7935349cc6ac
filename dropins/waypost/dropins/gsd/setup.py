"""setup gsd: find each GSD in a folder, switch its config commands to Waypost, and check that this works."""

import os
import shutil
from glob import glob
from pathlib import Path

from waypost.client import setup
from waypost.client.local import Local, runs
from waypost.client.setup import program_path
from waypost.dropins.gsd.sessions import CORE_FOLDER, OLDER_FOLDER
from waypost.dropins.gsd.switch import prompts, scripts, trial
from waypost.dropins.gsd.switch.scripts import SDK, SDK_MODULE
from waypost.protocol.cli.grammar import Output
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.shell import quote

_TOOLS = "bin/gsd-tools.cjs"
# GSD's installer uses a host's own folder, which in a home folder may be two levels down.
_HOST_FOLDERS = ("", ".*/", ".config/*/", ".gemini/*/", ".codeium/*/")
_TOOLS_PATTERNS = (
    _TOOLS,
    *(f"{host}{name}/{_TOOLS}" for host in _HOST_FOLDERS for name in (CORE_FOLDER, OLDER_FOLDER)),
)


def _find(folder: str, *patterns: str) -> list[str]:
    """The real paths of the files that match. Raises UsageError for one that is linked to elsewhere."""
    paths = [f"{folder}/{name}" for pattern in patterns for name in sorted(glob(pattern, root_dir=folder))]
    for path in paths:
        setup.check_within(folder, path)
    return list(dict.fromkeys(map(os.path.realpath, filter(os.path.isfile, paths))))


def _find_sdk(folder: str) -> list[str]:
    is_own_package = os.path.isfile(f"{folder}/dist/query/config-query.js")
    return _find(folder, SDK) or (_find(folder, SDK_MODULE) if is_own_package else [])


def _install_folder(script: str) -> str:
    return os.path.dirname(os.path.dirname(script))


def _is_core(script: str) -> bool:
    return os.path.basename(_install_folder(script)) == CORE_FOLDER


def _entry_scripts(script: str) -> list[str]:
    """GSD Core has a shell script beside its gsd-tools.cjs."""
    return [script, *(_find(_install_folder(script), "bin/gsd_run") if _is_core(script) else [])]


def _switch(script: str, *, undo: bool) -> setup.Wanted:
    """The changes to one install's scripts."""
    changes = program_path.wanted(os.path.dirname(script), undo=undo)
    known = trial.read_rules(script) if _is_core(script) and not undo else None
    for path in _entry_scripts(script):
        original = setup.original_of(path)
        changes |= setup.stand_in(path, b"" if undo else scripts.switched(path, original, known), undo=undo)
    return changes


def _edit_prompts(local: Local, tools: str, *, undo: bool) -> setup.Wanted:
    """The changes to the fork's phase prompts. Other releases have no yolo prompt, and get none."""
    install, changes = _install_folder(tools), setup.Wanted()
    if not os.path.isfile(f"{install}/workflows/yolo.md"):
        return changes
    for path in _find(install, *(f"workflows/{name}" for name in prompts.PROMPTS)):
        edited = (prompts.without_override if undo else prompts.with_override)(Path(path).read_bytes())
        if edited is None:
            local.say(f"found no place in {path} for `yolo-state override`: add that line by hand")
        else:
            changes[path] = setup.File(edited)
    return changes


def _prompts_call_sdk(tools: str) -> bool:
    return any(
        b"gsd-sdk query" in path.read_bytes() for path in Path(_install_folder(tools)).glob("workflows/*.md")
    )


def _advise_on_shared(local: Local, name: str, script: Path, *, undo: bool) -> None:
    """A command on PATH lies in GSD's npm package, which other installs may share. It needs its own run."""
    is_known = str(script).endswith((SDK, SDK_MODULE, f"{CORE_FOLDER}/bin/gsd_run"))
    is_routed = is_known and setup.is_stand_in(script.read_bytes())
    package = quote(_install_folder(str(script))) if is_known else "DIR, where DIR is GSD's npm package"
    if undo and is_routed:
        local.say(f"{name} still calls Waypost; to end that too: waypost setup gsd {package} --undo")
    elif not undo and not is_routed:
        local.say(
            f"these prompts call {name}, which other installs may share: those calls stay with GSD",
            f"to route them too: waypost setup gsd {package}",
        )


def _advise(local: Local, found: list[str], *, undo: bool) -> None:
    sdk, run = (Path(shutil.which(name) or "").resolve() for name in ("gsd-sdk", "gsd_run"))
    if any(map(_prompts_call_sdk, found)) and not any(each.endswith((SDK, SDK_MODULE)) for each in found):
        _advise_on_shared(local, "gsd-sdk", sdk, undo=undo)
    if any(map(_is_core, found)) and run.is_file() and str(run.with_name("gsd-tools.cjs")) not in found:
        _advise_on_shared(local, "gsd_run", run, undo=undo)


def _carry_out(local: Local, found: list[str], changes: setup.Wanted, *, undo: bool) -> Output:
    """Make the changes, and take them back unless the scripts then reach Waypost."""
    before = {path: setup.read_file(path) for path in reversed(changes)}
    try:
        output = setup.carry_out(changes, local.cli)
        for script in [] if undo else found:
            trial.check_switch(_entry_scripts(script), is_core=_is_core(script))
    except BaseException:
        setup.carry_out(before, local.cli)
        raise
    finally:
        for script in found:
            program_path.remove_folder_if_empty(os.path.dirname(script))
    return output


@runs("setup gsd")
def setup_gsd(local: Local) -> Output:
    cli = local.cli
    folder, undo = cli.path(cli.args["folder"]), cli.args.get("undo", False)
    found = _find(folder, *_TOOLS_PATTERNS) + _find_sdk(folder)
    if not found:
        raise UsageError(
            f"there is no gsd-tools.cjs or gsd-sdk in {folder}",
            hint="name the project or home folder in which GSD is installed, or GSD's npm package",
        )
    changes: setup.Wanted = {}
    for script in found:
        changes |= _switch(script, undo=undo) | _edit_prompts(local, script, undo=undo)
    is_dry = cli.args.get("dry_run")
    output = setup.carry_out(changes, cli) if is_dry else _carry_out(local, found, changes, undo=undo)
    _advise(local, found, undo=undo)
    return output
