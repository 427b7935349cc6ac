"""The handlers of the `transfer.*` methods."""

from msgspec.structs import replace

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.transfer.rules import SHAPES, check_event, check_whole, is_same_event
from waypost.daemon.store.old_errors import mask_event
from waypost.protocol.errors import UsageError
from waypost.protocol.identity import IMPORTED
from waypost.protocol.journal import HEAD, PHASES, PROJECT, Event, Workflow, head_changes
from waypost.protocol.manifest import hooks, manifests
from waypost.protocol.messages.history import Events
from waypost.protocol.messages.machine import MACHINE, SETUP, Machine
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.transfer import Diverged, ProjectChanged, ProjectEvents, Replay, Replayed

_PAGE_EVENTS = 5000


@handles(ProjectEvents)
def project_events(call: Call, request: ProjectEvents) -> Events:
    return Events(*call.journal.page(PROJECT, after=request.after, max_count=_PAGE_EVENTS))


def _check_project_unchanged(call: Call, request: Replay) -> None:
    """Refuse if an imported lock or step has changed here meanwhile, or a lock's token could go back."""
    incoming = {
        (change.space, change.key)
        for event in request.events
        if event.workflow == PROJECT
        for change in event.changes
    }
    for event in call.journal.events(PROJECT, after=request.project_revision) if incoming else ():
        if any((change.space, change.key) in incoming for change in event.changes):
            raise ProjectChanged("a lock or step changed during the import", hint="run the command again")


def _is_here(call: Call, workflow: Workflow, event: Event) -> bool:
    if workflow.id == PROJECT or event.revision > workflow.revision:
        return False
    stored = next(call.journal.events(workflow.id, after=event.revision - 1))
    if stored.revision == event.revision and not is_same_event(event, stored):
        raise Diverged(
            f"{workflow.id} is here too, and differs from the export at revision {event.revision}",
            hint="import into another project with -C, or export the other workflows one by one with -w",
            workflow=workflow.id,
        )
    return True


def _apply(call: Call, workflow: Workflow, event: Event, disown: set[str]) -> None:
    """Add an imported event. Earlier ones may be missing, even the first, since `recover` leaves gaps."""
    head = {change.key: change.value for change in event.changes if change.space == HEAD}
    if workflow.kind and head.get("kind", workflow.kind) != workflow.kind:
        raise UsageError(
            f"revision {event.revision} of {workflow.id} changes its kind", hint="export it again"
        )
    changes, revision = event.changes, event.revision
    arrives_unowned = head["owner"] in disown if "owner" in head else workflow.revision == 0
    if workflow.id == PROJECT:
        revision = workflow.revision + 1
    elif arrives_unowned:
        changes = [change for change in changes if (change.space, change.key) != (HEAD, "owner")]
        changes += head_changes(owner=IMPORTED)
    seq = call.journal.last_seq() + 1
    call.journal.apply(workflow, replace(event, seq=seq, revision=revision, changes=changes))


@handles(Replay)
def replay(call: Call, request: Replay) -> Replayed:
    journal, disown = call.journal, set(request.disown)
    _check_project_unchanged(call, request)
    shapes = {space: each.load(name) for each in manifests() for space, name in each.spaces.items()} | SHAPES
    workflows: dict[str, Workflow] = {}
    added: dict[str, int] = {}
    for event in request.events:
        check_event(event, shapes)
        mask_event(event)
        if event.workflow not in workflows:
            workflows[event.workflow] = journal.workflow(event.workflow) or Workflow(event.workflow)
        workflow = workflows[event.workflow]
        if _is_here(call, workflow, event):
            continue
        added[workflow.id] = added.get(workflow.id, 0) + 1
        if not request.dry_run:
            if added[workflow.id] == 1:
                journal.tenures.reveal(workflow.id, request.mark)
            _apply(call, workflow, event, disown)
    if not request.dry_run:
        for workflow in map(workflows.__getitem__, added.keys() - {PROJECT}):
            machine = journal.entry(workflow.id, SETUP, MACHINE, Machine)
            check_whole(workflow, machine, journal.entries(workflow.id, PHASES, Phase))
            if workflow.state_file:
                for before_change in hooks("before_change"):
                    before_change(call, workflow, [])
        if request.last:
            journal.tenures.reveal(None, request.mark)
        else:
            journal.tenures.hide(added, request.mark)
    return Replayed(added)
