"""Erasing the rows of pruned workflows, a few at a time.

A workflow is gone with the commit that removes its head. Its other rows may be far more than the disk has
room to log in one commit, so it is listed in `leftovers` until they are erased. Nothing reads them meanwhile.
"""

import sqlite3

from waypost.daemon.store import replies

NOT_LEFT_OVER = "workflow NOT IN (SELECT workflow FROM leftovers)"
# Listed from when the rows are erased until the store is rewritten. SQLite leaves old copies of rows in the
# unused parts of pages that it has rearranged, whatever `secure_delete` says.
_FRAGMENTS = "@fragments"
_ERASED_UNTIL = "@replies:"  # Listed with the row number up to which their replies have been erased.
_ROWS = 200


def add(db: sqlite3.Connection, workflow_id: str) -> None:
    db.execute("INSERT INTO leftovers VALUES (?)", (workflow_id,))


def _take_erased_until(db: sqlite3.Connection) -> int:
    rest = f"FROM leftovers WHERE workflow GLOB '{_ERASED_UNTIL}*'"
    row = db.execute(f"SELECT CAST(substr(workflow, {len(_ERASED_UNTIL) + 1}) AS INTEGER) {rest}").fetchone()
    db.execute(f"DELETE {rest}")
    return row[0] if row else 0


def listed(db: sqlite3.Connection) -> set[str]:
    return {each for (each,) in db.execute("SELECT workflow FROM leftovers WHERE workflow NOT GLOB '@*'")}


def erase_some(db: sqlite3.Connection) -> bool:
    """Erase the next few rows, and return whether there were any."""
    if not (workflow_ids := listed(db)):
        return False
    for table in ("history", "entries"):
        some = f"SELECT rowid FROM {table} WHERE workflow IN (SELECT workflow FROM leftovers) LIMIT {_ROWS}"
        if db.execute(f"DELETE FROM {table} WHERE rowid IN ({some})").rowcount == _ROWS:
            return True
    if rowid := replies.erase(db, workflow_ids, _take_erased_until(db), _ROWS):
        add(db, f"{_ERASED_UNTIL}{rowid}")
    else:
        db.execute("DELETE FROM leftovers")
        add(db, _FRAGMENTS)
    return True


def has_fragments(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM leftovers WHERE workflow = ?", (_FRAGMENTS,)).fetchall())


def erase_fragments(db: sqlite3.Connection) -> None:
    """Rewrite the whole store, by way of a temporary file and the WAL. No transaction may be open."""
    try:
        db.executescript(
            f"PRAGMA temp_store = FILE; VACUUM; DELETE FROM leftovers WHERE workflow = '{_FRAGMENTS}';"
        )
    finally:
        db.execute("PRAGMA temp_store = MEMORY")
