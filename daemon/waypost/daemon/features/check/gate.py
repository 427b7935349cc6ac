"""What stands in the way of done. `finish` and a move to a last state ask here.

In direct mode every call pays for what it imports, so the rules load only when there is something to judge.
"""

from typing import TYPE_CHECKING

from waypost.daemon.engine.call import Call
from waypost.daemon.engine.workflow_setup import forced_past, requirements_of
from waypost.daemon.features.facts import Facts
from waypost.protocol.journal import PHASES, QUESTIONS, TESTS, Change, Workflow, head_changes
from waypost.protocol.messages.machine import AHEAD, FORCED, SETUP
from waypost.protocol.request import Digests

if TYPE_CHECKING:
    from waypost.protocol.messages.check import Obstacle
    from waypost.protocol.messages.phase import Phase


def obstacles(
    facts: Facts, contents: Digests | None, phase: "Phase | None" = None, *, by_move: bool = False
) -> "list[Obstacle]":
    """List what keeps a workflow, or one of its phases, from being done.

    That is any fatal error that awaits an answer, then phases, tests and requirements.
    Raises ContentNeeded unless `contents` has the digests that decide. With None, a pass counts whatever
    has become of its files. What a forced move to the last state overrode is left out. With `by_move`,
    the end is a move to a last state, which may go round the machine's phases that are still to come.
    """
    call, workflow = facts.call, facts.workflow
    required = requirements_of(call, workflow)
    is_finish = workflow.state and not (phase or by_move)
    ahead: list[str] = call.journal.entry(workflow.id, SETUP, AHEAD, list[str], []) if is_finish else []
    if not (required or ahead or facts.spaces & {PHASES, TESTS, QUESTIONS}):
        return []
    from waypost.daemon.features.phase.rules import FINISHED
    from waypost.daemon.features.proof import rules
    from waypost.daemon.features.proof.missing import missing_proof

    if phase is not None:
        return missing_proof(call, workflow, phase.requires, contents, phase)
    phases, asked = facts.phases, facts.open_questions
    found = [rules.error_obstacle(each) for each in asked if each.cause == "error"]
    found += [
        rules.phase_obstacle(workflow.id, each, call.owner) for each in phases if each.status not in FINISHED
    ]
    found += [rules.later_phase_obstacle(workflow.id, name) for name in ahead]
    found += missing_proof(call, workflow, required, contents)
    waived = set(forced_past(call, workflow)) if found else ()
    return [each for each in found if each.problem not in waived]


def admit_workflow(
    call: Call, workflow: Workflow, contents: Digests | None, *, force: bool, command: str, reason: str = ""
) -> tuple[list[Change], str]:
    """Return the changes and the note that go with ending a workflow. Raises NotDone unless `force`."""
    found = obstacles(Facts(call, workflow), contents, by_move=command != "finish")
    # Only a workflow with a machine can have been forced already, by its move to the last state.
    was_forced = command == "finish" and (found or (workflow.state and forced_past(call, workflow)))
    changes = head_changes(was_forced=True) if was_forced else []
    if not found:
        return changes, reason
    from waypost.daemon.features.proof.missing import forced_note, refusal

    if not force:
        raise refusal(workflow, workflow.id, found, "finish --failed", command)
    problems = [each.problem for each in found]
    changes.append(Change("set", SETUP, FORCED, forced_past(call, workflow) + problems))
    return changes, forced_note(problems, reason)
