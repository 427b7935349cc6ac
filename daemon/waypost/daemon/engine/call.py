"""What a handler works with, and the table of handlers."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from waypost.daemon.engine.endings import has_ended
from waypost.daemon.engine.lookup import Caller, Lookup
from waypost.daemon.engine.refusals import belongs_to_parent
from waypost.daemon.store.database import Vanished, damaged
from waypost.daemon.store.journal import Journal
from waypost.daemon.store.tenures import Scope
from waypost.protocol.errors import UnknownWorkflow, UsageError, WorkflowFinished
from waypost.protocol.families import load_family
from waypost.protocol.identity import ANONYMOUS, check_not_empty, is_under, owner_in_0_1, pinned_id
from waypost.protocol.journal import PROJECT, Change, Workflow
from waypost.protocol.manifest import hooks, manifests
from waypost.protocol.messages.state import Finding
from waypost.protocol.request import Request, Targeted
from waypost.protocol.system.checkouts import branch_of, check_belongs, checkout_name, keep_name, lasting_name
from waypost.protocol.system.settings import Settings, load_settings
from waypost.protocol.wire import UnknownMethod

if TYPE_CHECKING:
    from waypost.daemon.recovery.vanished import Notice
    from waypost.daemon.store.files import Files

HANDLERS_PACKAGE = "waypost.daemon.features"
Handler = Callable[["Call", Any], Any]
H = TypeVar("H", bound=Handler)

_HANDLERS: dict[type, Handler] = {}


def handles(message: type[Request[Any]]) -> Callable[[H], H]:
    def register(handler: H) -> H:
        _HANDLERS[message] = handler
        return handler

    return register


def handler_for(request: Request[Any]) -> Handler:
    if type(request) not in _HANDLERS:
        family = request.method.partition(".")[0]
        load_family(HANDLERS_PACKAGE, family, "handlers")
        for dropin in manifests() if type(request) not in _HANDLERS else ():
            if module := dropin.methods.get(request.method) or dropin.methods.get(family):
                dropin.load(module)
                break
        if type(request) not in _HANDLERS:
            raise UnknownMethod(f"only a daemon answers {request.method}", hint="run `waypost daemon start`")
    return _HANDLERS[type(request)]


class NotYet(Exception):
    """Raised by a handler that has to wait. Its changes are undone, and it is called again.

    That happens when `workflow` changes (with None: when anything does), and after `retry_s` if given.
    Once the request's `wait_s` is up, the caller gets `otherwise`: an error, or a result.
    Whoever waits holds `ticket` open until the request is over.

    `fixed` has the params that the request gets for its later tries, so that it still means the same workflow
    after its owner's next `start`. The engine sets them after the commit, as they may refer to its changes.
    """

    def __init__(
        self,
        otherwise: object,
        *,
        workflow: str | None = None,
        retry_s: float | None = None,
        fixed: dict[str, object] | None = None,
    ) -> None:
        self.otherwise = otherwise
        self.workflow = workflow
        self.retry_s = retry_s
        self.fixed = fixed or {}
        self.ticket: BinaryIO | None = None


class Call:
    """One request inside a transaction. If its handler raises, nothing that it did remains."""

    findings: Sequence[Finding] = ()  # What `state.recover` found in the store, before any handler ran.
    follows_vanished = False
    has_changed = False  # Whether it has changed the store. This is known once the handler has ended.
    opened_files: "Files | None" = None
    opened_exits: ExitStack | None = None
    # What to record if the handler raises. It runs once the handler's own changes have been undone.
    after_refusal: Callable[[], None] | None = None

    def __init__(
        self, db: sqlite3.Connection, journal: Journal, root: str, request: Request[Any], now: float
    ) -> None:
        self.db = db
        self.journal = journal
        self.root = root  # The folder that holds the store.
        self._named_checkout = request.checkout
        self.now = now
        self.owner = request.owner or ANONYMOUS
        if (former := owner_in_0_1(self.owner)) and journal.tenures.has_any(Scope(former)):
            self.owner = former
        self.pin = request.pin
        self._marked, self._parent_unknown = request.marked, request.parent_unknown
        self.method = request.method
        # Actions that cannot be undone, such as an append. They run after the commit, under the write lock.
        self.after_commit: list[Callable[[], None]] = []

    @cached_property
    def checkout(self) -> str:
        """The folder that holds the caller's files. Raises UsageError unless it is this repository's."""
        return self.root if self._named_checkout is None else check_belongs(self.root, self._named_checkout)

    @cached_property
    def checkout_name(self) -> str:
        """The caller's checkout as records hold it: relative to the root, and empty for the root itself."""
        return checkout_name(self.root, self.checkout)

    @cached_property
    def lasting_name(self) -> str:
        """The caller's checkout as the look-up knows it, which stays the same when a worktree is moved."""
        return lasting_name(self.root, self.checkout)

    def taken_in(self, started_in: str) -> str | None:
        """Return the value of `taken_in` for a workflow that the caller is to hold in its checkout."""
        if self.lasting_name:
            self.after_commit.append(lambda: keep_name(self.checkout, self.lasting_name))
        return None if self.lasting_name == started_in else self.lasting_name

    @property
    def branch(self) -> str:
        return branch_of(self.checkout)

    @property
    def files(self) -> "Files":
        if self.opened_files is None:
            from waypost.daemon.store.files import Files  # Most direct calls touch no file of the user's.

            self.opened_files = Files(self.db, self.root, self.checkout, self.now)
        return self.opened_files

    @property
    def exits(self) -> ExitStack:
        """A stack that is closed once the request's files are in place. It can hold another tool's lock."""
        if self.opened_exits is None:
            self.opened_exits = ExitStack()
        return self.opened_exits

    @property
    def settings(self) -> Settings:
        return load_settings(self.checkout, self.root)

    def vanished(self) -> "Notice | None":
        """Return the unfinished work and the locks of a store that has vanished, or None if none has."""
        if not self.follows_vanished:
            return None
        from waypost.daemon.recovery.vanished import read_notice

        return read_notice(self.root)

    def named(self, workflow_id: str) -> Workflow:
        check_not_empty(workflow_id, None)
        workflow = None if workflow_id == PROJECT else self.journal.workflow(workflow_id)
        if workflow is None:
            if (lost := self.vanished()) and workflow_id in lost.workflows:
                raise Vanished(self.root)
            raise UnknownWorkflow(
                f"there is no workflow {workflow_id[:128]!r} in {self.root}",
                hint="see `waypost list --all`",
                workflow=workflow_id[:128],
            )
        return workflow

    def described(self, workflow_ids: Iterable[str]) -> list[Workflow]:
        """Load workflows that are known to exist, with the fields that are worked out filled in."""
        return self.filled_in([self._known(workflow_id) for workflow_id in workflow_ids])

    def filled_in(self, workflows: list[Workflow]) -> list[Workflow]:
        after_hours = self.settings.stale_after_hours if workflows else 0
        for workflow in workflows:
            is_idle = not self.is_running(workflow) and workflow.status == "in_progress"
            workflow.stale = is_idle and self.now - workflow.updated_at >= after_hours * 3600
            workflow.interrupted = is_idle and workflow.holder is not None
            workflow.conversation_ended = is_idle and self.has_ended(workflow.owner, workflow.updated_at)
        return workflows

    def has_ended(self, owner: str, since: float) -> bool:
        """Whether the owner's conversation has ended after that time."""
        return has_ended(self.journal, owner, since=since, caller=self.owner)

    def is_running(self, workflow: Workflow) -> bool:
        """Whether it is unfinished, and belongs to a run that is alive."""
        if workflow.holder is None or workflow.status != "in_progress":
            return False
        from waypost.protocol.holder import is_alive  # Only a run needs this import.

        return is_alive(self.root, workflow.holder)

    def enclosing_run(self) -> str | None:
        """The holder of the caller's own live run, if this request comes from inside one."""
        pinned = self.journal.workflow(pinned_id(self.pin)) if self.pin else None
        return pinned.holder if pinned and pinned.owner == self.owner and self.is_running(pinned) else None

    @property
    def lookup(self) -> Lookup:
        caller = Caller(self.owner, self.lasting_name, self.pin, self._marked, self._parent_unknown)
        return Lookup(self.journal, caller, self.now, self.described)

    def _known(self, workflow_id: str) -> Workflow:
        workflow = self.journal.workflow(workflow_id)
        if workflow is None:
            raise damaged(f"the record of {workflow_id} is missing")
        return workflow

    def find(self, request: Targeted[Any]) -> Workflow:
        """Return the workflow that was named, or else the caller's own.

        Raises UsageError rather than guess.
        """
        workflow = self._look_up(request)
        if workflow.state_file:
            for before_use in hooks("before_use"):
                before_use(self, workflow)
        return workflow

    def find_own(self, request: Targeted[Any], command: str) -> Workflow:
        """As `find`, for a command that a subagent may use on its parent's workflow only by naming it."""
        workflow = self.find(request)
        if request.workflow is None and is_under(self.owner, workflow.owner):
            raise belongs_to_parent(workflow, command, self.now)
        return workflow

    def _look_up(self, request: Targeted[Any]) -> Workflow:
        check_not_empty(request.workflow, request.kind)
        if request.workflow is None:
            return self.own(request.kind)
        return _check_kind(self.named(request.workflow), request.kind)

    def own(self, kind: str | None, *, by_prefix: bool = False) -> Workflow:
        """Return the workflow for a request that names none. Raises NoWorkflow or AmbiguousWorkflow."""
        if self.pin is not None:
            pinned = self.named(self.lookup.pinned(self.pin, kind, by_prefix=by_prefix))
            return pinned if by_prefix and pinned.id.startswith(f"{kind}_") else _check_kind(pinned, kind)
        # The caller's workflow may be in the vanished store, so any answer from this one could be wrong.
        if (lost := self.vanished()) and lost.concerns(self.owner, kind):
            raise Vanished(self.root)
        return self.lookup.own(kind, by_prefix=by_prefix)

    def find_unfinished(self, request: Targeted[Any]) -> Workflow:
        """Find the workflow that a request changes.

        Raises NoWorkflow if it was taken over from the caller.
        """
        return self.check_not_displaced(check_unfinished(self.find(request)))

    def check_not_displaced(self, workflow: Workflow) -> Workflow:
        if workflow.owner != self.owner:
            self.lookup.check_not_displaced(workflow)
        return workflow

    def record(self, workflow: Workflow, changes: list[Change], note: str = "", action: str = "") -> None:
        """Give `workflow` its next revision, in place. The action defaults to the method's name."""
        if workflow.state_file:
            for before_change in hooks("before_change"):
                changes = before_change(self, workflow, changes)
        self.journal.record(
            workflow, changes, at=self.now, owner=self.owner, action=action or self.method, note=note
        )


def _check_kind(workflow: Workflow, kind: str | None) -> Workflow:
    if kind is not None and kind != workflow.kind:
        raise UsageError(
            f"{workflow.id} is of kind {workflow.kind}, not {kind[:128]!r}",
            hint="leave out -k, or name the right workflow with -w (WAYPOST_WORKFLOW may be set)",
        )
    return workflow


def check_unfinished(workflow: Workflow) -> Workflow:
    if workflow.status != "in_progress":
        raise WorkflowFinished(
            f"{workflow.id} has finished ({workflow.status})",
            hint=f"start a new one with `waypost start {workflow.kind}`",
            workflow=workflow.id,
            status=workflow.status,
        )
    return workflow
