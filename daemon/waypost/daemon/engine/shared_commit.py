"""One transaction, which several requests share."""

import os
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from waypost.daemon.engine.call import Call, NotYet, handler_for
from waypost.daemon.engine.outcomes import Moved, Outcome, as_outcome
from waypost.daemon.store.live import Store
from waypost.daemon.store.replies import Replies
from waypost.protocol.address import own_umask
from waypost.protocol.errors import Conflict, WaypostError
from waypost.protocol.messages.state import Finding, Recover
from waypost.protocol.request import Request, Targeted
from waypost.protocol.system.folder import Folder


def _edited_meanwhile() -> Conflict:
    return Conflict("another program changed the file during this write", hint="run the command again")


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


class SharedCommit:
    """It begins no further request after `deadline`. The caller holds the write lock, and calls `close`."""

    def __init__(self, folder: Folder, deadline: float) -> None:
        self._folder, self._deadline = folder, deadline
        self.calls: list[Call] = []  # One for each request that it has begun.
        self.findings: Sequence[Finding] = ()

    def run(self, store: Store, requests: Sequence[Request[Any]], now: float) -> list[Outcome]:
        """Commit the first of the requests, at least one, and return their outcomes. Raises Moved."""
        changes_before = store.db.total_changes
        outcomes = self._carry_out_all(store, requests, now)
        self._commit(store, has_changed=store.db.total_changes != changes_before)
        for index, call in enumerate(self.calls):
            if type(outcome := outcomes[index]) is NotYet:
                for name, value in outcome.fixed.items():
                    setattr(requests[index], name, value)
            try:
                for action in call.after_commit:
                    action()
            except Exception as error:  # The other requests are committed, and must not be run again.
                # If this request changed the store, that change is committed too, so it must not fail now.
                if not (call.has_changed and isinstance(error, OSError)):
                    outcomes[index] = as_outcome(error, store.db)
        return outcomes

    def _carry_out_all(self, store: Store, requests: Sequence[Request[Any]], now: float) -> list[Outcome]:
        """If one fails half-way, those before it are run again without it.

        It then comes first in the next transaction, where it can be rolled back alone. Few requests fail
        after a change, and a savepoint would cost each of the others a tenth.
        """
        store.begin()
        db, journal, changes_before = store.db, store.journal, store.db.total_changes
        outcomes: list[Outcome] = []
        for request in requests:
            if outcomes and (type(request) is Recover or time.monotonic() > self._deadline):
                break
            self.calls.append(call := Call(db, journal, self._folder.root, request, now))
            call.findings, call.follows_vanished = self.findings, store.follows_vanished
            changes_so_far = db.total_changes
            try:
                outcome = _carry_out(call, request, store.replies)
            except Exception as error:
                _undo_outside_store(call)
                if not db.in_transaction:
                    raise  # SQLite has rolled back the whole transaction.
                if db.total_changes != changes_so_far:
                    journal.roll_back()
                    if changes_so_far != changes_before:
                        self._discard([*outcomes, error])
                        return self._carry_out_all(store, requests[: len(outcomes)], now)
                    db.execute("BEGIN")
                outcome = as_outcome(error, db)
                _name_workflow_in_hint(outcome, request)
                if call.after_refusal:
                    call.after_refusal()
            outcomes.append(outcome)
            call.has_changed = db.total_changes != changes_so_far
            if call.opened_files or call.opened_exits:
                break  # The next request has to find these files in place.
        return outcomes

    def _discard(self, outcomes: list[Outcome]) -> None:
        """Give up what the calls hold, before their requests are run again."""
        self.close()
        self.calls.clear()
        for outcome in outcomes:
            if isinstance(outcome, NotYet) and outcome.ticket:
                outcome.ticket.close()

    def _commit(self, store: Store, *, has_changed: bool) -> None:
        files = self.calls[-1].opened_files
        try:
            in_place = store.commit(has_changed=has_changed, requests=len(self.calls))
        except sqlite3.Error:
            if files:
                files.renames.undo()
            raise
        if files and (in_place or self._folder.is_in_place()):
            files.renames.clean_up()
        elif files:
            files.renames.undo()  # The request will be sent again, to a store that does not know it.
        if not in_place:
            raise Moved(self._folder.root)

    def close(self) -> None:
        for call in self.calls:
            if call.opened_exits:
                call.opened_exits.close()
