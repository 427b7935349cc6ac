"""The check of `waypost doctor` that finds scripts which may take another instance's workflow."""

from collections.abc import Iterator
from itertools import groupby

from waypost.client.commands.doctor.checks import Result
from waypost.dropins.claude_lib.scripts import Habit, racy_uses
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.formats.text import some

_OWN_WORKFLOW = 'begin with `waypost start KIND`, and open later blocks with `eval "$(waypost env)"`'
_HABITS: dict[Habit, tuple[str, str]] = {
    "shared_id_file": (
        "keeps its id in a file that all instances share",
        f"in .claude commands, run `waypost setup claude-lib`; elsewhere, {_OWN_WORKFLOW}",
    ),
    "newest_file": ("takes the newest state file, which may be another instance's", _OWN_WORKFLOW),
    "discover_function": (
        "uses discover_latest_state_file, which may give another instance's state",
        "run `waypost setup claude-lib`",
    ),
}


def scripts(cli: Invocation) -> Iterator[Result]:
    uses = sorted(racy_uses(cli.checkout), key=lambda use: (use.path, use.habit, use.line))
    for (path, habit), group in groupby(uses, lambda use: (use.path, use.habit)):
        problem, mend = _HABITS[habit]
        yield Result("warn", f"{path}:{some([str(use.line) for use in group], ',')} {problem}", mend)
    if not uses:
        yield Result("ok", "none uses a shared id file or the newest state file")
