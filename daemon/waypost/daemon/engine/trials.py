"""Running a request on a store in memory, so that nothing on disk changes."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from waypost.daemon.engine.call import Call, handler_for
from waypost.daemon.engine.outcomes import Outcome, as_outcome
from waypost.daemon.recovery import backups
from waypost.daemon.store.database import empty_database
from waypost.daemon.store.journal import Journal
from waypost.protocol.messages.state import Finding, Recover
from waypost.protocol.request import Request
from waypost.protocol.system.folder import Folder


def run_without_store(root: str, request: Request[Any], now: float) -> Outcome | None:
    """Answer a request in a project that has no store. Returns None if it would change something."""
    follows_vanished = bool(backups.left_behind(root))
    if isinstance(request, Recover) and follows_vanished:
        return preview_recover(root, None, request, now) if request.dry_run else None
    with closing(empty_database()) as db:
        return _try_out(db, root, request, now, follows_vanished=follows_vanished)


def _try_out(
    db: sqlite3.Connection,
    root: str,
    request: Request[Any],
    now: float,
    findings: Sequence[Finding] = (),
    *,
    follows_vanished: bool = False,
) -> Outcome | None:
    call = Call(db, Journal(db), root, request, now)
    call.findings = findings
    call.follows_vanished = follows_vanished
    try:
        request.check_all()
        result = handler_for(request)(call, request)
    except Exception as error:
        return as_outcome(error)
    finally:
        call.exits.close()
    return None if call.journal.touched or call.files.changed or call.after_commit else result


def preview_recover(
    root: str, folder: Folder | None, request: Recover, now: float, *, is_checked: bool = False
) -> Outcome | None:
    """A dry run against the store that `recover` would make; None when the present one needs nothing."""
    from waypost.daemon.recovery.repair import preview

    with preview(root, folder, now, is_checked=is_checked) as (findings, db):
        return _try_out(db, root, request, now, findings) if findings else None
