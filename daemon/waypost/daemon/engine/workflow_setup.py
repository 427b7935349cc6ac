"""Reading what was chosen for a workflow, which nearly every feature asks about."""

from waypost.daemon.engine.call import Call
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.machine import (
    FORCED,
    MACHINE,
    MAX_PARALLEL,
    POLICY,
    REQUIRES,
    SETUP,
    Machine,
    Policy,
)


def machine_of(call: Call, workflow: Workflow) -> Machine | None:
    machine: Machine | None = call.journal.entry(workflow.id, SETUP, MACHINE, Machine)
    return machine


def policy_of(call: Call, workflow: Workflow) -> Policy:
    policy: Policy = call.journal.entry(workflow.id, SETUP, POLICY, Policy, "resilient")
    return policy


def max_parallel_of(call: Call, workflow: Workflow) -> int:
    own: int | None = call.journal.entry(workflow.id, SETUP, MAX_PARALLEL, int)
    return own or call.settings.max_parallel_phases


def requirements_of(call: Call, workflow: Workflow) -> list[str]:
    names: list[str] = call.journal.entry(workflow.id, SETUP, REQUIRES, list[str], [])
    return names


def forced_past(call: Call, workflow: Workflow) -> list[str]:
    """The problems that `--force` overrode to end the workflow."""
    problems: list[str] = call.journal.entry(workflow.id, SETUP, FORCED, list[str], [])
    return problems
