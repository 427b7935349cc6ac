"""Giving a workflow to a new owner, as `adopt` and `resume` both do."""

from waypost.daemon.engine.call import Call
from waypost.protocol.identity import is_under, pinned_id
from waypost.protocol.journal import PHASES, Change, Workflow, head_updates
from waypost.protocol.messages.workflow import FormerOwner


def is_running_elsewhere(call: Call, workflow: Workflow) -> bool:
    """Whether a live run has it, and the caller is not inside that run."""
    return call.is_running(workflow) and workflow.holder != call.enclosing_run()


def former_owner(call: Call, workflow: Workflow) -> FormerOwner | None:
    return (
        None if workflow.owner == call.owner else FormerOwner(workflow.owner, call.now - workflow.updated_at)
    )


def takeover_changes(call: Call, workflow: Workflow) -> list[Change]:
    """Return the changes that make a workflow the caller's own. There may be none."""
    wanted = {"status": "in_progress", "owner": call.owner, "holder": call.enclosing_run()}
    changes_hands = (workflow.owner, workflow.holder) != (call.owner, wanted["holder"])
    if call.pin and pinned_id(call.pin) != workflow.id:
        wanted["pin"] = call.pin
    elif changes_hands:
        wanted["pin"] = None
    # If its owner finds it from here already, it stays in its checkout, so that it is still found there too.
    if changes_hands or call.lookup.stays_in_checkout():
        wanted["taken_in"] = call.taken_in(workflow.checkout)
    changes = head_updates(workflow, wanted)
    if changes_hands and PHASES in call.journal.spaces(workflow.id):
        from waypost.daemon.features.phase.handlers import phase_change, phases_of
        from waypost.daemon.features.phase.rules import HELD, revoked

        # Only the former owner and its subagents are taken to have gone: other claimants may be at work.
        changes += [
            phase_change(revoked(phase))
            for phase in phases_of(call, workflow)
            if phase.status in (*HELD, "interrupted") and _has_gone(phase.owner or "", workflow, call)
        ]
    return changes


def _has_gone(claimant: str, workflow: Workflow, call: Call) -> bool:
    return claimant == workflow.owner or (is_under(claimant, workflow.owner) and claimant != call.owner)
