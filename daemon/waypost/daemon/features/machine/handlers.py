"""The handlers of the `machine.*` methods."""

from collections.abc import Mapping
from typing import Any

import msgspec

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.engine.workflow_setup import machine_of
from waypost.daemon.features.limit.handlers import spend
from waypost.daemon.features.machine.planned import phase_changes, phases_ahead
from waypost.daemon.features.machine.rules import can_replan, check_move, chosen
from waypost.protocol.errors import UsageError
from waypost.protocol.journal import PHASES, Change, Workflow, head_changes
from waypost.protocol.messages.machine import (
    DEBUG,
    MACHINE,
    MAX_PARALLEL,
    PLAN,
    REQUIRES,
    SETUP,
    Attach,
    Attached,
    Machine,
    Position,
    ReturnToPlan,
    ShowMachine,
    Transition,
)
from waypost.protocol.messages.phase import Phase


def machine_and_state(call: Call, workflow: Workflow) -> tuple[Machine, str]:
    machine = machine_of(call, workflow)
    if machine is None or workflow.state is None:
        raise UsageError(
            f"{workflow.id} has no state machine",
            hint="attach one: waypost machine attach --scope full-implementation",
        )
    return machine, workflow.state


def entry_changes(machine: Machine, state: str) -> list[Change]:
    # A scope's goal does not close the workflow: its work is done in that state, and the owner's next
    # `start` would end it half-way.
    return head_changes(state=state, closing=not machine.transitions[state])


def attach_changes(machine: Machine, setup: Mapping[str, Any], phases: Mapping[str, Phase]) -> list[Change]:
    """The changes that give a machine to a workflow which has this `setup` and these `phases` already."""
    changes = [Change("set", SETUP, MACHINE, machine), *entry_changes(machine, machine.initial)]
    if machine.requires:
        required = list(dict.fromkeys([*setup.get(REQUIRES, ()), *machine.requires]))
        changes.append(Change("set", SETUP, REQUIRES, required))
    if machine.max_parallel and MAX_PARALLEL not in setup:
        changes.append(Change("set", SETUP, MAX_PARALLEL, machine.max_parallel))
    return changes + phase_changes(machine, machine.initial, None, phases)


def _position(call: Call, workflow: Workflow, *, moved: bool) -> Position:
    machine, state = machine_and_state(call, workflow)
    return Position(workflow.id, workflow.revision, state, machine.transitions[state], moved)


@handles(Attach)
def attach(call: Call, request: Attach) -> Position:
    machine = chosen(request.scope, request.machine)
    workflow = call.find_unfinished(request)
    present = machine_of(call, workflow)
    if present is None:
        setup = call.journal.entries(workflow.id, SETUP)
        phases = call.journal.entries(workflow.id, PHASES, Phase)
        call.record(workflow, attach_changes(machine, setup, phases))
    # A workflow keeps the built-in machine of the release that started it, so the scope is what is compared.
    elif present != machine and (request.scope is None or request.scope != present.scope):
        raise UsageError(f"{workflow.id} has another machine already", hint="see `waypost machine show`")
    return _position(call, workflow, moved=present is None)


def _move_changes(call: Call, workflow: Workflow, machine: Machine, state: str) -> list[Change]:
    changes = entry_changes(machine, state)
    if ahead := phases_ahead(call, workflow, machine):
        changes += phase_changes(machine, state, ahead, call.journal.entries(workflow.id, PHASES, Phase))
    return changes


@handles(ReturnToPlan)
def return_to_plan(call: Call, request: ReturnToPlan) -> bool:
    workflow = call.find_unfinished(request)
    machine = machine_of(call, workflow)
    if not (machine and workflow.state and can_replan(machine, workflow.state)):
        return False
    call.record(workflow, _move_changes(call, workflow, machine, PLAN), request.reason, Transition.method)
    return True


@handles(Transition)
def transition(call: Call, request: Transition) -> Position:
    workflow = call.find_unfinished(request)
    machine, state = machine_and_state(call, workflow)
    if moved := state != request.state:
        check_move(machine, state, request.state)
        changes = _move_changes(call, workflow, machine, request.state)
        if request.state == DEBUG:
            changes.append(spend(call, workflow, DEBUG))
        note = request.reason
        if not machine.transitions[request.state]:
            from waypost.daemon.features.check.gate import admit_workflow  # Other moves do without it.

            command = f"transition {request.state}"
            forced, note = admit_workflow(
                call, workflow, request.contents, force=request.force, command=command, reason=note
            )
            changes += forced
        call.record(workflow, changes, note)
    return _position(call, workflow, moved=moved)


@handles(ShowMachine)
def show(call: Call, request: ShowMachine) -> Attached:
    workflow = call.find(request)
    machine, state = machine_and_state(call, workflow)
    entered = [
        change.value
        for event in call.journal.events(workflow.id)
        for change in event.changes
        if change.sets_state and change.value
    ]
    return Attached(**msgspec.structs.asdict(machine), workflow=workflow.id, state=state, entered=entered)
