"""Where a workflow stands, and the command to suggest next. `status`, `resume` and `brief` show both."""

from collections import Counter

from msgspec.structs import asdict

from waypost.daemon.engine.workflow_setup import forced_past, policy_of, requirements_of
from waypost.daemon.features.advice.adviser import next_line
from waypost.daemon.features.facts import Facts
from waypost.protocol.journal import VARS
from waypost.protocol.messages.workflow import Standing


def standing_of(facts: Facts) -> Standing:
    """The caller has filled in the workflow's fields that are worked out, such as `stale`."""
    call, workflow, machine, phases = facts.call, facts.workflow, facts.machine, facts.phases
    allowed = machine.transitions.get(workflow.state or "", []) if machine else []
    return Standing(
        **asdict(workflow),
        now=call.now,
        keys=call.journal.keys(workflow.id, VARS),
        policy=policy_of(call, workflow),
        scope=machine.scope if machine else None,
        allowed=allowed,
        phases=dict(Counter(phase.status for phase in phases)),
        unresolved_errors=len(facts.unresolved),
        children=list(dict.fromkeys(each.workflow for each in facts.children)),
        checkpoint=facts.last_checkpoint,
        requires=requirements_of(call, workflow),
        forced=[
            *(problem for each in phases if each.status == "done" for problem in each.forced),
            *forced_past(call, workflow),
        ],
        next=next_line(facts) if workflow.status == "in_progress" else "",
    )
