"""Carrying out requests in transactions. The daemon and direct mode both end here."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from waypost.daemon.engine.call import Call, NotYet, handler_for
from waypost.daemon.engine.outcomes import Busy, Moved, Outcome, as_outcome
from waypost.daemon.recovery import backups
from waypost.daemon.store import parts
from waypost.daemon.store.live import Store
from waypost.daemon.store.mark import Mark, read_mark
from waypost.daemon.store.replies import Replies
from waypost.protocol.address import own_umask
from waypost.protocol.errors import (
    Conflict,
    Corrupt,
    WaypostError,
)
from waypost.protocol.families import load_module
from waypost.protocol.manifest import hooks
from waypost.protocol.messages.state import Finding, Recover
from waypost.protocol.request import Request, Targeted
from waypost.protocol.system.folder import Folder, try_lock
from waypost.protocol.system.presence import Presence

_ERASING_S = 0.002
_LAST_BACKUP_S = 2.0
_QUICKLY_CHECKED_EVENTS = 500


def _edited_meanwhile() -> Conflict:
    return Conflict("another program changed the file during this write", hint="run the command again")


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


def _carry_out(call: Call, request: Request[Any], replies: Replies) -> Any:
    request.check_all()
    # The umask lasts until the request's files are in place. The store's own files need the owner's bits.
    if request.umask is not None and (umask := request.umask & 0o077) != own_umask():
        call.exits.callback(os.umask, os.umask(umask))
    is_keyed = request.idempotency_key and not request.read_only
    if is_keyed and (earlier := replies.recall(request)) is not None:
        return earlier
    changes_before = call.db.total_changes
    call.journal.changed.clear()
    result = handler_for(request)(call, request)
    if (files := call.opened_files) and files.changed:
        if not files.publish():
            raise NotYet(_edited_meanwhile(), retry_s=0.01)
        if not files.reads_back():
            raise _edited_meanwhile()
    if is_keyed and call.db.total_changes != changes_before:
        replies.remember(request, result, call.now, call.journal.changed)
    return result


def _name_workflow_in_hint(outcome: Outcome, request: Request[Any]) -> None:
    error = outcome.otherwise if isinstance(outcome, NotYet) else outcome
    if (
        isinstance(error, WaypostError)
        and isinstance(request, Targeted)
        and (request.workflow or request.kind)
    ):
        from waypost.protocol.formats.hints import for_workflow

        error.hint = for_workflow(error.hint, request.workflow, request.kind)


def _undo_outside_store(call: Call) -> None:
    call.after_commit.clear()
    if call.opened_files:
        call.opened_files.renames.undo()
        call.opened_files = None


def _close_exits(calls: list[Call]) -> None:
    for call in calls:
        if call.opened_exits:
            call.opened_exits.close()


def _discard(calls: list[Call], outcomes: list[Outcome]) -> None:
    """Give up what these calls hold, before their requests are run again."""
    _close_exits(calls)
    calls.clear()
    for outcome in outcomes:
        if isinstance(outcome, NotYet) and outcome.ticket:
            outcome.ticket.close()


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
        calls: list[Call] = []
        try:
            if isinstance(requests[0], Recover):
                return [self._recover(requests[0], calls)]
            if _is_prune(requests[0]) and (store := self._connect()).unmigrated:
                return [self._prune_unmigrated(store, requests[0])]
            outcomes = self._transaction(requests, calls)
        except Exception as error:
            failure = as_outcome(error, self._store.db if self._store else None)
            self._disconnect()  # This rolls the transaction back.
        else:
            pairs = zip(requests, outcomes, strict=False)
            return [self._after_prune(outcome) if _is_prune(each) else outcome for each, outcome in pairs]
        finally:
            _close_exits(calls)
        if len(calls) <= 1 or isinstance(failure, Moved):
            return [failure] * max(len(calls), 1)
        # On a full disk one large write may be to blame, and reads still work.
        return [self._run_some([request])[0] for request in requests[: len(calls)]]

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

    def _transaction(
        self, requests: Sequence[Request[Any]], calls: list[Call], findings: Sequence[Finding] = ()
    ) -> list[Outcome]:
        """Run and commit the first of the requests, adding to `calls` as it goes.

        If one fails half-way, those before it are run again and committed without it. It then comes first in
        the next transaction, where it can be rolled back alone.
        """
        store = self._connect()
        store.begin()
        db, journal, now, changes_before = store.db, store.journal, self._clock(), store.db.total_changes
        outcomes: list[Outcome] = []
        for request in requests:
            if calls and (type(request) is Recover or time.monotonic() > self._deadline):
                break
            calls.append(call := Call(db, journal, self.folder.root, request, now))
            call.findings, call.follows_vanished = findings, store.follows_vanished
            changes_so_far = db.total_changes
            try:
                outcome = _carry_out(call, request, store.replies)
            except Exception as error:
                _undo_outside_store(call)
                if not db.in_transaction:
                    raise  # SQLite has rolled back the whole transaction.
                # Few requests fail after a change, and a savepoint would cost each of the others a tenth.
                if db.total_changes != changes_so_far:
                    journal.roll_back()
                    if changes_so_far != changes_before:
                        _discard(calls, [*outcomes, error])
                        return self._transaction(requests[: len(outcomes)], calls)
                    db.execute("BEGIN")
                outcome = as_outcome(error, db)
                _name_workflow_in_hint(outcome, request)
                if call.after_refusal:
                    call.after_refusal()
            outcomes.append(outcome)
            call.has_changed = db.total_changes != changes_so_far
            if call.opened_files or call.opened_exits:
                break  # The next request has to find these files in place.
        files = calls[-1].opened_files
        try:
            in_place = store.commit(has_changed=db.total_changes != changes_before, requests=len(calls))
        except sqlite3.Error:
            if files:
                files.renames.undo()
            raise
        if files and (in_place or self.folder.is_in_place()):
            files.renames.clean_up()
        elif files:
            files.renames.undo()  # The request will be sent again, to a store that does not know it.
        if not in_place:
            self._catch_up()
            raise Moved(self.folder.root)
        self.touched |= journal.touched
        for index, call in enumerate(calls):
            if type(outcome := outcomes[index]) is NotYet:
                for name, value in outcome.fixed.items():
                    setattr(requests[index], name, value)
            try:
                for action in call.after_commit:
                    action()
            except Exception as error:  # The other requests are committed, and must not be run again.
                # If this request changed the store, that change is committed too, so it must not fail now.
                if not (call.has_changed and isinstance(error, OSError)):
                    outcomes[index] = as_outcome(error, db)
        return outcomes

    def _recover(self, request: Recover, calls: list[Call]) -> Outcome:
        from waypost.daemon.engine.trials import preview_recover
        from waypost.daemon.recovery.repair import forget, repair

        request.check_all()
        if not request.dry_run or not self.folder.is_in_place():
            self._catch_up()
        if not self.folder.is_in_place():
            raise Moved(self.folder.root)
        findings, now, is_checked = [], self._clock(), request is self._checked_for and self._was_sound
        self._disconnect()
        if request.forget:
            forget(self.folder)
        elif not request.dry_run:
            findings = repair(self.folder, now, is_checked=is_checked)
        else:
            outcome = preview_recover(self.folder.root, self.folder, request, now, is_checked=is_checked)
            if outcome is not None:
                return outcome
        return self._transaction([request], calls, findings)[0]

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
