"""Carrying out requests under the write lock. The daemon and direct mode both end here."""

import fcntl
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from waypost.daemon.engine.call import handler_for
from waypost.daemon.engine.outcomes import Busy, Moved, Outcome, as_outcome
from waypost.daemon.engine.shared_commit import SharedCommit
from waypost.daemon.recovery import backups
from waypost.daemon.store import parts
from waypost.daemon.store.live import Store
from waypost.daemon.store.mark import Mark, read_mark
from waypost.protocol.errors import Corrupt, WaypostError
from waypost.protocol.families import load_module
from waypost.protocol.manifest import hooks
from waypost.protocol.messages.state import Recover
from waypost.protocol.request import Request
from waypost.protocol.system.folder import Folder, try_lock
from waypost.protocol.system.presence import Presence

_ERASING_S = 0.002
_LAST_BACKUP_S = 2.0
_QUICKLY_CHECKED_EVENTS = 500


def _is_prune(request: Any) -> bool:
    """Whether a request is a prune that is not a dry run. This avoids importing its message."""
    return request.method == "prune.workflows" and not request.dry_run


def _create_store(folder: Folder) -> None:
    if earlier := backups.left_behind(folder.root):
        from waypost.daemon.recovery.vanished import leave_notice

        leave_notice(folder, earlier)
    parts.create(folder)


def _audit(db: sqlite3.Connection, root: str, mark: Mark) -> None:
    from waypost.daemon.recovery.audit import audit  # Most calls open the store without a full check.

    audit(db, root, mark)


class Engine:
    def __init__(self, folder: Folder, clock: Callable[[], float] = time.time) -> None:
        self.folder = folder
        self.touched: set[str] = set()  # The workflows that the last `run` changed.
        self._clock = clock
        self._deadline = 0.0
        self._store: Store | None = None
        self._backed_up: tuple[str, int] | None = None
        self._lagging: Presence | None = None
        self._data_version: int | None = None
        self._checked_for: Request[Any] | None = None
        self._was_sound = False

    def run(
        self, requests: Sequence[Request[Any]], *, within_s: float = float("inf"), backup_s: float = 0.0
    ) -> list[Outcome]:
        """One outcome a request, with every change on disk. They share commits, but not failures.

        After `within_s` it begins no further request, and returns the outcomes so far. It then
        spends up to `backup_s` on the backup, if that lags; without `backup_s` the caller sees to that.
        """
        if not try_lock(self.folder.descriptor):
            raise Busy
        self.touched.clear()
        self._deadline = time.monotonic() + within_s
        try:
            outcomes: list[Outcome] = []
            while len(outcomes) < len(requests):
                outcomes += self._run_some(requests[len(outcomes) :])
                if time.monotonic() > self._deadline:
                    break
            if backup_s:
                self._catch_up(backup_s)
            elif self._lagging is None and self.backup_lags():
                self._lagging = Presence(self.folder.root, backups.LAGGING)
            return outcomes
        finally:
            if self._store and not self._store.writable:
                self._disconnect()  # The fault may be over by the next request.
            fcntl.flock(self.folder.descriptor, fcntl.LOCK_UN)

    def _run_some(self, requests: Sequence[Request[Any]]) -> list[Outcome]:
        """Run as many of the requests as can share one commit, at least one, and return their outcomes."""
        commit = SharedCommit(self.folder, self._deadline)
        try:
            if isinstance(requests[0], Recover):
                return [self._recover(commit, requests[0])]
            if _is_prune(requests[0]) and (store := self._connect()).unmigrated:
                return [self._prune_unmigrated(store, requests[0])]
            outcomes = self._transaction(commit, requests)
        except Exception as error:
            failure = as_outcome(error, self._store.db if self._store else None)
            self._disconnect()  # This rolls the transaction back.
        else:
            pairs = zip(requests, outcomes, strict=False)
            return [self._after_prune(outcome) if _is_prune(each) else outcome for each, outcome in pairs]
        finally:
            commit.close()
        if (begun := len(commit.calls)) <= 1 or isinstance(failure, Moved):
            return [failure] * max(begun, 1)
        # On a full disk one large write may be to blame, and reads still work.
        return [self._run_some([request])[0] for request in requests[:begun]]

    def _prune_unmigrated(self, store: Store, request: Any) -> Outcome:
        from waypost.daemon.engine.unmigrated import prune_copy

        outcome = prune_copy(store, self.folder.root, request, self._clock())
        self._disconnect()
        return outcome

    def _after_prune(self, outcome: Outcome) -> Outcome:
        """After each call of `prune`, briefly erase pruned rows. If some remain, the cursor asks for more."""
        if isinstance(outcome, Exception):
            return outcome

        from waypost.protocol.messages.prune import PAST_THE_END

        is_last = outcome.cursor is None
        try:
            if self._erase_pruned(backups_too=is_last) and is_last:
                outcome.needs_bytes = self._connect().erase_fragments()
                return outcome
        except Exception as error:
            self._disconnect()
            if not outcome.removed:  # A removal must be reported. The next call meets the fault again.
                return as_outcome(error)
        if is_last:
            outcome.cursor = PAST_THE_END
        return outcome

    def _erase_pruned(self, *, backups_too: bool) -> bool:
        """Erase pruned rows for a short time, and return whether all of them are gone."""
        store, deadline = self._connect(), time.monotonic() + _ERASING_S
        while store.writable and store.reclaim():
            if time.monotonic() > deadline:
                return False
        with suppress(OSError):  # As in a sandbox. The next caller that may write to them catches up.
            while backups_too and self.backup_lags():
                self._advance_backup()
                if time.monotonic() > deadline:
                    return not self.backup_lags()
        return True

    def _transaction(self, commit: SharedCommit, requests: Sequence[Request[Any]]) -> list[Outcome]:
        store = self._connect()
        try:
            outcomes = commit.run(store, requests, self._clock())
        except Moved:
            self._catch_up()
            raise
        self.touched |= store.journal.touched
        return outcomes

    def _recover(self, commit: SharedCommit, request: Recover) -> Outcome:
        from waypost.daemon.engine.trials import preview_recover
        from waypost.daemon.recovery.repair import forget, repair

        request.check_all()
        if not request.dry_run or not self.folder.is_in_place():
            self._catch_up()
        if not self.folder.is_in_place():
            raise Moved(self.folder.root)
        now, is_checked = self._clock(), request is self._checked_for and self._was_sound
        self._disconnect()
        if request.forget:
            forget(self.folder)
        elif not request.dry_run:
            commit.findings = repair(self.folder, now, is_checked=is_checked)
        else:
            outcome = preview_recover(self.folder.root, self.folder, request, now, is_checked=is_checked)
            if outcome is not None:
                return outcome
        return self._transaction(commit, [request])[0]

    def _connect(self) -> Store:
        if self._store is None or not self._store.is_current():
            self._catch_up()
            self._disconnect()
            if not self.folder.is_in_place():
                raise Moved(self.folder.root)
            if not parts.has_store(self.folder):
                _create_store(self.folder)
            self._store = Store(self.folder, _audit)
        return self._store

    def _disconnect(self) -> None:
        if self._store is not None:
            self._store.abandon()
        self._end_lag()
        self._store = self._data_version = None

    def early_check(self, request: Request[Any]) -> Callable[[], None] | None:
        """The slow part of a `recover`, which may be called before `run`, in any thread. Raises Busy.

        It reads a snapshot and needs no lock, so others go on writing. If it finds damage, `run` checks
        again. Returns None for any other request, and for a store that is small or in trouble.
        """
        if not isinstance(request, Recover) or request.forget or request is self._checked_for:
            return None
        if not try_lock(self.folder.descriptor):
            raise Busy
        exits = ExitStack()
        try:
            if not (mark := read_mark(self.folder)) or mark.seq < _QUICKLY_CHECKED_EVENTS:
                return None
            self._look()
            if not (self._store and self._store.writable):
                return None
            db = exits.enter_context(self._store.snapshot())
        except (OSError, sqlite3.Error, WaypostError):
            return None
        finally:
            fcntl.flock(self.folder.descriptor, fcntl.LOCK_UN)

        def check() -> None:
            from waypost.daemon.recovery.audit import has_sound_content

            # The request will need these, and would otherwise load them while it holds the lock.
            load_module("waypost.daemon.recovery.repair")
            handler_for(request)
            hooks("recover")
            with exits:
                self._was_sound, self._checked_for = has_sound_content(db), request

        return check

    def changed_outside(self) -> bool:
        """Whether another process may have committed since this was last asked."""
        if self._store is None or not self._store.is_in_place():
            return True
        before = self._data_version
        try:
            self._data_version = int(self._store.db.execute("PRAGMA data_version").fetchone()[0])
        except sqlite3.Error:
            return True
        return before != self._data_version

    def back_up(self) -> bool:
        """A few milliseconds' work on the backup, if it lags. Returns whether to call again soon.

        Raises OSError when it cannot be written.
        """
        if self._store and not self.backup_lags():
            return False
        if not try_lock(self.folder.descriptor):
            return True
        try:
            if self._store is None:
                self._look()
            self._advance_backup()
        finally:
            fcntl.flock(self.folder.descriptor, fcntl.LOCK_UN)
        return self.backup_lags()

    def _look(self) -> None:
        """Open the store if there is one, to find changes that another process could not back up."""
        with suppress(OSError, sqlite3.Error, WaypostError):
            if parts.has_store(self.folder):
                self._connect()

    def _end_lag(self) -> None:
        if self._lagging:
            self._lagging.close()
            self._lagging = None

    def backup_lags(self) -> bool:
        return self._store is not None and self._backed_up != (self._store.mark.store, self._store.mark.seq)

    def _advance_backup(self) -> None:
        if (store := self._store) is None:
            return
        mark, left = store.mark, read_mark(self.folder)
        was_recovered = left is not None and left.store != mark.store
        try:
            if was_recovered or backups.advance(
                self.folder.root, store.db, mark.store, mark.seq, self._clock()
            ):
                self._backed_up = (mark.store, mark.seq)
                self._end_lag()
        except OSError:
            self._end_lag()  # Nobody should wait for a backup that cannot be written.
            raise
        except (Corrupt, sqlite3.Error):
            store.distrust()
            self._disconnect()

    def _catch_up(self, within_s: float = _LAST_BACKUP_S) -> None:
        """Back up the remaining changes. This works on a removed store too, while its connection is open."""
        deadline = time.monotonic() + within_s
        with suppress(OSError):
            while self.backup_lags() and time.monotonic() < deadline:
                self._advance_backup()

    def close(self, *, back_up: bool = True) -> None:
        # If another process has the lock, it has the store open too, and the checkpoint falls to it.
        if try_lock(self.folder.descriptor):
            if back_up:
                self._look()
                self._catch_up()
            if self._store:
                self._store.close()
                self._store = None
        self._disconnect()
        self.folder.close()
