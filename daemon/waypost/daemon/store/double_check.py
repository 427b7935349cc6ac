"""Looking things up twice, so that "not found" can be trusted.

A record's checksum shows that what was found is right. SQLite's indexes have none, and one flipped bit in an
index can hide a record. So each index that answers a caller has a duplicate on other pages, and so does the
table `tenures`, whose rows have no checksum. The schema calls each duplicate a `twin`.

A workflow's events need none: its revisions count up to the one in its head, so a hidden event leaves a gap.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any

from waypost.daemon.store.database import check_pages, damaged
from waypost.daemon.store.leftovers import NOT_LEFT_OVER
from waypost.daemon.store.schema import for_duplicate

Row = tuple[Any, ...]


def confirm_missing(db: sqlite3.Connection, query: str, values: Sequence[object]) -> None:
    """Raise Corrupt if a query through the duplicate index finds a record that the first one did not."""
    if db.execute(query, values).fetchone():
        raise damaged("one of its indexes hides a record")


def confirm_same(rows: list[Row], duplicates: sqlite3.Cursor) -> None:
    """Raise Corrupt unless a query through the duplicate index gives these rows."""
    if duplicates.fetchall() != rows:
        raise damaged("one of its indexes hides a record")


def confirmed(rows: Iterable[Row], duplicates: Iterable[Row]) -> Iterator[Row]:
    """Yield each row after checking that it begins with the columns of its duplicate. Raises Corrupt."""
    for row, duplicate in zip_longest(rows, duplicates):
        if row is None or duplicate is None or row[: len(duplicate)] != duplicate:
            raise damaged("one of its indexes hides a record")
        yield row


def confirm_span(db: sqlite3.Connection, first: int, last: int, seqs: list[int]) -> None:
    """Raises Corrupt unless a scan of `history` that gave these seqs has met every event from first to last.

    Only a span with gaps, which `prune` and trimming leave too, costs a scan of the index.
    """
    count = len(set(seqs))
    if count == len(seqs) == last - first + 1:
        return
    span = f"+seq BETWEEN ? AND ? AND {NOT_LEFT_OVER}"
    query = f"SELECT count(*) FROM history INDEXED BY history_by_workflow WHERE {span}"
    if not db.execute(query, (first, last)).fetchone()[0] == count == len(seqs):
        raise damaged("a page of its history hides a change")


def check_tenures(db: sqlite3.Connection) -> None:
    """Raises Corrupt unless the two tables hold the same."""
    query = "SELECT * FROM tenures ORDER BY rowid"
    if any(one != other for one, other in zip_longest(db.execute(query), db.execute(for_duplicate(query)))):
        raise damaged("its two records of owners differ")


_for_duplicate = cache(for_duplicate)


class BothTenures:
    """Runs each statement on `tenures` and on its duplicate. Raises Corrupt when they disagree."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def change(self, statement: str, values: Sequence[object]) -> int:
        """Returns how many rows it changed."""
        count = self._db.execute(statement, values).rowcount
        if self._db.execute(_for_duplicate(statement), values).rowcount != count:
            raise damaged("its two records of owners differ")
        return count

    def select(self, query: str, values: Sequence[object]) -> Iterator[Row]:
        rows = self._db.execute(query, values)
        for row, duplicate in zip_longest(rows, self._db.execute(_for_duplicate(query), values)):
            if row != duplicate:
                # An index that a user has added to one table may only have changed the order.
                check_pages(self._db)
                check_tenures(self._db)
                yield row
                yield from rows
                return
            yield row
