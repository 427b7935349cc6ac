"""The error-log functions of error-handling.sh. Agents read the log itself, so entries stay in that file."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from waypost.daemon.features.error.handlers import classify_text
from waypost.daemon.store.files import inside
from waypost.dropins.claude_lib import error_history
from waypost.dropins.claude_lib.formats.error_log import (
    OPEN,
    PLANNED,
    RESOLVED,
    STATUSES,
    Entry,
    numbered,
    records,
    status_of,
)
from waypost.dropins.claude_lib.functions.block import Block, library_function, line, required
from waypost.dropins.claude_lib.functions.documents import json_value
from waypost.protocol.cli.grammar import notes
from waypost.protocol.cli.pipeline import error_output
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.credentials import mask_json
from waypost.protocol.formats.text import parse_time, timestamp
from waypost.protocol.messages.claudelib import Returned
from waypost.protocol.messages.error import Classify
from waypost.protocol.system import durable
from waypost.protocol.wire import encode

_LOG = ".claude/data/logs/errors.jsonl"
_TEST_LOG = ".claude/tests/logs/test-errors.jsonl"
_ROTATE_BYTES = 10 * 2**20
_ROTATIONS_KEPT = 5
_TYPES = ("syntax", "test_failure", "file_not_found", "import_error", "null_error", "timeout", "permission")
_FILTERS = {
    "--command": "command",
    "--type": "error_type",
    "--workflow-id": "workflow_id",
    "--status": "status",
}


def _append(path: str, record: bytes) -> None:
    """Append in place, since replacing the file would copy the whole log each time."""
    durable.make_folders(os.path.dirname(path))
    if os.path.isfile(path) and os.path.getsize(path) >= _ROTATE_BYTES:
        for number in range(_ROTATIONS_KEPT, 0, -1):
            with suppress(FileNotFoundError):
                os.replace(f"{path}.{number - 1}" if number > 1 else path, f"{path}.{number}")
    with open(path, "a+b") as file:
        size = file.tell()
        is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + record if is_torn else record)
        file.flush()
        durable.sync(file.fileno())
    if not size:
        durable.sync_folder(os.path.dirname(path))


def _log(block: Block, about: Sequence[str], kind: str, message: str, source: str, context: Any) -> None:
    """`about` is the command, the workflow's id and the user's arguments."""
    call, is_test = block.call, bool(block.variable("TEST"))
    if kind in ("state_error", "file_error") and isinstance(context, dict):
        context |= {"home": block.variable("HOME"), "claude_project_dir": block.project_dir}
    entry = {
        "timestamp": timestamp(call.now),
        "environment": "test" if is_test else "production",
        "command": about[0] or "unknown",
        "workflow_id": about[1] or "unknown",
        "user_args": about[2],
        "error_type": kind or "unknown",
        "error_message": message,
        "source": source or "unknown",
        "stack": block.variable("STACK").splitlines(),
        "context": context,
        "status": OPEN,
        "status_updated_at": None,
        "repair_plan_path": None,
    }
    entry |= {name: mask_json(entry[name]) for name in ("user_args", "error_message", "source", "context")}
    if workflow := error_history.workflow_of(call, entry):
        error_history.add(call, workflow, entry, error_history.unused_link(call, workflow, entry))
    path = inside(call.checkout, _TEST_LOG if is_test else _LOG)
    durable.check_appendable(path)  # After the commit it is too late to refuse.
    call.after_commit.append(partial(_append, path, encode(entry) + b"\n"))


def _caller_fields(block: Block) -> list[str]:
    return [block.variable(name) for name in ("COMMAND_NAME", "WORKFLOW_ID", "USER_ARGS")]


def _context(text: str) -> Any:
    try:
        return json_value(text, "the context")
    except UsageError:
        return {}


def refuse(block: Block, problem: UsageError, context: dict[str, Any]) -> Returned:
    """Log the problem and return status 1. An exception would roll the log entry back."""
    _log(block, _caller_fields(block), "state_error", str(problem), block.request.function, context)
    return Returned(stderr=error_output(problem).stderr, status=1)


@library_function("COMMAND ID USER_ARGS TYPE MESSAGE SOURCE [JSON]")
def log_command_error(block: Block, *args: str) -> Returned:
    kind, message, source, context = (*args[3:], "")[:4]
    _log(block, args[:3], kind, message, source, _context(context))
    return Returned()


@library_function("[MESSAGE] [JSON]")
def log_early_error(block: Block, message: str = "", context: str = "", *_: str) -> Returned:
    about = _caller_fields(block)
    _log(block, about, "initialization_error", message, "early_initialization", _context(context))
    return Returned()


def _options(args: Sequence[str]) -> dict[str, str]:
    """Words that are no option are passed over, as is an option with an empty value."""
    words, options = iter(args), {}
    for word in words:
        if word in (*_FILTERS, "--since", "--limit", "--log-file") and (value := next(words, "")):
            options[word] = value
    return options


def _filter(options: dict[str, str]) -> Callable[[Entry], bool]:
    wanted = {_FILTERS[name]: value for name, value in options.items() if name in _FILTERS}
    since = parse_time(options.get("--since"))
    if since is None and "--since" in options:
        raise UsageError(
            f"--since is not an ISO 8601 time: {options['--since'][:50]}",
            hint="write it like 2025-12-01T09:00:00Z",
        )

    def matches(entry: Entry) -> bool:
        fields = entry | {"status": status_of(entry)}
        return all(fields.get(name) == value for name, value in wanted.items()) and (
            since is None or (parse_time(entry.get("timestamp")) or 0) >= since
        )

    return matches


@library_function("[OPTION...]")
def query_errors(block: Block, *args: str) -> Returned:
    options = _options(args)
    matches, limit = _filter(options), options.get("--limit", "50")
    if not (limit.isascii() and limit.isdigit() and len(limit) < 19):
        raise UsageError(f"--limit is not a whole number: {limit[:50]}", hint="for example: --limit 10")
    log = block.read(options.get("--log-file") or f"{block.call.checkout}/{_LOG}")
    entries = [entry for *_, entry in records(log.content if log else b"")]
    found = [entry for entry in entries if entry and matches(entry)]
    newest, unread = found[max(len(found) - int(limit), 0) :], entries.count(None)
    return Returned(
        "".join(f"{encode(each | {'status': status_of(each)}).decode()}\n" for each in newest),
        notes(f"records of the log that are no JSON object were passed over: {unread}") if unread else "",
    )


def _set_status(block: Block, matches: Callable[[Entry], bool], status: str, plan: str) -> int:
    """Set the status of the matching entries, and count them. The rest of the log keeps its bytes."""
    call = block.call
    path = block.variable("ERROR_LOG_FILE") or f"{call.checkout}/{_LOG}"
    content = log.content if (log := block.read(path)) else b""
    pieces, copied_to = [], 0
    for start, end, entry, number in numbered(content):
        if entry is not None and matches(entry):
            entry |= {"status": status, "status_updated_at": timestamp(call.now)}
            if plan:
                entry["repair_plan_path"] = plan
            pieces += [content[copied_to:start], encode(entry)]
            copied_to = end
            if workflow := error_history.workflow_of(call, entry):
                error_history.follow_status(call, workflow, entry, error_history.link(entry, number))
    if pieces:
        block.write(path, b"".join(pieces) + content[copied_to:])
    return len(pieces) // 2


@library_function("ID TIMESTAMP STATUS [PLAN]")
def update_error_status(
    block: Block, workflow_id: str, at: str, status: str, plan: str = "", *_: str
) -> Returned:
    required(id=workflow_id, timestamp=at)
    if status not in STATUSES:
        raise UsageError(f"Invalid status {status[:50]!r}", hint=f"use one of {', '.join(STATUSES)}")

    def matches(entry: Entry) -> bool:
        return (entry.get("workflow_id"), entry.get("timestamp")) == (workflow_id, at)

    if not _set_status(block, matches, status, plan):
        raise UsageError(f"No matching entry for {workflow_id} at {at}", hint="see query_errors")
    return Returned()


@library_function("PLAN [OPTION...]")
def mark_errors_fix_planned(block: Block, plan: str, *args: str) -> Returned:
    required(plan=plan)
    return line(_set_status(block, _filter(_options(args) | {"--status": OPEN}), PLANNED, plan))


@library_function("PLAN")
def mark_errors_resolved_for_plan(block: Block, plan: str, *_: str) -> Returned:
    required(plan=plan)

    def matches(entry: Entry) -> bool:
        return entry.get("repair_plan_path") == plan and status_of(entry) == PLANNED

    return line(_set_status(block, matches, RESOLVED, plan))


@library_function("[MESSAGE]")
def classify_error(block: Block, message: str = "", *_: str) -> Returned:
    return line(classify_text(block.call, Classify(text=message)).category)


@library_function("[MESSAGE]")
def detect_error_type(block: Block, message: str = "", *_: str) -> Returned:
    """Callers branch on the libraries' own types, so any other is `unknown` to them."""
    found = classify_text(block.call, Classify(text=message)).type
    return line(found if found in _TYPES else "unknown")
