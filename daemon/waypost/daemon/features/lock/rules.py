"""Who may take, extend and give up a lock."""

from collections.abc import Callable

from msgspec.structs import replace

from waypost.protocol.formats.text import age, who
from waypost.protocol.messages.lock import Grant, Lock, LockHeld, LockNotHeld, Release, TokenNeeded

# For this long, an owner whose lease ran out may still have a block that thinks it holds the lock.
_LAPSE_S = 86_400
_WAIT_HINT = "try again later, or wait for it with a longer --wait S"


def live_grant(lock: Lock, *, now: float, is_alive: Callable[[str], bool]) -> Grant | None:
    grant = lock.grant
    if grant is None:
        return None
    is_live = is_alive(grant.holder or "") if grant.expires_at is None else now < grant.expires_at
    return grant if is_live else None


def held(name: str, grant: Grant, *, now: float) -> LockHeld:
    left_s = None if grant.expires_at is None else grant.expires_at - now
    until = "while its command runs" if left_s is None else f"for another {age(left_s)}"
    return LockHeld(
        f"lock {name} is held by {who(grant.owner)} {until}",
        hint=_WAIT_HINT,
        owner=grant.owner,
        remaining_s=left_s,
    )


def awaited(name: str) -> LockHeld:
    return LockHeld(
        f"lock {name} is about to go to a caller that has been waiting for it",
        hint=_WAIT_HINT,
        owner="",
        remaining_s=None,
    )


def acquire(
    lock: Lock, owner: str, *, now: float, ttl_s: float | None, holder: str | None
) -> tuple[Lock, Grant]:
    """Grant a lock that has no live grant."""
    lapses = dict(lock.lapses)
    if lock.grant and lock.grant.expires_at is not None:
        lapses[lock.grant.owner] = lock.grant.expires_at
    grant = Grant(lock.last_token + 1, owner, now, holder, ttl_s, None if ttl_s is None else now + ttl_s)
    recent = {each: at for each, at in lapses.items() if now - at < _LAPSE_S}
    return replace(lock, last_token=grant.token, grant=grant, lapses=recent), grant


def own_lease(name: str, lock: Lock, owner: str, token: int | None, *, now: float) -> Grant:
    """Return the caller's live lease. Raises LockNotHeld, or TokenNeeded if it may mean an earlier one."""
    lease = live_grant(lock, now=now, is_alive=lambda holder: False)
    if lease is None or (lease.owner != owner if token is None else lease.token != token):
        raise _not_held(name)
    if token is None and owner in lock.lapses:
        # Subagents share an owner, so this could be the one whose lease ran out.
        raise TokenNeeded(
            f"an earlier lease of yours on lock {name} ran out, so it is unclear which one you mean",
            hint="pass --token with the number that your `lock acquire` printed",
        )
    return lease


def renew(lease: Grant, *, now: float, ttl_s: float | None) -> Grant:
    ttl_s = ttl_s or lease.ttl_s or 0
    return replace(lease, ttl_s=ttl_s, expires_at=now + ttl_s)


def grant_to_end(lock: Lock, live: Grant | None, request: Release, owner: str, *, now: float) -> Grant:
    """Return the grant that a release ends. Not even `force` takes a lock from a running command."""
    if request.holder is None and not request.force:
        return own_lease(request.name, lock, owner, request.token, now=now)
    if live is None or request.holder not in (None, live.holder):
        raise _not_held(request.name)
    if live.holder != request.holder:
        raise LockHeld(
            f"lock {request.name} is held by a running command", hint="end that command, which frees it"
        )
    return live


def _not_held(name: str) -> LockNotHeld:
    return LockNotHeld(
        f"you hold no lease on lock {name}: it ran out, was released, or is someone else's",
        hint=f"see `waypost lock list`, and take it anew with `waypost lock acquire {name} --ttl S`",
    )
