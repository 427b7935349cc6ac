"""Cached steps. The engine decides and records; the caller runs the command."""

from typing import Annotated, Literal

import msgspec

from waypost.protocol.bounds import Seconds, check_label, check_name
from waypost.protocol.errors import Refused, UsageError
from waypost.protocol.request import R, Request

STEPS = "step"  # In the project's journal: a StepRun under each name, or in a worktree NAME@CHECKOUT.
DEFAULT_COOLDOWN_S = 60.0
Status = Literal["running", "succeeded", "failed", "interrupted"]
# Standard input with nothing in it: `empty` has ended or is a terminal, and `idle` is a pipe that is open.
NoInput = Literal["empty", "idle"]
UtcOffset = Annotated[int, msgspec.Meta(gt=-86_400, lt=86_400)]


class CoolingDown(Refused):
    kind = "cooling_down"


class UnknownStep(UsageError):
    kind = "unknown_step"


class StepRun(msgspec.Struct, omit_defaults=True):
    """A step's latest run. Its `key` is empty if the inputs changed while it ran.

    `outputs` are relative to the checkout, and are kept only while it runs.
    """

    key: str
    status: Status
    holder: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    exit_code: int | None = None
    state_file: str | None = None
    outputs: list[str] = []


class Verdict(msgspec.Struct, omit_defaults=True):
    """`skip`, `run`, or `wait` until `holder` has finished and ask again.

    A skip names the `run` that it stands for, by its holder. Another tool's run is named by its key.
    """

    action: Literal["skip", "run", "wait"]
    holder: str | None = None
    warning: str | None = None
    run: str | None = None


class Checked(msgspec.Struct, omit_defaults=True):
    up_to_date: bool
    stdout: str = ""


class StepRuns(msgspec.Struct):
    steps: dict[str, StepRun]
    now: float


class _Named(Request[R]):
    name: str

    def check(self) -> None:
        check_name("step name", self.name)


class Check(_Named[Checked], kw_only=True):
    """Whether a step is known to be up to date. False also when that is too much work for the daemon.

    `stdin` is None when there may be data in it. `mixed_output` says that the caller's standard output is a
    terminal or shared with standard error, and `quiet` that the caller does not need it replayed.
    """

    method = "step.check"
    read_only = True
    internal = True

    inputs: Annotated[list[str], msgspec.Meta(min_length=1)]
    command: list[str]
    outputs: list[str] = []
    cwd: str = "."
    state_file: str | None = None
    stdin: NoInput | None = None
    mixed_output: bool = False
    quiet: bool = False


class Begin(_Named[Verdict], kw_only=True):
    """Decide on a step with this key; on `run`, it is the holder's until `step.end` or the holder's death.

    `waited_for` names the holder whose outcome the caller is to share, and `stale` a run that the caller
    has found it cannot reuse. A step waits for any other that writes its `outputs`, unless it runs `within`
    that one's holder. Times in a `state_file` that name no zone have `utc_offset_s`.
    """

    method = "step.begin"

    key: str
    holder: str
    cooldown_s: Seconds = DEFAULT_COOLDOWN_S
    force: bool = False
    outputs_missing: bool = False
    stale: str | None = None
    outputs: list[str] = []
    within: list[str] = []
    waited_for: str | None = None
    state_file: str | None = None
    utc_offset_s: UtcOffset = 0

    def check(self) -> None:
        super().check()
        check_name("holder", self.holder)
        check_label("key", self.key)
        if not self.key:
            raise UsageError("the key is empty", hint="pass a hash of what the step depends on")


class End(_Named[StepRun], kw_only=True):
    """Record how the holder's run ended. A run that was `interrupted` has no cooldown."""

    method = "step.end"

    holder: str
    exit_code: int
    interrupted: bool = False
    inputs_changed: bool = False
    utc_offset_s: UtcOffset = 0


class List(Request[StepRuns]):
    """Each step's latest run in the caller's checkout, or `everywhere`: a worktree's as NAME@CHECKOUT."""

    method = "step.list"
    read_only = True

    everywhere: bool = False


class Forget(_Named[StepRun]):
    """Drop a step's record, so that its next call runs."""

    method = "step.forget"
