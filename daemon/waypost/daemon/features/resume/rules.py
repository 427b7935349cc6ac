"""The conditions of a safe resume."""

from collections.abc import Iterable, Iterator, Mapping
from shlex import quote
from typing import TYPE_CHECKING

from waypost.protocol.formats.text import printable, quoted, some, still_running
from waypost.protocol.journal import CHECKPOINTS, Event, Workflow
from waypost.protocol.messages.resume import Reason, Resume
from waypost.protocol.messages.workflow import Adopt

if TYPE_CHECKING:
    from waypost.protocol.messages.checkpoint import PlanFile
    from waypost.protocol.messages.error import LoggedError
    from waypost.protocol.messages.limit import Verdict


def last_worked_at(newest_first: Iterable[Event]) -> float:
    """Return the time of the last change. Takeovers do not count, or adopting would hide a workflow's age."""
    event = next(each for each in newest_first if each.action not in (Adopt.method, Resume.method))
    # An imported checkpoint is older than the event that brought it in.
    saved = [change.value["at"] for change in event.changes if change.space == CHECKPOINTS]
    return max(saved, default=event.at)


def reasons_against(
    workflow: Workflow,
    *,
    verdicts: "Mapping[str, Verdict]",
    unresolved: "list[LoggedError]",
    idle_s: float,
    within_days: float,
    plan: "PlanFile | None",
    plan_sha256: str,
    is_running: bool = False,
) -> Iterator[Reason]:
    """`plan_sha256` is that of the plan as it is now, and empty when it is gone."""
    own = f"-w {workflow.id}"
    if is_running:
        yield Reason("owner", still_running(workflow), "wait for it to end, or stop its command")
    if failing := [name for name, verdict in verdicts.items() if verdict == "fail"]:
        from waypost.protocol.messages.limit import WHOLE

        where = "" if WHOLE in failing else f" in {some(failing)}"
        yield Reason(
            "tests", f"the tests are failing{where}", f"once they pass: waypost limit tests pass {own}"
        )
    if unresolved:
        yield Reason(
            "errors",
            f"there are unresolved errors ({len(unresolved)}), "
            f"the last being: {quoted(unresolved[-1].cause, 100)}",
            f"see waypost error list --unresolved {own}",
        )
    if workflow.status != "in_progress":
        yield Reason(
            "status",
            f"its status is {workflow.status}, not in progress",
            f"to go on in a copy: waypost checkpoint fork {own}",
        )
    elif workflow.closing:
        yield Reason("status", f"it has reached its last state, {workflow.state}", f"waypost finish {own}")
    if idle_s >= within_days * 86_400:
        yield Reason(
            "age",
            f"its last change is {idle_s // 86_400:.0f} days old, and the limit is {within_days:g}",
            "check that the work still fits the project",
        )
    if plan is not None and plan_sha256 != plan.sha256:
        yield Reason(
            "plan",
            f"the plan {printable(plan.path)} has been {'modified' if plan_sha256 else 'deleted'}",
            f"to accept it, in the project's root: waypost checkpoint save --plan {quote(plan.path)} {own}"
            if plan_sha256
            else "put it back",
        )
