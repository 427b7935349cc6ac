"""Tenures. A tenure is the span of events during which one owner held one workflow."""

import sqlite3
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from waypost.daemon.store.double_check import BothTenures
from waypost.protocol.journal import Event, Workflow

ABANDON = "workflow.abandon"
# The fields of the head on which a tenure depends.
FOLLOWED = frozenset(("owner", "status", "closing", "checkout", "taken_in", "parent", "pin", "holder"))
_OPEN = 2**62
_HIDDEN = "@importing:"
_NEWEST = 100
_LATEST_EVENTS = 200


def _scope(owner: str, kind: str | None, others: bool = False) -> tuple[str, tuple[str, ...]]:
    whose = "owner != ?" if others else "owner = ?"
    return (whose, (owner,)) if kind is None else (f"{whose} AND kind = ?", (owner, kind))


def _terms(workflow: Workflow) -> tuple[object, ...]:
    """What a tenure copies from the head."""
    run = workflow.holder is not None
    return workflow.owner, run, workflow.closing, workflow.held_in, workflow.parent, workflow.pin


class Scope(NamedTuple):
    """Some of one owner's tenures. Those of runs count only under a pin."""

    owner: str
    checkout: str | None = None
    kind: str | None = None
    by_prefix: bool = False  # An id that begins with the kind and `_` matches too.
    pin: str | None = None
    also: str | None = None  # A workflow that counts although it was not started under the pin.
    with_subagents: bool = False  # The tenures of the owners under this one count too.

    def condition(self) -> tuple[str, tuple[object, ...]]:
        where: str = "run = 0" if self.pin is None else "pin = ?"
        values: tuple[object, ...] = () if self.pin is None else (self.pin,)
        if self.checkout is not None:
            where, values = f"{where} AND checkout = ?", (*values, self.checkout)
        if self.also is not None:
            where, values = f"({where} OR workflow = ? AND run = 0)", (*values, self.also)
        if self.by_prefix:
            where = f"{where} AND (kind = ? OR instr(workflow, ? || '_') = 1)"
            values = (*values, self.kind, self.kind)
        elif self.kind is not None:
            where, values = f"{where} AND kind = ?", (*values, self.kind)
        if self.with_subagents:  # `0` is the character after `/`.
            whose = "owner >= ? AND owner < ? || '0' AND (+owner = ? OR +owner > ? || '/')"
            return f"{whose} AND {where}", (*[self.owner] * 4, *values)
        return f"owner = ? AND {where}", (self.owner, *values)


class Tenure(NamedTuple):
    workflow: str
    owner: str
    checkout: str
    parent: str | None
    pin: str | None
    since: int
    until: int
    goes_on: bool  # The workflow is unfinished, in this tenure or a later one.

    @property
    def is_held(self) -> bool:
        return self.until == _OPEN


class Tenures:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._both = db, BothTenures(db)
        # The id that each look-up has led to. They depend on the tenures alone, and go when any changes.
        self.looked_up: dict[Hashable, str] = {}

    def _change(self, statement: str, values: tuple[object, ...]) -> int:
        self.looked_up.clear()
        return self._both.change(statement, values)

    def follow(self, workflow: Workflow, event: Event) -> None:
        """Bring the tenures in line with an event that was just applied."""
        running = workflow.status == "in_progress"
        if running and self._change(
            "UPDATE tenures SET closing = ?4, checkout = ?5, parent = ?6, pin = ?7 "
            f"WHERE workflow = ?1 AND until = {_OPEN} AND owner = ?2 AND run = ?3",
            (workflow.id, *_terms(workflow)),
        ):
            return
        which = "" if event.action == ABANDON else " AND until = 0"
        self._change(f"DELETE FROM tenures WHERE workflow = ?{which}", (workflow.id,))
        self._change(
            f"UPDATE tenures SET until = ?, closing = 0 WHERE workflow = ? AND until = {_OPEN}",
            (event.seq, workflow.id),
        )
        if running:
            self._insert(workflow, event.seq, _OPEN)
        elif not self._ids("workflow = ?", (workflow.id,), 1):
            # An empty tenure overlaps nothing, but still shows where the owner has started work.
            self._insert(replace(workflow, closing=False), 0, 0)

    def _insert(self, workflow: Workflow, since: int, until: int) -> None:
        self._change(
            "INSERT INTO tenures (workflow, kind, since, until, owner, run, closing, checkout, parent, pin) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (workflow.id, workflow.kind, since, until, *_terms(workflow)),
        )

    def remove(self, workflow_id: str) -> None:
        self._change("DELETE FROM tenures WHERE workflow = ?", (workflow_id,))

    def hide(self, workflow_ids: Iterable[str], mark: str) -> None:
        """Keep workflows out of their owners' look-ups while an import is half-way through them."""
        hiding = f"UPDATE tenures SET owner = ? || owner WHERE workflow = ? AND until = {_OPEN}"
        for workflow_id in workflow_ids:
            self._change(hiding, (_HIDDEN + mark, workflow_id))

    def reveal(self, workflow_id: str | None, mark: str) -> None:
        """Undo `hide` for one workflow; with None, for all that were hidden under that mark."""
        prefix = _HIDDEN + mark
        which, values = ("", ()) if workflow_id is None else (" AND workflow = ?", (workflow_id,))
        self._change(
            f"UPDATE tenures SET owner = substr(owner, ?) WHERE substr(owner, 1, ?) = ?{which}",
            (len(prefix) + 1, len(prefix), prefix, *values),
        )

    def _ids(self, condition: str, values: tuple[object, ...], max_count: int) -> list[str]:
        rows = self._both.select(
            f"SELECT workflow FROM tenures WHERE {condition} LIMIT ?", (*values, max_count)
        )
        return [workflow_id for (workflow_id,) in rows]

    def unfinished(self, max_count: int = -1) -> list[str]:
        """Return the ids of every owner's unfinished workflows, newest first."""
        return self._ids(f"until = {_OPEN} ORDER BY rowid DESC", (), max_count)

    def unfinished_with(self, space: str) -> list[str]:
        """Return the ids of the unfinished workflows that have entries in a space."""
        entries = "SELECT 1 FROM entries WHERE entries.workflow = tenures.workflow AND space = ?"
        return self._ids(f"until = {_OPEN} AND EXISTS ({entries}) ORDER BY rowid", (space,), -1)

    def owners(self) -> set[str]:
        """Return the owners of the unfinished workflows."""
        query = f"SELECT owner FROM tenures WHERE until = {_OPEN} ORDER BY rowid"
        return {owner for (owner,) in self._both.select(query, ())}

    def held(self, owner: str, kind: str | None, max_count: int = -1) -> list[str]:
        """The owner's unfinished workflows, newest first."""
        scope, values = _scope(owner, kind)
        return self._ids(f"{scope} AND until = {_OPEN} ORDER BY rowid DESC", values, max_count)

    def count(self, owner: str, kind: str | None, *, others: bool = False) -> int:
        """Count the owner's unfinished workflows, or everyone else's.

        The count is not double-checked: that would double a hook's longest scan, and it decides nothing.
        """
        counting = f"SELECT count(*) FROM tenures WHERE until = {_OPEN} AND "
        scope, values = _scope(owner, kind)
        own: int = self._db.execute(counting + scope, values).fetchone()[0]
        if not others:
            return own
        # An index alone answers this, where `owner != ?` would read every row.
        every: int = self._db.execute(
            counting + ("? IS NULL" if kind is None else "kind = ?"), (kind,)
        ).fetchone()[0]
        return every - own

    def last_changed(
        self, owner: str, kind: str | None, max_count: int, *, others: bool = False
    ) -> list[str]:
        """Those that `count` counts, the one with the latest change first.

        Only the newest and those in the latest events are compared, so that a hook's work has a bound.
        """
        scope, values = _scope(owner, kind, others)
        unfinished = f"{scope} AND until = {_OPEN}"
        if len(few := self._ids(f"{unfinished} ORDER BY rowid DESC", values, 2)) < 2:
            return few[:max_count]  # There is nothing to compare.
        newest = f"SELECT rowid FROM tenures WHERE {unfinished} ORDER BY rowid DESC LIMIT {_NEWEST}"
        active = (
            f"SELECT rowid FROM tenures INDEXED BY tenures_by_workflow WHERE {unfinished} "
            f"AND workflow IN (SELECT workflow FROM history ORDER BY seq DESC LIMIT {_LATEST_EVENTS})"
        )
        latest = "SELECT seq FROM history WHERE workflow = tenures.workflow ORDER BY revision DESC LIMIT 1"
        compared = f"rowid IN (SELECT * FROM ({newest}) UNION ALL {active})"
        return self._ids(f"{compared} ORDER BY ({latest}) DESC", values * 2, max_count)

    def _select(self, condition: str, values: tuple[object, ...]) -> Iterator[Tenure]:
        goes_on = f"SELECT 1 FROM tenures AS t WHERE t.workflow = tenures.workflow AND t.until = {_OPEN}"
        columns = (
            f"workflow, owner, checkout, parent, pin, since, until, until = {_OPEN} OR EXISTS ({goes_on})"
        )
        return map(
            Tenure._make, self._both.select(f"SELECT {columns} FROM tenures WHERE {condition}", values)
        )

    def _within(self, scope: Scope, rest: str, *more: object) -> Iterator[Tenure]:
        condition, values = scope.condition()
        return self._select(f"{condition} {rest}", (*values, *more))

    def has_any(self, scope: Scope) -> bool:
        return any(self._within(scope, "LIMIT 1"))

    def has_subagents(self, owner: str) -> bool:
        """Whether any subagent under the owner has had a workflow."""
        return bool(self._ids("owner > ? AND owner < ?", (f"{owner}/", f"{owner}0"), 1))

    def held_in(self, scope: Scope, max_count: int = -1) -> list[Tenure]:
        """Return the scope's tenures that have not ended, newest first."""
        return list(self._within(scope, f"AND until = {_OPEN} ORDER BY rowid DESC LIMIT ?", max_count))

    def closing(self, scope: Scope) -> list[str]:
        """The unfinished workflows that have reached their machine's last state."""
        return [each.workflow for each in self._within(scope, f"AND until = {_OPEN} AND closing = 1")]

    def alongside(self, held: Tenure, scope: Scope) -> Iterator[Tenure]:
        """The tenures of other workflows, ended or not, that intersect one which has not ended."""
        return self._within(scope, "AND until > ? AND workflow != ?", held.since, held.workflow)

    def last_ended(self, scope: Scope) -> Tenure | None:
        return next(self._within(scope, f"AND until < {_OPEN} ORDER BY until DESC LIMIT 1"), None)

    def unnested(self, scope: Scope) -> str | None:
        """A workflow that is nobody's child, if the scope has one."""
        return next((each.workflow for each in self._within(scope, "AND parent IS NULL LIMIT 1")), None)

    def lost(self, workflow_id: str, owner: str) -> Tenure | None:
        """The owner's last tenure of a workflow, if that has ended."""
        query = "workflow = ? AND +owner = ? ORDER BY until DESC LIMIT 1"
        return next((each for each in self._select(query, (workflow_id, owner)) if not each.is_held), None)

    def children(self, parent: str, *, unfinished: bool = False) -> list[Tenure]:
        """Return the tenures of a workflow's children, oldest first. One that changed owners has several."""
        until = _OPEN if unfinished else 0
        return list(self._select("parent = ? AND until >= ? ORDER BY rowid", (parent, until)))

    def of(self, workflow_id: str) -> list[Tenure]:
        """Return a workflow's tenures, less those of runs."""
        return list(self._select("workflow = ? AND run = 0", (workflow_id,)))
