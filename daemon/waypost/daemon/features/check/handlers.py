"""The handlers of the `check.*` methods."""

from msgspec.structs import asdict

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.check.gate import obstacles
from waypost.daemon.features.error.handlers import failure_report, new_error, resolve_changes, unresolved
from waypost.daemon.features.facts import Facts
from waypost.daemon.features.limit.handlers import check_phase, verdict_changes
from waypost.daemon.features.proof.missing import own_runs
from waypost.daemon.features.proof.rules import run_key
from waypost.protocol.journal import PHASES, Change, Workflow
from waypost.protocol.messages.check import (
    CHECKS,
    TEST_CHECK,
    BeginCheck,
    CheckRun,
    ListObstacles,
    Obstacles,
    RecordCheck,
    Recorded,
)
from waypost.protocol.messages.phase import Phase, unknown_phase


@handles(BeginCheck)
def begin(call: Call, request: BeginCheck | RecordCheck) -> Workflow:
    workflow = call.find_unfinished(request)
    check_phase(call, workflow, request.phase)
    return workflow


def _error_changes(call: Call, workflow: Workflow, run: CheckRun, message: str) -> list[Change]:
    source = f"check:{run.name}"
    if run.result == "fail":
        subject = f"the check {run.name} failed with status {run.exit_code}"
        report = failure_report(message, subject, source=source, phase=run.phase)
        return new_error(call, workflow, report)[0]
    # One phase's pass says nothing of the others.
    own = (
        each
        for each in unresolved(call, workflow)
        if each.source == source and run.phase in (None, each.phase)
    )
    return resolve_changes(
        own if run.result == "pass" else (), now=call.now, recovered=True, note="it passed"
    )


@handles(RecordCheck)
def record(call: Call, request: RecordCheck) -> Recorded:
    workflow = begin(call, request)
    run = CheckRun(
        name=request.name,
        result="fail" if request.exit_code else "void" if request.changed else "pass",
        exit_code=request.exit_code,
        content=request.content,
        files=request.files,
        command=request.as_sent_from({}).command,
        phase=request.phase,
        owner=call.owner,
        at=call.now,
    )
    # A run of the whole replaces those of single phases.
    replaced = [] if run.phase else [phase for phase in own_runs(call, workflow, run.name) if phase]
    changes = [Change("unset", CHECKS, run_key(run.name, phase, call.lasting_name)) for phase in replaced]
    changes.append(Change("set", CHECKS, run_key(run.name, run.phase, call.lasting_name), run))
    changes += _error_changes(call, workflow, run, request.error)
    escalation = None
    if run.name == TEST_CHECK and run.result != "void":
        verdict, counter = verdict_changes(call, workflow, run.result, run.phase)
        changes += verdict
        escalation = counter.escalation
    call.record(workflow, changes, f"{run.name}: {run.result}")
    return Recorded(**asdict(run), escalation=escalation)


@handles(ListObstacles)
def list_obstacles(call: Call, request: ListObstacles) -> Obstacles:
    workflow, phase = call.find(request), None
    if request.phase is not None:
        phase = call.journal.entry(workflow.id, PHASES, request.phase, Phase)
        if phase is None:
            raise unknown_phase(request.phase, call.journal.keys(workflow.id, PHASES))
    return Obstacles(workflow.id, obstacles(Facts(call, workflow), request.contents, phase))
