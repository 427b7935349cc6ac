"""The `timeline` command."""

from waypost.protocol.cli.grammar import Command, Invocation, define, sends
from waypost.protocol.formats.text import rows
from waypost.protocol.messages.timeline import ShowTimeline, Timeline


def _show(timeline: Timeline, cli: Invocation) -> str:
    entries = [
        *(
            (span.start, f"{span.end - span.start:.3f}", span.kind, span.name, span.status)
            for span in timeline.spans
        ),
        *((mark.at, "", mark.kind, mark.name, "") for mark in timeline.marks),
    ]
    entries.sort(key=lambda entry: entry[0])
    return rows((f"{at - timeline.started_at:.3f}", *rest) for at, *rest in entries)


define(
    __name__,
    Command(
        name="timeline",
        summary="Draw states, phases, retries and checkpoints over time.\n\n"
        "In a pipe: seconds from the start, seconds taken, kind, name, status.",
        build=sends(ShowTimeline),
        show=_show,
        drawn=True,
    ),
)
