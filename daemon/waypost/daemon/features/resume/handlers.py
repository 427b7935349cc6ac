"""The handler of `resume.workflow`."""

from msgspec.structs import asdict, replace

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.facts import Facts
from waypost.daemon.features.resume.records import own_before_clear, reasons_of
from waypost.daemon.features.workflow.handlers import started
from waypost.daemon.features.workflow.standing import standing_of
from waypost.daemon.features.workflow.takeover import former_owner, takeover_changes
from waypost.protocol.errors import NoWorkflow
from waypost.protocol.identity import parent_of
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.resume import Resume, Resumed, UnsafeToResume


def _find(call: Call, request: Resume) -> Workflow:
    try:
        return call.find_own(request, "resume")
    except NoWorkflow as error:
        if cleared := own_before_clear(call, request):
            return call.find(replace(request, workflow=cleared.id))
        if error.details["candidates"] and not parent_of(call.owner):
            error.hint = "if one is your work: `waypost resume -w ID`"
        raise


@handles(Resume)
def resume(call: Call, request: Resume) -> Resumed:
    workflow = _find(call, request)
    reasons = reasons_of(Facts(call, workflow), request.plan_sha256)
    if reasons and not request.force:
        raise UnsafeToResume(
            f"{workflow.id} is not safe to resume:"
            + "".join(f"\n  {reason.condition}: {reason.problem}; {reason.remedy}" for reason in reasons),
            hint=f"mend these, or accept them with `waypost resume --force -w {workflow.id}`",
            workflow=workflow.id,
            reasons=[asdict(reason) for reason in reasons],
        )
    former = former_owner(call, workflow)
    if not request.check_only:
        conditions = ", ".join(reason.condition for reason in reasons)
        call.record(
            workflow, takeover_changes(call, workflow), f"forced past: {conditions}" if reasons else ""
        )
    overlaps = started(call, workflow).overlaps
    call.filled_in([workflow])
    return Resumed(
        **asdict(standing_of(Facts(call, workflow))), overridden=reasons, overlaps=overlaps, former=former
    )
