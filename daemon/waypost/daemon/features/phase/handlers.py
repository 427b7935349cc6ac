"""The methods that add, claim, end and show phases."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from waypost.daemon.engine.call import Call, NotYet, handles
from waypost.daemon.engine.workflow_setup import max_parallel_of, policy_of
from waypost.daemon.features.error.handlers import failure_report, new_error, resolve_changes, unresolved
from waypost.daemon.features.note.records import newest_notes, note_changes
from waypost.daemon.features.phase import rules
from waypost.daemon.features.phase.rules import FINISHED, HELD
from waypost.daemon.features.proof.missing import admit_phase, forced_note
from waypost.daemon.features.question.records import fatal_error_changes
from waypost.protocol.errors import Refused, UsageError
from waypost.protocol.formats.text import some
from waypost.protocol.journal import PHASES, TESTS, Change, Workflow
from waypost.protocol.messages.phase import (
    AddPhase,
    ClaimPhase,
    CompletePhase,
    FailPhase,
    ListPhases,
    NothingToClaim,
    Phase,
    Phases,
    PhaseStatus,
    ReleasePhase,
    RemovePhase,
    RenewPhase,
    ReopenPhase,
    ShowPhase,
    SkipPhase,
    StartPhase,
    Summarize,
    Summary,
    unknown_phase,
)

_SOURCE = "phase"
_ERROR_CHARS = 400


def phases_of(call: Call, workflow: Workflow) -> list[Phase]:
    phases: dict[str, Phase] = call.journal.entries(workflow.id, PHASES, Phase)
    for phase in phases.values():
        if _claimant_has_gone(call, phase):
            phase.status = "interrupted"
    return rules.with_current_status(phases, call.now)


def _claimant_has_gone(call: Call, phase: Phase) -> bool:
    return phase.status in HELD and call.has_ended(phase.owner or "", phase.started_at or 0)


def phase_change(phase: Phase) -> Change:
    return Change("set", PHASES, phase.name, phase)


class _WorkflowPhases:
    """The phases of the unfinished workflow that a request is about."""

    def __init__(self, call: Call, workflow: Workflow) -> None:
        self.call, self.workflow = call, workflow

    @cached_property
    def all(self) -> list[Phase]:
        return phases_of(self.call, self.workflow)

    @cached_property
    def by_name(self) -> dict[str, Phase]:
        return {phase.name: phase for phase in self.all}

    def named(self, name: str) -> Phase:
        stored: Phase | None = self.call.journal.entry(self.workflow.id, PHASES, name, Phase)
        if stored and rules.is_held(stored, self.call.now) and not _claimant_has_gone(self.call, stored):
            return stored  # Its status does not depend on the others, so they need not be read.
        if name not in self.by_name:
            raise unknown_phase(name, self.by_name)
        return self.by_name[name]

    def held(self, name: str, token: int | None) -> Phase:
        phase = self.named(name)
        rules.check_claimant(phase, owner=self.call.owner, token=token, now=self.call.now)
        return phase

    def lease_s(self, ttl_s: float | None) -> float:
        return ttl_s or self.call.settings.phase_lease_s

    def check_room(self) -> None:
        rules.check_room(self.all, max_parallel_of(self.call, self.workflow))

    def grant(self, phase: Phase, status: PhaseStatus, ttl_s: float | None) -> Phase:
        owner, token, now = self.call.owner, self.workflow.revision + 1, self.call.now
        phase = replace(phase, checkout=self.call.checkout_name, branch=self.call.branch)
        return self.save(
            rules.granted(phase, status, owner=owner, token=token, now=now, ttl_s=self.lease_s(ttl_s))
        )

    def end(self, phase: Phase, status: PhaseStatus, also: Sequence[Change], note: str = "") -> Phase:
        return self.save(replace(phase, status=status, ended_at=self.call.now, expires_at=None), also, note)

    def save(self, phase: Phase, also: Sequence[Change] = (), note: str = "") -> Phase:
        self.call.record(self.workflow, [phase_change(phase), *also], note)
        return phase

    def put_back(self, phase: Phase, note: str = "") -> Phase:
        """Save a phase as one that waits to be claimed."""
        self.by_name[phase.name] = phase = rules.revoked(phase, "pending")
        rules.with_current_status(self.by_name, self.call.now)
        return self.save(phase, note=note)

    def repeat(self, phase: Phase, note: str | None) -> Phase:
        """Handle a repeated `done` or `fail`. It changes nothing, except that a new note is kept."""
        kept = (each.text for each in newest_notes(self.call, self.workflow) if each.phase == phase.name)
        if note is not None and note not in kept:
            self.call.record(self.workflow, note_changes(self.call, self.workflow, note, phase.name))
        return phase

    def resolve_errors(self, phase: Phase, *, recovered: bool, note: str) -> list[Change]:
        errors = unresolved(self.call, self.workflow)
        own = (error for error in errors if (error.source, error.phase) == (_SOURCE, phase.name))
        return resolve_changes(own, now=self.call.now, recovered=recovered, note=note)


@handles(AddPhase)
def add(call: Call, request: AddPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    after = list(dict.fromkeys(request.after))
    for name in after:
        if name != request.name:
            phases.named(name)
    present = phases.by_name.get(request.name)
    phase = replace(present or Phase(request.name), after=after)
    phase.description = request.description or phase.description
    phase.requires = list(dict.fromkeys([*phase.requires, *request.requires]))
    if present is not None and present.status == "done" and phase.requires != present.requires:
        raise UsageError(
            f"{phase.name} is done, so it cannot require more",
            hint=f"first: waypost phase reopen {phase.name}",
        )
    if present is not None and set(after) == set(present.after):
        return present if replace(phase, after=present.after) == present else phases.save(phase)
    if phase.status in (*HELD, *FINISHED):
        raise UsageError(
            f"{phase.name} is {phase.status}, so what it follows cannot change",
            hint="add a phase with another name",
        )
    phases.by_name[phase.name] = phase
    rules.check_count(len(phases.by_name))
    rules.check_acyclic(phases.by_name)
    rules.with_current_status(phases.by_name, call.now)
    return phases.save(phase)


@handles(ClaimPhase)
def claim(call: Call, request: ClaimPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    max_parallel, policy = max_parallel_of(call, phases.workflow), policy_of(call, phases.workflow)
    try:
        phase = rules.next_ready(phases.all, max_parallel=max_parallel, policy=policy)
    except NothingToClaim as refusal:
        if refusal.details["reason"] not in ("full", "waiting"):
            raise
        retry_s = min(each.expires_at or 0 for each in phases.all if each.status in HELD) - call.now
        own = phases.workflow.id
        raise NotYet(refusal, workflow=own, retry_s=retry_s, fixed={"workflow": own}) from None
    return phases.grant(phase, "claimed", request.ttl_s)


@handles(StartPhase)
def start(call: Call, request: StartPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    phase = phases.named(request.name)
    if phase.status == "claimed" or request.token is not None:
        phases.held(phase.name, request.token)
    if phase.status == "claimed":
        expires_at = call.now + request.ttl_s if request.ttl_s else phase.expires_at
        return phases.save(replace(phase, status="running", expires_at=expires_at))
    if phase.status == "running":
        if request.token is None:
            raise rules.taken(phase, call.now)
        return phase
    if phase.status in FINISHED:
        raise Refused(
            f"{phase.name} is {phase.status} already",
            hint=f"go on with `waypost phase claim`, or undo that with `waypost phase reopen {phase.name}`",
        )
    if unmet := [name for name in phase.after if phases.by_name[name].status not in FINISHED]:
        raise Refused(f"{phase.name} has to wait for {some(unmet)}", hint="see `waypost phase list`")
    if phase.status != "failed":
        rules.check_policy(phases.all, policy_of(call, phases.workflow))
    phases.check_room()
    if request.token is not None:  # Its lease ran out, and nobody else has claimed it.
        return phases.save(
            replace(phase, status="running", expires_at=call.now + phases.lease_s(request.ttl_s))
        )
    return phases.grant(phase, "running", request.ttl_s)


@handles(RenewPhase)
def renew(call: Call, request: RenewPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    phase = phases.held(request.name, request.token)
    if phase.status == "interrupted":
        phases.check_room()
        phase.status = "running"
    return phases.save(replace(phase, expires_at=call.now + phases.lease_s(request.ttl_s)))


def _is_repeat(phase: Phase, status: PhaseStatus, token: int | None) -> bool:
    return phase.status == status and token in (None, phase.token)


@handles(CompletePhase)
def done(call: Call, request: CompletePhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    if _is_repeat(phase := phases.named(request.name), "done", request.token):
        return phases.repeat(phase, request.note)
    phases.held(phase.name, request.token)
    phase.forced = admit_phase(call, phases.workflow, phase, request.contents, force=request.force)
    recovered = phases.resolve_errors(phase, recovered=True, note="") if phase.attempts > 1 else []
    noted = note_changes(call, phases.workflow, request.note, phase.name)
    return phases.end(phase, "done", recovered + noted, forced_note(phase.forced))


@handles(FailPhase)
def fail(call: Call, request: FailPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    if _is_repeat(phase := phases.named(request.name), "failed", request.token):
        return phases.repeat(phase, request.note)
    phases.held(phase.name, request.token)
    fields = {"source": _SOURCE, "phase": phase.name, "retry_count": phase.attempts - 1}
    report = failure_report(request.error, f"the phase {phase.name} failed", **fields)
    changes, error = new_error(call, phases.workflow, report)
    phase.error = error.cause[:_ERROR_CHARS]
    changes += fatal_error_changes(call, phases.workflow, error)
    changes += note_changes(call, phases.workflow, request.note, phase.name)
    return phases.end(phase, "failed", changes)


@handles(ReleasePhase)
def release(call: Call, request: ReleasePhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    phase = phases.named(request.name)
    if phase.status == "done":
        raise Refused(
            f"{phase.name} is done",
            hint=f"to do it again: waypost phase reopen {phase.name} -w {phases.workflow.id}",
        )
    return phase if phase.status in ("pending", "ready") else phases.put_back(phase)


@handles(ReopenPhase)
def reopen(call: Call, request: ReopenPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    phase = phases.named(request.name)
    if phase.status in HELD:
        raise rules.taken(phase, call.now)
    if phase.status in ("pending", "ready"):
        return phase
    return phases.put_back(replace(phase, ended_at=None, forced=[]), request.reason)


@handles(RemovePhase)
def remove(call: Call, request: RemovePhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    phase = phases.named(request.name)
    if phase.attempts or call.journal.raw(phases.workflow.id, TESTS, phase.name):
        raise Refused(
            f"{phase.name} has been worked on, so it stays on the record",
            hint=f"to go on without it: waypost phase skip {phase.name} -w {phases.workflow.id}",
        )
    followers = [rules.without(phase, each) for each in phases.all if phase.name in each.after]
    call.record(phases.workflow, [Change("unset", PHASES, phase.name), *map(phase_change, followers)])
    return phase


@handles(SkipPhase)
def skip(call: Call, request: SkipPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find_unfinished(request))
    phase = phases.named(request.name)
    if phase.status in FINISHED:
        return phase
    if phase.status in HELD:
        phases.held(phase.name, None)
    also = phases.resolve_errors(phase, recovered=False, note="the phase was skipped")
    if call.journal.raw(phases.workflow.id, TESTS, phase.name):
        also.append(Change("unset", TESTS, phase.name))
    return phases.end(rules.revoked(phase), "skipped", also, request.reason)


@handles(ShowPhase)
def show(call: Call, request: ShowPhase) -> Phase:
    phases = _WorkflowPhases(call, call.find(request)).by_name
    if request.name not in phases:
        raise unknown_phase(request.name, phases)
    return phases[request.name]


@handles(ListPhases)
def list_phases(call: Call, request: ListPhases) -> Phases:
    workflow = call.find(request)
    return Phases(workflow.id, call.now, phases_of(call, workflow))


@handles(Summarize)
def summary(call: Call, request: Summarize) -> Summary:
    workflow = call.find(request)
    return rules.summarize(
        workflow.id, phases_of(call, workflow), policy=policy_of(call, workflow), now=call.now
    )
