"""Reading what is left of a damaged store, without changing a byte of it.

SQLite gives up at the first bad page or WAL frame. Events carry their own checksums, so they are cut out of
every page instead, by the layout of https://sqlite.org/fileformat.html.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, BinaryIO

from waypost.daemon.store import lists
from waypost.daemon.store.database import (
    MAIN_ONLY,
    check_schema,
    connect,
    empty_database,
    schema_for,
    store_id,
)
from waypost.daemon.store.records import checked, decode_event
from waypost.daemon.store.schema import FORMAT
from waypost.protocol.errors import Corrupt
from waypost.protocol.journal import Event, Workflow
from waypost.protocol.wire import decoder

_PAGE = 4096
_HEADER = 100
_WAL_HEADER, _FRAME_HEADER = 32, 24
_TABLE_LEAF = 13
_PAGE_TYPES = {"table": (5, _TABLE_LEAF), "index": (2, 10)}
_MAX_LOCAL, _MIN_LOCAL = _PAGE - 35, (_PAGE - 12) * 32 // 255 - 23
_LEAST_PAGES = 128  # More than an empty store has, so that every table's first page is in the file.
_MAX_PAGES = 2**22
_MAX_RECORD_BYTES = 2**27


def _number(data: bytes, start: int, size: int) -> int:
    return int.from_bytes(data[start : start + size])


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Return a variable-length integer and the offset after it. Raises IndexError."""
    value = 0
    for end in range(start, start + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise IndexError


def _read(file: BinaryIO, start: int, size: int = _PAGE) -> bytes:
    """Read bytes from a file, padded with zeros past its end."""
    return os.pread(file.fileno(), size, start).ljust(size, b"\0")


def _committed_frames(wal: BinaryIO) -> list[tuple[int, int]]:
    """Each frame's page number and where its page lies, oldest first, whatever the WAL's checksums say."""
    starts = range(_WAL_HEADER, os.fstat(wal.fileno()).st_size, _FRAME_HEADER + _PAGE)
    headers = [(start + _FRAME_HEADER, _read(wal, start, _FRAME_HEADER)) for start in starts]
    # Frames from before the WAL last started over follow the current ones, and have another salt.
    salts = Counter(header[8:16] for _, header in headers if any(header[8:16]))
    current = next((salt for salt, count in salts.items() if count > 1), None)
    headers = [
        (start, header) for start, header in headers if salts[header[8:16]] == 1 or header[8:16] == current
    ]
    while headers and not _number(headers[-1][1], 4, 4):
        headers.pop()
    return [(_number(header, 0, 4), start) for start, header in headers]


class DamagedFiles:
    def __init__(self, main: BinaryIO, wal: BinaryIO) -> None:
        self._main, self._wal = main, wal
        self._main_pages = -(-os.fstat(main.fileno()).st_size // _PAGE)
        self._frames = _committed_frames(wal)
        self._newest = {number: start for number, start in self._frames if 0 < number < _MAX_PAGES}

    def _page(self, number: int) -> bytes:
        if number in self._newest:
            return _read(self._wal, self._newest[number])
        return _read(self._main, (number - 1) * _PAGE)

    def main_events(self) -> Iterator[Event]:
        for index in range(self._main_pages):
            yield from self._events(_read(self._main, index * _PAGE))

    def wal_events(self) -> Iterator[Event]:
        for _, start in self._frames:
            yield from self._events(_read(self._wal, start))

    def _events(self, page: bytes) -> Iterator[Event]:
        if page[0] == _TABLE_LEAF:
            for index in range(min(_number(page, 3, 2), _PAGE // 8)):
                with suppress(IndexError, Corrupt):
                    record = self._record(page, _number(page, 8 + 2 * index, 2))
                    yield decode_event(*_last_two_columns(record))

    def _record(self, page: bytes, start: int) -> bytes:
        size, start = _varint(page, start)
        _, start = _varint(page, start)
        if size <= _MAX_LOCAL:
            return page[start : start + size]
        if size > _MAX_RECORD_BYTES:
            raise IndexError
        local = _MIN_LOCAL + (size - _MIN_LOCAL) % (_PAGE - 4)
        local = local if local <= _MAX_LOCAL else _MIN_LOCAL
        record, following = bytearray(page[start : start + local]), _number(page, start + local, 4)
        while following and len(record) < size:
            overflow = self._page(following)
            record += overflow[4:]
            following = _number(overflow, 0, 4)
        return bytes(record[:size])

    def mended_copy(self, path: str) -> sqlite3.Connection:
        """Make a copy that SQLite will open, for the tables whose rows cannot be cut out of pages."""
        with open(path, "wb", buffering=0) as copy:
            for number in sorted({*range(2, self._main_pages + 1), *self._newest}):
                os.pwrite(copy.fileno(), self._page(number), (number - 1) * _PAGE)
            copy.truncate(max(os.path.getsize(path), _LEAST_PAGES * _PAGE))
            # The first page says where each table begins. If it is lost, so is the number of the format.
            fresh = [self._first_page(f"{path}.{number}", number) for number in range(FORMAT, 0, -1)]
            for _, page in fresh:
                os.pwrite(copy.fileno(), page[:_HEADER] + self._page(1)[_HEADER:], 0)
                with suppress(sqlite3.Error, UnicodeError, Corrupt), closing(connect(path, MAIN_ONLY)) as db:
                    check_schema(db)
                    break
            else:
                os.pwrite(copy.fileno(), max(fresh)[1], 0)
        db = connect(path, MAIN_ONLY)
        db.text_factory = lambda text: text.decode(errors="replace")
        return db

    def _first_page(self, scratch: str, format_number: int) -> tuple[float, bytes]:
        """The share of a format's tables and indexes that begin where they should, and its first page."""
        with closing(empty_database(scratch, schema_for(format_number))) as db:
            roots = db.execute("SELECT type, rootpage FROM sqlite_master").fetchall()
        fit = sum(self._page(number)[0] in _PAGE_TYPES[kind] for kind, number in roots) / len(roots)
        with open(scratch, "rb") as file:
            page = file.read(_PAGE)
        return fit, page[:28] + bytes(4) + page[32:]  # With no size in the header, the file's own counts.


def _last_two_columns(record: bytes) -> tuple[int, bytes]:
    """Return the checksum and the event from a record of `history`."""
    header_end, place = _varint(record, 0)
    types = []
    while place < min(header_end, 64):
        serial, place = _varint(record, place)
        types.append(serial)
    start = len(record) - (types[-1] - 12) // 2
    width = (0, 1, 2, 3, 4, 6)[types[-2]]
    return _number(record, start - width, width), record[start:]


def main_id(path: str) -> str | None:
    """The id in the main file alone, if it can be read."""
    with suppress(sqlite3.Error, UnicodeError, Corrupt), closing(connect(path, MAIN_ONLY)) as db:
        check_schema(db)
        return store_id(db)
    return None


def rows(db: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...] | None]:
    """Every row that can be read, with None for each stretch that cannot."""
    query, after, stride = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid", 0, 1
    while after < 2**40:
        try:
            for rowid, *row in db.execute(query, (after,)):
                if after < rowid <= after + 2**24:  # A rowid can be damaged too.
                    after, stride = rowid, 1
                yield tuple(row)
            return
        except sqlite3.Error:
            yield None
            after, stride = after + stride, stride + 1 + stride // 8


class Survivors:
    """The heads and entries of a damaged store that pass their checksums."""

    def __init__(self, damaged_db: sqlite3.Connection) -> None:
        self.heads: dict[str, Workflow] = {}
        self._entries: dict[str, dict[tuple[str, str], bytes]] = {}
        for row in filter(None, rows(damaged_db, "workflows")):
            with suppress(Corrupt):
                self.heads[row[0]] = decoder(Workflow).decode(checked(str(row[0]), *row[1:]))
        self.has_every_entry = False not in {self._add(row) for row in rows(damaged_db, "entries")}
        self._entries = {workflow_id: self._joined(found) for workflow_id, found in self._entries.items()}
        with suppress(sqlite3.Error):
            verdict = damaged_db.execute("PRAGMA integrity_check(entries)").fetchone()
            self.has_every_entry &= verdict == ("ok",)
            return
        self.has_every_entry = False

    def _add(self, row: tuple[Any, ...] | None) -> bool:
        if row is not None:
            workflow_id, space, key, crc, value = row
            with suppress(Corrupt):
                content = checked(f"{workflow_id}/{space}/{key}", crc, value)
                self._entries.setdefault(workflow_id, {})[space, key] = content
                return True
        return False

    def _joined(self, found: dict[tuple[str, str], bytes]) -> dict[tuple[str, str], bytes]:
        """Put each long list together from its two rows. One that lacks either is left out."""
        whole = {}
        for (space, key), row in found.items():
            if row.startswith(lists.SPLIT):
                try:
                    whole[space, key] = lists.joined(row, found.get((lists.front_space(space), key)))
                except Corrupt:
                    self.has_every_entry = False
            elif not lists.is_front(space):
                whole[space, key] = row
        return whole

    def entries(self, workflow_id: str) -> dict[tuple[str, str], bytes]:
        return self._entries.get(workflow_id, {})
