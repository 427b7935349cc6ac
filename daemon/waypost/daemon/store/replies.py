"""The results of recent changes by idempotency key, so that a request sent twice applies once."""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from waypost.daemon.store.database import damaged
from waypost.protocol.errors import UnknownWorkflow, UsageError
from waypost.protocol.request import Request, Targeted
from waypost.protocol.wire import encode, result_decoder

# A reply is dropped only when it is past both limits, so a jump of the clock cannot drop a new one.
_KEEP_S = 3600
_KEEP_COUNT = 10_000
_SWEEP_EVERY = 256
_SCANS_BEFORE_NOTING = 5  # Noting the keys takes about as long as this many scans.
_IN_NEWEST = f"FROM replies WHERE rowid > (SELECT max(rowid) FROM replies) - {_KEEP_COUNT}"
_SCANNED_ROWS = 1000  # By one call of `erase`.
_ID = re.compile(r'"id":"([^"]*)"')


def _checksum(request: Request[Any]) -> int:
    if hasattr(request, "wait_s"):
        # Waiting changes both: a handler fixes the workflow, and a resend has only the time that is left.
        request = replace(request, wait_s=0.0, **{"workflow": None} if isinstance(request, Targeted) else {})
    if getattr(request, "contents", None):  # The client adds these on a second try, as the files are then.
        request = replace(request, contents={})
    if request.umask is not None:  # It may be sent again by a route that leaves this out.
        request = replace(request, umask=None)
    return crc32(encode(request), crc32(request.method.encode()))


def is_intact(row: tuple[Any, ...]) -> bool:
    _, at, request_crc, result, crc, *_ = row
    return (type(at), type(request_crc), type(result)) == (float, int, bytes) and crc32(
        result, request_crc
    ) == crc


class Replies:
    """The replies of one store, through one connection.

    The index has no duplicate, which would cost each write a page. In case damage to it hides a key, the
    newest rows are searched too: in the table at first, and in memory once the connection has proved lasting.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._scans = 0
        self._noted: set[int] = set()  # Hashes of keys, among them older ones and some that were rolled back.
        self._noted_until = 0  # A row number.

    def note_outside_commits(self) -> None:
        """Call this at the start of a transaction, if another connection has committed since the last."""
        if self._scans > _SCANS_BEFORE_NOTING:
            newest = self._db.execute("SELECT max(rowid) FROM replies").fetchone()[0] or 0
            after = self._noted_until if self._noted_until <= newest else 0  # A prune may renumber the rows.
            query = "SELECT +key FROM replies WHERE rowid > ?"
            rows = self._db.execute(query, (max(after, newest - _KEEP_COUNT),))
            self._noted.update(hash(key) for (key,) in rows)
            self._noted_until = newest

    def recall(self, request: Request[Any]) -> Any | None:
        key = request.idempotency_key
        row = self._db.execute("SELECT * FROM replies WHERE key = ?", (key,)).fetchone()
        if row is None and self._may_be_among_newest(key):
            row = self._db.execute(f"SELECT * {_IN_NEWEST} AND +key = ?", (key,)).fetchone()
        return None if row is None else _result(row, request)

    def _may_be_among_newest(self, key: str | None) -> bool:
        if self._scans < _SCANS_BEFORE_NOTING:
            self._scans += 1
            return True
        if self._scans == _SCANS_BEFORE_NOTING or len(self._noted) > 2 * _KEEP_COUNT:
            self._scans += 1
            self._noted = {hash(each) for (each,) in self._db.execute(f"SELECT +key {_IN_NEWEST}")}
        return hash(key) in self._noted

    def remember(self, request: Request[Any], result: Any, now: float, workflow_ids: Iterable[str]) -> None:
        """Store the result of a request for which `recall` has found none."""
        request_crc, content = _checksum(request), encode(result)
        row = (request.idempotency_key, now, request_crc, content, crc32(content, request_crc))
        insert = "INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)"
        newest = self._db.execute(insert, (*row, " ".join(workflow_ids))).lastrowid or 0
        self._noted.add(hash(request.idempotency_key))
        if newest % _SWEEP_EVERY == 0:
            self._db.execute(
                "DELETE FROM replies WHERE rowid IN (SELECT rowid FROM replies WHERE rowid < ? LIMIT ?) "
                "AND at < ?",
                (newest - _KEEP_COUNT, 2 * _SWEEP_EVERY, now - _KEEP_S),
            )


def _result(row: tuple[Any, ...], request: Request[Any]) -> Any:
    if not is_intact(row):
        raise damaged("the record of an earlier reply fails its checksum")
    if row[2] != _checksum(request):
        raise UsageError(
            "this idempotency key was used for a different request", hint="give each request its own key"
        )
    if not row[3]:
        raise UnknownWorkflow(
            "this request was carried out before, and its workflow has been pruned since",
            hint="give each request its own idempotency key",
        )
    return result_decoder(type(request)).decode(row[3])


def erase(db: sqlite3.Connection, workflow_ids: set[str], after: int, max_count: int) -> int | None:
    """Empty some replies that changed these workflows or describe them, starting after a row number.

    Returns the row number to go on after, or None at the end. Their keys stay, so that a request that is
    sent again is still not carried out twice.
    """
    query = "SELECT rowid, workflows, result FROM replies WHERE rowid > ? ORDER BY rowid"
    found, stopped_at = [], None
    with closing(db.execute(query, (after,))) as rows:
        for count, (rowid, changed, result) in enumerate(rows, 1):
            named = (*changed.split(), *_ID.findall(result.decode(errors="replace")))
            if result and (changed == "*" or not workflow_ids.isdisjoint(named)):
                found.append((rowid,))
            if len(found) == max_count or count == _SCANNED_ROWS:
                stopped_at = rowid
                break
    db.executemany("UPDATE replies SET result = x'', crc = request_crc WHERE rowid = ?", found)
    return stopped_at
