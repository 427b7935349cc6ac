"""The fields of a checkpoint file, version by version."""

import re
from typing import Any

from waypost.dropins.claude_lib.functions.machine import from_phases, saved_machine, section
from waypost.dropins.claude_lib.position import DEFAULT_SCOPE
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import bare

Fields = dict[str, Any]
NEWEST = "2.1"
REQUIRED = ("checkpoint_id", "workflow_type", "project_name", "created_at", "status")
_NO_ERROR = {"last_error": None, "retry_count": 0, "failed_state": None}

# What each version adds, with the defaults.
_ADDED: dict[str, Fields] = {
    "1.0": {
        "workflow_description": "",
        "status": "in_progress",
        "current_phase": 0,
        "total_phases": 0,
        "completed_phases": [],
        "last_error": None,
    },
    "1.1": {
        "replanning_count": 0,
        "last_replan_reason": None,
        "replan_phase_counts": {},
        "replan_history": [],
    },
    "1.2": {"debug_report_path": None, "user_last_choice": None, "debug_iteration_count": 0},
    "1.3": {
        **dict.fromkeys(("topic_directory", "topic_number", "template_source", "template_variables")),
        "context_preservation": {
            "pruning_log": [],
            "artifact_metadata_cache": {},
            "subagent_output_references": [],
        },
        "spec_maintenance": {
            "parent_plan_path": None,
            "grandparent_plan_path": None,
            "spec_updater_invocations": [],
            "checkbox_propagation_log": [],
        },
    },
    "2.0": {"state_machine": None, "phase_data": {}, "supervisor_state": {}, "error_state": _NO_ERROR},
    NEWEST: {},
}
_SCOPE_GUESSES = (
    ("research-only", r"\Aresearch(?!.*(?:plan|implement))"),
    ("research-and-plan", r"\A(?>.*?(?:research|analyze))(?>.*?(?:to|and|for) ).*plan"),
    ("debug-only", r"fix|debug|troubleshoot"),
)


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _metadata(fields: Fields) -> Fields:
    return {name: fields.get(name) for name in ("checkpoint_id", "project_name", "created_at", "updated_at")}


def new_checkpoint(checkpoint_id: str, kind: str, project: str, state: Fields, now: str) -> Fields:
    head = {
        "schema_version": NEWEST,
        "checkpoint_id": checkpoint_id,
        "workflow_type": kind,
        "project_name": project,
        "created_at": now,
        "updated_at": now,
    }
    defaults = {name: value for added in _ADDED.values() for name, value in added.items()}
    copied = {
        name: _first(state.get(name), value) for name, value in (defaults | {"tests_passing": True}).items()
    }
    return (
        head | copied | {"workflow_state": state, "metadata": _metadata(head), "plan_modification_time": None}
    )


def version_of(fields: Fields) -> str:
    version = bare(fields.get("schema_version") or fields.get("version") or "1.0").strip()
    return version if "." in version else f"{version}.0"


def _machine(fields: Fields) -> Fields:
    description = bare(fields.get("workflow_description") or "")
    guesses = (scope for scope, clue in _SCOPE_GUESSES if re.search(clue, description.lower(), re.DOTALL))
    command = bare(fields.get("workflow_type") or "unknown")
    return saved_machine(*from_phases(fields), next(guesses, DEFAULT_SCOPE), description, command)


def migration(fields: Fields, version: str) -> Fields:
    """The fields to set to make a checkpoint of that version the newest. An unknown version has none."""
    if version == NEWEST or version not in _ADDED:
        return {}
    state = section(fields, "workflow_state")
    new: Fields = {}
    for later in (each for each in _ADDED if each > version):
        new |= {
            name: _first(state.get(name) if later == "1.3" else None, default)
            for name, default in _ADDED[later].items()
            if fields.get(name) is None
        }
    machine = section(fields, "state_machine")
    if version < "2.0":
        machine = machine or _machine(fields)
        new["metadata"] = _metadata(fields) | section(fields, "metadata")
        if "error_state" in new:
            new["error_state"] = _NO_ERROR | {"last_error": fields.get("last_error")}
    classification: Fields = {
        "workflow_type": section(machine, "workflow_config").get("scope") or DEFAULT_SCOPE,
        "research_complexity": 2,
        "research_topics": [],
        "confidence": 0,
        "reasoning": "Migrated from v2.0: these are defaults, not a classification",
        "classified_at": None,
    }
    machine = machine | {"classification": machine.get("classification") or classification}
    return new | {"schema_version": NEWEST, "state_machine": machine}


def tests_pass(fields: Fields) -> bool:
    """Whether the checkpoint says that the tests pass.

    The libraries saved `false` as `true` at the top level, and kept the real value in `workflow_state`.
    A top-level value that is text comes from a later checkpoint_set_field, so it wins.
    """
    stated = fields.get("tests_passing")
    if stated is None or stated is True:
        stated = section(fields, "workflow_state").get("tests_passing")
    return stated is None or bare(stated).strip().lower() == "true"


def last_error(fields: Fields) -> str | None:
    error = fields.get("last_error")
    return None if error is None or error is False or error == "null" else bare(error)


def status_of(fields: Fields) -> str:
    return bare(fields.get("status") or "unknown").strip().lower()


def as_count(value: Any, name: str) -> int:
    """Read a count, which checkpoint_set_field may have stored as text."""
    if not re.fullmatch(r"[0-9]{1,15}(\.0)?", text := bare(value or 0).strip()):
        raise UsageError(f"{name} is not a whole number: {text[:50]}", hint="correct it in the checkpoint")
    return int(float(text))
