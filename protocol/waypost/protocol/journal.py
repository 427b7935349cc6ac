"""Workflows and their history, as callers see them.

A workflow is a head plus entries, which are grouped in spaces (variables are one space). Every change to
either is an event, so the state at any revision is the replay of the events up to it.
"""

from typing import Any, Literal

import msgspec

HEAD = "workflow"  # Changes in this space set fields of `Workflow`.
VARS = "var"
# The spaces that a briefing looks at are named here, so that asking whether one is in use loads no messages.
PHASES = "phase"  # A Phase under each name.
QUESTIONS = "question"  # A Question under the last part of its id. A restore leaves them alone.
ERRORS = "error"  # A LoggedError under each id, as text.
SERIALS = "serial"  # Left alone by a restore, so that an id never comes to mean another error.
COUNTERS = "counter"  # Whole numbers under `debug`, `replan[:PHASE]` and `tests[:PHASE]`.
TESTS = "tests"  # The last Verdict under a phase's name, or under WHOLE.
CHECKPOINTS = "checkpoint"  # A Checkpoint under `@REVISION`, so that a reused name overwrites nothing.
PLANS = "plan"  # The PlanFile that `resume` compares, under CURRENT.
NOTES = "note"  # A Note under each number. A restore leaves them alone.
# A workflow's newest Handoff under NEWEST. In the project's journal, those of finished workflows, by id.
HANDOFFS = "handoff"
PROJECT = "@project"  # The journal of what belongs to no workflow. No valid id starts with '@'.
# In the project's journal, a change in this space removes the workflow that is its key, so a replay does
# too. Its value is the number of events that went, which accounts for the gaps in `seq`.
PRUNED = "pruned"

Status = Literal["in_progress", "completed", "failed", "abandoned"]
Snapshot = dict[str, dict[str, Any]]  # Space, then key.


class Workflow(msgspec.Struct):
    """`closing` is true once it has reached its machine's last state. Times are seconds since the epoch."""

    id: str
    kind: str = ""
    owner: str = ""
    description: str = ""
    status: Status = "in_progress"
    state: str | None = None
    closing: bool = False
    revision: int = 0
    created_at: float = 0.0
    updated_at: float = 0.0
    stale: bool = False
    state_file: bool = False  # A drop-in copies its variables to a file, and so its hooks are called.
    checkout: str = ""  # Where it was started, relative to the root; empty for the main checkout.
    branch: str = ""  # The branch that was checked out there at the time.
    taken_in: str | None = None  # The checkout in which its owner took it over, if that is another one.
    parent: str | None = None  # The workflow that it is nested in.
    pin: str | None = None  # The pin under which its owner started it or took it over.
    holder: str | None = None  # The holder of its own run, or of the run that it was started in.
    was_forced: bool = False  # It was completed although something stood in the way.
    interrupted: bool = False  # Its run has died. Like `stale`, this is worked out when it is shown.
    conversation_ended: bool = False  # Its owner's host has said so. This too is worked out when it is shown.

    @property
    def held_in(self) -> str:
        """The checkout in which a request that names no workflow finds this one first."""
        return self.checkout if self.taken_in is None else self.taken_in


# The journal works these fields of `Workflow` out by itself. Each of the others is set by changes.
DERIVED_FIELDS = ("id", "revision", "created_at", "updated_at", "stale", "interrupted", "conversation_ended")


class Change(msgspec.Struct, omit_defaults=True):
    """For `append`, the value is the list of items that join the entry's list."""

    op: Literal["set", "unset", "append"]
    space: str
    key: str
    value: Any = None

    @property
    def sets_state(self) -> bool:
        return self.space == HEAD and self.key == "state"


class Event(msgspec.Struct):
    """One revision of one workflow. `seq` orders the events of the whole project."""

    seq: int
    workflow: str
    revision: int
    at: float
    owner: str
    action: str
    changes: list[Change]
    note: str = ""


def head_changes(**fields: Any) -> list[Change]:
    return [Change("set", HEAD, name, value) for name, value in fields.items()]


def head_updates(workflow: Workflow, fields: dict[str, Any]) -> list[Change]:
    """As `head_changes`, but only for the fields that have another value now."""
    return head_changes(**{name: new for name, new in fields.items() if getattr(workflow, name) != new})


def replay(snapshot: Snapshot, changes: list[Change]) -> None:
    for change in changes:
        entries = snapshot.setdefault(change.space, {})
        if change.op == "set":
            entries[change.key] = change.value
        elif change.op == "append":
            entries.setdefault(change.key, []).extend(change.value)
        else:
            entries.pop(change.key, None)
