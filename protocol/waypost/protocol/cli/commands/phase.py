"""The `phase` commands."""

from waypost.protocol.cli.commands.error import tool_output
from waypost.protocol.cli.grammar import (
    FORCE,
    REASON,
    REQUIRES,
    Command,
    Invocation,
    argument,
    define,
    flag,
    names,
    option,
    seconds,
    sends,
    whole_number,
)
from waypost.protocol.formats.text import bare, rows, timestamp
from waypost.protocol.messages.phase import (
    AddPhase,
    ClaimPhase,
    CompletePhase,
    FailPhase,
    ListPhases,
    Phase,
    Phases,
    ReleasePhase,
    RemovePhase,
    RenewPhase,
    ReopenPhase,
    ShowPhase,
    SkipPhase,
    StartPhase,
    Summarize,
    Summary,
)
from waypost.protocol.system.checkouts import place_cells


def _lease(text: str) -> float:
    if not (duration := seconds(text)):
        raise ValueError("longer than 0")
    return duration


_NAME = argument("name", "NAME", "the phase")
_TTL = option("--ttl", "S", "how long the lease lasts (default: 30m)", field="ttl_s", parse=_lease)
_TOKEN = option("--token", "N", "only if this claim still holds; else exit 4", parse=whole_number)
_NOTE = option("--note", "TEXT", "a note on the phase, for the next agent")
_WITH_TOKEN = flag("--with-token", "print the claim's token too, after a tab")


def _claim(cli: Invocation) -> ClaimPhase:
    return cli.request(ClaimPhase, ttl_s=cli.args.get("ttl_s"), wait_s=cli.args.get("wait_s", 0.0))


def _show_claim(phase: Phase, cli: Invocation) -> str:
    return rows([(phase.name, phase.token) if "with_token" in cli.args else (phase.name,)])


def phase_row(phase: Phase) -> tuple[object, ...]:
    return phase.name, phase.wave, phase.status, ",".join(phase.after), phase.attempts, phase.description


def _show_phases(found: Phases, cli: Invocation) -> str:
    return rows((*phase_row(each), *place_cells(each.checkout, each.branch)) for each in found.phases)


def _show_phase(phase: Phase, cli: Invocation) -> str:
    times = {"started": phase.started_at, "expires": phase.expires_at, "ended": phase.ended_at}
    return rows(
        (
            ("name", phase.name),
            ("status", phase.status),
            ("description", phase.description),
            ("wave", phase.wave),
            ("after", ",".join(phase.after)),
            ("requires", ",".join(phase.requires)),
            ("attempts", phase.attempts),
            ("owner", phase.owner),
            ("checkout", phase.checkout),
            ("branch", phase.branch),
            *((label, at and timestamp(at)) for label, at in times.items()),
            ("error", phase.error),
            *(("forced", problem) for problem in phase.forced),
        )
    )


def _show_summary(summary: Summary, cli: Invocation) -> str:
    waves = (
        (
            "wave",
            wave.number,
            wave.status,
            None if wave.duration_s is None else f"{wave.duration_s:.1f}s",
            " ".join(wave.phases),
        )
        for wave in summary.waves
    )
    return rows(
        (
            *waves,
            ("done", f"{len(summary.successful)} of {summary.total}"),
            *(("failed", name, error) for name, error in summary.failed.items()),
            *(("interrupted", name) for name in summary.interrupted),
            *(("blocked", name) for name in summary.blocked),
            ("can_continue", bare(summary.can_continue)),
            ("requires_retry", bare(summary.requires_retry)),
        )
    )


define(
    __name__,
    Command(
        name="phase add",
        summary="Add a phase, or change what one follows.",
        example="waypost phase add docs --after backend,frontend",
        params=(
            _NAME,
            option("--after", "A,B", "the phases that must finish first", many=True, parse=names),
            option("--description", "TEXT", "shown in lists"),
            REQUIRES,
        ),
        build=sends(AddPhase),
    ),
    Command(
        name="phase claim",
        summary="Print the next ready phase, which no other caller gets; with none, exit 5.",
        example="phase=$(waypost phase claim --wait 10m)",
        params=(
            _TTL,
            option("--wait", "S", "wait while others' phases are in the way", field="wait_s", parse=seconds),
            _WITH_TOKEN,
        ),
        build=_claim,
        show=_show_claim,
    ),
    Command(
        name="phase start",
        summary="Begin the phase that you claimed, or take a ready or failed one by name.",
        example="waypost phase start backend",
        params=(_NAME, _TTL, _TOKEN),
        build=sends(StartPhase),
    ),
    Command(
        name="phase renew",
        summary="Extend your lease on a phase.",
        example="waypost phase renew backend --ttl 1h",
        params=(_NAME, _TTL, _TOKEN),
        build=sends(RenewPhase),
    ),
    Command(
        name="phase done",
        summary="Mark your phase as done; while its tests or required checks fail, exit 5.",
        example="waypost phase done backend",
        params=(_NAME, _NOTE, _TOKEN, FORCE),
        build=sends(CompletePhase),
    ),
    Command(
        name="phase fail",
        summary="Mark your phase as failed, and log the error.",
        example="waypost phase fail backend --error 'migration is refused'",
        params=(_NAME, option("--error", "TEXT", "what went wrong", parse=tool_output), _NOTE, _TOKEN),
        build=sends(FailPhase),
    ),
    Command(
        name="phase release",
        summary="Let a phase be claimed again: one that failed, or whose claimant has died.",
        example="waypost phase release backend",
        params=(_NAME,),
        build=sends(ReleasePhase),
    ),
    Command(
        name="phase skip",
        summary="Go on without a phase.",
        example="waypost phase skip docs --reason 'nothing public changed'",
        params=(_NAME, REASON),
        build=sends(SkipPhase),
    ),
    Command(
        name="phase reopen",
        summary="Let a done or skipped phase be claimed again.",
        example="waypost phase reopen backend --reason 'the review found a gap'",
        params=(_NAME, REASON),
        build=sends(ReopenPhase),
    ),
    Command(
        name="phase remove",
        summary="Remove a phase that was never begun.",
        example="waypost phase remove docs",
        params=(_NAME,),
        build=sends(RemovePhase),
    ),
    Command(
        name="phase show",
        summary="Show one phase: its description, requirements, claim and error.",
        example="waypost phase show backend",
        params=(_NAME,),
        build=sends(ShowPhase),
        show=_show_phase,
    ),
    Command(
        name="phase list",
        summary="List phases: name, wave, status, what it follows, attempts, description.",
        build=sends(ListPhases),
        show=_show_phases,
        drawn=True,
    ),
    Command(
        name="phase summary",
        summary="Show each wave's result and duration, and whether the work can go on.",
        example="waypost phase summary --json | jq .can_continue",
        build=sends(Summarize),
        show=_show_summary,
    ),
)
