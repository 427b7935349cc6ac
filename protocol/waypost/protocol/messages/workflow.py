"""The life of a workflow."""

from typing import Any, Literal

import msgspec

from waypost.protocol.bounds import Whole, check_label, check_name
from waypost.protocol.errors import Refused, UsageError
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.machine import Machine, Parallelism, Policy
from waypost.protocol.messages.note import check_handoff
from waypost.protocol.messages.position import ToolPosition
from waypost.protocol.messages.state import check_vars
from waypost.protocol.request import Digests, Request, Targeted


class FormerOwner(msgspec.Struct):
    """The owner from whom a workflow is taken, and how long ago it last changed."""

    owner: str
    idle_s: float


class Started(msgspec.Struct):
    """`overlaps` names other unfinished workflows of the owner; `finished`, those that this one ended."""

    id: str
    kind: str
    revision: int
    overlaps: list[Workflow] = []
    finished: list[str] = []
    follows_vanished: bool = False  # An earlier store at this path is waiting for `recover`.
    abandoned: list[str] = []  # Those of `finished` that `replace` ended.
    parent: str | None = None
    former: FormerOwner | None = None


class Start(Request[Started]):
    """Start a workflow. `replace` abandons the owner's unfinished workflows of that kind.

    `scope` attaches the built-in state machine, and `machine` the caller's own. `nested` makes it a
    child of `parent`, which defaults to the caller's present workflow. With a `holder` it is a run: only
    its id reaches it, and it shows as interrupted once the holder has gone. `requires` names the checks
    that have to pass before it is done. `max_parallel` limits the phases that are under way at a time.
    With `keep_going`, a host's Stop hook sends the owner on to the next step.
    """

    method = "workflow.start"

    kind: str
    vars: dict[str, Any] = {}
    id: str | None = None
    description: str = ""
    replace: bool = False
    scope: str | None = None
    machine: Machine | None = None
    policy: Policy | None = None
    nested: bool = False
    parent: str | None = None
    holder: str | None = None
    requires: list[str] = []
    max_parallel: Parallelism | None = None
    keep_going: bool = False

    def check(self) -> None:
        check_name("check name", *self.requires)
        if self.parent is not None and not self.nested:
            raise UsageError("a parent is only for a nested workflow", hint="pass nested too")
        check_name("holder", self.holder)
        if self.holder is not None and (self.nested or self.replace):
            raise UsageError("a run stands alone", hint="leave out nested and replace")
        check_name("kind", self.kind)
        check_name("workflow id", self.id)
        check_label("description", self.description)
        check_vars(self.vars)


class Finish(Targeted[Workflow]):
    """End a workflow. Abandoning one states that nobody is running it, which lifts its overlaps.

    With `holder`, it is refused unless that holder's run still has the workflow. Completing it is refused
    while `check.obstacles` lists anything, unless `force`. A `handoff`, with its `next` command, is offered
    to the next conversation. So is one that the caller made just before.
    """

    method = "workflow.finish"

    status: Literal["completed", "failed", "abandoned"] = "completed"
    reason: str = ""
    holder: str | None = None
    force: bool = False
    contents: Digests = {}
    handoff: str | None = None
    next: str = ""

    def check(self) -> None:
        check_label("reason", self.reason)
        check_handoff(self.handoff, self.next)


class Listing(msgspec.Struct):
    workflows: list[Workflow]
    now: float


class AbandonStale(Request[Listing]):
    """Abandon every owner's stale workflows, and list them."""

    method = "workflow.abandon_stale"

    kind: str | None = None
    reason: str = ""
    dry_run: bool = False

    def check(self) -> None:
        check_label("reason", self.reason)


class StillRunning(Refused):
    kind = "still_running"


class Adopt(Request[Started]):
    """Take over an unfinished workflow. One whose run is still alive needs `force`."""

    method = "workflow.adopt"

    id: str
    force: bool = False


class List(Request[Listing]):
    """List unfinished workflows, or `all`, oldest first. With `limit`, only the newest."""

    method = "workflow.list"
    read_only = True

    kind: str | None = None
    all: bool = False
    mine: bool = False
    limit: Whole | None = None


class Standing(Workflow, kw_only=True):
    """`allowed` has the states that it may move to, and `phases` a count for each status that occurs."""

    now: float
    keys: list[str]
    policy: Policy = "resilient"
    scope: str | None = None
    allowed: list[str] = []
    phases: dict[str, int] = {}
    unresolved_errors: int = 0
    checkpoint: str | None = None
    next: str = ""
    children: list[str] = []
    requires: list[str] = []
    forced: list[str] = []  # The problems that `force` overrode, in the workflow or in its phases.
    positions: list[ToolPosition] = []  # Where the drop-ins' tools stand in the caller's checkout.


class Status(Targeted[Standing]):
    """Where one workflow stands."""

    method = "workflow.status"
    read_only = True
