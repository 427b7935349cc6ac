"""The checkpoints that a history holds without a save: each state entered, and each phase done."""

from collections.abc import Iterable, Iterator

from waypost.protocol.journal import PHASES, Event
from waypost.protocol.messages.checkpoint import Checkpoint, RestoreCheckpoint


def automatic(events: Iterable[Event]) -> Iterator[Checkpoint]:
    """Yield `state:NAME` and `phase:NAME`, oldest first. No saved checkpoint has a colon in its name."""
    state, done = None, set()
    for event in events:
        names = []
        for change in event.changes:
            if change.sets_state and change.value != state:
                state = change.value
                names += [f"state:{state}"] if state else []
            elif change.space == PHASES and (change.op == "unset" or change.value.get("status") != "done"):
                done.discard(change.key)
            elif change.space == PHASES and change.key not in done:
                done.add(change.key)
                names.append(f"phase:{change.key}")
        # A restore may land in the middle of a state, which is not where that state was entered.
        if event.action != RestoreCheckpoint.method:
            yield from (Checkpoint(name, event.revision, event.at, state) for name in names)
