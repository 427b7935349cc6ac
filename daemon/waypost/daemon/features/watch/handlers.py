"""The handlers of the `watch.*` methods."""

from typing import Any

from msgspec import UNSET

from waypost.daemon.engine.call import Call, NotYet, handles
from waypost.daemon.engine.workflow_setup import policy_of
from waypost.daemon.features.machine.handlers import machine_and_state
from waypost.daemon.features.phase.handlers import phases_of
from waypost.daemon.features.phase.rules import HELD
from waypost.daemon.features.phase.waves import outstanding
from waypost.protocol.errors import Refused, UsageError
from waypost.protocol.formats.text import bare, did_you_mean, printable, some
from waypost.protocol.journal import HEAD, VARS, Workflow
from waypost.protocol.messages.watch import Met, News, NotMet, Wait, Watch

_EVENTS_A_REPLY = 1000


def _check_cursor(after: int, present: int, what: str) -> None:
    if after > present:
        raise UsageError(
            f"{what} has only reached {present}, so changes would be missed",
            hint=f"pass --from {present + 1} or less",
        )


@handles(Watch)
def events(call: Call, request: Watch) -> News:
    if request.project:
        workflow_id, present, finished = None, call.journal.last_seq(), False
    else:
        workflow = call.find(request)
        workflow_id, present, finished = workflow.id, workflow.revision, workflow.status != "in_progress"
    if request.after is None:
        return News(workflow_id, present, [], finished)
    _check_cursor(request.after, present, workflow_id or "the project")
    found, more = call.journal.page(workflow_id, after=request.after, max_count=_EVENTS_A_REPLY)
    if not (found or finished):
        raise NotYet(News(workflow_id, present, []), workflow=workflow_id, fixed={"workflow": workflow_id})
    cursor = (found[-1].seq if request.project else found[-1].revision) if more else present
    return News(workflow_id, cursor, found, finished and not more)


def _is_wanted(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, str):
        return value is not UNSET and bare(value) == wanted
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _check_state(call: Call, workflow: Workflow, state: str) -> None:
    known = list(machine_and_state(call, workflow)[0].transitions)
    if state not in known:
        raise UsageError(
            f"the machine of {workflow.id} has no state {state[:100]!r}",
            hint=f"{did_you_mean(state, known)}use one of {some(known)}",
        )


def _met_at(call: Call, workflow: Workflow, request: Wait) -> int | None:
    if request.key is None:
        place, wanted, present = (HEAD, "state"), request.state, workflow.state
    else:
        place, wanted = (VARS, request.key), request.value
        present = call.journal.entry(workflow.id, VARS, request.key, default=UNSET)
    for event in () if request.after is None else call.journal.events(workflow.id, after=request.after):
        for change in event.changes:
            if (change.space, change.key) != place or change.op == "unset":
                continue
            value = change.value
            if change.op == "append":
                if not bare(wanted).startswith("["):
                    continue  # The replay is slow, and only a list could match.
                value = call.journal.snapshot(workflow.id, event.revision)[VARS][change.key]
            if _is_wanted(value, wanted):
                return event.revision
    return workflow.revision if _is_wanted(present, wanted) else None


@handles(Wait)
def wait(call: Call, request: Wait) -> Met:
    workflow = call.find(request)
    if request.state is not None:
        _check_state(call, workflow, request.state)
    _check_cursor(request.after or 0, workflow.revision, workflow.id)
    retry_s, hint = None, f"to go on waiting without a gap, add `--from {workflow.revision + 1}`"
    if request.wave is None:
        revision = _met_at(call, workflow, request)
        awaited = f"{request.key}={printable(bare(request.value), 60)}" if request.key else request.state
    else:
        left = outstanding(workflow.id, phases_of(call, workflow), request.wave, policy_of(call, workflow))
        revision, awaited = None if left else workflow.revision, f"the end of wave {request.wave}"
        hint = f"see `waypost phase list -w {workflow.id}`"
        # A lease runs out without any change that would wake this request.
        retry_s = min(
            ((each.expires_at or 0) - call.now for each in left if each.status in HELD), default=None
        )
    if revision is not None:
        return Met(workflow.id, revision)
    if workflow.status != "in_progress":
        raise Refused(
            f"{workflow.id} has finished ({workflow.status}) without reaching {awaited}",
            hint=f"see `waypost history -w {workflow.id}`",
        )
    timed_out = NotMet(
        f"{workflow.id} has not reached {awaited} in time",
        hint=hint,
        workflow=workflow.id,
        revision=workflow.revision,
    )
    # The request is run again on each change. It goes on from here, so a value that came and went counts.
    fixed: dict[str, object] = {"workflow": workflow.id, "after": workflow.revision}
    raise NotYet(timed_out, workflow=workflow.id, retry_s=retry_s, fixed=fixed)
