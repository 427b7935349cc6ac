"""The checks that an imported event must pass before it is added to the journal."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import fields

from waypost.daemon.features.machine.rules import checked
from waypost.daemon.features.phase.rules import check_acyclic
from waypost.protocol.bounds import Whole, check_key, check_label, check_name, check_value
from waypost.protocol.errors import UsageError
from waypost.protocol.journal import (
    CHECKPOINTS,
    COUNTERS,
    DERIVED_FIELDS,
    ERRORS,
    HANDOFFS,
    HEAD,
    NOTES,
    PHASES,
    PLANS,
    PROJECT,
    PRUNED,
    QUESTIONS,
    SERIALS,
    TESTS,
    VARS,
    Change,
    Event,
    Workflow,
)
from waypost.protocol.messages.check import CHECKS, CheckRun
from waypost.protocol.messages.checkpoint import Checkpoint, PlanFile
from waypost.protocol.messages.ending import ENDINGS, Ending
from waypost.protocol.messages.error import LINKS, LoggedError
from waypost.protocol.messages.limit import Verdict
from waypost.protocol.messages.lock import LOCKS, Lock
from waypost.protocol.messages.machine import (
    AHEAD,
    FORCED,
    KEEP_GOING,
    MACHINE,
    MAX_PARALLEL,
    POLICY,
    REQUIRES,
    SETUP,
    Machine,
    Parallelism,
    Policy,
)
from waypost.protocol.messages.next import STOPS, Stops
from waypost.protocol.messages.note import Handoff, Note, check_handoff
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.question import Question
from waypost.protocol.messages.step import STEPS, StepRun
from waypost.protocol.messages.transfer import SOURCES

_LAST_TIME = 2**35
_HEAD = {each.name: each.type for each in fields(Workflow) if each.name not in DERIVED_FIELDS}
_SETUP: dict[str, Any] = {
    MACHINE: Machine,
    POLICY: Policy,
    REQUIRES: list[str],
    FORCED: list[str],
    AHEAD: list[str],
    MAX_PARALLEL: Parallelism,
    KEEP_GOING: bool,
}
SHAPES: dict[str, Any] = {
    CHECKPOINTS: Checkpoint,
    CHECKS: CheckRun,
    PLANS: PlanFile,
    ERRORS: LoggedError,
    COUNTERS: Whole,
    TESTS: Verdict,
    NOTES: Note,
    HANDOFFS: Handoff,
    STOPS: Stops,
    PHASES: Phase,
    QUESTIONS: Question,
    LOCKS: Lock,
    ENDINGS: Ending,
    STEPS: StepRun,
    SOURCES: str,
    SERIALS: Whole,
    LINKS: Whole,
}


def _check_head(event: Event, change: Change) -> None:
    if change.op != "set" or change.key not in _HEAD or event.workflow == PROJECT:
        raise ValueError(f"it cannot change {change.key[:50]!r} of the head")
    value = msgspec.convert(change.value, _HEAD[change.key])
    if isinstance(value, str):
        check = check_name if change.key in ("kind", "state", "parent", "holder") else check_label
        check(change.key, value)


def _check_entry(event: Event, change: Change, shapes: Mapping[str, Any]) -> None:
    check_name("space", change.space)
    check_value(change.key, change.value)
    if change.space == VARS:
        check_key(change.key)
    elif change.space == PHASES:
        check_name("phase name", change.key)
    elif change.space == QUESTIONS:
        check_key(f"_{change.key}")  # It ends the question's id, which is printed in commands.
    check_label("key", change.key)
    shape = _SETUP.get(change.key) if change.space == SETUP else shapes.get(change.space)
    if change.space == PRUNED:
        raise ValueError("an import removes nothing")
    if change.op == "append" and (shape or not isinstance(change.value, list)):
        raise ValueError(f"it cannot append that to {change.key[:50]!r}")
    if shape and change.op == "set":
        entry = msgspec.convert(change.value, shape)
        if isinstance(entry, Phase) and entry.name != change.key:
            raise ValueError(f"the phase {change.key} has another name")
        if isinstance(entry, Checkpoint) and not 1 <= entry.revision <= event.revision:
            raise ValueError("its checkpoint is of a later revision")
        if (
            isinstance(entry, Checkpoint | LoggedError | Question | Note | Handoff)
            and not 0 <= entry.at < _LAST_TIME
        ):
            raise ValueError("a time in it is out of range")
        holding = entry.grant if isinstance(entry, Lock) else entry
        check_name("holder", getattr(holding, "holder", None) or None)  # It names a file.
        if isinstance(entry, Handoff):
            check_name("workflow id", entry.workflow)
            check_handoff(entry.text, entry.next)
        if isinstance(entry, Machine):
            checked(entry)


def check_event(event: Event, shapes: Mapping[str, Any]) -> None:
    """Raise UsageError unless an event is valid. `shapes` has the type of the entries in each space."""
    try:
        if event.workflow != PROJECT:
            check_name("workflow id", event.workflow)
        if not (0 <= event.at < _LAST_TIME and 1 <= event.revision < 2**62):
            raise ValueError("its time or its revision is out of range")
        check_label("owner", event.owner)
        check_name("action", event.action)
        for change in event.changes:
            if change.space == HEAD:
                _check_head(event, change)
            else:
                _check_entry(event, change, shapes)
    except (ValueError, UsageError) as error:
        raise UsageError(
            f"revision {event.revision} of {event.workflow[:128]!r} is not valid: {error}",
            hint="export it again",
        ) from None


def check_whole(workflow: Workflow, machine: Machine | None, phases: Mapping[str, Phase]) -> None:
    """Raise UsageError unless a workflow's state, machine and phases fit each other."""
    if machine is not None and workflow.state not in machine.transitions:
        raise UsageError(f"{workflow.id} is in a state that its machine lacks", hint="export it again")
    if any(name not in phases for phase in phases.values() for name in phase.after):
        raise UsageError(f"a phase of {workflow.id} follows one that it lacks", hint="export it again")
    check_acyclic(phases)


def is_same_event(exported: Event, stored: Event) -> bool:
    """Whether two events match. Their seqs and any change of owner are ignored, as an import alters those."""

    def content(event: Event) -> object:
        changes = [change for change in event.changes if (change.space, change.key) != (HEAD, "owner")]
        return event.at, event.owner, event.action, event.note, changes

    return content(exported) == content(stored)
