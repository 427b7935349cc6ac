"""phase list, at a terminal."""

from collections.abc import Iterable

from rich.text import Text

from waypost.client.views.layout import Column, cell, table
from waypost.client.views.screen import draws
from waypost.client.views.words import duration, owner_cell, status_cell, worktree_cell
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.messages.phase import Phase, Phases

_COLUMNS = (
    Column("WAVE", right=True),
    Column("PHASE"),
    Column("STATUS"),
    Column("TRIES", right=True),
    Column("TIME", right=True),
    Column("AFTER", 12),
    Column("OWNER", 12, optional=True),
    Column("WORKTREE", 12, optional=True),
    Column("NOTE", 20),
)


def time_taken(phase: Phase, now: float) -> str:
    """Return nothing for an interrupted phase, since its end is not known."""
    if phase.started_at is None or phase.status not in ("claimed", "running", "done", "failed"):
        return ""
    return duration((phase.ended_at or now) - phase.started_at)


def note(phase: Phase) -> Text:
    return cell(phase.error, "red") if phase.error else cell(phase.description)


def phase_table(found: Phases, width: int) -> Iterable[Text]:
    rows = [
        (
            phase.wave,
            phase.name,
            status_cell(phase.status),
            phase.attempts or None,
            time_taken(phase, found.now),
            ", ".join(phase.after),
            owner_cell(phase.owner or ""),
            worktree_cell(phase.checkout, phase.branch),
            note(phase),
        )
        for phase in found.phases
    ]
    return table(_COLUMNS, rows, width)


@draws("phase list")
def _phases(found: Phases, cli: Invocation, width: int) -> Iterable[Text]:
    if not found.phases:
        return [cell("No phases; `waypost phase add NAME` adds one.", "dim")]
    return phase_table(found, width)
