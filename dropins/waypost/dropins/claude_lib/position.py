"""A workflow's place in its machine, and the variables in which the libraries keep it."""

from collections.abc import Callable, Sequence
from itertools import count, takewhile
from typing import Any

from msgspec.structs import replace

from waypost.daemon.engine.call import Call
from waypost.daemon.engine.workflow_setup import machine_of
from waypost.daemon.features.machine.handlers import entry_changes
from waypost.daemon.features.machine.rules import SCOPES, built_in
from waypost.protocol.journal import HEAD, VARS, Change, Workflow
from waypost.protocol.messages.machine import MACHINE, SETUP, Machine

DEFAULT_SCOPE = "full-implementation"
STATE = "CURRENT_STATE"
COMPLETED = "COMPLETED_STATES"
# The libraries' table, which has fewer moves than Waypost's built-in machine. Phase numbers follow its order.
TRANSITIONS = {
    "initialize": ["research", "implement"],
    "research": ["plan", "complete"],
    "plan": ["implement", "complete", "debug"],
    "implement": ["test", "complete"],
    "test": ["debug", "document", "complete"],
    "debug": ["test", "document", "complete"],
    "document": ["complete"],
    "complete": [],
}


def library_machine(scope: str) -> Machine:
    return replace(built_in(scope), transitions=TRANSITIONS)


def machine_for(scope: object, state: object) -> Machine | None:
    """The libraries' machine for this scope, or None if `state` is not one of its states."""
    if not isinstance(state, str) or state not in TRANSITIONS:
        return None
    return library_machine(scope if isinstance(scope, str) and scope in SCOPES else DEFAULT_SCOPE)


def placement_changes(machine: Machine, state: str) -> list[Change]:
    return [Change("set", SETUP, MACHINE, machine), *entry_changes(machine, state)]


def completed_in(variable: Callable[[str], Any]) -> list[str]:
    """List the states entered so far, each once, without the initial one."""
    total = str(variable(f"{COMPLETED}_COUNT"))
    states = (variable(f"COMPLETED_STATE_{index}") for index in takewhile(lambda i: str(i) != total, count()))
    return list(takewhile(lambda state: isinstance(state, str), states))


def position_variables(state: str, completed: Sequence[str]) -> dict[str, Any]:
    # The array is set too, so that sourcing the file after the library does not lose the history.
    return {
        STATE: state,
        f"{COMPLETED}_COUNT": str(len(completed)),
        **{f"COMPLETED_STATE_{index}": each for index, each in enumerate(completed)},
        COMPLETED: list(completed),
    }


def with_state_synced(call: Call, workflow: Workflow, changes: list[Change]) -> list[Change]:
    """Add what keeps the machine's state and CURRENT_STATE the same, whichever of them is changed."""
    changed = {(change.space, change.key): change.value for change in changes}

    def variable(name: str) -> Any:
        return changed[VARS, name] if (VARS, name) in changed else call.journal.entry(workflow.id, VARS, name)

    moved_to, named = changed.get((HEAD, "state")), changed.get((VARS, STATE))
    if moved_to and (VARS, STATE) not in changed:
        completed = completed_in(variable)
        if workflow.state is not None and moved_to not in completed:
            completed.append(moved_to)
        values = position_variables(moved_to, completed)
        return changes + [
            Change("set", VARS, *pair) for pair in values.items() if pair[1] != variable(pair[0])
        ]
    if isinstance(named, str) and named != workflow.state and not moved_to:
        machine = machine_of(call, workflow) or machine_for(variable("WORKFLOW_SCOPE"), named)
        if machine and named in machine.transitions:
            return changes + placement_changes(machine, named)
    return changes
