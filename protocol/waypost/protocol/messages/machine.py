"""State machines. A workflow's present state is in its head."""

from typing import Annotated, Literal

import msgspec

from waypost.protocol.bounds import check_label
from waypost.protocol.errors import UsageError
from waypost.protocol.request import Digests, Targeted

DEBUG, PLAN = "debug", "plan"  # Entering `debug` counts against a limit, and a replan leads to `plan`.

SETUP = "setup"  # The space of what is chosen once, under the keys below.
MACHINE = "machine"
POLICY = "policy"
REQUIRES = "requires"  # The names of what has to pass before the workflow is done.
FORCED = "forced"  # The problems that were overridden to end it.
MAX_PARALLEL = "max_parallel"  # How many phases may be under way, in place of the project's setting.
KEEP_GOING = "keep_going"  # True if a host's Stop hook sends the owner on.
AHEAD = "ahead"  # The names of the machine's phases whose state is still to be entered.
Policy = Literal["resilient", "fail-fast"]
Parallelism = Annotated[int, msgspec.Meta(ge=1, lt=2**62)]


class ForbiddenTransition(UsageError):
    kind = "forbidden_transition"


class PlannedPhase(msgspec.Struct, forbid_unknown_fields=True):
    """A phase that is added when the workflow first enters `state`, which defaults to the initial state."""

    state: str | None = None
    after: list[str] = []
    description: str = ""
    requires: list[str] = []


class Machine(msgspec.Struct, forbid_unknown_fields=True):
    """A state that leads nowhere is a last state. `goal` is the one that the scope's work ends in.

    `instructions` says what to do in each state, and `checks` has the command line to suggest for each check.
    `requires` and `max_parallel` are as in `workflow.start`.
    """

    initial: str
    transitions: dict[str, list[str]]
    scope: str | None = None
    goal: str | None = None
    instructions: dict[str, str] = {}
    phases: dict[str, PlannedPhase] = {}
    requires: list[str] = []
    max_parallel: Parallelism | None = None
    checks: dict[str, str] = {}


class Position(msgspec.Struct):
    """`moved` is false when the workflow was in that state already."""

    workflow: str
    revision: int
    state: str
    allowed: list[str]
    moved: bool = False


class Attach(Targeted[Position]):
    """Give a workflow the built-in machine with a `scope`, or its own `machine`. It cannot have two."""

    method = "machine.attach"

    scope: str | None = None
    machine: Machine | None = None


class Transition(Targeted[Position]):
    """Move to a state that the machine allows. Entering `debug` counts as a debug iteration.

    A move to a last state is refused as `workflow.finish` is, unless `force`.
    """

    method = "machine.transition"

    state: str
    reason: str = ""
    force: bool = False
    contents: Digests = {}

    def check(self) -> None:
        check_label("reason", self.reason)


class ReturnToPlan(Targeted[bool]):
    """Go back to `plan` after a replan was counted. Returns false if the machine does not allow it here.

    It skips `debug`, whose limit may be used up.
    """

    method = "machine.return_to_plan"
    internal = True

    reason: str = ""

    def check(self) -> None:
        check_label("reason", self.reason)


class Attached(Machine, kw_only=True):
    """`entered` lists every state that the workflow has been in, in order, with repeats."""

    workflow: str
    state: str
    entered: list[str]


class ShowMachine(Targeted[Attached]):
    """Show a workflow's machine, and the states that it has been in."""

    method = "machine.show"
    read_only = True
