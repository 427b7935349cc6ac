"""Phases, the waves that they form, and the claims on them."""

from collections.abc import Iterable, Mapping
from typing import Literal, Self

import msgspec

from waypost.protocol.bounds import LeaseSeconds, Seconds, check_label, check_name
from waypost.protocol.errors import Conflict, Refused, UsageError
from waypost.protocol.formats.credentials import mask_values
from waypost.protocol.formats.text import did_you_mean
from waypost.protocol.messages.note import check_text
from waypost.protocol.request import Digests, Targeted

PhaseStatus = Literal["pending", "ready", "claimed", "running", "interrupted", "done", "failed", "skipped"]


class UnknownPhase(UsageError):
    kind = "unknown_phase"


def unknown_phase(name: str, known: Iterable[str]) -> UnknownPhase:
    return UnknownPhase(
        f"there is no phase {name[:128]!r}",
        hint=f"{did_you_mean(name, known)}see `waypost phase list`, or add it first with `waypost phase add`",
    )


class PhaseTaken(Conflict):
    kind = "phase_taken"


class NothingToClaim(Refused):
    """`details["reason"]` is finished, full, waiting or blocked."""

    kind = "nothing_to_claim"


class Phase(msgspec.Struct):
    """`wave`, `ready`, and `interrupted` for a lease that ran out are worked out anew on each reading.

    `token` is the revision of the claim, which tells apart callers that share an owner.
    """

    name: str
    after: list[str] = []
    description: str = ""
    status: PhaseStatus = "pending"
    wave: int = 0
    attempts: int = 0
    owner: str | None = None
    token: int | None = None
    started_at: float | None = None
    expires_at: float | None = None
    ended_at: float | None = None
    error: str = ""
    checkout: str = ""  # Where its last claimant worked, named as in `Workflow`.
    branch: str = ""
    requires: list[str] = []  # The checks that have to pass before it is done.
    forced: list[str] = []  # The problems that were overridden to mark it as done.


class AddPhase(Targeted[Phase]):
    """Add a phase that follows others. Adding it again changes `after`, unless it has begun.

    It also adds to the checks that the phase `requires`.
    """

    method = "phase.add"

    name: str
    after: list[str] = []
    description: str = ""
    requires: list[str] = []

    def check(self) -> None:
        check_name("check name", *self.requires)
        check_name("phase name", self.name, *self.after)
        check_label("description", self.description)


class ClaimPhase(Targeted[Phase]):
    """Hand the next ready phase to this caller alone, for `ttl_s`."""

    method = "phase.claim"

    ttl_s: LeaseSeconds | None = None
    wait_s: Seconds = 0.0


class StartPhase(Targeted[Phase]):
    """Begin a phase that the caller has claimed, or take a ready or failed one by name."""

    method = "phase.start"

    name: str
    token: int | None = None
    ttl_s: LeaseSeconds | None = None


class RenewPhase(Targeted[Phase]):
    """Extend the lease on a phase."""

    method = "phase.renew"

    name: str
    token: int | None = None
    ttl_s: LeaseSeconds | None = None


class CompletePhase(Targeted[Phase]):
    """Mark a claimed phase as done. The errors of its failed attempts count as recovered.

    It is refused while its tests fail or a check that it requires has not passed, unless `force`.
    """

    method = "phase.done"

    name: str
    token: int | None = None
    force: bool = False
    contents: Digests = {}
    note: str | None = None

    def check(self) -> None:
        check_text("note", self.note)


class FailPhase(Targeted[Phase]):
    """Mark a claimed phase as failed, and log the error."""

    method = "phase.fail"

    name: str
    token: int | None = None
    error: str = ""
    note: str | None = None

    def check(self) -> None:
        check_text("note", self.note)

    def as_sent_from(self, env: Mapping[str, str]) -> Self:
        return msgspec.structs.replace(self, error=mask_values(self.error, env))


class ReleasePhase(Targeted[Phase]):
    """Let a claimed, failed or skipped phase be claimed again."""

    method = "phase.release"

    name: str


class ReopenPhase(Targeted[Phase]):
    """Let a done or skipped phase be claimed again. Those that follow it and are done stay done."""

    method = "phase.reopen"

    name: str
    reason: str = ""

    def check(self) -> None:
        check_label("reason", self.reason)


class RemovePhase(Targeted[Phase]):
    """Remove a phase that was never begun, and return it. Its followers then follow what it followed."""

    method = "phase.remove"

    name: str


class ShowPhase(Targeted[Phase]):
    """One phase."""

    method = "phase.show"
    read_only = True

    name: str


class SkipPhase(Targeted[Phase]):
    """Go on without a phase: those that follow it no longer wait for it."""

    method = "phase.skip"

    name: str
    reason: str = ""

    def check(self) -> None:
        check_label("reason", self.reason)


class Phases(msgspec.Struct):
    workflow: str
    now: float
    phases: list[Phase]


class ListPhases(Targeted[Phases]):
    """The phases, wave by wave."""

    method = "phase.list"
    read_only = True


class Wave(msgspec.Struct):
    """`duration_s` runs from the first start to the last end, or to now while a phase is under way."""

    number: int
    phases: list[str]
    status: Literal["pending", "in_progress", "completed", "partial", "failed"]
    duration_s: float | None


class Summary(msgspec.Struct):
    workflow: str
    waves: list[Wave]
    total: int
    successful: list[str]
    failed: dict[str, str]
    interrupted: list[str]
    blocked: list[str]
    can_continue: bool
    requires_retry: bool


class Summarize(Targeted[Summary]):
    """Each wave's result, and the partial-failure report."""

    method = "phase.summary"
    read_only = True
