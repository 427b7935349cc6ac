"""Reading several stores at once: those of one repository, or of all this user's projects."""

import os
import shlex
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

from waypost.client.transport.route import send_once
from waypost.protocol.address import root_of
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.errors import Unavailable, WaypostError
from waypost.protocol.messages.inbox import InboxItem
from waypost.protocol.messages.top import Overview, ShowOverview, StoreOverview
from waypost.protocol.request import Request
from waypost.protocol.system.checkouts import branch_of, checkout_name, has_own_store, worktrees

R = TypeVar("R")


def _place_in_worktree(overview: Overview, worktree: str) -> None:
    """A worktree's own store takes the worktree for the main checkout, so its records do not name it."""
    name = checkout_name(root_of(worktree), worktree)
    for work in overview.work:
        work.workflow.checkout, work.workflow.branch = name, work.workflow.branch or branch_of(worktree)
    for position in overview.positions:
        position.checkout = name


def _check_format(root: str) -> None:
    """Opening an older store migrates it, and its project may still be using the older release."""
    from waypost.client.transport.direct import has_older_format

    if has_older_format(root):
        raise Unavailable("its store is that of an older release", hint="upgrade it with `waypost list`")


class Survey:
    """Sends requests to several stores, each named by its root folder. Threads may share a survey."""

    def __init__(self, cli: Invocation) -> None:
        self.all_projects = "all_projects" in cli.args
        self._cli = cli
        self._one_thread = threading.Lock()
        self._served: set[str] = set()
        if self.all_projects:
            from waypost.client.commands.daemon.listing import all_daemons

            self._served = {each.root for each in all_daemons() if each.root}

    def _roots(self) -> list[str]:
        """List the stores, with a worktree's own store after its repository's."""
        repositories = {self._cli.root}
        if self.all_projects:
            from waypost.client.transport.direct import backed_up_roots

            known = {*repositories, *self._served, *backed_up_roots()}
            repositories = {root_of(os.path.realpath(each)) for each in known if os.path.isdir(each)}
        roots = (each for root in sorted(repositories) for each in (root, *worktrees(root, has_own_store)))
        return [root for root in roots if has_own_store(root) or not self.all_projects]

    def send(self, root: str, message: type[Request[R]], /, **fields: Any) -> R:
        """Send a request to one store. A daemon is used only for the caller's own project."""
        request = self._cli.request(message, idempotency_key=None, checkout=None, **fields)
        direct = True if self.all_projects or root != self._cli.root else None
        with self._one_thread:
            if root_of(root) != self._cli.root:
                _check_format(root)
            return send_once(root, request, direct=direct)

    def each(self, message: type[Request[R]]) -> Iterator[tuple[str, R | None, str]]:
        """Yield each store's root, with its result or else the problem. One bad store hides no other."""
        roots = self._roots()
        for root in roots:
            try:
                yield root, self.send(root, message, kind=self._cli.kind), ""
            except WaypostError as error:
                if len(roots) == 1 and not self.all_projects:
                    raise
                yield root, None, f"cannot show {root}: {error}; in that folder, {error.hint}"

    def as_seen_from_here(self, root: str, items: list[InboxItem]) -> list[InboxItem]:
        """Name the store in each of its items, and make their commands work in the caller's folder."""
        for item in items:
            item.project = root
            if root != self._cli.root and "-C" not in shlex.split(item.command):
                item.command += f" -C {shlex.quote(root)}"
        return items

    def overviews(self) -> list[StoreOverview]:
        found = []
        for root, overview, problem in self.each(ShowOverview):
            if overview:
                overview.inbox = self.as_seen_from_here(root, overview.inbox)
                if root_of(root) != root:
                    _place_in_worktree(overview, root)
            found.append(StoreOverview(root, root_of(root), overview, problem))
        return found
