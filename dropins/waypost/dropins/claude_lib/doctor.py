"""The check of `waypost doctor` that finds scripts which may take another instance's workflow."""

from collections.abc import Iterator
from itertools import groupby

from waypost.client.commands.doctor.checks import Result
from waypost.dropins.claude_lib.scripts import PROBLEMS, Habit, racy_uses
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.formats.text import some

_OWN_WORKFLOW = 'begin with `waypost start KIND`, and open later blocks with `eval "$(waypost env)"`'
_MENDS: dict[Habit, str] = {
    "shared_id_file": f"in .claude commands, run `waypost setup claude-lib`; elsewhere, {_OWN_WORKFLOW}",
    "newest_file": _OWN_WORKFLOW,
    "discover_function": "run `waypost setup claude-lib`",
}


def scripts(cli: Invocation) -> Iterator[Result]:
    uses = sorted(racy_uses(cli.checkout), key=lambda use: (use.path, use.habit, use.line))
    for (path, habit), group in groupby(uses, lambda use: (use.path, use.habit)):
        lines = some([str(use.line) for use in group], ",")
        yield Result("warn", f"{path}:{lines} {PROBLEMS[habit]}", _MENDS[habit])
    if not uses:
        yield Result("ok", "none uses a shared id file or the newest state file")
