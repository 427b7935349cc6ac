"""Running an installed GSD in a temporary project: to read its rules, and to check that the switch works."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from waypost.dropins.gsd.switch.scripts import OFF_VARIABLE, SDK, SDK_MODULE
from waypost.protocol.address import STATE_FOLDER
from waypost.protocol.errors import Unavailable
from waypost.protocol.messages.gsd import PLANNING

_TIMEOUT_S = 60
_KEY = "workflow.auto_advance"


class _Trial(NamedTuple):
    """The files in `.planning`, and calls of which the last prints `true`."""

    files: dict[str, str]
    calls: tuple[str, ...]


_TRIAL = _Trial({"config.json": "{}\n"}, (f"config-set {_KEY} true", f"config-get {_KEY} --raw"))
# This also covers what has changed between releases of Core: a session without a pointer uses the project's
# workstream, `null` removes a key, and a workstream inherits the keys that it lacks.
_CORE_TRIAL = _Trial(
    {
        "config.json": '{"workflow": {"auto_advance": true}}\n',
        "active-workstream": "trial\n",
        "workstreams/trial/config.json": "{}\n",
    },
    (f"config-set {_KEY} false", f"config-set {_KEY} null --raw", f"config-get {_KEY} --raw"),
)


class NotRouted(Unavailable):
    kind = "not_routed"

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(
            f"{path} cannot be switched, and is as it was: {cause}",
            hint="check that node is on PATH and that GSD runs; if both hold, upgrade GSD and Waypost",
        )


def _run(path: str, command: Sequence[str], project: str, **variables: str) -> str:
    """The output of a call that has to succeed. It starts no daemon, and writes only in `project`."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("GSD_", "WAYPOST_"))}
    env |= dict.fromkeys(("GSD_HOME", "XDG_STATE_HOME", "WAYPOST_SOCKET_DIR"), f"{project}/state")
    env |= {"WAYPOST_DIRECT": "1", "WAYPOST_PROJECT": project, **variables}
    try:
        done = subprocess.run(
            command,
            cwd=project,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NotRouted(path, str(error)) from None
    if done.returncode != 0:
        said = next((line for line in done.stderr.splitlines() if "Error" in line), done.stderr.strip())
        raise NotRouted(path, f"a trial call exited {done.returncode}: {said[:300]}")
    return done.stdout


def read_rules(tools: str) -> str:
    """The JSON that `core.rules` decodes, for the GSD Core that has this gsd-tools.cjs."""
    reader = str(Path(__file__).with_name("read_rules.cjs"))
    with tempfile.TemporaryDirectory() as project:
        return _run(tools, ["node", reader, os.path.dirname(tools)], project).strip()


def _try(trial: _Trial, script: str, *, through_waypost: bool) -> tuple[list[str], list[bytes]]:
    """What the calls print, and what the trial's files then hold."""
    command = ["sh" if script.endswith("/gsd_run") else "node", script]
    command += ["query"] if script.endswith((SDK, SDK_MODULE)) else []
    variables = {"GSD_SESSION_KEY": "waypost-trial", OFF_VARIABLE: "" if through_waypost else "1"}
    with tempfile.TemporaryDirectory() as project:
        files = {Path(project, PLANNING, name): text for name, text in trial.files.items()}
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        printed = [_run(script, [*command, *call.split()], project, **variables) for call in trial.calls]
        if through_waypost and not Path(project, STATE_FOLDER).exists():
            raise NotRouted(script, "a trial `config-set` did not reach Waypost")
        return printed, [path.read_bytes() for path in files]


def check_switch(scripts: Sequence[str], *, is_core: bool) -> None:
    """Raises NotRouted unless a write through each script reaches Waypost and is read back.

    For GSD Core, the output and the files must also equal its own.
    """
    trial = _CORE_TRIAL if is_core else _TRIAL
    expected = _try(trial, scripts[0], through_waypost=False) if is_core else None
    for script in scripts:
        printed, files = _try(trial, script, through_waypost=True)
        if expected not in (None, (printed, files)):
            raise NotRouted(script, "Waypost's answers to the trial calls differ from GSD's own")
        if printed[-1].strip() != "true":
            raise NotRouted(script, "a trial `config-get` did not print the value that was set")
