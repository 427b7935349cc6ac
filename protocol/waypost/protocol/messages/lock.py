"""Named locks, held for a time (a lease) or for a holder's life."""

from typing import Annotated

import msgspec

from waypost.protocol.bounds import check_name
from waypost.protocol.errors import Conflict, UsageError
from waypost.protocol.request import R, Request

LOCKS = "lock"  # In the project's journal, under each name.

LockSeconds = Annotated[float, msgspec.Meta(ge=0, lt=1e10)]  # `check` refuses a lease of 0, in plain words.


class LockHeld(Conflict):
    kind = "lock_held"


class LockNotHeld(Conflict):
    kind = "lock_not_held"


class TokenNeeded(Conflict):
    kind = "token_needed"


class Grant(msgspec.Struct, frozen=True, omit_defaults=True):
    """One grant of a lock. `token` grows with each. A lease has `expires_at`; any other has a `holder`."""

    token: int
    owner: str
    acquired_at: float
    holder: str | None = None
    ttl_s: float | None = None
    expires_at: float | None = None


class Lock(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored lock, kept after release so that tokens never repeat. `lapses` says when leases ran out."""

    last_token: int = 0
    grant: Grant | None = None
    lapses: dict[str, float] = {}
    covers: list[str] = []  # The worktrees from whose own stores it has been carried over.


class Grants(msgspec.Struct):
    locks: dict[str, Grant]
    now: float


class _Named(Request[R]):
    name: str

    def check(self) -> None:
        check_name("lock name", self.name)
        if getattr(self, "ttl_s", None) == 0:
            raise UsageError("a lease of 0 seconds is over before it begins", hint="pass a longer --ttl")


class Acquire(_Named[Grant], kw_only=True):
    """Take a lock for `ttl_s`, or for as long as `holder` lives. Its own owner cannot take it again."""

    method = "lock.acquire"

    ttl_s: LockSeconds | None = None
    holder: str | None = None
    wait_s: LockSeconds = 0.0

    def check(self) -> None:
        super().check()
        if (self.ttl_s is None) == (self.holder is None):
            raise UsageError("a lock takes either ttl_s or holder", hint="pass one of them")
        check_name("holder", self.holder)


class Renew(_Named[Grant], kw_only=True):
    """Extend a lease to `ttl_s` from now, by default its last. Without `token`, the caller's own."""

    method = "lock.renew"

    token: int | None = None
    ttl_s: LockSeconds | None = None


class Release(_Named[Grant], kw_only=True):
    """Give up a lease (with `force`, anyone's), or the lock that `holder` has."""

    method = "lock.release"

    token: int | None = None
    holder: str | None = None
    force: bool = False


class List(Request[Grants]):
    """The locks that are held now."""

    method = "lock.list"
    read_only = True
