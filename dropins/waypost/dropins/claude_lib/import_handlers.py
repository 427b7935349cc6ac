"""Storing the libraries' state files, checkpoints and logged errors as workflows that nobody owns."""

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.store.files import inside
from waypost.dropins.claude_lib import error_history, view
from waypost.dropins.claude_lib.checkpoint_import import checkpoint_changes
from waypost.dropins.claude_lib.formats.state_file import kind_of, path_of
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import bare
from waypost.protocol.identity import IMPORTED
from waypost.protocol.journal import HEAD, Change, Workflow, head_changes
from waypost.protocol.messages.claudeimport import CheckpointFile, LogEntry, StateFile, Take
from waypost.protocol.messages.transfer import SOURCES, Diverged, Taken

_ACTION = "import"
_ORPHANS = "imported-errors"  # The finished workflow that holds the errors of workflows that are not here.


@handles(Take)
def take(call: Call, request: Take) -> list[Taken]:
    touched = set(call.journal.touched)
    call.db.execute("SAVEPOINT dry_run")
    taken = [_take_item(call, item) for item in request.items]
    if request.dry_run:
        call.journal.roll_back("dry_run")
        call.journal.touched &= touched
        call.after_commit.clear()
    call.db.execute("RELEASE dry_run")
    return taken


def _take_item(call: Call, item: StateFile | CheckpointFile | LogEntry) -> Taken:
    if isinstance(item, LogEntry):
        return _take_error(call, item)
    workflow = call.journal.workflow(item.id) or Workflow(item.id)
    if call.journal.raw(item.id, SOURCES, item.digest):
        return Taken(item.id, changed=False)
    if workflow.state_file and item.path == inside(call.checkout, path_of(item.id)):
        revision = workflow.revision
        view.before_use(call, workflow)
        return Taken(item.id, changed=workflow.revision != revision)
    if workflow.revision and not _may_update(call, workflow, item):
        raise Diverged(
            f"{item.path} names the workflow {item.id}, which is here already with another history",
            hint="leave that file out, or import it into another project with -C",
            workflow=item.id,
        )
    try:
        changes = (
            _state_changes(call, workflow, item)
            if isinstance(item, StateFile)
            else checkpoint_changes(call, workflow, item)
        )
    except UsageError as error:
        raise UsageError(f"{item.path}: {error}", hint=error.hint) from None
    if not workflow.revision:
        changes = head_changes(owner=IMPORTED) + changes
    changes.append(Change("set", SOURCES, item.digest, item.path))
    at = min(max(item.modified_at, 0), call.now)
    call.journal.record(workflow, changes, at=at, owner=call.owner, action=_ACTION)
    return Taken(item.id, changed=True)


def _may_update(call: Call, workflow: Workflow, item: StateFile | CheckpointFile) -> bool:
    """Tell whether the workflow came from this file, and nothing but imports has changed it since."""
    if item.path not in call.journal.entries(workflow.id, SOURCES).values():
        return False
    return workflow.owner == IMPORTED and all(
        event.action == _ACTION for event in call.journal.events(workflow.id)
    )


def _state_changes(call: Call, workflow: Workflow, file: StateFile) -> list[Change]:
    changes = view.with_position(call, workflow, view.variable_changes(file.vars))
    if any((change.space, change.key, change.value) == (HEAD, "closing", True) for change in changes):
        changes += head_changes(status="completed")
    elif file.vars.get("CURRENT_STATE") == "abandoned":
        changes += head_changes(status="abandoned")
    if not workflow.revision:
        named = file.vars.get("FEATURE_DESCRIPTION") or file.vars.get("WORKFLOW_DESCRIPTION") or ""
        changes += head_changes(kind=kind_of(file.id)) + view.description_changes(bare(named))
    return changes


def _take_error(call: Call, entry: LogEntry) -> Taken:
    call.method = _ACTION
    key = error_history.link(entry.fields, entry.number)
    own, orphans = error_history.workflow_of(call, entry.fields), call.journal.workflow(_ORPHANS)
    for workflow in filter(None, (own, orphans)):
        if error_history.linked_id(call, workflow, key) is not None:
            return Taken(workflow.id, error_history.follow_status(call, workflow, entry.fields, key))
    workflow = own or orphans or Workflow(_ORPHANS)
    if not workflow.revision:
        call.record(workflow, head_changes(kind="errors", owner=IMPORTED, status="completed"))
    error_history.add(call, workflow, entry.fields, key)
    return Taken(workflow.id, changed=True)
