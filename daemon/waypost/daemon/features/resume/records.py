"""What `resume` and a briefing both read: which workflow to take over, and the reasons against that."""

from contextlib import suppress
from typing import Any

from waypost.daemon.engine.call import Call
from waypost.daemon.engine.endings import before_clear
from waypost.daemon.features.facts import Facts
from waypost.daemon.features.resume.rules import last_worked_at, reasons_against
from waypost.daemon.features.workflow.takeover import is_running_elsewhere
from waypost.protocol.errors import AmbiguousWorkflow, NoWorkflow, Refused
from waypost.protocol.journal import PLANS, Workflow
from waypost.protocol.messages.resume import Reason
from waypost.protocol.request import Targeted


def own_before_clear(call: Call, request: Targeted[Any]) -> Workflow | None:
    """Return the workflow that the request would have meant before `/clear`, if that is certain."""
    if request.workflow is None and call.pin is None and (former := before_clear(call.journal, call.owner)):
        with suppress(NoWorkflow, AmbiguousWorkflow):
            return call.lookup.of(former).own(request.kind)
    return None


def reasons_of(facts: Facts, plan_sha256: str | None) -> list[Reason]:
    """Raises PlanOutside unless the plan can be read here or its hash is given, and OSError."""
    call, workflow, plan, sha256_now = facts.call, facts.workflow, None, ""
    if PLANS in facts.spaces:  # Few workflows have a plan, so the import can wait.
        from waypost.daemon.features.checkpoint.handlers import digest_now, plan_of

        if plan := plan_of(call, workflow):
            sha256_now = digest_now(call, plan.path, plan_sha256, plan.sha256)
    reasons = reasons_against(
        workflow,
        verdicts=facts.verdicts,
        unresolved=facts.unresolved,
        idle_s=call.now - last_worked_at(call.journal.events(workflow.id, newest_first=True)),
        within_days=call.settings.resume_within_days,
        plan=plan,
        plan_sha256=sha256_now,
        is_running=is_running_elsewhere(call, workflow),
    )
    return list(reasons)


def known_reasons(facts: Facts) -> tuple[list[Reason] | None, bool]:
    """Return the reasons that can be told without the caller's help, and whether the plan went unchecked."""
    try:
        return reasons_of(facts, None), False
    except OSError:  # One unreadable plan must not cost the whole briefing.
        return None, True
    except Refused as error:
        if error.kind != "plan_outside":
            raise
        return reasons_of(facts, error.details["saved"]), True
