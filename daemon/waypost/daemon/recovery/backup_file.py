"""One backup: a store's events, one a line, each with its checksum.

Keeping it up to date costs as much as the new events, however large the store, and damage to one line spoils
no other.
"""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import BinaryIO, NamedTuple

from waypost.daemon.store.database import damaged
from waypost.daemon.store.double_check import confirm_span
from waypost.daemon.store.leftovers import NOT_LEFT_OVER
from waypost.daemon.store.records import decode_event, encode_event, place_of
from waypost.protocol.errors import Corrupt
from waypost.protocol.journal import PROJECT, PRUNED, Event
from waypost.protocol.system import durable
from waypost.protocol.system.backup_places import places

PROJECT_LINK = "project"  # Beside the backups, it names their project.
# The states of a backup, each the end of its file's name.
LOG = "log"  # Kept up to date, or superseded by a later one.
PARTIAL = "partial"  # Being written, to supersede the log.
STALE = "stale"  # A log that still holds what `prune` has removed from the store.
UNFINISHED = "unfinished"  # Due for removal, but kept because it holds an unfinished workflow.
SETTLED = "old"  # Its store was restored by `recover`, or given up with `--forget`.
_BATCH_BYTES = 2**15
_LINE_END = b"\t%d\t%d %d\n"  # After the event: its checksum, and its seq twice.
_TAIL_BYTES = 48


class Backup(NamedTuple):
    """One backup file. `number` orders a project's backups, since the clock may be set back."""

    number: int
    store: str
    begun_at: int
    state: str
    folder: str
    inode: int  # Of the project's folder, to tell it from another at the same path; 0 if not known.

    @property
    def path(self) -> str:
        inode = f"-{self.inode}" if self.inode else ""
        return f"{self.folder}/{self.number:06}.{self.store}.{self.begun_at}{inode}.{self.state}"

    def renamed(self, state: str) -> "Backup":
        changed = self._replace(state=state)
        os.replace(self.path, changed.path)
        return changed

    def events(self) -> Iterator[Event]:
        """Yield the events that pass their checksum."""
        with open(self.path, "rb") as file:
            for line in file:
                with suppress(ValueError, Corrupt):
                    content, crc, _ = line.rsplit(b"\t", 2)
                    yield decode_event(int(crc), content)

    def _tail(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return file.read()

    def end(self) -> int | None:
        """The seq of its last line; None when a crash or a full disk has cut that short."""
        seq, _, again = self._tail().rpartition(b"\t")[2].partition(b" ")
        return int(seq) if seq.isdigit() and again == seq + b"\n" else None

    def has_diverged(self, db: sqlite3.Connection) -> bool:
        """Whether this backup comes from a copy of the store that went on to make different changes."""
        row = db.execute("SELECT crc, seq, seq FROM history WHERE seq = ?", (self.end(),)).fetchone()
        if row and self._tail().endswith(_LINE_END % row):
            return False
        for event in self.events():
            row = db.execute("SELECT crc, event FROM history WHERE seq = ?", (event.seq,)).fetchone()
            if row and decode_event(*row).at != event.at:
                return True
        return False

    def extend(self, db: sqlite3.Connection, after: int, until: int) -> tuple[bool, bool]:
        """Add the next events, checking each. Returns whether it has them all, and whether one is a prune."""
        lines, seqs, size_bytes, done, has_prune = [], [], 0, True, False
        query = (
            f"SELECT seq, crc, event FROM history WHERE seq > ? AND seq <= ? AND {NOT_LEFT_OVER} ORDER BY seq"
        )
        with self._appending() as file, closing(db.execute(query, (after, until))) as rows:
            for seq, crc, content in rows:
                if not (done := size_bytes < _BATCH_BYTES):
                    break
                if (place := place_of(crc, content)).seq != seq:
                    raise damaged(f"change {seq} is out of place")
                if place.workflow == PROJECT:
                    has_prune |= any(each.space == PRUNED for each in decode_event(crc, content).changes)
                lines.append(content + _LINE_END % (crc, seq, seq))
                seqs.append(seq)
                size_bytes += len(content)
            confirm_span(db, after + 1, until if done else seqs[-1], seqs)
            file.write(b"".join(lines))
            if self.state == PARTIAL:  # It is about to replace an older backup.
                file.flush()
                durable.sync(file.fileno())
        return done, has_prune

    def rewrite(self, stays: Callable[[Event], bool], added: Iterable[Event]) -> None:
        """Replace the file atomically. It keeps its mtime, which decides how long it is kept."""
        before, staged = os.stat(self.path), self._replace(state=f"{self.state}.new")
        with suppress(FileNotFoundError):
            os.unlink(staged.path)  # Left by a crash.
        with staged._appending() as file:
            for event in chain(filter(stays, self.events()), added):
                crc, content = encode_event(event)
                file.write(content + _LINE_END % (crc, event.seq, event.seq))
            file.flush()
            durable.sync(file.fileno())
        os.utime(staged.path, ns=(before.st_atime_ns, before.st_mtime_ns))
        staged.renamed(self.state)

    @contextmanager
    def _appending(self) -> Iterator[BinaryIO]:
        """A failure leaves the file as it was, so that a full disk is not made fuller by each attempt."""
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        with open(descriptor, "ab") as file:
            size_bytes = file.tell()
            try:
                yield file
                file.close()
            except BaseException:
                with suppress(OSError):
                    file.close()
                if size_bytes:
                    os.truncate(self.path, size_bytes)
                else:
                    os.unlink(self.path)
                raise


def inode_of(root: str) -> int:
    try:
        return os.stat(root).st_ino
    except OSError:
        return 0


def listed(folder: str) -> list[Backup]:
    """Return the backups in a folder, oldest first."""
    backups = []
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(ValueError):
                number, store, origin, state = entry.name.split(".")
                begun_at, _, inode = origin.partition("-")
                if entry.is_file(follow_symlinks=False):
                    backups.append(Backup(int(number), store, int(begun_at), state, folder, int(inode or 0)))
    return sorted(backups)


def by_store(backups: list[Backup]) -> dict[str, list[Backup]]:
    """Group the backups that are not settled by store, keeping their order."""
    groups: dict[str, list[Backup]] = {}
    for backup in backups:
        if backup.state != SETTLED:
            groups.setdefault(backup.store, []).append(backup)
    return groups


def all_backups(root: str) -> list[Backup]:
    return sorted(backup for folder in places(root) for backup in listed(folder))


def unsettled_backups(root: str) -> list[Backup]:
    """The backups of every store that has been at this path, in every place, oldest first."""
    return [each for each in all_backups(root) if each.state != SETTLED]
