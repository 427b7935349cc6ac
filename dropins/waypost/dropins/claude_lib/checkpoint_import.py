"""A checkpoint file as a workflow: its variables, state, phases, waves, counters, error and plan."""

import re
from typing import Any

from waypost.daemon.engine.call import Call
from waypost.daemon.features.checkpoint.handlers import plan_path
from waypost.daemon.features.error.handlers import new_error, resolve_changes, unresolved
from waypost.daemon.features.limit.rules import counter_name
from waypost.dropins.claude_lib.formats.checkpoint_file import plan_anywhere
from waypost.dropins.claude_lib.functions import schema
from waypost.dropins.claude_lib.functions.machine import phase_name, section
from waypost.dropins.claude_lib.position import machine_for, placement_changes
from waypost.dropins.claude_lib.view import description_changes
from waypost.protocol.bounds import as_name, check_name
from waypost.protocol.errors import TooLarge, UsageError
from waypost.protocol.formats.text import bare, parse_time
from waypost.protocol.journal import (
    CHECKPOINTS,
    COUNTERS,
    PHASES,
    PLANS,
    TESTS,
    VARS,
    Change,
    Status,
    Workflow,
    head_changes,
)
from waypost.protocol.messages.checkpoint import CURRENT, Checkpoint, PlanFile
from waypost.protocol.messages.claudeimport import CheckpointFile
from waypost.protocol.messages.error import LogError
from waypost.protocol.messages.limit import WHOLE, Verdict
from waypost.protocol.messages.phase import Phase, PhaseStatus

_VERSIONS = ("1.0", "1.1", "1.2", "1.3", "1.4", "2.0", "2.1")
_MAX_PHASES = 500
_STATUSES: dict[str, Status] = {
    "in_progress": "in_progress",
    "unknown": "in_progress",
    "complete": "completed",
    "completed": "completed",
    "abandoned": "abandoned",
}
_WAVE_STATUSES: dict[str, PhaseStatus] = {
    "completed": "done",
    "failed": "failed",
    "in_progress": "interrupted",
}


def _variables(fields: schema.Fields) -> dict[str, Any]:
    """Every field, under its own name. The top level wins, since that is where the libraries make changes."""
    state = section(fields, "workflow_state")
    merged = state | {name: value for name, value in fields.items() if value is not None or name not in state}
    merged["tests_passing"] = schema.tests_pass(fields)
    merged.pop("workflow_state", None)
    named = {name: value for name, value in merged.items() if re.fullmatch(r"[A-Za-z_]\w{0,127}", name, re.A)}
    others = {name: value for name, value in merged.items() if name not in named}
    return named | ({"other_fields": others} if others else {})


def _names(phases: Any) -> list[str]:
    names = [phase_name(phase) for phase in phases] if isinstance(phases, list) else []
    for name in names:
        check_name("phase name", name)
    return names


def _phases(fields: schema.Fields, at: float) -> list[Phase]:
    """The phases of each wave depend on the wave before it. Without waves, the phases run one by one."""
    execution = section(fields, "wave_execution")
    structure, results = section(execution, "wave_structure"), section(execution, "wave_results")
    numbers = sorted(structure, key=lambda number: schema.as_count(number, "a wave's number"))
    waves = [(_names(structure[number]), section(results, number)) for number in numbers]
    done = _names(fields.get("completed_phases"))
    total = schema.as_count(fields.get("total_phases"), "total_phases")
    placed = {name for names, _ in waves for name in names}
    if max(total, len(placed), len(done)) > _MAX_PHASES:
        raise TooLarge(f"it has more than {_MAX_PHASES} phases", hint="check total_phases")
    first = 0 if "0" in done or "0" in placed else 1
    # In a migrated checkpoint only the current phase is in a wave, so each other phase gets its own.
    rest = [
        name for name in dict.fromkeys([*done, *map(str, range(first, first + total))]) if name not in placed
    ]
    waves = (
        [([name], {}) for name in rest if name in done]
        + waves
        + [([name], {}) for name in rest if name not in done]
    )
    phases: dict[str, Phase] = {}
    before: list[str] = []
    for names, result in waves:
        new = [name for name in dict.fromkeys(names) if name not in phases]
        for name in new:
            status = "done" if name in done else _WAVE_STATUSES.get(bare(result.get("status")), "pending")
            phases[name] = Phase(name, before, status=status)
            if status == "done" and result.get("duration_ms"):
                took_s = schema.as_count(result["duration_ms"], "duration_ms") / 1000
                phases[name].started_at, phases[name].ended_at = at - took_s, at
        before = new or before
    return list(phases.values())


def _position(fields: schema.Fields, status: Status) -> tuple[list[Change], str | None]:
    version = schema.version_of(fields).replace("1.4", "1.3")
    saved = section(fields | schema.migration(fields, version), "state_machine")
    state = saved.get("current_state")
    if state == "complete" and status == "in_progress" and not section(fields, "state_machine"):
        state = "implement"  # The migration took phase 7 of a plan for state 7, which is `complete`.
    machine = machine_for(section(saved, "workflow_config").get("scope"), state)
    return (placement_changes(machine, str(state)), state) if machine else ([], None)


def _counters(fields: schema.Fields) -> list[Change]:
    counts = {"debug": fields.get("debug_iteration_count")} | {
        counter_name("replan", as_name(key.removeprefix("phase_"))): count
        for key, count in section(fields, "replan_phase_counts").items()
    }
    return [
        Change("set", COUNTERS, name, schema.as_count(count, name)) for name, count in counts.items() if count
    ]


def _plan(call: Call, file: CheckpointFile) -> PlanFile | None:
    """The libraries record only the plan's modification time. If it matches, the plan counts as unchanged."""
    if not (named := plan_anywhere(file.fields)):
        return None
    path = plan_path(call, named)
    saved_at, digest = file.fields.get("plan_modification_time"), file.fields.get("plan_sha256")
    if saved_at in (None, "null"):
        return PlanFile(path, file.plan_sha256) if file.plan_sha256 else None
    is_unchanged = file.plan_sha256 and str(saved_at) == str(file.plan_modified_at)
    return PlanFile(path, bare(digest or (file.plan_sha256 if is_unchanged else "changed")))


def _saved_at(call: Call, file: CheckpointFile) -> float:
    stated = file.fields.get("created_at") or file.fields.get("timestamp")
    at = parse_time(stated) if stated else file.modified_at
    if at is None:
        raise UsageError(
            f"created_at is not an ISO 8601 time: {bare(stated)[:50]}",
            hint="write it like 2025-12-01T09:00:00Z",
        )
    return min(max(at, 0), call.now)


def checkpoint_changes(call: Call, workflow: Workflow, file: CheckpointFile) -> list[Change]:
    """The changes that give the workflow what the checkpoint holds. Raises UsageError."""
    fields = file.fields
    if (version := schema.version_of(fields)) not in _VERSIONS:
        raise UsageError(f"its schema version is {version[:20]}", hint="Waypost reads 1.0 to 2.1")
    at, plan = _saved_at(call, file), _plan(call, file)
    status = _STATUSES.get(schema.status_of(fields), "failed")
    changes, state = _position(fields, status)
    changes += head_changes(status=status) + description_changes(
        bare(fields.get("workflow_description") or "")
    )
    if not workflow.revision:
        changes += head_changes(kind=as_name(bare(fields.get("workflow_type") or "build")))
    changes += [Change("set", VARS, name, value) for name, value in _variables(fields).items()]
    changes += [Change("set", PHASES, phase.name, phase) for phase in _phases(fields, at)]
    changes += _counters(fields)
    changes += resolve_changes(
        unresolved(call, workflow), now=call.now, recovered=False, note="imported again"
    )
    if (message := schema.last_error(fields)) is not None:
        logged, error = new_error(call, workflow, LogError(message=message, source="checkpoint"))
        error.at, error.state = at, state
        changes += logged
    if plan:
        changes.append(Change("set", PLANS, CURRENT, plan))
    tests: Verdict = "pass" if schema.tests_pass(fields) else "fail"
    revision = workflow.revision + 1
    return [
        *changes,
        Change("set", TESTS, WHOLE, tests),
        Change("set", CHECKPOINTS, f"@{revision}", Checkpoint("imported", revision, at, state, tests, plan)),
    ]
