"""The `resume` command."""

from waypost.protocol.cli.commands.workflow import show_former, show_standing, show_started
from waypost.protocol.cli.grammar import Command, Invocation, Output, define, flag, notes, sends
from waypost.protocol.messages.resume import Resume, Resumed
from waypost.protocol.messages.workflow import Started


def _show(resumed: Resumed, cli: Invocation) -> Output:
    lines = [f"going on although {reason.problem}" for reason in resumed.overridden]
    if "check_only" in cli.args:
        return Output(
            show_standing(resumed, cli), notes(*lines, *show_former(resumed.former), "nothing was changed")
        )
    if resumed.phases.keys() & {"claimed", "running"}:
        release = f"waypost phase release NAME -w {resumed.id}"
        lines.append(f"some phases are still claimed; if a claimant has died: {release}")
    taken = Started(resumed.id, resumed.kind, resumed.revision, resumed.overlaps, former=resumed.former)
    return Output(show_standing(resumed, cli), notes(*lines) + show_started(taken, cli).stderr)


define(
    __name__,
    Command(
        name="resume",
        summary="Take a workflow over if that is safe, and say what is next; if not, exit 5.",
        example="waypost resume -w build-7kq2md",
        params=(
            flag("--check", "give the answer, and change nothing", field="check_only"),
            flag("--force", "go on although it is unsafe; this reopens a finished workflow"),
        ),
        build=sends(Resume),
        show=_show,
    ),
)
