"""Which events of the project's own journal, such as those of locks and steps, are no longer needed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from waypost.protocol.journal import PROJECT, PRUNED, Event

TRIM = "project.trim"
TRIM_EVERY = 1000
KEPT_EVENTS = 1000  # The newest stay in any case, for `history` and `watch`.


class Kept(NamedTuple):
    """How many events a trim left. Its note says so, which lets `recover` tell trimmed events from lost."""

    of_workflows: int
    of_project: int

    def note(self) -> str:
        return f"kept {self.of_workflows} changes of workflows and {self.of_project} of the project"


def kept_by(event: Event) -> Kept | None:
    """Read the counts from a trim's note. Returns None for any other event."""
    counts = [int(word) for word in event.note.split() if word.isdecimal()] if event.action == TRIM else []
    return Kept(*counts) if event.workflow == PROJECT and len(counts) == 2 else None


def superseded(newest_first: Iterable[Event]) -> Iterator[Event]:
    """Yield the old events that no replay needs. The very first event stays, since it dates the journal."""
    decided: set[tuple[str, str]] = set()
    for age, event in enumerate(newest_first):
        places = {(change.space, change.key) for change in event.changes}
        is_spent = places <= decided if places else event.action == TRIM
        if is_spent and age >= KEPT_EVENTS and event.revision > 1:
            yield event
        decided.update(
            (each.space, each.key) for each in event.changes if each.op != "append" and each.space != PRUNED
        )
