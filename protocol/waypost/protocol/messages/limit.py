"""The counters that keep debugging and replanning from going on for ever."""

from typing import Literal

import msgspec

from waypost.protocol.bounds import check_label, check_name
from waypost.protocol.errors import Refused
from waypost.protocol.request import Targeted

WHOLE = "*"  # The key of a Verdict that is on no one phase.
Verdict = Literal["pass", "fail"]


class Escalation(msgspec.Struct):
    """A limit was reached. `question` is the id of what it asks, and `options` has each answer's command."""

    workflow: str
    counter: str
    count: int
    limit: int
    problem: str
    options: dict[str, str]
    question: str


class LimitReached(Refused):
    """Its details are the fields of an Escalation."""

    kind = "limit_reached"
    needs_client = True  # Only the client can ask the user at a terminal.


def limit_reached(escalation: Escalation) -> LimitReached:
    options = "".join(f"\n  {name}: {how}" for name, how in escalation.options.items())
    return LimitReached(
        escalation.problem,
        hint=f"stop, and let the user choose:{options}",
        **msgspec.structs.asdict(escalation),
    )


class Counter(msgspec.Struct):
    name: str
    count: int
    limit: int


class Counted(Counter):
    """The counter after the change. `escalation` is set when failing tests call for a replan."""

    escalation: Escalation | None = None


class Debug(Targeted[Counted]):
    """Count a debug iteration. Past the limit it is refused."""

    method = "limit.debug"

    reason: str = ""

    def check(self) -> None:
        check_label("reason", self.reason)


class Replan(Targeted[Counted]):
    """Count a replan, which ends a run of test failures. Past the limit it is refused."""

    method = "limit.replan"

    phase: str | None = None
    reason: str = ""

    def check(self) -> None:
        check_name("phase name", self.phase)
        check_label("reason", self.reason)


class RecordTests(Targeted[Counted]):
    """Record a test run of one phase, or of the whole workflow."""

    method = "limit.tests"

    verdict: Verdict
    phase: str | None = None

    def check(self) -> None:
        check_name("phase name", self.phase)


class Counters(msgspec.Struct):
    workflow: str
    counters: list[Counter]


class ListCounters(Targeted[Counters]):
    """The counters, and their limits."""

    method = "limit.list"
    read_only = True


class ResetCounter(Targeted[Counters]):
    """Set a counter back to zero, on the record."""

    method = "limit.reset"

    name: str
    reason: str = ""

    def check(self) -> None:
        check_label("reason", self.reason)
