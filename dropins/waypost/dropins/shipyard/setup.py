"""setup shipyard: the plugin's scripts are replaced by ones that call Waypost."""

import os
import re
from pathlib import Path

from waypost.client import setup
from waypost.client.local import Local, runs
from waypost.client.setup import program_path
from waypost.protocol.cli.grammar import Output
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.shell import quote
from waypost.protocol.formats.text import printable

_SCRIPTS = ("state-read", "state-write", "checkpoint")
# A machine that was switched never falls back, since Shipyard's scripts drop fields that Waypost keeps.
_WITHOUT_WAYPOST = f"""\
if [ "$waypost_program" = waypost ] && ! command -v waypost >/dev/null; then
  exec bash "$0{setup.ORIGINAL_SUFFIX}" "$@"
fi"""


@runs("setup shipyard")
def setup_shipyard(local: Local) -> Output:
    cli = local.cli
    plugin, undo = cli.path(cli.args["dir"]), cli.args.get("undo", False)
    paths = {name: f"{plugin}/scripts/{name}.sh" for name in _SCRIPTS}
    if missing := [path for path in paths.values() if not os.path.isfile(path)]:
        raise UsageError(
            f"{plugin} is not a copy of Shipyard: there is no {missing[0]}",
            hint="name the plugin's own folder, not a project; Claude Code keeps it under ~/.claude/plugins",
        )
    for path in paths.values():
        setup.check_within(plugin, path)
    wanted = program_path.wanted(f"{plugin}/scripts", undo=undo)
    for name, path in paths.items():
        original = setup.original_of(path)
        lines = [
            "#!/bin/sh",
            f"# {setup.STAND_IN_MARK}; its --undo brings back {name}.sh{setup.ORIGINAL_SUFFIX}.",
            program_path.READ_IN_SHELL + _WITHOUT_WAYPOST,
        ]
        words = [f'exec "$waypost_program" shipyard {name}']
        if name == "state-read":
            # The daemon reads nothing outside the project, so the skills are listed here, once.
            words += [f"--skill {quote(skill)}" for skill in _skills(plugin)]
        if name == "state-write" and b"STATE.json" in original:  # This release expects that format.
            lines.append('export WAYPOST_SHIPYARD_FORMAT="${WAYPOST_SHIPYARD_FORMAT:-json}"')
        lines.append(" \\\n  ".join([*words, '"$@"\n']))
        wanted |= setup.stand_in(path, os.fsencode("\n".join(lines)), undo=undo)
    try:
        return setup.carry_out(wanted, cli)
    finally:
        if not cli.args.get("dry_run"):
            program_path.remove_folder_if_empty(f"{plugin}/scripts")


def _skills(plugin: str) -> list[str]:
    skills = []
    for path in sorted(Path(plugin).glob("skills/*/SKILL.md")):
        text = path.read_text("utf-8-sig", errors="replace")
        found = re.search(r"(?m)^description:\s*(?:[|>][-+]?\s+)?(.*)", text)
        description = found[1].strip().strip("\"'") if found else "(no description)"
        skills.append(f"{printable(path.parent.name)}={printable(description, 120)}")
    return skills
