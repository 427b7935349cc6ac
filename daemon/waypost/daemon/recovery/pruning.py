"""Pruning the backups of a store that has vanished, as if the store itself had been pruned."""

import os
from collections import Counter
from collections.abc import Callable

from waypost.daemon.recovery.backup_file import Backup, by_store, unsettled_backups
from waypost.daemon.recovery.neighbours import without_neighbours
from waypost.daemon.recovery.vanished import was_in_this_folder
from waypost.protocol.identity import conversation_of, pinned_id
from waypost.protocol.journal import HEAD, PROJECT, PRUNED, Change, Event, Workflow


def vanished_from(root: str, live_store: str) -> list[list[Backup]]:
    """Return the backups of each store that `recover` could bring back, an earlier clone's included."""
    groups = by_store(without_neighbours(root, unsettled_backups(root), live_store))
    return [group for store, group in groups.items() if store != live_store]


def _outlines(saved: list[Backup]) -> list[Event] | None:
    """The events with their heads and prunes alone; None if the backups are of copies that diverged."""
    events: dict[int, Event] = {}
    for backup in saved:
        for event in backup.events():
            event.changes = [change for change in event.changes if change.space in (HEAD, PRUNED)]
            if events.setdefault(event.seq, event).at != event.at:
                return None
    return [events[seq] for seq in sorted(events)]


def _may_reach(old: Workflow, unfinished: Workflow) -> bool:
    """Whether late commands of the one could get the other. Backups have no tenures, so this errs to yes."""
    if old.pin and pinned_id(old.pin) == unfinished.id:
        return True
    if (old.owner, old.held_in) == (unfinished.owner, unfinished.held_in):
        return unfinished.created_at <= old.updated_at
    return conversation_of(old.owner) == conversation_of(unfinished.owner)


class VanishedStore:
    """`removed` and `kept` say what `prune` will do."""

    def __init__(self, root: str, saved: list[Backup], is_old: Callable[[Workflow], bool]) -> None:
        self._root, self._saved = root, saved
        self._events = _outlines(saved) or []
        self._pruned_at: dict[str, int] = {}  # By id, the seq before which its events are to go.
        self._counts: Counter[str] = Counter()
        self._heads: dict[str, Workflow] = {}
        for event in self._events:
            self._follow(event)
        self._project = self._heads.pop(PROJECT, Workflow(PROJECT))
        unfinished = [each for each in self._heads.values() if each.status == "in_progress"]
        old = list(filter(is_old, self._heads.values()))
        self.kept = {each.id: other.id for each in old for other in unfinished if _may_reach(each, other)}
        self.removed = [each for each in old if each.id not in self.kept]

    def _follow(self, event: Event) -> None:
        head = self._heads.setdefault(event.workflow, Workflow(event.workflow, created_at=event.at))
        head.revision, head.updated_at = event.revision, event.at
        self._counts[event.workflow] += 1
        for change in event.changes:
            if change.space == HEAD:
                setattr(head, change.key, change.value)
            elif event.workflow == PROJECT:
                self._pruned_at[change.key] = event.seq
                self._heads.pop(change.key, None)
                del self._counts[change.key]

    def _stays(self, event: Event) -> bool:
        return event.seq > self._pruned_at.get(event.workflow, 0)

    def needs_pruning(self) -> bool:
        """It also does when an earlier prune could not erase what it removed, as in a sandbox."""
        return bool(self.removed) or not all(map(self._stays, self._events))

    def prune(self) -> None:
        added = []
        if self.removed:
            # It gets the time of the last event, which shows which clone the store belonged to.
            seq, at = self._events[-1].seq + 1, self._events[-1].at
            changes = [Change("unset", PRUNED, each.id, self._counts[each.id]) for each in self.removed]
            added = [Event(seq, PROJECT, self._project.revision + 1, at, "", "prune.workflows", changes)]
            self._pruned_at |= {each.id: seq for each in self.removed}
        # A store in another folder may be only idle, in another container. So its backups get a new id
        # before they change, and if it is used again, it finds none and begins its own.
        store = self._saved[0].store if was_in_this_folder(self._root, self._saved) else os.urandom(8).hex()
        for backup in self._saved:
            if os.access(backup.folder, os.W_OK):
                os.replace(backup.path, (renamed := backup._replace(store=store)).path)
                renamed.rewrite(self._stays, added)
