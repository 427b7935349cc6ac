"""The handlers of the `next.*` methods."""

from typing import TYPE_CHECKING
from zlib import crc32

from waypost.daemon.engine.call import Call, NotYet, handles
from waypost.daemon.features.advice.adviser import advise, advise_without_files
from waypost.daemon.features.facts import Facts
from waypost.protocol.errors import NoWorkflow
from waypost.protocol.formats.text import quoted, some
from waypost.protocol.journal import VARS, Change, Workflow
from waypost.protocol.messages.machine import KEEP_GOING, SETUP
from waypost.protocol.messages.next import LAST_STOP, STOPS, AboutToStop, Advice, Next, Stopped, Stops
from waypost.protocol.wire import encode

if TYPE_CHECKING:
    from waypost.protocol.messages.note import Handoff

_LEASE_POLL_S = 30.0  # A lease runs out without any event, so one who waits has to look again.
_MAX_IDLE_STOPS = 2
_REMEMBERED_STOPS = 20


def _left_handoffs(call: Call) -> "list[Handoff]":
    from waypost.daemon.features.note.records import left_handoffs  # Only finished workflows need it.

    return left_handoffs(call)


def _handed_on(handoff: "Handoff") -> Advice:
    reason = f"{handoff.workflow} has finished, and left this handoff: {quoted(handoff.text)}"
    return Advice(handoff.workflow, handoff.next, reason, is_stored=True)


def _takeover(call: Call, workflow: Workflow) -> Advice:
    """Suggest `resume` for an interrupted run, or `adopt` where that would be refused."""
    from waypost.daemon.features.resume.records import known_reasons

    facts = Facts(call, workflow)
    if reasons := known_reasons(facts)[0]:
        problems = quoted(some([each.problem for each in reasons], "; "))
        return Advice(workflow.id, f"waypost adopt {workflow.id}", f"its run was interrupted: {problems}")
    return advise(facts, {})


@handles(Next)
def next_step(call: Call, request: Next) -> Advice:
    try:
        (workflow,) = call.filled_in([call.find(request)])
    except NoWorkflow as error:
        left = [each for each in _left_handoffs(call) if each.checkout == call.checkout_name]
        if len(left) != 1 or request.kind or error.details.get("taken_by") is not None:
            raise
        advice = _handed_on(left[0])
        if unfinished := call.journal.tenures.unfinished():
            advice.reason += f"; if your work is one of {some(unfinished)} instead: waypost resume -w ID"
        return advice
    if workflow.status != "in_progress":
        for handoff in _left_handoffs(call):
            if handoff.workflow == workflow.id:
                return _handed_on(handoff)
    elif workflow.interrupted:
        return _takeover(call, workflow)
    else:
        call.check_not_displaced(workflow)
    advice = advise(Facts(call, workflow), request.contents)
    if request.wait_s and advice.turn in ("others", "person"):
        raise NotYet(advice, retry_s=_LEASE_POLL_S, fixed={"workflow": workflow.id})
    return advice


def _progress_digest(call: Call, advice: Advice) -> str:
    """Digest what counts as progress. Notes and repeated failures do not, or they could go on for ever."""
    from waypost.protocol.messages.check import CHECKS, CheckRun  # Only --keep-going needs these.
    from waypost.protocol.system.commits import commit_of

    workflow = call.named(advice.workflow)
    facts = Facts(call, workflow)
    position = (
        call.owner,
        advice.command,
        workflow.state,
        [(each.name, each.status) for each in facts.phases],
        facts.verdicts,
        {key: run.result for key, run in call.journal.entries(workflow.id, CHECKS, CheckRun).items()},
        [each.id for each in facts.questions if each.answer and not each.relayed],
        call.journal.entries(workflow.id, VARS),
        commit_of(call.checkout),
    )
    return f"{crc32(encode(position)):08x}"


def _send_on(call: Call, workflow: Workflow, advice: Advice) -> Stopped:
    before: Stops = call.journal.entry(workflow.id, STOPS, LAST_STOP, Stops, Stops())
    if (digest := _progress_digest(call, advice)) not in before.seen:
        stops = Stops([*before.seen, digest][-_REMEMBERED_STOPS:])
    elif before.idle < _MAX_IDLE_STOPS:
        stops = Stops(before.seen, before.idle + 1)
    else:
        return Stopped()  # It was let go already, and stays so until there is progress.
    is_stuck = stops.idle == _MAX_IDLE_STOPS
    note = "let go: no progress" if is_stuck else "sent on"
    call.record(workflow, [Change("set", STOPS, LAST_STOP, stops)], note)
    return Stopped(reason=f"{workflow.id} made no progress in two stops") if is_stuck else Stopped(advice)


@handles(AboutToStop)
def stop(call: Call, request: AboutToStop) -> Stopped:
    stopped = Stopped()
    for workflow_id in reversed(call.journal.tenures.held(call.owner, None)):
        if not call.journal.raw(workflow_id, SETUP, KEEP_GOING):
            continue
        (workflow,) = call.described([workflow_id])
        advice = advise_without_files(Facts(call, workflow))  # Reading them could outlast the hook's time.
        if advice.turn == "person":
            return Stopped(reason=f"{workflow.id} waits, since {advice.reason}. See `waypost inbox`")
        if (stopped := _send_on(call, workflow, advice)).advice:
            break
    return stopped
