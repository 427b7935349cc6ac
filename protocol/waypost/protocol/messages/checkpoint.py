"""Checkpoints: named revisions that a workflow can go back to, or be copied from."""

from typing import Any

import msgspec

from waypost.protocol.bounds import check_label, check_name
from waypost.protocol.errors import Refused, UsageError
from waypost.protocol.messages.error import LoggedError
from waypost.protocol.messages.limit import Escalation, Verdict
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.workflow import Started
from waypost.protocol.request import Targeted

CURRENT = "current"  # The key of a workflow's PlanFile.


class UnknownCheckpoint(UsageError):
    kind = "unknown_checkpoint"


class PlanOutside(Refused):
    """The caller has to read `details["path"]` itself, and ask again with `plan_sha256`."""

    kind = "plan_outside"
    needs_client = True


class PlanFile(msgspec.Struct):
    """The path is relative to the project's root, or absolute when it lies outside."""

    path: str
    sha256: str


class Checkpoint(msgspec.Struct):
    """A saved revision. `@REVISION` selects any checkpoint, and is the name of one that was given none."""

    name: str
    revision: int
    at: float
    state: str | None = None
    tests: Verdict | None = None
    plan: PlanFile | None = None


class Saved(Checkpoint):
    """The checkpoint that was saved. `escalation` is set when failing tests call for a replan."""

    escalation: Escalation | None = None


class SaveCheckpoint(Targeted[Saved]):
    """Save a checkpoint. A `plan` outside the project needs its `plan_sha256` from the caller."""

    method = "checkpoint.save"

    name: str | None = None
    tests: Verdict | None = None
    plan: str | None = None
    plan_sha256: str | None = None

    def check(self) -> None:
        check_name("checkpoint name", self.name)
        if self.plan is not None and (not self.plan or "\0" in self.plan):
            raise UsageError("the plan's path is empty or not valid", hint="check the path")
        check_label("plan's path", self.plan)


class Checkpoints(msgspec.Struct):
    workflow: str
    checkpoints: list[Checkpoint]


class ListCheckpoints(Targeted[Checkpoints]):
    """A workflow's saved checkpoints, oldest first. With `all`, also `state:NAME` and `phase:NAME`."""

    method = "checkpoint.list"
    read_only = True

    all: bool = False


class Contents(Checkpoint, kw_only=True):
    workflow: str
    vars: dict[str, Any]
    phases: list[Phase]
    errors: list[LoggedError]
    counters: dict[str, int]


class ShowCheckpoint(Targeted[Contents]):
    """What a checkpoint holds: the newest of that name, or the newest of all."""

    method = "checkpoint.show"
    read_only = True

    name: str | None = None


class Restored(msgspec.Struct):
    """`kept` has the counters that stayed above the checkpoint's; `revoked`, phases that lost a claim."""

    workflow: str
    revision: int
    checkpoint: Checkpoint
    kept: dict[str, int]
    revoked: list[str]


class RestoreCheckpoint(Targeted[Restored]):
    """Go back to a checkpoint, as a new revision. Counters go down only with `reset_limits`."""

    method = "checkpoint.restore"

    name: str | None = None
    reset_limits: bool = False


class ForkCheckpoint(Targeted[Started]):
    """Start a new workflow from a checkpoint, of a finished workflow too."""

    method = "checkpoint.fork"

    name: str | None = None
    id: str | None = None
    description: str | None = None
