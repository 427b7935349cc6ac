"""The handlers of the `lock.*` methods."""

import os
from functools import partial

from msgspec.structs import replace

from waypost.daemon.engine.call import Call, NotYet, handles
from waypost.daemon.features.lock import rules as locks
from waypost.daemon.features.lock.waiters import TOUCH_EVERY_S, Queue
from waypost.daemon.recovery.backup_file import unsettled_backups
from waypost.protocol.holder import check_alive, is_alive
from waypost.protocol.journal import PROJECT, Change
from waypost.protocol.messages.lock import LOCKS, Acquire, Grant, Grants, List, Lock, LockHeld, Release, Renew
from waypost.protocol.system.checkouts import checkout_name, has_own_store, worktrees

_PROBE_S = 0.05  # A holder's death causes no event, so a waiter has to poll.


def _inherited(call: Call) -> dict[str, Lock]:
    """Return the locks of a vanished store. They stay in force, since their holders go on working."""
    return notice.locks if (notice := call.vanished()) else {}


def _load(call: Call, name: str) -> Lock:
    lock: Lock | None = call.journal.entry(PROJECT, LOCKS, name, Lock)
    lock = lock or _inherited(call).get(name, Lock())
    for worktree in worktrees(call.root, has_own_store):
        known_as = checkout_name(call.root, worktree)
        if known_as not in lock.covers and not _live_grant(call, lock):
            theirs = _granted_in(worktree).get(name, Lock())
            lock = replace(
                lock,
                grant=_live_grant(call, theirs) or lock.grant,
                last_token=max(lock.last_token, theirs.last_token),
                covers=[*lock.covers, known_as],
            )
    return lock


def _granted_in(worktree: str) -> dict[str, Lock]:
    """Return the locks that 0.1.0 left in a worktree's own store, as its backups have them."""
    from waypost.daemon.recovery import vanished  # Few repositories need this import.

    stores = vanished.of_this_clone(worktree, unsettled_backups(worktree)).values()
    return {name: lock for remains in stores for name, lock in remains.locks.items()}


def _save(call: Call, name: str, lock: Lock) -> None:
    call.record(call.journal.project(), [Change("set", LOCKS, name, lock)], f"token {lock.last_token}")


def _is_alive(root: str, holder: str) -> bool:
    return is_alive(root, holder) or any(is_alive(each, holder) for each in worktrees(root, has_own_store))


def _live_grant(call: Call, lock: Lock) -> Grant | None:
    return locks.live_grant(lock, now=call.now, is_alive=partial(_is_alive, call.root))


def _wait(queue: Queue, request: Acquire, refusal: LockHeld, retry_s: float) -> NotYet:
    not_yet = NotYet(refusal, workflow=PROJECT, retry_s=min(retry_s, TOUCH_EVERY_S))
    not_yet.ticket = queue.join() if request.wait_s else None
    return not_yet


@handles(Acquire)
def acquire(call: Call, request: Acquire) -> Grant:
    if request.holder is not None:
        check_alive(call.root, request.holder)
    lock = _load(call, request.name)
    # Without an idempotency key, the request object identifies the waiter from one try to the next.
    queue = Queue(call.root, request.name, request.idempotency_key or f"{os.getpid()} {id(request)}")
    if other := _live_grant(call, lock):
        retry_s = _PROBE_S if other.expires_at is None else other.expires_at - call.now
        raise _wait(queue, request, locks.held(request.name, other, now=call.now), retry_s)
    if not queue.is_first():
        raise _wait(queue, request, locks.awaited(request.name), _PROBE_S)
    call.after_commit.append(queue.leave)  # Until then, the request may have to be run again.
    lock, grant = locks.acquire(lock, call.owner, now=call.now, ttl_s=request.ttl_s, holder=request.holder)
    _save(call, request.name, lock)
    return grant


@handles(Renew)
def renew(call: Call, request: Renew) -> Grant:
    lock = _load(call, request.name)
    lease = locks.own_lease(request.name, lock, call.owner, request.token, now=call.now)
    lease = locks.renew(lease, now=call.now, ttl_s=request.ttl_s)
    _save(call, request.name, replace(lock, grant=lease))
    return lease


@handles(Release)
def release(call: Call, request: Release) -> Grant:
    lock = _load(call, request.name)
    grant = locks.grant_to_end(lock, _live_grant(call, lock), request, call.owner, now=call.now)
    _save(call, request.name, replace(lock, grant=None))
    return grant


@handles(List)
def list_locks(call: Call, request: List) -> Grants:
    recorded = _inherited(call) | call.journal.entries(PROJECT, LOCKS, Lock)
    carried = {name for each in worktrees(call.root, has_own_store) for name in _granted_in(each)}
    known = sorted((recorded | {name: _load(call, name) for name in carried}).items())
    return Grants({name: grant for name, lock in known if (grant := _live_grant(call, lock))}, call.now)
