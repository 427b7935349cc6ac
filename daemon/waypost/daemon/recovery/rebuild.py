"""Building a sound store from the events of one or more stores that have been at a project's path."""

import sqlite3
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

import msgspec

from waypost.daemon.recovery.salvage import Survivors, rows
from waypost.daemon.store import replies
from waypost.daemon.store.database import connect
from waypost.daemon.store.journal import Journal
from waypost.daemon.store.old_errors import mask_event
from waypost.daemon.store.trimming import kept_by
from waypost.protocol.bounds import MAX_NAME_CHARS
from waypost.protocol.errors import UsageError
from waypost.protocol.journal import (
    DERIVED_FIELDS,
    HEAD,
    PROJECT,
    PRUNED,
    Change,
    Event,
    Workflow,
    head_changes,
    head_updates,
)
from waypost.protocol.messages.state import Recover
from waypost.protocol.wire import decoder, encode

_KEPT = " changes kept"
_FIELDS_OF_START = ("kind", "owner", "checkout", "parent", "pin", "holder")


def _masked(event: Event) -> bytes:
    mask_event(event)
    return encode(event)


class Pool:
    """A temporary database of events from every source. Of two with one store and seq, the first stays."""

    def __init__(self) -> None:
        self._db = connect("")
        self._db.executescript(
            "CREATE TABLE pool (store, seq, at NOT NULL, event, PRIMARY KEY (store, seq)); BEGIN;"
        )

    def add(self, store: str, events: Iterable[Event], on_conflict: str = "NOTHING") -> None:
        found = ((store, event.seq, event.at, _masked(event)) for event in events)
        self._db.executemany(
            f"INSERT INTO pool VALUES (?, ?, ?, ?) ON CONFLICT (store, seq) DO {on_conflict}", found
        )

    def add_if_same(self, store: str, events: Iterable[Event]) -> bool:
        """Add none if the store has another event under one of their seqs, as a diverged copy does."""
        self._db.execute("SAVEPOINT source")
        try:
            self.add(store, events, "UPDATE SET at = NULL WHERE at != excluded.at")
        except sqlite3.IntegrityError:
            self._db.execute("ROLLBACK TO source")
            return False
        finally:
            self._db.execute("RELEASE source")
        return True

    def events(self, store: str) -> Iterator[Event]:
        with closing(
            self._db.execute("SELECT event FROM pool WHERE store = ? ORDER BY seq", (store,))
        ) as found:
            yield from (decoder(Event).decode(content) for (content,) in found)

    def close(self) -> None:
        self._db.close()


class Tally(msgspec.Struct):
    changes: int = 0
    brought_back: int = 0  # The changes that only a vanished store had.
    lost: int = 0
    newest_at: float = 0.0  # Of the store that was damaged or vanished.
    gaps: dict[str, list[range]] = {}  # Revisions that are missing, by workflow.
    refilled: int = 0  # Values that came from the store's tables in place of those revisions.
    renamed: dict[str, str] = {}


def _content_hash(event: Event) -> int:
    """Hash the fields of an event that stay the same when it is renumbered."""
    return hash(encode((event.at, event.owner, event.action, event.changes, event.note)))


def _prunes(event: Event) -> list[Change]:
    return [change for change in event.changes if change.space == PRUNED] if event.workflow == PROJECT else []


def _rename(event: Event, names: dict[str, str]) -> None:
    """Give an event the new ids of its workflow and its parent. Other workflows now have the old ones."""
    event.workflow = names[event.workflow]
    for change in event.changes:
        if (change.space, change.key) == (HEAD, "parent"):
            change.value = names.get(change.value, change.value)


def _names(pool: Pool, stores: list[str]) -> tuple[dict[str, dict[str, str]], dict[str, set[int]]]:
    """Find what each store has that no later one does: workflows, and the seqs of the project's own events.

    Each such workflow is mapped to the id that it gets, which is a new one if a later store uses the old.
    """
    names: dict[str, dict[str, str]] = {}
    novel: dict[str, set[int]] = {}
    known: set[int] = set()
    taken: set[str] = set()
    for store in reversed(stores):
        names[store], novel[store], hashes, ids = {}, set(), set(), set[str]()
        for event in pool.events(store):
            hashes.add(content_hash := _content_hash(event))
            ids.update([event.workflow], (change.key for change in _prunes(event)))
            if content_hash in known:
                continue
            if event.workflow == PROJECT:
                novel[store].add(event.seq)
            else:
                names[store][event.workflow] = event.workflow
        for old in names[store].keys() & taken:
            candidates = (f"{old[: MAX_NAME_CHARS - 20]}.recovered{n or ''}" for n in range(2**30))
            names[store][old] = next(name for name in candidates if name not in taken and name not in ids)
        known |= hashes
        taken |= ids | set(names[store].values())
    return names, novel


class _MissingEvents:
    """How many of one store's events are missing, apart from those removed or reported lost before."""

    def __init__(self) -> None:
        self.end = self.missing = 0
        self._seen: Counter[str] = Counter()

    def count(self, event: Event) -> None:
        self.missing, self.end = self.missing + event.seq - self.end - 1, event.seq
        for change in _prunes(event):
            self.missing -= change.value - self._seen.pop(change.key, 0)
        kept = event.note.removesuffix(_KEPT)
        if (event.workflow, event.action) == (PROJECT, Recover.method) and kept.isdigit():
            self.missing = int(kept) - self._seen.total()
        if left := kept_by(event):  # A backup may hold events of the project that were trimmed since.
            own = self._seen[PROJECT]
            self.missing = left.of_workflows - (self._seen.total() - own) + max(0, left.of_project - own)
        self._seen[event.workflow] += 1


class _Holes:
    """The seqs whose events are gone, each run with the time of the event that follows it."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._runs: list[range] = []

    def add(self, run: range, followed_at: float) -> None:
        if run:
            self._times.append(followed_at)
            self._runs.append(run)

    def take(self, at: float, *, after: int) -> int | None:
        """Use up the first free seq that an event of this time could have had."""
        for index in range(bisect_left(self._times, at), len(self._runs)):
            if free := self._runs[index][max(0, after + 1 - self._runs[index].start) :]:
                self._runs[index] = free[1:]
                return free[0]
        return None


class Rebuilder:
    def __init__(
        self, db: sqlite3.Connection, pool: Pool, damaged_db: sqlite3.Connection, now: float
    ) -> None:
        self._db, self._pool, self._damaged_db, self._now = db, pool, damaged_db, now
        self._survivors = Survivors(damaged_db)
        self._holes = _Holes()
        self._journal = Journal(db)
        self._end = 0  # The last seq that was given out.
        self._refilled_until: dict[str, int] = {}  # By an earlier recovery.
        self.tally = Tally()

    def replay(self, stores: list[str], acknowledged: int) -> None:
        """Replay the stores one after another, oldest first.

        Unfinished workflows overlap those of later ones.
        """
        *earlier, last = stores
        names, novel = _names(self._pool, stores) if earlier else ({}, {})
        for store in earlier:
            self._replay(store, names[store], novel[store])
            self.tally.renamed |= {old: new for old, new in names[store].items() if old != new}
        self.tally.brought_back, offset = self.tally.changes, self._journal.last_seq()
        end = self._replay(last, None, set())
        self.tally.lost += max(0, acknowledged - end)
        if not self.tally.lost:  # Otherwise a new gap could lie among the old ones.
            self._drop_old_gaps()
        self._end = offset + max(acknowledged, end)
        self._holes.add(range(offset + end + 1, self._end + 1), float("inf"))

    def _drop_old_gaps(self) -> None:
        for workflow_id, revision in self._refilled_until.items():
            if gaps := [gap for gap in self.tally.gaps.pop(workflow_id, []) if gap.start > revision]:
                self.tally.gaps[workflow_id] = gaps

    def _replay(self, store: str, names: dict[str, str] | None, novel: set[int]) -> int:
        """Replay a store, and return its last seq. With `names`, replay only those and the `novel` events."""
        offset, project_offset = self._journal.last_seq(), self._journal.project().revision
        counted = _MissingEvents()
        for event in self._pool.events(store):
            if names is None:
                self._holes.add(range(offset + counted.end + 1, offset + event.seq), event.at)
            counted.count(event)
            if event.workflow == PROJECT:
                if names is not None:
                    if event.seq not in novel:
                        continue
                    for change in _prunes(event):
                        change.key = names.get(change.key, change.key)
                    project_offset = self._journal.project().revision + 1 - event.revision
                event.revision += project_offset
            elif names is not None:
                if event.workflow not in names:
                    continue
                _rename(event, names)
            if names is not None or not self.tally.brought_back:
                self.tally.newest_at = event.at
            event.seq += offset
            self._apply(event)
        self.tally.lost += max(0, counted.missing)
        return counted.end

    def _apply(self, event: Event) -> None:
        workflow = self._journal.workflow(event.workflow) or Workflow(event.workflow)
        gap = range(workflow.revision + 1, event.revision)
        if gap and workflow.revision == 0:
            self._begin(workflow)
        self._db.execute("SAVEPOINT event")
        try:
            if event.revision <= workflow.revision:
                raise sqlite3.IntegrityError
            self._journal.apply(workflow, event)
        except (UsageError, sqlite3.IntegrityError):  # It builds on one that was lost.
            self._db.execute("ROLLBACK TO event")
            self.tally.lost += 1
        else:
            self.tally.changes += 1
            if gap:
                self.tally.gaps.setdefault(workflow.id, []).append(gap)
            if event.action == Recover.method:
                self._refilled_until[workflow.id] = event.revision
            for change in _prunes(event):
                self.tally.gaps.pop(change.key, None)
            if (left := kept_by(event)) and self._journal.count(PROJECT) > left.of_project:
                self.tally.gaps.pop(PROJECT, None)
        self._db.execute("RELEASE event")

    def refill(self) -> None:
        """Fill the gaps in history from the heads and entries that survived in the damaged store's tables."""
        survivors = self._survivors
        for head in survivors.heads.values():
            replayed = self._journal.workflow(head.id)
            revision = replayed.revision if replayed else 0
            if head.revision > revision and (replayed or not self._was_pruned(head)):
                self.tally.gaps.setdefault(head.id, []).append(range(revision + 1, head.revision + 1))
                if not replayed:  # Replay starts before ends: a false overlap only causes a refusal.
                    self._begin(Workflow(head.id))
        for workflow_id, gaps in self.tally.gaps.items():
            survivor = survivors.heads.get(workflow_id)
            as_of = survivor.revision if survivor else gaps[-1][-1]
            workflow = self._journal.workflow(workflow_id) or Workflow(workflow_id)
            changes = self._differences(workflow, survivors, as_of) if as_of >= gaps[0][0] else []
            self.tally.refilled += sum(change.space != HEAD for change in changes)
            seq = None
            # The seq of its end decides what it overlapped.
            if survivor and survivor.revision > workflow.revision:
                newest = next(self._journal.events(workflow_id, newest_first=True), None)
                seq = self._holes.take(survivor.updated_at, after=newest.seq if newest else 0)
            self._record(workflow, changes, max(workflow.revision, as_of) + 1, seq=seq)

    def _begin(self, workflow: Workflow) -> None:
        """Recreate a lost start event at its old seq, which decides what the workflow overlapped."""
        head = self._survivors.heads.get(workflow.id)
        if head and head.id != PROJECT and (seq := self._holes.take(head.created_at, after=0)):
            changes = head_changes(**{key: getattr(head, key) for key in _FIELDS_OF_START})
            self._journal.apply(
                workflow, Event(seq, head.id, 1, head.created_at, "", Recover.method, changes)
            )

    def _was_pruned(self, head: Workflow) -> bool:
        events = self._journal.events(PROJECT)
        return any(
            each.at >= head.updated_at and head.id in [c.key for c in _prunes(each)] for each in events
        )

    def _differences(self, workflow: Workflow, survivors: Survivors, as_of: int) -> list[Change]:
        changes = []
        if head := survivors.heads.get(workflow.id):
            fields = msgspec.structs.asdict(head).items()
            changes += head_updates(workflow, {key: new for key, new in fields if key not in DERIVED_FIELDS})
        entries = survivors.entries(workflow.id)
        for (space, key), content in entries.items():
            if self._journal.raw(workflow.id, space, key) != content:
                changes.append(Change("set", space, key, msgspec.Raw(content)))
        if head and survivors.has_every_entry:
            replayed = self._db.execute("SELECT space, key FROM entries WHERE workflow = ?", (workflow.id,))
            changes += [Change("unset", *place) for place in replayed if place not in entries]
        later = self._journal.events(workflow.id, after=as_of)
        newer = {(change.space, change.key) for event in later for change in event.changes}
        return [change for change in changes if (change.space, change.key) not in newer]

    def _record(
        self,
        workflow: Workflow,
        changes: list[Change],
        revision: int,
        *,
        seq: int | None = None,
        note: str = "",
    ) -> None:
        if seq is None:
            seq = self._end = self._end + 1
        self._journal.apply(
            workflow, Event(seq, workflow.id, revision, self._now, "", Recover.method, changes, note)
        )

    def carry_over(self) -> None:
        """Copy the tables that a replay cannot rebuild. A reply is copied only if its change survived."""
        kept_until = self.tally.newest_at if self.tally.lost else float("inf")
        for table in ("versions", "renames", "replies"):
            # An older format may have fewer columns.
            columns = [column[1] for column in self._damaged_db.execute(f"PRAGMA table_info({table})")]
            insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
            for row in filter(None, rows(self._damaged_db, table)):
                if table != "replies" or (replies.is_intact(row) and row[1] <= kept_until):
                    with suppress(sqlite3.IntegrityError):
                        self._db.execute(insert, row)

    def finish(self) -> None:
        """Record the recovery, under a seq above all that were given out, so that no seq is used twice."""
        project = self._journal.project()
        (kept,) = self._db.execute("SELECT count(*) FROM history").fetchone()
        self._record(project, [], project.revision + 1, note=f"{kept}{_KEPT}")
