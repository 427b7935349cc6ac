"""Which phase may run, who holds it, and how the waves went."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from waypost.protocol.errors import TooLarge, UsageError
from waypost.protocol.formats.text import age, some
from waypost.protocol.identity import are_in_line
from waypost.protocol.messages.machine import Policy
from waypost.protocol.messages.phase import NothingToClaim, Phase, PhaseStatus, PhaseTaken, Summary, Wave

HELD = ("claimed", "running")
FINISHED = ("done", "skipped")
CLAIMABLE = ("ready", "interrupted")
MAX_PHASES = 10_000  # A claim reads them all.


def having(phases: Iterable[Phase], *statuses: str) -> list[str]:
    return [phase.name for phase in phases if phase.status in statuses]


def under_way(phases: Iterable[Phase]) -> list[Phase]:
    """Those that were begun and have not finished."""
    return [phase for phase in phases if phase.status in (*HELD, "interrupted", "failed")]


def is_held(phase: Phase, now: float) -> bool:
    return phase.status in HELD and now < (phase.expires_at or 0)


def _in_order(phases: Mapping[str, Phase]) -> list[Phase]:
    """Sort the phases so that each comes after those that it depends on. Raises CycleError."""
    seen: set[str] = set()
    for phase in phases.values():
        if not seen.issuperset(phase.after):
            graph = {name: each.after for name, each in phases.items()}
            return [phases[name] for name in TopologicalSorter(graph).static_order()]
        seen.add(phase.name)
    return list(phases.values())  # The order in which they were added is right, until `after` is changed.


def check_acyclic(phases: Mapping[str, Phase]) -> None:
    try:
        _in_order(phases)
    except CycleError as error:
        raise UsageError(
            f"the phases would form a cycle: {some(error.args[1], ' -> ')}",
            hint="leave one of them out of what another follows",
        ) from None


def with_current_status(phases: Mapping[str, Phase], now: float) -> list[Phase]:
    """The stored phases, wave by wave, with `wave` and `status` brought up to date in place."""
    for phase in _in_order(phases):
        phase.wave, unmet = 1, False
        for name in phase.after:
            phase.wave = max(phase.wave, phases[name].wave + 1)
            unmet = unmet or phases[name].status not in FINISHED
        if phase.status in HELD and not is_held(phase, now):
            phase.status = "interrupted"
        if phase.status in ("pending", "ready"):
            phase.status = "pending" if unmet else "ready"
        elif phase.status == "interrupted" and unmet:
            phase.status = "pending"
    return sorted(phases.values(), key=lambda phase: phase.wave)


def check_count(count: int) -> None:
    if count > MAX_PHASES:
        raise TooLarge(f"a workflow has at most {MAX_PHASES} phases", hint="split it into several workflows")


def check_room(phases: list[Phase], max_parallel: int) -> None:
    if len(held := having(phases, *HELD)) >= max_parallel:
        raise NothingToClaim(
            f"the limit of {max_parallel} at a time is reached by {some(held)}",
            hint="wait with `waypost phase claim --wait 10m`",
            reason="full",
        )


def _blocked(failed: list[str], why: str) -> NothingToClaim:
    return NothingToClaim(
        f"{some(failed)} failed, and {why}",
        hint=f"try again with `waypost phase start {failed[0]}`, or `waypost phase skip {failed[0]}`",
        reason="blocked",
    )


def check_policy(phases: list[Phase], policy: Policy) -> None:
    if policy == "fail-fast" and (failed := having(phases, "failed")):
        raise _blocked(failed, "the policy is fail-fast")


def next_ready(phases: list[Phase], *, max_parallel: int, policy: Policy) -> Phase:
    """Return the next phase that may be claimed. Raises NothingToClaim."""
    check_policy(phases, policy)
    if ready := next((phase for phase in phases if phase.status in CLAIMABLE), None):
        check_room(phases, max_parallel)
        return ready
    if held := having(phases, *HELD):
        raise NothingToClaim(
            f"no phase is ready, with {some(held)} under way",
            hint="wait with `waypost phase claim --wait S`",
            reason="waiting",
        )
    if failed := having(phases, "failed"):
        raise _blocked(failed, "nothing else is ready")
    raise NothingToClaim(
        "every phase is finished" if phases else "there are no phases",
        hint="see `waypost phase summary`" if phases else "add one with `waypost phase add NAME`",
        reason="finished",
    )


def granted(phase: Phase, status: PhaseStatus, *, owner: str, token: int, now: float, ttl_s: float) -> Phase:
    return replace(
        phase,
        status=status,
        attempts=phase.attempts + 1,
        owner=owner,
        token=token,
        started_at=now,
        expires_at=now + ttl_s,
        ended_at=None,
        error="",
    )


def revoked(phase: Phase, status: PhaseStatus = "interrupted") -> Phase:
    """End a claim. Its token is dropped, so a late `done` or `fail` from the claimant is refused."""
    return replace(phase, status=status, token=None, expires_at=None)


def without(removed: Phase, follower: Phase) -> Phase:
    """Return a phase that follows what the removed one followed, in place of it."""
    after = dict.fromkeys([*follower.after, *removed.after])
    return replace(follower, after=[name for name in after if name != removed.name])


def taken(phase: Phase, now: float) -> PhaseTaken:
    return PhaseTaken(
        f"{phase.name} is held by another claim ({phase.owner}, for {age((phase.expires_at or 0) - now)})",
        hint=f"leave it to its claimant; if that has died: `waypost phase release {phase.name}`",
        phase=phase.name,
        owner=phase.owner,
    )


def check_claimant(phase: Phase, *, owner: str, token: int | None, now: float) -> None:
    """Raise PhaseTaken unless the caller holds the phase. An expired claim holds until another is made.

    An agent and its subagents may act on each other's claims.
    """
    is_ours = phase.token is not None and (
        are_in_line(owner, phase.owner or "") if token is None else token == phase.token
    )
    if is_ours and phase.status in (*HELD, "interrupted"):
        return
    if phase.status in HELD:
        raise taken(phase, now)
    raise PhaseTaken(
        f"you hold no claim on {phase.name}, which is {phase.status}",
        hint="see `waypost phase list`"
        if phase.status in FINISHED
        else f"take it with `waypost phase start {phase.name}`",
        phase=phase.name,
    )


def duration_s(phases: list[Phase], now: float) -> float | None:
    """Return the time from the first start to the last end. Interrupted phases do not count."""
    spans = [
        (phase.started_at, phase.ended_at or now)
        for phase in phases
        if phase.started_at is not None and phase.status in (*HELD, "done", "failed")
    ]
    return max(max(end for _, end in spans) - min(start for start, _ in spans), 0) if spans else None


def _wave(number: int, phases: list[Phase], now: float) -> Wave:
    statuses = {phase.status for phase in phases}
    wave = Wave(number, [phase.name for phase in phases], "in_progress", duration_s(phases, now))
    if statuses <= {"pending", "ready"}:
        wave.status = "pending"
    elif statuses <= {*FINISHED}:
        wave.status = "completed"
    elif "failed" in statuses and statuses <= {*FINISHED, "failed", "pending"}:
        wave.status = "partial" if "done" in statuses else "failed"
    return wave


def summarize(workflow_id: str, phases: list[Phase], *, policy: Policy, now: float) -> Summary:
    waves: dict[int, list[Phase]] = {}
    failed = {phase.name: phase.error for phase in phases if phase.status == "failed"}
    stuck, blocked = set(failed), []
    for phase in phases:
        waves.setdefault(phase.wave, []).append(phase)
        if phase.status == "pending" and not stuck.isdisjoint(phase.after):
            stuck.add(phase.name)
            blocked.append(phase.name)
    successful, interrupted = having(phases, "done"), having(phases, "interrupted")
    return Summary(
        workflow=workflow_id,
        waves=[_wave(number, members, now) for number, members in waves.items()],
        total=len(phases),
        successful=successful,
        failed=failed,
        interrupted=interrupted,
        blocked=blocked,
        can_continue=not failed or (policy == "resilient" and bool(successful)),
        requires_retry=bool(failed or interrupted),
    )
