"""The functions of checkpoint-utils.sh. Checkpoints stay in their files, which are read each time."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import count
from typing import Any

from waypost.daemon.engine.call import Call
from waypost.daemon.features.checkpoint.handlers import checkpoints_of, save
from waypost.daemon.features.limit.handlers import limit_of
from waypost.daemon.features.limit.rules import counter_name
from waypost.daemon.features.resume.rules import reasons_against
from waypost.daemon.store.files import inside
from waypost.dropins.claude_lib.formats.checkpoint_file import plan_in_state
from waypost.dropins.claude_lib.functions import schema
from waypost.dropins.claude_lib.functions.block import Block, library_function, line, required
from waypost.dropins.claude_lib.functions.documents import Document, json_object, json_value, read_document
from waypost.dropins.claude_lib.functions.machine import section
from waypost.dropins.claude_lib.functions.state import is_foreign, state_file_workflow
from waypost.protocol.bounds import as_name
from waypost.protocol.errors import Refused, UsageError
from waypost.protocol.formats.text import bare, indented_json, parse_time, printable, timestamp
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.checkpoint import PlanFile, SaveCheckpoint
from waypost.protocol.messages.claudelib import FileCopy, Returned
from waypost.protocol.messages.error import LoggedError
from waypost.protocol.messages.limit import WHOLE

_FOLDER = ".claude/data/checkpoints"
_STAMP = r"(\d{8}_\d{6})(?:_(\d+))?\.json"
_GRACE_S = 3601  # The libraries allow an hour for a change of the clocks, its last second included.
_STEP = r'\.(\w+)|\.?\[(\d+)\]|\.?\["([^"\\]*)"\]|\."([^"\\]*)"'


def _stamp(at: float) -> str:
    return time.strftime("%Y%m%d_%H%M%S", time.gmtime(at))


def _unused_name(block: Block, folder: str, *parts: str) -> str:
    """Name a checkpoint by its parts and the time. A further save in the same second gets a number."""
    if any("/" in part for part in parts):
        raise UsageError("a checkpoint's type and project cannot hold '/'", hint="use plain names")
    base = "_".join((*parts, _stamp(block.call.now)))
    names = (base if number == 1 else f"{base}_{number}" for number in count(1))
    return next(
        name for name in names if not os.path.lexists(f"{inside(block.call.checkout, folder)}/{name}.json")
    )


def _write_new(block: Block, path: str, fields: schema.Fields) -> Returned:
    """Write a checkpoint at a path within the project, and print its full path."""
    block.write(f"{block.call.checkout}/{path}", indented_json(fields).encode())
    return line(f"{block.project_dir}/{path}")


def _digest(plan: FileCopy) -> str:
    return sha256(plan.content).hexdigest()


def _save_in_workflow(block: Block, name: str, fields: schema.Fields) -> None:
    """Save a Waypost checkpoint too, so that `waypost checkpoint restore` can go back to this moment."""
    workflow = state_file_workflow(block)
    if workflow is not None and workflow.status == "in_progress":
        request = SaveCheckpoint(workflow=workflow.id, name=as_name(name))
        if "tests_passing" in fields["workflow_state"]:
            request.tests = "pass" if schema.tests_pass(fields) else "fail"
        save(block.call, request)


@library_function("TYPE PROJECT JSON")
def save_checkpoint(block: Block, kind: str, project: str, content: str, *_: str) -> Returned:
    required(type=kind, project=project)
    state = json_object(content, "the state")
    name = _unused_name(block, _FOLDER, kind, project)
    fields = schema.new_checkpoint(name, kind, project, state, timestamp(block.call.now))
    if (path := plan_in_state(fields)) and (plan := block.read(path)):
        fields |= {"plan_modification_time": int(plan.modified_at), "plan_sha256": _digest(plan)}
    _save_in_workflow(block, name, fields)
    return _write_new(block, f"{_FOLDER}/{name}.json", fields)


@library_function("PLAN OPERATION [JSON]")
def save_parallel_operation_checkpoint(
    block: Block, plan: str, operation: str, content: str = "", *_: str
) -> Returned:
    required(plan_path=plan, operation_type=operation)
    folder, plan_name = f"{_FOLDER}/parallel_ops", os.path.basename(plan.rstrip("/")).removesuffix(".md")
    name = _unused_name(block, folder, "parallel", operation, plan_name)
    fields = {
        "checkpoint_id": name,
        "operation_type": operation,
        "plan_path": plan,
        "created_at": timestamp(block.call.now),
        "operations": json_value(content or "[]", "the list of operations"),
        "status": "pre_execution",
    }
    return _write_new(block, f"{folder}/{name}.json", fields)


def _by_age(block: Block, prefix: str) -> list[str]:
    """Sort newest first by the time in the name, since `git checkout` and migration change a file's mtime."""
    folder = inside(block.call.checkout, _FOLDER)

    def saved_at(name: str) -> tuple[str, int, float]:
        modified_at, found = os.lstat(f"{folder}/{name}").st_mtime, re.search(_STAMP + "$", name)
        return (found[1], int(found[2] or 1), modified_at) if found else (_stamp(modified_at), 1, modified_at)

    names = os.listdir(folder) if os.path.isdir(folder) else []
    matching = [name for name in names if name.startswith(prefix) and name.endswith(".json")]
    return [f"{folder}/{name}" for name in sorted(matching, key=saved_at, reverse=True)]


def _belongs(block: Block, path: str, kind: str, project: str) -> bool:
    """Whether the checkpoint is of this kind and project.

    The content decides where it can, since a name cannot tell project `auth` from `auth_v2`.
    """
    with suppress(UsageError):
        fields = read_document(block, path).fields
        if "workflow_type" in fields and "project_name" in fields:
            return bare(fields["workflow_type"]) == kind and project in ("", bare(fields["project_name"]))
    return not project or bool(re.fullmatch(re.escape(f"{kind}_{project}_") + _STAMP, os.path.basename(path)))


def _saved(block: Block, kind: str, project: str) -> Iterator[str]:
    prefix = f"{kind}_{project}_" if project else f"{kind}_"
    return (path for path in _by_age(block, prefix) if _belongs(block, path, kind, project))


def _none_found(kind: str, project: str) -> UsageError:
    return UsageError(
        f"No checkpoint found for {kind} {project}".rstrip(), hint=f"see the files in {_FOLDER}"
    )


def _migrated(block: Block, path: str) -> Document:
    document = read_document(block, path)
    if changes := schema.migration(document.fields, schema.version_of(document.fields)):
        block.write(f"{path}.backup", document.text.encode())
        for name, value in changes.items():
            document.put([name], value)
        block.write(path, document.text.encode())
    return document


def _saved_by_others(call: Call) -> dict[str, str]:
    """Map the name of each checkpoint in another owner's unfinished workflow to that workflow's id."""
    return {
        checkpoint.name: workflow.id
        for workflow in call.journal.workflows()
        if is_foreign(call, workflow)
        for checkpoint in checkpoints_of(call, workflow)
        if checkpoint.name
    }


@library_function("TYPE [PROJECT]")
def restore_checkpoint(block: Block, kind: str, project: str = "", *_: str) -> Returned:
    required(type=kind)
    others = {} if project else _saved_by_others(block.call)
    passed_over = []
    for path in _saved(block, kind, project):
        if (theirs := others.get(as_name(os.path.basename(path).removesuffix(".json")))) is None:
            return Returned(_migrated(block, path).text.removeprefix("\ufeff"))
        passed_over.append(theirs)
    if passed_over:
        raise UsageError(
            f"No checkpoint found for {kind}, other than those of another owner's {passed_over[0]}",
            hint=f"name the project, or take the workflow over: waypost adopt {passed_over[0]}",
        )
    raise _none_found(kind, project)


@library_function("FILE")
def migrate_checkpoint_format(block: Block, path: str, *_: str) -> Returned:
    _migrated(block, path)
    return Returned()


@library_function("TYPE PROJECT")
def checkpoint_delete(block: Block, kind: str, project: str, *_: str) -> Returned:
    required(type=kind, project=project)
    if not (paths := list(_saved(block, kind, project))):
        raise _none_found(kind, project)
    for path in paths:
        block.call.files.remove(path)
    return line(printable(f"Deleted checkpoints for: {kind}/{project}"))


@library_function("FILE")
def validate_checkpoint(block: Block, path: str, *_: str) -> Returned:
    fields = read_document(block, path).fields
    for name in schema.REQUIRED:
        if fields.get(name) is None:
            raise UsageError(f"Missing required field: {name}", hint=f"add it to {path}")
    return Returned()


def _update(block: Block, path: str, document: Document, changes: dict[tuple[str, ...], Any]) -> Returned:
    try:
        for steps, value in (changes | {("updated_at",): timestamp(block.call.now)}).items():
            document.put(list(steps), value)
    except IndexError as error:
        raise UsageError(f"in {path}, {error}", hint="check the field's path") from None
    block.write(path, document.text.encode())
    return Returned()


@library_function("FILE .PATH [VALUE]")
def checkpoint_set_field(block: Block, path: str, field: str, value: str = "", *_: str) -> Returned:
    if not re.fullmatch(f"(?:{_STEP}){{1,50}}", field):
        raise UsageError(f"{field[:100]!r} is not a plain path", hint='write it like .a.b[0] or .a["b c"]')
    steps = tuple("".join(step) for step in re.findall(_STEP, field))
    return _update(block, path, read_document(block, path), {steps: value})


@library_function("FILE PHASE REASON")
def checkpoint_increment_replan(block: Block, path: str, phase: str, reason: str, *_: str) -> Returned:
    required(phase=phase, reason=reason)
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", phase):
        raise UsageError(f"the phase {phase[:50]!r} is not a number", hint="pass the phase's number")
    document = read_document(block, path)
    fields, key = document.fields, f"phase_{phase}"
    done = schema.as_count(section(fields, "replan_phase_counts").get(key), key)
    if done >= (limit := limit_of(counter_name("replan", phase), block.call.settings)):
        raise Refused(
            f"the limit on replans of phase {phase} is reached ({done} of {limit})",
            hint="stop, and let the user choose; max_replans in waypost.toml sets the limit",
        )
    history = fields.get("replan_history")
    number = float(phase) if "." in phase else int(phase)
    entry = {"phase": number, "timestamp": timestamp(block.call.now), "reason": reason}
    changes = {
        ("replanning_count",): schema.as_count(fields.get("replanning_count"), "replanning_count") + 1,
        ("last_replan_reason",): reason,
        ("replan_phase_counts", key): done + 1,
        ("replan_history",): [*(history if isinstance(history, list) else []), entry],
    }
    return _update(block, path, document, changes)


def _plan_then_and_now(block: Block, fields: schema.Fields) -> tuple[PlanFile | None, str]:
    """Describe the plan as saved and as it is now: by its mtime, and by its hash if one was saved."""
    path, saved_at = plan_in_state(fields), fields.get("plan_modification_time")
    if not path or saved_at in (None, "null"):
        return None, ""
    saved_digest, plan = fields.get("plan_sha256") or "", block.read(path)
    now = f"{int(plan.modified_at)} {saved_digest and _digest(plan)}" if plan else ""
    return PlanFile(path, f"{saved_at} {saved_digest}"), now


def _first_reason(block: Block, path: str) -> str | None:
    """The first reason why resuming is unsafe, worded as the library words it, since callers match on it."""
    fields, now = read_document(block, path).fields, block.call.now
    status, error = schema.status_of(fields), schema.last_error(fields)
    created_at = parse_time(fields["created_at"]) if fields.get("created_at") else now
    age_s, within_days = now - (created_at or 0), block.call.settings.resume_within_days
    plan, plan_now = _plan_then_and_now(block, fields)
    reasons = reasons_against(
        Workflow("", status="in_progress" if status == "in_progress" else "failed"),
        verdicts={WHOLE: "pass" if schema.tests_pass(fields) else "fail"},
        unresolved=[] if error is None else [LoggedError(id=1, workflow="", at=now, message=error)],
        idle_s=age_s - _GRACE_S,
        within_days=within_days,
        plan=plan,
        plan_sha256=plan_now,
    )
    unreadable = "" if created_at else ", since its created_at is not an ISO 8601 time"
    wording = {
        "tests": "Tests failing in last run",
        "errors": "Last run had errors",
        "status": f"Checkpoint status: {printable(status, 100)} (expected: in_progress)",
        "age": f"Checkpoint {age_s // 86_400:.0f} days old (max: {within_days:g} days){unreadable}",
        "plan": f"Plan file modified since checkpoint{'' if plan_now else ' (deleted)'}",
    }
    return next((wording[reason.condition] for reason in reasons), None)


@library_function("FILE")
def check_safe_resume_conditions(block: Block, path: str, *_: str) -> Returned:
    return Returned(status=0 if _first_reason(block, path) is None else 1)


@library_function("[FILE]")
def get_skip_reason(block: Block, path: str = "", *_: str) -> Returned:
    if not path:
        return line("Checkpoint file not provided")
    try:
        return line(_first_reason(block, path) or "All conditions met")
    except UsageError as error:
        return line(printable(str(error)))
