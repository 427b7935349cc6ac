"""The handlers of the `limit.*` methods."""

from collections.abc import Iterable

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.limit.rules import counter_name, escalation, overall, problem, verdicts_after
from waypost.daemon.features.question.records import new_question, open_about, question_change, withdrawal
from waypost.protocol.errors import UsageError
from waypost.protocol.journal import COUNTERS, PHASES, TESTS, Change, Workflow
from waypost.protocol.messages.limit import (
    WHOLE,
    Counted,
    Counter,
    Counters,
    Debug,
    Escalation,
    ListCounters,
    RecordTests,
    Replan,
    ResetCounter,
    Verdict,
    limit_reached,
)
from waypost.protocol.messages.phase import unknown_phase
from waypost.protocol.messages.question import Ask
from waypost.protocol.system.settings import Settings

_ALWAYS_LISTED = ("debug", "replan", "tests")


def limit_of(counter: str, settings: Settings) -> int:
    limits = {"replan": settings.max_replans, "tests": settings.replan_after_test_failures}
    return limits.get(counter.partition(":")[0], settings.max_debug_iterations)


def _counted(call: Call, workflow: Workflow, name: str) -> Counted:
    return Counted(
        name, call.journal.entry(workflow.id, COUNTERS, name, int, 0), limit_of(name, call.settings)
    )


def _escalate(call: Call, workflow: Workflow, counter: Counter) -> tuple[list[Change], Escalation]:
    """Return the changes that ask a person about a limit, unless that is open already, and the Escalation."""
    if asked := open_about(call, workflow, "limit", counter.name):
        return [], escalation(counter, asked[0])
    about = {"subject": counter.name, "phase": counter.name.partition(":")[2] or None, "count": counter.count}
    question = new_question(call, workflow, problem(counter), cause="limit", **about)
    return [question_change(question)], escalation(counter, question)


def _reset_changes(call: Call, workflow: Workflow, names: Iterable[str]) -> list[Change]:
    counted = [name for name in dict.fromkeys(names) if call.journal.raw(workflow.id, COUNTERS, name)]
    settled = (each for name in counted for each in open_about(call, workflow, "limit", name))
    return [*(Change("unset", COUNTERS, name) for name in counted), *map(withdrawal, settled)]


def check_phase(call: Call, workflow: Workflow, phase: str | None) -> None:
    """Refuse an unknown phase, which would get a fresh counter.

    A workflow without phases may use any name, and one that has a test result stays usable afterwards.
    """
    if phase is None or any(call.journal.raw(workflow.id, space, phase) for space in (PHASES, TESTS)):
        return
    if known := call.journal.keys(workflow.id, PHASES):
        raise unknown_phase(phase, known)


def spend(call: Call, workflow: Workflow, name: str) -> Change:
    """The change that adds one to a counter. Raises LimitReached."""
    counter = _counted(call, workflow, name)
    if counter.count >= counter.limit:
        asking, reached = _escalate(call, workflow, counter)
        if asking:
            call.after_refusal = lambda: call.record(
                call.named(workflow.id), asking, reached.problem, Ask.method
            )
        raise limit_reached(reached)
    return Change("set", COUNTERS, name, counter.count + 1)


def verdicts_of(call: Call, workflow: Workflow) -> dict[str, Verdict]:
    return call.journal.entries(workflow.id, TESTS, Verdict)


def verdict_changes(
    call: Call, workflow: Workflow, new: Verdict, phase: str | None
) -> tuple[list[Change], Counted]:
    """Return the changes that record a test result, and the count of failures in a row after it."""
    before = verdicts_of(call, workflow)
    after = verdicts_after(before, phase, new)
    changes = [Change("unset", TESTS, name) for name in before if name not in after]
    changes.append(Change("set", TESTS, phase or WHOLE, new))
    counter = _counted(call, workflow, counter_name("tests", phase))
    if new == "fail":
        counter.count += 1
        if counter.count >= counter.limit:
            asking, counter.escalation = _escalate(call, workflow, counter)
            changes += asking
        # If the debug iterations are used up too, only a person can decide how to go on.
        if 0 < (debugging := _counted(call, workflow, "debug")).count >= debugging.limit:
            changes += _escalate(call, workflow, debugging)[0]
        return [*changes, Change("set", COUNTERS, counter.name, counter.count)], counter
    counter.count = 0
    ended = [counter.name, *(counter_name("tests", name) for name in before if name not in after)]
    if overall(after) == "pass":
        ended.append("debug")
    return changes + _reset_changes(call, workflow, ended), counter


@handles(Debug)
def debug(call: Call, request: Debug) -> Counted:
    workflow = call.find_unfinished(request)
    call.record(workflow, [spend(call, workflow, "debug")], request.reason)
    return _counted(call, workflow, "debug")


@handles(Replan)
def replan(call: Call, request: Replan) -> Counted:
    workflow = call.find_unfinished(request)
    check_phase(call, workflow, request.phase)
    name = counter_name("replan", request.phase)
    answered = ("tests", counter_name("tests", request.phase))
    call.record(
        workflow, [spend(call, workflow, name), *_reset_changes(call, workflow, answered)], request.reason
    )
    return _counted(call, workflow, name)


@handles(RecordTests)
def record_tests(call: Call, request: RecordTests) -> Counted:
    workflow = call.find_unfinished(request)
    check_phase(call, workflow, request.phase)
    changes, counter = verdict_changes(call, workflow, request.verdict, request.phase)
    call.record(workflow, changes, request.verdict)
    return counter


def _listed(call: Call, workflow: Workflow) -> Counters:
    counts = dict.fromkeys(_ALWAYS_LISTED, 0) | call.journal.entries(workflow.id, COUNTERS, int)
    settings = call.settings
    return Counters(workflow.id, [Counter(name, counts[name], limit_of(name, settings)) for name in counts])


@handles(ListCounters)
def list_counters(call: Call, request: ListCounters) -> Counters:
    return _listed(call, call.find(request))


@handles(ResetCounter)
def reset(call: Call, request: ResetCounter) -> Counters:
    workflow = call.find_unfinished(request)
    if changes := _reset_changes(call, workflow, [request.name]):
        call.record(workflow, changes, request.reason)
    elif request.name not in _ALWAYS_LISTED:
        raise UsageError(f"there is no counter {request.name[:150]!r}", hint="see `waypost limit list`")
    return _listed(call, workflow)
