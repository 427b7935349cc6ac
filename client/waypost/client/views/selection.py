"""What `top` shows about the selected row."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import chop_cells
from rich.text import Text

from waypost.client.views.layout import cell, fields
from waypost.client.views.phase import phase_table
from waypost.client.views.timeline import lanes
from waypost.client.views.top import Row
from waypost.protocol.formats.text import age, printable, standing
from waypost.protocol.messages.note import Notes
from waypost.protocol.messages.phase import Phases
from waypost.protocol.messages.timeline import Timeline
from waypost.protocol.messages.workflow import Standing


class Details(NamedTuple):
    workflow: Standing
    notes: Notes
    phases: Phases
    timeline: Timeline


def _notes(notes: Notes, now: float) -> Iterator[tuple[str, object]]:
    if handoff := notes.handoff:
        yield "Handoff", f"{age(now - handoff.at)} ago: {' '.join(handoff.text.split())}"
        yield "Its next", cell(handoff.next, "cyan") if handoff.next else ""
    for note in reversed(notes.notes):
        about = f", {note.phase}" if note.phase else ""
        yield "Note", f"{age(now - note.at)} ago{about}: {' '.join(note.text.split())}"


def _continued(command: str, width: int) -> Iterator[Text]:
    """Break a long command with backslashes, so that a copy of its lines does not run half of it."""
    *first, last = chop_cells(printable(command), max(width - 2, 10))
    return (Text(line, "cyan") for line in (*(f"{each}\\" for each in first), last))


def selection(row: Row, details: Details | None, width: int) -> Iterator[Text]:
    """The row's command and its text in full, and then its workflow's notes, phases and timeline."""
    pairs: list[tuple[str, object]] = [("Text", row.full_text)]
    if row.item:
        pairs = [("Needs you", " ".join(row.item.text.split()))]
        yield from _continued(row.item.command, width)
    if details:
        workflow = details.workflow
        state = f" at {workflow.state}" if workflow.state else ""
        pairs += [("Workflow", f"{workflow.id}, {standing(workflow)}{state}"), ("Goal", workflow.description)]
        pairs += _notes(details.notes, workflow.now)
    yield from fields(pairs, width)
    if details and details.phases.phases:
        yield from (Text(), *phase_table(details.phases, width))
    if details and (details.timeline.spans or details.timeline.marks):
        yield from (Text(), *lanes(details.timeline, width))
