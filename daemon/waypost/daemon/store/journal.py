"""Workflows, their entries and their history. Every change goes through `apply`."""

import sqlite3
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

from msgspec.json import Decoder

from waypost.daemon.store import leftovers, lists, trimming
from waypost.daemon.store.double_check import Row, confirm_missing, confirm_same, confirm_span, confirmed
from waypost.daemon.store.records import checked, checksum, decode_event, encode_event
from waypost.daemon.store.tenures import FOLLOWED, Tenures
from waypost.protocol.bounds import MAX_VALUE_BYTES, too_large
from waypost.protocol.errors import WrongType
from waypost.protocol.journal import HEAD, PROJECT, PRUNED, Change, Event, Snapshot, Workflow, replay
from waypost.protocol.wire import decoder, encode

_MAX_TRIMMED = 5 * trimming.TRIM_EVERY  # So that a long journal shrinks without a long pause.
_decode_head = Decoder(Workflow).decode

# Each query names its index. Otherwise SQLite might use the same one for a look-up and its double check.
_WORKFLOWS = "workflows INDEXED BY sqlite_autoindex_workflows_1"
_ENTRIES = "entries INDEXED BY entries_by_key"
_TWIN = "entries INDEXED BY entries_twin"
_ONE_SPACE = "WHERE workflow = ? AND space = ?"
_ONE_ENTRY = f"{_ONE_SPACE} AND key = ?"
_DUPLICATE_ENTRY = f"SELECT 1 FROM {_TWIN} {_ONE_ENTRY}"
_SET_ENTRY = (
    "INSERT INTO entries VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (workflow, space, key) DO UPDATE SET crc = excluded.crc, value = excluded.value"
)
_SET_UNLESS_SPLIT = f"{_SET_ENTRY} WHERE substr(value, 1, 1) IS NOT x'{lists.SPLIT.hex()}'"
# Second sources for a workflow's events. Only the project's journal has gaps often enough to get an index.
_SEQS = "SELECT seq FROM history NOT INDEXED WHERE"
_TRIMMED_SEQS = f"SELECT seq FROM history INDEXED BY history_twin WHERE workflow = '{PROJECT}' AND"

_Sized = tuple[Event, int]  # With the bytes that it takes in the store.
_Place = tuple[str, str, str]  # An entry's workflow, space and key.


def _sized(row: Row) -> _Sized:
    _, crc, content = row
    return decode_event(crc, content), len(content)


def _front(place: _Place) -> _Place:
    return place[0], lists.front_space(place[1]), place[2]


class Journal:
    """The events of one store, and what they add up to.

    It remembers the last seq and the look-ups. So roll back through it, and make a new one once another
    connection has committed.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.tenures = Tenures(db)
        self.touched: set[str] = set()  # The workflows changed in the present transaction.
        self.changed: set[str] = set()  # Those of them that the present request changed.
        self._recorded_seq = 0  # That of the last event, if `record` has added it.

    def roll_back(self, savepoint: str | None = None) -> None:
        """Undo the transaction, or what followed a savepoint."""
        self._recorded_seq = 0
        self.tenures.looked_up.clear()
        self._db.execute(f"ROLLBACK TO {savepoint}" if savepoint else "ROLLBACK")

    def workflow(self, workflow_id: str) -> Workflow | None:
        row = self._db.execute(f"SELECT crc, head FROM {_WORKFLOWS} WHERE id = ?", (workflow_id,)).fetchone()
        if row is None:
            query = "SELECT 1 FROM workflows INDEXED BY workflows_twin WHERE id = ?"
            confirm_missing(self._db, query, (workflow_id,))
        return _decode_head(checked(workflow_id, *row)) if row else None

    def project(self) -> Workflow:
        """The pseudo-workflow whose entries belong to the whole project, such as locks and steps."""
        return self.workflow(PROJECT) or Workflow(PROJECT)

    def workflows(self) -> Iterator[Workflow]:
        """Yield every workflow, newest first."""
        duplicates = "SELECT rowid FROM workflows INDEXED BY workflows_in_order WHERE typeof(id) = 'text'"
        for _, *row in confirmed(
            self._db.execute("SELECT rowid, id, crc, head FROM workflows ORDER BY rowid DESC"),
            self._db.execute(f"{duplicates} ORDER BY rowid DESC"),
        ):
            if row[0] != PROJECT:
                yield _decode_head(checked(*row))

    def oldest_workflows(self, after: int, max_count: int) -> list[tuple[int, Workflow]]:
        """Return the oldest workflows after a row number, each with its own row number."""
        query = (
            "SELECT rowid, id, crc, head FROM workflows WHERE rowid > ? AND id != ? ORDER BY rowid LIMIT ?"
        )
        rows = self._db.execute(query, (after, PROJECT, max_count))
        return [(place, _decode_head(checked(*row))) for place, *row in rows]

    def count(self, workflow_id: str) -> int:
        """How many events a workflow has."""
        query = "SELECT count(*) FROM history WHERE workflow = ?"
        return int(self._db.execute(query, (workflow_id,)).fetchone()[0])

    def raw(self, workflow_id: str, space: str, key: str) -> bytes | None:
        """An entry as JSON."""
        place = (workflow_id, space, key)
        row = self._row(place)
        return row and self._whole(place, row)

    def _row(self, place: _Place) -> bytes | None:
        row = self._db.execute(f"SELECT crc, value FROM {_ENTRIES} {_ONE_ENTRY}", place).fetchone()
        if row is None:
            confirm_missing(self._db, _DUPLICATE_ENTRY, place)
        return checked("/".join(place), *row) if row else None

    def _whole(self, place: _Place, row: bytes) -> bytes:
        return lists.joined(row, self._row(_front(place))) if row.startswith(lists.SPLIT) else row

    def entry(self, workflow_id: str, space: str, key: str, shape: Any = Any, default: Any = None) -> Any:
        content = self.raw(workflow_id, space, key)
        return default if content is None else decoder(shape).decode(content)

    def entries(self, workflow_id: str, space: str, shape: Any = Any) -> dict[str, Any]:
        """A whole space, in the order in which its keys were first set."""
        values, name = (workflow_id, space), f"{workflow_id}/{space}"
        rows = self._db.execute(f"SELECT key, crc, value FROM {_ENTRIES} {_ONE_SPACE} ORDER BY rowid", values)
        found = {key: checked(f"{name}/{key}", crc, value) for key, crc, value in rows}
        # Each checksum covers the entry's place too, so the duplicate index need only confirm their number.
        confirm_same([(len(found),)], self._db.execute(f"SELECT count(*) FROM {_TWIN} {_ONE_SPACE}", values))
        if not found:
            return found  # Making a decoder takes longer than the queries.
        decode = decoder(shape).decode
        return {key: decode(self._whole((workflow_id, space, key), row)) for key, row in found.items()}

    def keys(self, workflow_id: str, space: str) -> list[str]:
        return self._names("key", f"{_ONE_SPACE} ORDER BY key", workflow_id, space)

    def spaces(self, workflow_id: str) -> set[str]:
        """The spaces in which a workflow has entries."""
        return set(self._names("DISTINCT space", "WHERE workflow = ? ORDER BY space", workflow_id))

    def _names(self, column: str, rest: str, *values: str) -> list[str]:
        rows = self._db.execute(f"SELECT {column} FROM {_ENTRIES} {rest}", values).fetchall()
        confirm_same(rows, self._db.execute(f"SELECT {column} FROM {_TWIN} {rest}", values))
        return [name for (name,) in rows]

    def events(
        self, workflow_id: str | None, *, after: int = 0, newest_first: bool = False
    ) -> Iterator[Event]:
        """A workflow's events after a revision; with None, the whole project's after a seq."""
        return (event for event, _ in self._sized_events(workflow_id, after, newest_first))

    def page(self, workflow_id: str | None, *, after: int | None, max_count: int) -> tuple[list[Event], bool]:
        """The events after a position, else the newest, oldest first; and whether any were left out."""
        events: list[Event] = []
        size_bytes, more = 0, False
        for event, event_bytes in self._sized_events(workflow_id, after or 0, newest_first=after is None):
            if more := len(events) >= max_count or size_bytes > MAX_VALUE_BYTES:
                break
            events.append(event)
            size_bytes += event_bytes
        if workflow_id is None and events:
            seqs = [event.seq for event in events]
            first = min(seqs) if after is None and more else (after or 0) + 1
            confirm_span(self._db, first, max(seqs), seqs)
        return events[::-1] if after is None else events, more

    def _sized_events(self, workflow_id: str | None, after: int, newest_first: bool) -> Iterator[_Sized]:
        order = "DESC" if newest_first else "ASC"
        if workflow_id is None:
            query = f"SELECT seq, crc, event FROM history WHERE seq > ? AND {leftovers.NOT_LEFT_OVER}"
            yield from map(_sized, self._db.execute(f"{query} ORDER BY seq {order}", (after,)))
            return
        rest, values = f"workflow = ? AND revision > ? ORDER BY revision {order}", (workflow_id, after)
        query = f"SELECT seq, crc, event FROM history INDEXED BY history_by_workflow WHERE {rest}"
        head = self.workflow(workflow_id)
        revisions = range(after + 1, head.revision + 1 if head else 0)[:: -1 if newest_first else 1]
        found = map(_sized, self._db.execute(query, values))
        for count, (sized, revision) in enumerate(zip_longest(found, revisions)):
            if sized is None or (sized[0].workflow, sized[0].revision) != (workflow_id, revision):
                # Either the index hides an event, or the gap is one that trimming or `recover` has left.
                seqs = self._db.execute(
                    f"{_TRIMMED_SEQS if workflow_id == PROJECT else _SEQS} {rest}", values
                )
                yield from map(_sized, islice(confirmed(self._db.execute(query, values), seqs), count, None))
                return
            yield sized

    def snapshot(self, workflow_id: str, revision: int) -> Snapshot:
        """Every space, the head's fields included, as it stood at a revision."""
        snapshot: Snapshot = {}
        for event in self.events(workflow_id):
            if event.revision > revision:
                break
            replay(snapshot, event.changes)
        return snapshot

    def last_seq(self) -> int:
        return self._recorded_seq or self._db.execute("SELECT max(seq) FROM history").fetchone()[0] or 0

    def apply(self, workflow: Workflow, event: Event) -> None:
        """Add an event to history and bring `workflow`, in place, and its entries up to it."""
        self._recorded_seq = 0
        is_new = moved = workflow.revision == 0
        while is_new and workflow.id in leftovers.listed(self._db):  # The id of one that was pruned.
            leftovers.erase_some(self._db)
        for change in event.changes:
            if change.space == HEAD:
                moved = moved or (change.key in FOLLOWED and getattr(workflow, change.key) != change.value)
                setattr(workflow, change.key, change.value)
            elif change.space == PRUNED and workflow.id == PROJECT:
                self._remove(change.key)
            else:
                self._change_entry(workflow.id, change)
        if is_new:
            workflow.created_at = event.at
        workflow.revision, workflow.updated_at = event.revision, event.at
        workflow.stale = workflow.interrupted = workflow.conversation_ended = False
        head = encode(workflow)
        self._db.execute(
            "INSERT INTO history VALUES (?, ?, ?, ?, ?)",
            (event.seq, workflow.id, event.revision, *encode_event(event)),
        )
        self._db.execute(
            "INSERT INTO workflows VALUES (?3, ?1, ?2)"
            if is_new
            else f"UPDATE {_WORKFLOWS} SET crc = ?1, head = ?2 WHERE id = ?3",
            (checksum(workflow.id, head), head, workflow.id),
        )
        if workflow.id != PROJECT and (moved or workflow.status != "in_progress"):
            self.tenures.follow(workflow, event)
        self.touched.add(workflow.id)
        self.changed.add(workflow.id)

    def _remove(self, workflow_id: str) -> None:
        """Remove a pruned workflow. The event that prunes it stays in history, so no `seq` is used twice."""
        is_listed = workflow_id in leftovers.listed(self._db)
        for table in () if is_listed else ("history", "entries"):
            self._db.execute(f"DELETE FROM {table} WHERE workflow = ?", (workflow_id,))
        self.tenures.remove(workflow_id)
        self._db.execute("DELETE FROM workflows WHERE id = ?", (workflow_id,))
        self.touched.add(workflow_id)

    def _change_entry(self, workflow_id: str, change: Change) -> None:
        place = (workflow_id, change.space, change.key)
        if change.op == "unset":
            self._delete_row(place)
            self._delete_row(_front(place))
        elif change.op == "append":
            self._append(place, encode(change.value))
        else:
            if len(value := encode(change.value)) > MAX_VALUE_BYTES and (
                not isinstance(change.value, str) or len(change.value.encode()) > MAX_VALUE_BYTES
            ):
                raise too_large(f"the value of {change.key}", MAX_VALUE_BYTES)
            if not self._set_row(place, value, _SET_UNLESS_SPLIT):
                self._set_row(place, value)
                self._delete_row(_front(place))

    def _append(self, place: _Place, items: bytes) -> None:
        row, key = self._row(place) or b"[]", place[2]
        if not row.startswith((b"[", lists.SPLIT)):
            raise WrongType(
                f"{key} is not a list", hint=f"make it one first: waypost write '{key}:=[]'", key=key
            )
        row = lists.extended(row, items)
        if lists.size_bytes(row) > MAX_VALUE_BYTES:
            raise too_large(f"the value of {key}", MAX_VALUE_BYTES)
        if len(row) > lists.MAX_NEWEST_BYTES:
            self._set_row(_front(place), front := self._whole(place, row))
            row = lists.prefix_for(front) + b"[]"
        self._set_row(place, row)

    def _set_row(self, place: _Place, value: bytes, statement: str = _SET_ENTRY) -> bool:
        return self._db.execute(statement, (*place, checksum("/".join(place), value), value)).rowcount > 0

    def _delete_row(self, place: _Place) -> None:
        self._db.execute(f"DELETE FROM {_ENTRIES} {_ONE_ENTRY}", place)
        confirm_missing(self._db, _DUPLICATE_ENTRY, place)

    def record(
        self, workflow: Workflow, changes: list[Change], *, at: float, owner: str, action: str, note: str = ""
    ) -> None:
        """Give `workflow` its next revision."""
        seq = self.last_seq() + 1
        self.apply(workflow, Event(seq, workflow.id, workflow.revision + 1, at, owner, action, changes, note))
        self._recorded_seq = seq
        if workflow.id == PROJECT and workflow.revision % trimming.TRIM_EVERY == 0:
            self._trim(workflow, at)

    def _trim(self, project: Workflow, at: float) -> None:
        spent = trimming.superseded(self.events(PROJECT, newest_first=True))
        seqs = [(event.seq,) for event in islice(spent, _MAX_TRIMMED)]
        del spent  # This closes its cursors.
        if seqs:
            self._db.executemany("DELETE FROM history WHERE seq = ?", seqs)
            (total,) = self._db.execute("SELECT count(*) FROM history").fetchone()
            own, unerased = self.count(PROJECT), sum(map(self.count, leftovers.listed(self._db)))
            kept = trimming.Kept(total - own - unerased, own)
            self.record(project, [], at=at, owner="", action=trimming.TRIM, note=kept.note())
