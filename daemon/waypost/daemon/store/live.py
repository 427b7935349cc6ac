"""The project's store, open, and known to be as Waypost left it. The caller holds the write lock."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from waypost.daemon.store import leftovers
from waypost.daemon.store.checksum import MainFile
from waypost.daemon.store.database import (
    MAIN_ONLY,
    check_format,
    check_schema,
    connect,
    damaged,
    format_of,
    from_sqlite_error,
    is_own_mistake,
    save_as,
    store_id,
    written_by_another,
)
from waypost.daemon.store.journal import Journal
from waypost.daemon.store.mark import MARK_FILE, Mark, Stamp, is_same_file, read_mark, stamp
from waypost.daemon.store.parts import check_files, copy_before_migration
from waypost.daemon.store.replies import Replies
from waypost.daemon.store.schema import FORMAT
from waypost.protocol.address import project_key
from waypost.protocol.errors import Unavailable, WaypostError
from waypost.protocol.system import durable
from waypost.protocol.system.folder import STORE_FILE, VANISHED_FILE, Folder

Audit = Callable[[sqlite3.Connection, str, Mark], None]

_MAX_WAL_BYTES = 16 * 2**20
# A sync costs more while the WAL grows than once it is reused, and a long checkpoint holds everyone up. So
# the WAL is kept short, unless many requests share each commit. Then the number of checkpoints is the cost.
_LIGHT_CHECKPOINT_FRAMES, _HEAVY_CHECKPOINT_FRAMES = 400, 3000
_HEAVY_REQUESTS = 4
_FRAME_BYTES = 4096 + 24  # A page in the WAL.
_RECLAIMED_PAGES = 128  # In one commit. Each that has to move takes up to two frames of the WAL.
_SPARE_BYTES = 4 * _MAX_WAL_BYTES
_NO_ROOM_CODES = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)


class Store:
    def __init__(self, folder: Folder, audit: Audit, *, otherwise: Audit | None = None) -> None:
        """Raises Corrupt, NewerFormat and Unavailable.

        `audit` is the full check. It runs when the files are not as Waypost left them, and `otherwise` runs
        when they are.
        """
        check_files(folder)
        self._check_all = audit
        self._folder, self._path = folder, folder.file(STORE_FILE)
        self._mark_file: int | None = None
        self._opened: list[sqlite3.Connection] = []
        self.writable = True
        self.unmigrated: sqlite3.Connection | None = None  # The store, while it lacks room to migrate.
        self._checkpoint_frames = 0
        had_wal = os.path.exists(f"{self._path}-wal")
        self._main = MainFile(self._path)
        try:
            self.db = self._connect(had_wal)
            self._seen = self._stamps()
            self.mark = self._verify(otherwise)
        except BaseException as error:
            db = self._opened[-1] if self._opened else None
            is_ours = isinstance(error, sqlite3.Error) and is_own_mistake(error, db)
            self._withdraw(had_wal)
            self.abandon()
            if isinstance(error, sqlite3.Error | UnicodeError) and not is_ours:
                raise from_sqlite_error(error) from None
            raise
        self.journal, self.replies = Journal(self.db), Replies(self.db)
        self._data_version: int | None = None
        self.follows_vanished = os.path.exists(folder.file(VANISHED_FILE))

    def _open(self, options: str) -> sqlite3.Connection:
        self._opened.append(connect(self._path, options))
        return self._opened[-1]

    def _connect(self, had_wal: bool) -> sqlite3.Connection:
        # Asked first: SQLite would quietly open it read-only, and leave a WAL that stays so.
        parts = (self._path + suffix for suffix in ("", "-wal", "-shm"))
        if all(os.access(part, os.W_OK) or not os.path.exists(part) for part in parts):
            try:
                return self._connect_to_write()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _NO_ROOM_CODES:
                    raise
            except OSError:
                pass
            self._withdraw(had_wal)
        # A full disk or a read-only folder. Under the write lock, reading needs no shared memory.
        self.writable = False
        db = self._open("mode=ro&vfs=unix-none" if had_wal else MAIN_ONLY)
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA trusted_schema = OFF;")
        check_format(db)
        return db

    def _connect_to_write(self) -> sqlite3.Connection:
        # The last connection to close folds the WAL into the store, damaged or not, unless it is
        # read-only. So this one is held beside the real one, and the order of closing decides.
        check_format(self._open("mode=ro"))
        db = self._open("mode=rw")
        db.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF;"
            f"PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = {_MAX_WAL_BYTES};"
            "PRAGMA secure_delete = FAST;"  # Whole pages are not wiped, which would put them all in the WAL.
        )
        self._mark_file = self._folder.open(MARK_FILE, os.O_WRONLY | os.O_CREAT)
        return db

    def _withdraw(self, had_wal: bool) -> None:
        """Close after a failed attempt, and remove the empty files that it made."""
        self._disconnect(checkpoint=False)
        for suffix in () if had_wal else ("-wal", "-shm"):
            with suppress(OSError):
                os.unlink(self._path + suffix)

    def _verify(self, otherwise: Audit | None) -> Mark:
        left, crc, place = read_mark(self._folder), self._main.checksum(), project_key(self._folder.root)
        untouched = (
            left is not None and left.describes(*self._seen) and (left.crc, left.place) == (crc, place)
        )
        is_old = format_of(self.db) < FORMAT
        if otherwise or is_old or not untouched:
            check_schema(self.db)
        found = Mark(store_id(self.db), Journal(self.db).last_seq(), place, crc=crc)
        if left and left.store != found.store:
            raise damaged(f"{STORE_FILE} was replaced by another store")
        if left and left.seq > found.seq:
            raise damaged(f"it ends at change {found.seq}, but {left.seq} were acknowledged")
        if left and untouched and left.seq == found.seq and not (left.writing or is_old):
            if otherwise:
                self._audit(found, check=otherwise)
            return left
        if is_old:
            self._migrate(found)
        # A large store takes seconds to check, so the check is skipped after a crash of our own.
        elif otherwise or not (
            left and left.writing and crc is None and is_same_file(left.main, self._seen[0])
        ):
            self._audit(found)
        self._write_mark(found)
        return found

    def _migrate(self, found: Mark) -> None:
        """Replace the content in one commit. Without the room or the right to, serve reads from a copy."""
        from waypost.daemon.store.migrate import migrated

        on_disk = self.db if self.writable else None
        self.writable = self.writable and self._has_room_to_rewrite()
        if self.writable:
            copy = copy_before_migration(self._folder.root, format_of(self.db))
            try:
                with closing(migrated(self.db)) as new:
                    self._audit(found, new)
                    save_as(self.db, copy)
                    new.backup(self.db, progress=_refuse_to_wait)
            except (OSError, sqlite3.OperationalError) as error:
                if isinstance(error, sqlite3.Error) and error.sqlite_errorcode & 0xFF not in _NO_ROOM_CODES:
                    raise
                self.writable = False
            with suppress(sqlite3.OperationalError):  # The WAL is as large as the store.
                self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            self._follow_rewrite(found)
        if not self.writable:
            self.db = migrated(self.db, ":memory:")
            self._opened.append(self.db)
            self._audit(found)
            self.db.execute("PRAGMA query_only = ON")
            self.unmigrated = on_disk

    def adopt_copy(self) -> None:
        """Replace an unmigrated store with its pruned copy, in one commit. Raises Unavailable."""
        assert self.unmigrated is not None
        self.db.executescript("DELETE FROM leftovers; PRAGMA temp_store = MEMORY; VACUUM;")
        (pages,) = self.db.execute("PRAGMA page_count").fetchone()
        if (needed_bytes := pages * _FRAME_BYTES) > self._free_bytes():
            raise Unavailable(
                f"what would remain of the store needs {-(-needed_bytes // 2**20)} MiB of free disk space",
                hint="free that much, or prune more with a shorter --older-than",
            )
        copy, self.db = self.db, self.unmigrated
        copy.backup(self.db, progress=_refuse_to_wait)
        self.mark.seq = Journal(self.db).last_seq()
        self._empty_wal()

    def _audit(
        self, found: Mark, content: sqlite3.Connection | None = None, *, check: Audit | None = None
    ) -> None:
        if self.writable:
            try:
                self.db.executescript("BEGIN; DELETE FROM origin WHERE 0; ROLLBACK;")
                is_sound = self._seen[1] is not None
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_READONLY:
                    raise
                is_sound = False
            if not is_sound:
                raise damaged("its header does not allow for a WAL")
        (check or self._check_all)(content or self.db, self._folder.root, found)

    def _stamps(self) -> tuple[Stamp, Stamp]:
        return stamp(self._path), stamp(f"{self._path}-wal")

    def _write_mark(self, mark: Mark, *, writing: bool = False) -> None:
        main, wal = self._seen
        mark.main, mark.wal, mark.writing = main, wal if wal and wal[1] else None, writing
        if self._mark_file is not None:
            with suppress(OSError):  # An outdated mark only makes the next opener check the store.
                os.pwrite(self._mark_file, mark.to_bytes(), 0)

    def _announce_write(self) -> None:
        if self.mark.crc is None:
            self._write_mark(self.mark, writing=True)

    def is_in_place(self) -> bool:
        return all(map(is_same_file, self._stamps(), self._seen))

    def is_current(self) -> bool:
        """Whether nothing but Waypost has changed the files since this connection last used them."""
        stamps = self._stamps()
        if stamps == self._seen:
            return True
        mark = read_mark(self._folder) if self.is_in_place() else None
        if mark is None or not mark.describes(*stamps):
            return False
        check_format(self.db)
        if Journal(self.db).last_seq() != mark.seq:
            return False  # Its index of the WAL was removed, so it would write over the others' commits.
        self.mark, self._seen = mark, stamps
        return True

    def begin(self) -> None:
        """Begin a transaction, and update `journal` and `replies` if another connection has committed."""
        self.db.execute("BEGIN")
        (version,) = self.db.execute("PRAGMA data_version").fetchone()
        if version != self._data_version:
            self.journal, self._data_version = Journal(self.db), version
            self.replies.note_outside_commits()
        self.journal.touched.clear()

    def commit(self, *, has_changed: bool, requests: int = 1) -> bool:
        """Commit, and return False if another program changed the files.

        SQLite commits even to removed files.
        """
        if not has_changed:
            self.db.execute("COMMIT")
            return self._stamps() == self._seen
        seq = self.journal.last_seq()
        frames = _HEAVY_CHECKPOINT_FRAMES if requests >= _HEAVY_REQUESTS else _LIGHT_CHECKPOINT_FRAMES
        if frames != self._checkpoint_frames:
            self.db.execute(f"PRAGMA wal_autocheckpoint = {frames}")
            self._checkpoint_frames = frames
        self._announce_write()
        self.db.execute("COMMIT")
        try:
            if sys.platform == "darwin":
                self._flush_drive()
            if not self._follow_commit():
                return False
        except OSError:
            return False
        self.mark.seq = seq
        self._write_mark(self.mark)
        return True

    def _flush_drive(self) -> None:
        """Apple's build of SQLite, whose id ends in "apl", takes `fullfsync` to mean only a write barrier.

        A full sync of any file on the drive empties the drive's cache, and so makes the commit durable.
        """
        (source_id,) = self.db.execute("SELECT sqlite_source_id()").fetchone()
        if source_id.endswith("apl") and self._mark_file is not None:
            durable.sync(self._mark_file)

    def _follow_commit(self) -> bool:
        main, wal = stamps = self._stamps()
        old_main, old_wal = self._seen
        if not (wal and old_wal and wal[0] == old_wal[0] and wal[1] >= min(old_wal[1], _MAX_WAL_BYTES)):
            return False
        if main != old_main:
            if not (is_same_file(main, old_main) and self._has_checkpointed()):
                return False
            stamps, self.mark.crc = self._stamps(), self._main.checksum()
        self._seen = stamps
        return True

    def _has_checkpointed(self) -> bool:
        """Whether the WAL is long enough for SQLite itself to have written to the main file."""
        try:
            frames: int = self.db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()[1]
        except sqlite3.Error as error:
            return error.sqlite_errorcode & 0xFF in _NO_ROOM_CODES  # The commit stands, in the WAL.
        return frames >= self._checkpoint_frames

    def reclaim(self) -> bool:
        """Erase a little of what was pruned, or give a few free pages back. Returns whether more remains.

        On a nearly full disk it leaves the WAL empty, so that it needs little room. With room to spare, the
        WAL and the free pages are left to `erase_fragments`.
        """
        if self._free_bytes() > self._rewrite_bytes() + _SPARE_BYTES:
            self.begin()
            has_erased = leftovers.erase_some(self.db)
            return not self.commit(has_changed=has_erased) or has_erased
        self._announce_write()
        self.db.execute("BEGIN")
        has_erased = leftovers.erase_some(self.db)
        self.db.execute("COMMIT")
        if not has_erased:
            self.db.executescript(f"PRAGMA incremental_vacuum({_RECLAIMED_PAGES})")
        self._empty_wal()
        free = "SELECT freelist_count AND auto_vacuum FROM pragma_freelist_count, pragma_auto_vacuum"
        return has_erased or bool(self.db.execute(free).fetchone()[0])

    def erase_fragments(self) -> int:
        """Finish a prune by rewriting the store. Returns 0, or the free bytes needed if there is no room."""
        if not leftovers.has_fragments(self.db):
            self._announce_write()
            self._empty_wal()  # An earlier prune may have been cut short just before this step.
            return 0
        if not self._has_room_to_rewrite():
            return self._rewrite_bytes()
        self._announce_write()
        try:
            leftovers.erase_fragments(self.db)
        except sqlite3.OperationalError as error:  # The temporary folder may be on another disk.
            if error.sqlite_errorcode & 0xFF not in _NO_ROOM_CODES:
                raise
            self.db.executescript("PRAGMA incremental_vacuum")
        self._empty_wal()
        return self._rewrite_bytes() if leftovers.has_fragments(self.db) else 0

    def _rewrite_bytes(self) -> int:
        """The room for a copy of the store, and for all of it in the WAL."""
        return 2 * os.path.getsize(self._path)

    def _has_room_to_rewrite(self) -> bool:
        """Whether the disk has room for a rewrite. A failed attempt would fill the disk for everyone."""
        return self._free_bytes() >= self._rewrite_bytes()

    def _free_bytes(self) -> int:
        disk = os.statvfs(self._path)
        return disk.f_bavail * disk.f_frsize

    def _follow_rewrite(self, mark: Mark) -> None:
        if self.is_in_place():  # Otherwise these are another store's files, which the next request notices.
            self._seen, mark.crc = self._stamps(), self._main.checksum()

    def _empty_wal(self) -> None:
        is_busy = self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        self._follow_rewrite(self.mark)
        self._write_mark(self.mark)
        if is_busy:
            raise Unavailable(
                "another program is reading the store, which keeps what was pruned in its WAL",
                hint="close it, then run the command again",
            )

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """A second connection, which goes on seeing the store as it is now, without the write lock."""
        with closing(MainFile(self._path)), closing(connect(self._path, "mode=ro")) as db:
            db.executescript("PRAGMA trusted_schema = OFF; BEGIN; SELECT count(*) FROM origin;")
            yield db

    def distrust(self) -> None:
        """Have whoever opens the store next check all of it."""
        if self._stamps() == self._seen:
            self._seen = (None, None)
            self._write_mark(self.mark)

    def abandon(self) -> None:
        """Close, and leave the files exactly as they are. This needs no lock."""
        self._disconnect(checkpoint=False)
        self._main.close()
        if self._mark_file is not None:
            os.close(self._mark_file)
            self._mark_file = None

    def close(self) -> None:
        """Close, and fold the WAL into the store if no other process has it open."""
        with suppress(OSError, sqlite3.Error, WaypostError):
            if self.writable and self.is_current():
                has_commits, old_main = self.mark.wal is not None, self._seen[0]
                if has_commits:
                    self._announce_write()
                self._disconnect(checkpoint=True)
                if has_commits:
                    self._seen = self._stamps()
                    if self._seen[0] != old_main:
                        self.mark.crc = self._main.checksum()
                    self._write_mark(self.mark)
        self.abandon()

    def _disconnect(self, *, checkpoint: bool) -> None:
        while self._opened:
            self._opened.pop(0 if checkpoint else -1).close()


def _refuse_to_wait(status: int, _remaining: int, _total: int) -> None:
    """Fail a copy when the store is busy. Otherwise Python would retry it for ever."""
    if status == sqlite3.SQLITE_BUSY:
        raise written_by_another()
