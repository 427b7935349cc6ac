"""Which workflow a request means when it names none: the caller's own, or a refusal.

The look-up has two steps. The first chooses a scope, which is a set of the owner's tenures:

1. Under a pin, what the owner has started under that pin, together with the pinned workflow.
2. Otherwise, what it has started in the caller's checkout.
3. If it has started nothing there, and is not anonymous, what it has started anywhere in the repository.

The second takes the one unfinished workflow in that scope. A parent gives way to its child, and any other
overlap is refused. Runs are left out of scopes 2 and 3, so they overlap nothing.

A subagent that has started nothing gets what its parent would get. If its parent is unknown, that is the main
agent for as long as no subagent has had a workflow. A call that may come from any agent of a conversation
looks at the tenures of them all.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from waypost.daemon.engine.refusals import (
    MAX_CANDIDATES,
    ambiguous,
    no_workflow,
    pin_outdated,
    taken_over,
    unknown_parent,
)
from waypost.daemon.store.database import damaged
from waypost.daemon.store.journal import Journal
from waypost.daemon.store.tenures import Scope, Tenure
from waypost.protocol.errors import NoWorkflow
from waypost.protocol.identity import ANONYMOUS, may_be_any_agent, parent_of, pinned_id
from waypost.protocol.journal import Workflow

MAX_DEPTH = 16
_MAX_REMEMBERED = 256


class Caller(NamedTuple):
    owner: str
    checkout: str  # Relative to the root, and empty for the root itself.
    pin: str | None
    marked: bool
    parent_unknown: bool


class Lookup:
    def __init__(
        self,
        journal: Journal,
        caller: Caller,
        now: float,
        described: Callable[[Iterable[str]], list[Workflow]],
    ) -> None:
        self._journal, self._tenures = journal, journal.tenures
        self._caller, self._now, self._described = caller, now, described

    @property
    def here(self) -> Scope:
        """The scope of the workflows that the caller has started in its own checkout."""
        return Scope(self._caller.owner, checkout=self._caller.checkout)

    def stays_in_checkout(self) -> bool:
        return self._stays_in(self.here)

    def _stays_in(self, here: Scope) -> bool:
        return here.owner == ANONYMOUS or self._tenures.has_any(here)

    def own(self, kind: str | None = None, *, by_prefix: bool = False) -> Workflow:
        """Raises NoWorkflow or AmbiguousWorkflow. With `by_prefix`, an id that begins `KIND_` matches too."""
        looked_up, question = self._tenures.looked_up, (self._caller, kind, by_prefix)
        if question in looked_up and (workflow := self._journal.workflow(looked_up[question])):
            return workflow
        workflow = self._own(kind, by_prefix)
        if len(looked_up) >= _MAX_REMEMBERED:
            looked_up.clear()
        looked_up[question] = workflow.id
        return workflow

    def _own(self, kind: str | None, by_prefix: bool) -> Workflow:
        owner, tenures = self._caller.owner, self._tenures
        here = self.here._replace(kind=kind, by_prefix=by_prefix)
        if parent := parent_of(owner):
            started = Scope(owner)
            if not tenures.has_any(started):
                if self._caller.parent_unknown and not parent_of(parent) and tenures.has_subagents(parent):
                    raise unknown_parent(self._described(tenures.unfinished(MAX_CANDIDATES + 1)), self._now)
                return self.of(parent).own(kind, by_prefix=by_prefix)
            last = None if tenures.held_in(started, 1) else tenures.last_ended(started)
            # A child that has finished leads back to the workflow that it was nested in, and to nothing else.
            if last and not last.goes_on and not tenures.unnested(started):
                with suppress(NoWorkflow):
                    if (found := self.of(parent).own(kind, by_prefix=by_prefix)).id == last.parent:
                        return found
        elif may_be_any_agent(owner, marked=self._caller.marked) and tenures.has_subagents(owner):
            here = here._replace(with_subagents=True)
        return self._started(here)

    def of(self, owner: str) -> "Lookup":
        """Return the look-up that another agent would make from the caller's checkout."""
        caller = self._caller._replace(owner=owner, pin=None, marked=True)
        return Lookup(self._journal, caller, self._now, self._described)

    def _started(self, here: Scope) -> Workflow:
        """Look in the caller's checkout, and then in the repository."""
        if found := self._only(here):
            return found
        kind, of_any_kind = here.kind, here._replace(kind=None, by_prefix=False)
        last = self._tenures.last_ended(of_any_kind)
        if not self._stays_in(of_any_kind):
            anywhere = here._replace(checkout=None)
            if found := self._only(anywhere):
                return found
            last = self._tenures.last_ended(anywhere)
        elif last and last.parent and not last.goes_on:
            # A child that ran here leads back to its parent in another checkout, and to nothing else.
            for parent in self._tenures.held_in(here._replace(checkout=None), MAX_CANDIDATES):
                if parent.workflow == last.parent:
                    found = self._only(here._replace(checkout=parent.checkout))
            if found and found.id == last.parent:
                return found
        self.check_not_taken(last, kind)
        raise no_workflow(kind, self._described(self._tenures.unfinished(MAX_CANDIDATES + 1)), self._now)

    def pinned(self, pin: str, kind: str | None = None, *, by_prefix: bool = False) -> str:
        """The id that a pin leads to. Raises NoWorkflow or AmbiguousWorkflow."""
        target = self._after_children(pinned_id(pin))
        under_pin = Scope(self._caller.owner, pin=pin)
        if self._tenures.has_any(under_pin):
            if self._tenures.has_any(in_checkout := under_pin._replace(checkout=self._caller.checkout)):
                under_pin = in_checkout
            if found := self._only(under_pin._replace(kind=kind, by_prefix=by_prefix, also=target)):
                return found.id
            self.check_not_taken(self._tenures.last_ended(under_pin), kind)
            if started := self._tenures.unnested(under_pin):
                raise pin_outdated(target, started, kind)
        self.check_not_taken(self._tenures.lost(target, self._caller.owner), kind)
        return target

    def ancestors(self, workflow: Workflow) -> list[Workflow]:
        """Return a workflow's ancestors, nearest first.

        The walk is bounded, since an import can bring a cycle.
        """
        found: list[Workflow] = []
        while workflow.parent and len(found) < MAX_DEPTH:
            if (parent := self._journal.workflow(workflow.parent)) is None:
                break  # It was pruned, or left out of an export.
            found.append(workflow := parent)
        return found

    def _after_children(self, workflow_id: str) -> str:
        """Follow a pin from a finished child up to its parent, unless another child is still unfinished."""
        workflow = self._journal.workflow(workflow_id)
        if workflow is None or workflow.status == "in_progress":
            return workflow_id
        for parent in self.ancestors(workflow):
            children = self._tenures.children(parent.id, unfinished=True)
            if parent.owner != self._caller.owner or any(each.pin != self._caller.pin for each in children):
                break
            if parent.status == "in_progress":
                return parent.id
        return workflow_id

    def _only(self, scope: Scope) -> Workflow | None:
        """The scope's one unfinished workflow, or None if it has none. Raises AmbiguousWorkflow."""
        held = self._tenures.held_in(scope, MAX_CANDIDATES + 1)
        if not held:
            return None
        workflows = {each.workflow: self._head(each, scope) for each in held}
        lines = {key: {each.id for each in self.ancestors(value)} for key, value in workflows.items()}
        innermost = max(held, key=lambda each: len(lines[each.workflow]))
        for tenure in (innermost, *(each for each in held if each is not innermost)):
            others = (
                other.workflow
                for other in self._tenures.alongside(tenure, scope)
                if not self._are_nested(tenure, lines[tenure.workflow], other, scope)
            )
            if rivals := list(islice(others, MAX_CANDIDATES)):
                raise ambiguous(self._described(dict.fromkeys([*rivals, tenure.workflow])), self._now)
        return workflows[innermost.workflow]

    def _are_nested(self, held: Tenure, its_ancestors: set[str], other: Tenure, scope: Scope) -> bool:
        """Whether one workflow is nested in the other, so that naming none means the inner one."""
        if other.is_held and other.owner != held.owner:
            return False  # Two agents are at work, and the call may come from either.
        if other.workflow in its_ancestors:
            return True
        if other.parent is None or (other.goes_on and not other.is_held):
            return False  # The commands for a child that was taken over must not land in its parent.
        if other.is_held and other.checkout != held.checkout and scope.checkout is None:
            return False  # The child may be the work of a subagent in that checkout.
        if other.parent == held.workflow:
            return True
        parent = self._journal.workflow(other.parent)
        return parent is not None and any(each.id == held.workflow for each in self.ancestors(parent))

    def _head(self, tenure: Tenure, scope: Scope) -> Workflow:
        workflow = self._journal.workflow(tenure.workflow)
        # The index has no checksum, so its answer is checked against the head, which has one.
        if (
            workflow is None
            or (workflow.owner, workflow.status) != (tenure.owner, "in_progress")
            or not (scope.by_prefix or scope.kind in (None, workflow.kind))
        ):
            raise damaged("its record of owners does not match its workflows")
        return workflow

    def check_not_displaced(self, workflow: Workflow) -> None:
        """Raise NoWorkflow if it was taken over from the caller, or from an agent above it."""
        owner: str | None = self._caller.owner
        while owner is not None and owner != workflow.owner:
            self.check_not_taken(self._tenures.lost(workflow.id, owner), None)
            owner = parent_of(owner)

    def check_not_taken(self, ended: Tenure | None, kind: str | None) -> None:
        if ended and ended.goes_on:
            (workflow,) = self._described([ended.workflow])
            if workflow.owner != self._caller.owner and kind in (None, workflow.kind):
                event = next(self._journal.events(None, after=ended.until - 1))
                raise taken_over(workflow, event.at, self._now)
