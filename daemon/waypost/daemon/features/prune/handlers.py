"""The handler of `prune.workflows`."""

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.prune.keeping import KeepRules
from waypost.daemon.recovery.pruning import VanishedStore, vanished_from
from waypost.daemon.store import leftovers
from waypost.daemon.store.database import store_id
from waypost.daemon.store.parts import drop_copies_before_migration
from waypost.protocol.journal import PRUNED, Change, Workflow
from waypost.protocol.messages.prune import Prune, Pruned, PrunedWorkflow

_MAX_WORKFLOWS = 20  # One call's share.


def _is_old(workflow: Workflow, request: Prune, now: float) -> bool:
    return (
        workflow.status != "in_progress"
        and request.kind in (None, workflow.kind)
        and now - workflow.updated_at >= request.older_than_s
    )


def _listed(workflow: Workflow) -> PrunedWorkflow:
    return PrunedWorkflow(workflow.id, workflow.kind, workflow.status, workflow.updated_at)


@handles(Prune)
def prune(call: Call, request: Prune) -> Pruned:
    """Remove the heads of old workflows. After the commit, the engine erases their other rows."""
    if not request.dry_run and leftovers.listed(call.db):
        return Pruned(False, [], {}, cursor=request.after)
    journal, rules = call.journal, KeepRules(call)
    pruned = Pruned(request.dry_run, [], {})
    changes = []
    for count, (place, workflow) in enumerate(journal.oldest_workflows(request.after, _MAX_WORKFLOWS), 1):
        if _is_old(workflow, request, call.now):
            if unfinished := rules.at_risk(workflow.id):
                pruned.kept[workflow.id] = unfinished
            else:
                pruned.removed.append(_listed(workflow))
                changes.append(Change("unset", PRUNED, workflow.id, journal.count(workflow.id)))
        if count == _MAX_WORKFLOWS:
            pruned.cursor = place
            break
    if changes and not request.dry_run:
        drop_copies_before_migration(call.root)
        for change in changes:
            leftovers.add(call.db, change.key)
        call.record(journal.project(), changes)
    if request.after == 0:
        _prune_vanished(call, request, pruned)
    return pruned


def _prune_vanished(call: Call, request: Prune, pruned: Pruned) -> None:
    """Prune the backups of vanished stores too, or `recover` would bring back what was to be removed."""
    for saved in vanished_from(call.root, store_id(call.db)):
        vanished = VanishedStore(call.root, saved, lambda workflow: _is_old(workflow, request, call.now))
        pruned.removed += map(_listed, vanished.removed)
        pruned.kept |= vanished.kept
        if vanished.needs_pruning() and not request.dry_run:
            call.after_commit.append(vanished.prune)
