"""history, at a terminal."""

import time
from collections.abc import Iterable

from rich.text import Text

from waypost.client.views.layout import Column, cell, table
from waypost.client.views.screen import draws
from waypost.client.views.words import local_time, owner_cell
from waypost.protocol.cli.commands.history import summary
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.messages.history import Events

_COLUMNS = (
    Column("SEQ", right=True),
    Column("WORKFLOW"),
    Column("REV", right=True),
    Column("TIME"),
    Column("WHO", 12, optional=True),
    Column("ACTION"),
    Column("WHAT", 20),
)


@draws("history")
def _history(found: Events, cli: Invocation, width: int) -> Iterable[Text]:
    if not found.events:
        return [cell("No events.", "dim")]
    with_date = time.localtime(found.events[0].at)[:3] != time.localtime()[:3]
    rows = [
        (
            *((event.seq, event.workflow) if cli.args.get("project") else (None, None)),
            event.revision,
            cell(local_time(event.at, with_date=with_date), "dim"),
            owner_cell(event.owner),
            cell(event.action, "cyan"),
            summary(event),
        )
        for event in found.events
    ]
    return table(_COLUMNS, rows, width)
