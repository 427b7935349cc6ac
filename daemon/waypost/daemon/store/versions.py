"""The last good versions of users' files, from which `recover` restores a damaged one.

A small version is one row. A large one is cut into pieces that its versions share, so that a small change to
a large file writes little. The pieces are rows under the file's path with a slash added, and the version's
own row lists their checksums, as text.
"""

import sqlite3
from zlib import crc32

_KEPT = 5
_PIECE_BYTES = 2**15
_NEWEST_FIRST = "FROM versions WHERE path = ?1 ORDER BY rowid DESC"
_IS_LIST = "typeof(content) = 'text'"
_INSERT = "INSERT INTO versions VALUES (?, ?, ?, ?)"
# A stored piece is compared in full. Otherwise damage to it would spoil every later version too.
_SET_PIECE = (
    "REPLACE INTO versions (rowid, path, at, crc, content) SELECT ?1, ?2, ?3, ?4, ?5 "
    "WHERE NOT EXISTS (SELECT 1 FROM versions WHERE rowid = ?1 AND content = ?5)"
)


def keep(db: sqlite3.Connection, path: str, content: bytes, now: float) -> None:
    """Store a version, unless it is the newest already, and drop all but the last few."""
    crc = crc32(content)
    query = f"SELECT crc = ?2 AND ({_IS_LIST} OR length(content) = ?3) {_NEWEST_FIRST} LIMIT 1"
    if db.execute(query, (path, crc, len(content))).fetchone() == (1,):
        return
    stored = dict(db.execute("SELECT crc, rowid FROM versions WHERE path = ?", (f"{path}/",)))
    if len(content) <= _PIECE_BYTES:
        db.execute(_INSERT, (path, now, crc, content))
    else:
        pieces = [(crc32(piece), piece) for piece in _cut(content)]
        rows = [(stored.get(name), f"{path}/", now, name, piece) for name, piece in dict(pieces).items()]
        db.executemany(_SET_PIECE, rows)
        db.execute(_INSERT, (path, now, crc, " ".join(str(name) for name, _ in pieces)))
    stay = f"SELECT rowid {_NEWEST_FIRST} LIMIT {_KEPT}"
    db.execute(f"DELETE FROM versions WHERE path = ?1 AND rowid NOT IN ({stay})", (path,))
    if stored:
        lists = f"SELECT CAST(content AS BLOB) FROM versions WHERE path = ? AND {_IS_LIST}"
        used = {name for (listed,) in db.execute(lists, (path,)) for name in _names(listed)}
        unused = [(stored[name],) for name in stored.keys() - used]
        db.executemany("DELETE FROM versions WHERE rowid = ?", unused)


def _cut(content: bytes) -> list[memoryview]:
    """Cut off the front, and the rest into pieces of one size.

    Large files are Markdown, with fields at the front and a log that grows under a heading. Counting from
    that heading keeps the log's pieces the same when a field changes its length.
    """
    front, view = content.rfind(b"\n#", 0, _PIECE_BYTES) + 1, memoryview(content)
    return [view[:front], *(view[at : at + _PIECE_BYTES] for at in range(front, len(content), _PIECE_BYTES))]


def _names(listed: bytes) -> list[int]:
    return [int(word) for word in listed.split() if word.isdigit()]


def newest(db: sqlite3.Connection, path: str) -> bytes | None:
    """Return the newest version that matches its checksum, if there is one."""
    columns = "crc, coalesce(CAST(content AS BLOB), x'')"
    pieces = dict(db.execute(f"SELECT {columns} {_NEWEST_FIRST}", (f"{path}/",)))
    rows = db.execute(f"SELECT {columns}, {_IS_LIST} {_NEWEST_FIRST}", (path,)).fetchall()
    for crc, stored, is_list in rows:
        content = b"".join(pieces.get(name, b"") for name in _names(stored)) if is_list else bytes(stored)
        if crc32(content) == crc:
            return content
    return None


def paths(db: sqlite3.Connection) -> list[str]:
    """The files that have a version. The one last kept comes last."""
    query = "SELECT path FROM versions WHERE path NOT GLOB '*/' GROUP BY path ORDER BY max(rowid)"
    return [path for (path,) in db.execute(query)]
