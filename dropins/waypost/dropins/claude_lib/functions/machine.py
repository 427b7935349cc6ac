"""The functions of workflow-state-machine.sh. Those that change the block's variables print assignments."""

import re
from collections.abc import Callable
from typing import Any

from waypost.daemon.engine.call import check_unfinished
from waypost.daemon.engine.workflow_setup import machine_of, requirements_of
from waypost.daemon.features.machine.handlers import transition
from waypost.dropins.claude_lib import view
from waypost.dropins.claude_lib.formats.state_file import assignments
from waypost.dropins.claude_lib.functions.block import Block, library_function, required
from waypost.dropins.claude_lib.functions.documents import json_value, read_document
from waypost.dropins.claude_lib.functions.state import load_workflow, state_file_workflow
from waypost.dropins.claude_lib.position import (
    STATE,
    TRANSITIONS,
    completed_in,
    library_machine,
    machine_for,
    placement_changes,
    position_variables,
)
from waypost.protocol.bounds import MAX_LABEL_CHARS
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import bare, indented_json, printable
from waypost.protocol.journal import VARS, Change, Workflow
from waypost.protocol.messages.claudelib import Returned
from waypost.protocol.messages.limit import LimitReached
from waypost.protocol.messages.machine import ForbiddenTransition, Machine, Transition

_INITIAL = next(iter(TRANSITIONS))


def _workflow(block: Block) -> Workflow | None:
    workflow_id = block.variable("WORKFLOW_ID")
    return state_file_workflow(block) or (load_workflow(block, workflow_id) if workflow_id else None)


def _variables(block: Block, workflow: Workflow) -> Callable[[str], Any]:
    return lambda name: block.call.journal.entry(workflow.id, VARS, name)


def _machine_variables(machine: Machine, state: str, completed: list[str]) -> dict[str, Any]:
    scope = {"WORKFLOW_SCOPE": machine.scope, "TERMINAL_STATE": machine.goal} if machine.scope else {}
    return scope | position_variables(state, completed)


def _position(block: Block, workflow: Workflow) -> dict[str, Any]:
    machine, variable = machine_of(block.call, workflow), _variables(block, workflow)
    if machine is None:
        return {}
    return _machine_variables(machine, bare(variable(STATE) or workflow.state), completed_in(variable))


def _place(block: Block, machine: Machine, values: dict[str, Any], description: str) -> None:
    """Store the machine and its state in the block's workflow, if it has one."""
    if workflow := _workflow(block):
        changes = placement_changes(machine, values[STATE]) + view.description_changes(description)
        changes += [Change("set", VARS, *pair) for pair in values.items()]
        block.call.record(check_unfinished(workflow), changes)


def _complexity(text: str) -> int:
    """A complexity from 1 to 4. A larger number is read as a score out of 100."""
    if not (found := re.fullmatch(r"([0-9]{1,18})(\.[0-9]*)?", text)):
        return 2
    score = int(found[1])
    return score if 1 <= score <= 4 else 1 + sum(score >= step for step in (30, 50, 70))


@library_function("DESCRIPTION COMMAND SCOPE COMPLEXITY TOPICS_JSON")
def sm_init(
    block: Block, description: str, command: str, scope: str, complexity: str, topics: str, *_: str
) -> Returned:
    required(scope=scope, complexity=complexity, topics_json=topics)
    machine = library_machine(scope)
    if not isinstance(json_value(topics, "TOPICS_JSON"), list):
        raise UsageError("TOPICS_JSON is not a JSON array", hint="for no topics, pass '[]'")
    values = _machine_variables(machine, machine.initial, []) | {
        "RESEARCH_COMPLEXITY": str(_complexity(complexity)),
        "RESEARCH_TOPICS_JSON": topics,
        "WORKFLOW_DESCRIPTION": description,
    }
    _place(block, machine, values, description)
    return Returned(
        assignments(values | {"COMMAND_NAME": command}),
        f"State machine initialized: scope={scope}, terminal={machine.goal}\n",
    )


def _move(block: Block, workflow: Workflow, target: str, reason: str) -> bool:
    call, variable = block.call, _variables(block, workflow)
    if (named := variable(STATE)) and named != workflow.state:
        raise ForbiddenTransition(
            f"{STATE} has been set to {printable(bare(named), 100)}, which is not a state of the machine",
            hint="begin again with sm_init",
        )
    if workflow.state == target:
        return False
    if workflow.state is None:
        call.record(check_unfinished(workflow), view.variable_changes({STATE: _INITIAL}))
    # Upstream's commands go to `complete` with failing tests too, and cannot pass --force. They declare no
    # requirements, so a workflow that has some was given them on purpose.
    force = not requirements_of(call, workflow)
    return transition(
        call, Transition(workflow=workflow.id, state=target, reason=reason[:MAX_LABEL_CHARS], force=force)
    ).moved


@library_function("STATE [REASON]")
def sm_transition(block: Block, target: str, reason: str = "", *_: str) -> Returned:
    workflow = _workflow(block)
    try:
        if workflow is None:
            raise ForbiddenTransition(
                "neither STATE_FILE nor WORKFLOW_ID names a workflow", hint="call load_workflow_state first"
            )
        moved = _move(block, workflow, target, reason)
    except (ForbiddenTransition, LimitReached) as error:
        from waypost.dropins.claude_lib.functions.errors import refuse

        state = workflow.state if workflow else None
        problem = UsageError(f"Invalid transition: {error}", hint=error.hint)
        return refuse(block, problem, {"current_state": state, "target_state": target})
    said = f"State transition: {target}" if moved else f"Already in state '{target}' (idempotent)"
    return Returned(assignments(_position(block, block.call.named(workflow.id))), said + "\n")


@library_function("")
def sm_refresh(block: Block, *_: str) -> Returned:
    """Print the position's variables. The functions that only report the position call this first."""
    workflow = _workflow(block)
    return Returned(assignments(_position(block, workflow)) if workflow else "")


def saved_machine(
    state: str, completed: list[str], scope: str, description: str, command: str
) -> dict[str, Any]:
    return {
        "current_state": state,
        "completed_states": completed,
        "transition_table": {source: ",".join(targets) for source, targets in TRANSITIONS.items()},
        "workflow_config": {"scope": scope, "description": description, "command": command},
    }


def phase_name(phase: object) -> str:
    """A phase's name, which is the same for 2, 2.0 and "2"."""
    return bare(phase).strip().removesuffix(".0")


def from_phases(fields: dict[str, Any]) -> tuple[str, list[str]]:
    """The state and the completed states of a checkpoint that has only phase numbers."""
    states = {str(number): state for number, state in enumerate(TRANSITIONS)}
    done = fields.get("completed_phases")
    completed = [states.get(phase_name(phase), _INITIAL) for phase in done] if isinstance(done, list) else []
    return states.get(phase_name(fields.get("current_phase")), _INITIAL), completed


def section(document: dict[str, Any], name: str) -> dict[str, Any]:
    found = document.get(name)
    return found if isinstance(found, dict) else {}


@library_function("FILE STATE SCOPE DESCRIPTION COMMAND [COMPLETED...]")
def sm_save(
    block: Block, path: str, state: str, scope: str, description: str, command: str, *done: str
) -> Returned:
    required(file=path)
    block.write(path, indented_json(saved_machine(state, list(done), scope, description, command)).encode())
    return Returned(stderr=f"State machine saved: {printable(path)}\n")


@library_function("FILE")
def sm_load(block: Block, path: str, *_: str) -> Returned:
    document = read_document(block, path).fields
    saved = section(document, "state_machine") or document
    config = section(saved, "workflow_config")
    if "current_state" in saved:
        state, done = saved["current_state"], saved.get("completed_states")
        completed = [bare(each) for each in done] if isinstance(done, list) else []
    else:
        state, completed = from_phases(document | section(document, "workflow_state"))
    machine = machine_for(config.get("scope"), state)
    if machine is None:
        raise UsageError(
            f"{path} names an unknown state: {bare(state)[:100]}",
            hint=f"make it one of {', '.join(TRANSITIONS)}",
        )
    description = bare(config.get("description") or "")
    values = _machine_variables(machine, state, completed) | {"WORKFLOW_DESCRIPTION": description}
    _place(block, machine, values, description)
    return Returned(
        assignments(values | {"COMMAND_NAME": bare(config.get("command") or "")}),
        f"State machine loaded: current={state}, scope={machine.scope}\n",
    )
