"""Which store a caller in a linked worktree uses.

As a rule it is the repository's. A worktree also has a store of its own if 0.1.0 ran there, or a sandbox that
may not write the repository's. Workflows stay in the store that they began in, and locks never use that one.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from msgspec import structs

from waypost.client.transport.pauses import Pausing
from waypost.client.transport.route import Route
from waypost.protocol.address import connect, socket_path
from waypost.protocol.errors import Corrupt, Unavailable, WaypostError
from waypost.protocol.identity import is_under, may_be_any_agent, parent_of, pinned_id
from waypost.protocol.journal import Workflow
from waypost.protocol.manifest import manifest_of
from waypost.protocol.messages.state import Recover
from waypost.protocol.messages.workflow import Adopt, List, Listing, Start, Status
from waypost.protocol.request import Request
from waypost.protocol.system.backup_places import places
from waypost.protocol.system.checkouts import checkout_name, has_own_store, lasting_name
from waypost.protocol.system.folder import STORE_FILE, folder_path
from waypost.protocol.system.sandbox import may_write_store, store_refusal

R = TypeVar("R")
_ABOUT_THE_DAEMON = ("daemon", "service")
_STARTING = (Start.method, "run.run")


def _unfinished(workflows: list[Workflow]) -> bool:
    return any(each.status == "in_progress" for each in workflows)


class _Shared(Route):
    """The route to the repository's store, whose errors name the mend when a sandbox is their cause."""

    @cached_property
    def is_closed(self) -> bool:
        """Whether the store can be changed neither directly nor through its daemon."""
        if not self._is_direct and (sock := connect(socket_path(self.root))):
            sock.close()
            return False
        return not may_write_store(self.root)

    def call(self, request: Request[R]) -> Pausing[R]:
        try:
            return (yield from super().call(request))
        except Unavailable:
            if self.is_closed:
                raise store_refusal(self.root, "this needs the repository's store") from None
            raise


class Worktree:
    """Offers the methods of a `Route`, and picks the right store's route for each request."""

    def __init__(self, root: str, checkout: str, *, direct: bool | None = None) -> None:
        self._shared = _Shared(root, direct=direct)
        self._own = Route(checkout, direct=True)
        self._name = checkout_name(root, checkout)

    def call(self, request: Request[R]) -> Pausing[R]:
        if isinstance(request, List):
            listing: Any = yield from self.listing(request)
            result: R = listing
            return result
        if request.method == "inbox.list" and getattr(request, "workflow", None) is None:
            inbox: R = yield from self._inbox(request)
            return inbox
        route = yield from self.route_of(request)
        return (yield from route.call(request))

    def route_of(self, request: Request[Any]) -> Pausing[Route]:
        return self.route_for(request.method, request, structs.asdict(request))

    def route_for(self, method: str, caller: Request[Any], params: Mapping[str, Any]) -> Pausing[Route]:
        """Choose by a request's method and fields, or by a command's `FAMILY.NAME` and arguments."""
        family = "recover" if method == Recover.method else method.partition(".")[0]
        starts = method in _STARTING and not params.get("nested")  # A child goes to its parent's store.
        named = params.get("parent") or getattr(caller, "workflow", None)
        if starts or method == Adopt.method:
            named = params.get("id")
        elif question_id := params.get("id" if family == "question" else "answer"):
            from waypost.protocol.messages.question import workflow_of

            named = workflow_of(question_id)
        return self._choose(family, caller, named, starts)

    def listing(self, request: List) -> Pausing[Listing]:
        """The workflows of both stores."""
        if not has_own_store(self._own.root):
            return (yield from self._shared.call(request))
        own = yield from self._own.call(request)
        both = [structs.replace(each, checkout=self._name) for each in own.workflows]
        both += yield from self._in_repository(request)
        both.sort(key=lambda each: each.created_at)
        return Listing(both if request.limit is None else both[max(len(both) - request.limit, 0) :], own.now)

    def _inbox(self, request: Request[Any]) -> Pausing[Any]:
        """The items of both stores."""
        if not has_own_store(self._own.root):
            return (yield from self._shared.call(request))
        inbox = yield from self._own.call(request)
        if shared := (yield from self._if_readable(request)):
            inbox.items = sorted(inbox.items + shared.items, key=lambda item: item.at)
        return inbox

    def _choose(self, family: str, caller: Request[Any], named: str | None, starts: bool) -> Pausing[Route]:
        """`named` is the id that the caller gave, if any. `starts` is for a new workflow with no parent."""
        shared, own, has_own = self._shared, self._own, has_own_store(self._own.root)
        if family == "lock" and shared.is_closed:
            raise store_refusal(shared.root, "a lock has to hold for the whole repository")
        if family in ("lock", *_ABOUT_THE_DAEMON):
            return shared
        if family == "recover" and (damaged := (yield from self._damaged(has_own))):
            return damaged
        if not (has_own or shared.is_closed):
            is_lost = not starts and places(own.root) and (yield from self._is_lost(caller, named))
            return own if is_lost else shared
        if (dropin := manifest_of(family)) and dropin.edits_checkout:
            return own  # All callers in a checkout must change its files under one write lock.
        try:
            kept = (yield from own.call(List(all=True))).workflows if has_own else []
        except Corrupt:
            return own  # There the command reports the damage, and `recover` mends it.
        if any(each.id == named for each in kept):
            return own
        if named and not starts:
            return shared
        owner, pin = caller.owner or "", caller.pin
        if pin and any(each.id == pinned_id(pin) or (each.owner, each.pin) == (owner, pin) for each in kept):
            return own
        if pin and not starts:
            return shared
        is_unmarked = may_be_any_agent(owner, marked=caller.marked)
        mine = [
            each
            for each in kept
            if (each.owner == owner or (is_unmarked and is_under(each.owner, owner)))
            and not each.holder  # Only a pin reaches a run.
        ]
        if _unfinished(mine):
            return own
        listed = yield from self._in_repository(List(owner=owner, mine=True, all=True))
        anywhere = [each for each in listed if not each.holder]
        known_as = lasting_name(shared.root, own.root)
        here = [each for each in anywhere if each.held_in == known_as]
        if starts:
            if shared.is_closed and _unfinished(here):  # Neither store could tell that the two overlap.
                raise store_refusal(
                    shared.root, "your unfinished workflow from here is in the repository's store"
                )
            return own if shared.is_closed else shared
        if (parent := parent_of(owner)) and not mine:
            # A store in which a subagent has started nothing would give it the workflow of an agent above it.
            if anywhere:
                return shared
            if caller.parent_unknown and not parent_of(parent):
                for route, stored in (
                    (own, kept),
                    (shared, (yield from self._in_repository(List(all=True)))),
                ):
                    if any(is_under(each.owner, parent) for each in stored):
                        return route  # There the look-up refuses.
            as_parent = structs.replace(caller, owner=parent, pin=None, marked=True)
            return (yield from self._choose(family, as_parent, None, starts=False))
        if _unfinished(here) or (owner and not mine and not here and _unfinished(anywhere)):
            return shared
        return own if shared.is_closed or _unfinished(kept) or (mine and not here) else shared

    def _is_lost(self, caller: Request[Any], named: str | None) -> Pausing[bool]:
        """Whether the caller means a workflow that has vanished with the worktree's own store."""
        try:
            yield from self._own.call(Status(owner=caller.owner, pin=caller.pin, workflow=named))
        except WaypostError as error:
            return isinstance(error, Corrupt)
        return False

    def _damaged(self, has_own: bool) -> Pausing[Route | None]:
        """The route to a store that needs `recover`, where there is more than one to choose from."""
        for route in (self._own, self._shared) if has_own or places(self._own.root) else ():
            with suppress(Unavailable):
                found = (yield from route.call(Recover(dry_run=True))).findings
                if any(each.path == f"{folder_path(route.root)}/{STORE_FILE}" for each in found):
                    return route
        return None

    def _in_repository(self, request: List) -> Pausing[list[Workflow]]:
        listing = yield from self._if_readable(request)
        return listing.workflows if listing else []

    def _if_readable(self, request: Request[R]) -> Pausing[R | None]:
        try:
            return (yield from self._shared.call(request))
        except (Unavailable, Corrupt):
            if self._shared.is_closed:  # A sandbox may keep it from being read, too.
                return None
            raise

    def close(self) -> None:
        self._shared.close()
        self._own.close()
