"""The phases that a machine brings with it, each of which is added when its state is first entered."""

from collections.abc import Mapping

from waypost.daemon.engine.call import Call
from waypost.daemon.features.machine.rules import phases_on_entry
from waypost.daemon.features.phase.rules import FINISHED
from waypost.protocol.journal import PHASES, Change, Workflow
from waypost.protocol.messages.machine import AHEAD, SETUP, Machine
from waypost.protocol.messages.phase import Phase


def phases_ahead(call: Call, workflow: Workflow, machine: Machine) -> list[str]:
    names = call.journal.entry(workflow.id, SETUP, AHEAD, list[str], []) if machine.phases else []
    return [name for name in names if name in machine.phases]  # An imported list may name unknown phases.


def phase_changes(
    machine: Machine, state: str, ahead: list[str] | None, present: Mapping[str, Phase]
) -> list[Change]:
    """The changes that add the phases of a state. One that was added by hand only gains the requirements.

    `ahead` is None for a machine that is only now being attached.
    """
    due, later = phases_on_entry(machine, state, list(machine.phases) if ahead is None else ahead)
    changes = [] if later == (ahead or []) else [Change("set", SETUP, AHEAD, later)]
    known = {*present, *due}  # A phase that one follows may have been removed.
    for name in due:
        planned = machine.phases[name]
        after = [each for each in dict.fromkeys(planned.after) if each in known]
        phase = present.get(name) or Phase(name, after, planned.description)
        if phase.status not in FINISHED:
            phase.requires = list(dict.fromkeys([*phase.requires, *planned.requires]))
            changes.append(Change("set", PHASES, name, phase))
    return changes
