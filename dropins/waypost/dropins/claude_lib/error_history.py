"""Entries of `errors.jsonl` in a workflow's error history."""

from itertools import count

from waypost.daemon.engine.call import Call
from waypost.daemon.features.error.handlers import new_error, resolve_changes
from waypost.dropins.claude_lib.formats.error_log import RESOLVED, Entry, fingerprint, status_of
from waypost.protocol.bounds import as_name
from waypost.protocol.formats.text import bare, parse_time
from waypost.protocol.journal import ERRORS, Change, Workflow
from waypost.protocol.messages.error import LINKS, LogError, LoggedError

_OWN_FIELDS = ("timestamp", "error_type", "error_message", "source", "context")


def workflow_of(call: Call, entry: Entry) -> Workflow | None:
    named = entry.get("workflow_id")
    return call.journal.workflow(named) if isinstance(named, str) and named[:1] != "@" else None


def link(entry: Entry, number: int) -> str:
    """Make the key that ties a log entry to its error. `number` tells identical entries apart."""
    return f"{fingerprint(entry)}:{number}"


def linked_id(call: Call, workflow: Workflow, key: str) -> int | None:
    error_id: int | None = call.journal.entry(workflow.id, LINKS, key, int)
    return error_id


def unused_link(call: Call, workflow: Workflow, entry: Entry) -> str:
    keys = (link(entry, number) for number in count())
    return next(key for key in keys if linked_id(call, workflow, key) is None)


def add(call: Call, workflow: Workflow, entry: Entry, key: str) -> None:
    context = entry.get("context") or {}
    rest = {name: value for name, value in entry.items() if name not in _OWN_FIELDS and value}
    request = LogError(
        message=bare(entry.get("error_message") or "").strip() or "(no message)",
        type=as_name(bare(entry["error_type"])) if entry.get("error_type") else None,
        source=bare(entry.get("source") or "")[:1000],
        context=rest | (context if isinstance(context, dict) else {"context": context}),
    )
    changes, error = new_error(call, workflow, request)
    error.at = min(max(parse_time(entry.get("timestamp")) or call.now, 0), call.now)
    if status_of(entry) == RESOLVED:
        _resolve_changes(call, error, entry)  # This alters `error`, which `changes` stores.
    call.record(workflow, [*changes, Change("set", LINKS, key, error.id)])


def _resolve_changes(call: Call, error: LoggedError, entry: Entry) -> list[Change]:
    at, plan = parse_time(entry.get("status_updated_at")), entry.get("repair_plan_path")
    return resolve_changes([error], now=at or call.now, recovered=False, note=bare(plan or ""))


def follow_status(call: Call, workflow: Workflow, entry: Entry, key: str) -> bool:
    """Resolve the error if its entry is resolved. Returns whether that changed it."""
    error = call.journal.entry(workflow.id, ERRORS, str(linked_id(call, workflow, key)), LoggedError)
    changes = _resolve_changes(call, error, entry) if error and status_of(entry) == RESOLVED else []
    if changes:
        call.record(workflow, changes)
    return bool(changes)
