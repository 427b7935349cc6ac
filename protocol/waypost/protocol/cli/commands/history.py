"""The `history` command."""

from waypost.protocol.cli.grammar import (
    Command,
    Invocation,
    Output,
    define,
    flag,
    notes,
    option,
    sends,
    whole_number,
)
from waypost.protocol.formats.text import bare, printable, rows, timestamp
from waypost.protocol.journal import HEAD, VARS, Change, Event
from waypost.protocol.messages.history import Events, History

_SIGNS = {"set": "", "unset": "-", "append": "+"}


def _name(change: Change) -> str:
    if change.space == HEAD:
        return f"{change.key}={printable(bare(change.value), 40)}"
    return _SIGNS[change.op] + (change.key if change.space == VARS else f"{change.space}:{change.key}")


def summary(event: Event) -> str:
    """Say what an event changed, without the variables' values."""
    names = " ".join(_name(change) for change in event.changes if change.space != HEAD or change.value)
    return f"{names} ({event.note})".lstrip() if event.note else names


def _show(found: Events, cli: Invocation) -> Output:
    table = rows(
        (
            *((event.seq, event.workflow) if cli.args.get("project") else ()),
            event.revision,
            timestamp(event.at),
            event.owner,
            event.action,
            summary(event),
        )
        for event in found.events
    )
    more = found.more and "limit" not in cli.args
    return Output(table, notes("there are more events: page through them with --after N") if more else "")


define(
    __name__,
    Command(
        name="history",
        summary="List changes: revision, time, who, action, what.",
        example="waypost history --limit 20",
        params=(
            flag("--project", "all workflows, locks and steps, each line led by its seq and workflow"),
            option("--after", "N", "from after this revision (with --project: this seq)", parse=whole_number),
            option("--limit", "N", "at most N events (default: the newest 1000)", parse=whole_number),
        ),
        build=sends(History),
        show=_show,
        drawn=True,
    ),
)
