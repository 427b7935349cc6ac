"""When a cached step runs, and what is recorded of it."""

import math

from msgspec.structs import replace

from waypost.protocol.messages.step import Begin, CoolingDown, End, Status, StepRun


def _has_succeeded(last: StepRun | None, key: str) -> bool:
    return last is not None and last.key == key and last.status == "succeeded"


def run_id(last: StepRun) -> str:
    """Identify a run by its holder, or by its key if another tool recorded it."""
    return last.holder or last.key


def latest(recorded: StepRun | None, in_file: StepRun | None) -> StepRun | None:
    """Return the run in the record file, or our own more detailed record if both are of the same success."""
    agree = in_file is not None and in_file.status == "succeeded" and _has_succeeded(recorded, in_file.key)
    return recorded if agree else in_file


def shares_output(run: StepRun, outputs: list[str]) -> bool:
    """Whether one of the run's outputs is, contains or lies in one of these."""
    pairs = ((f"{one}/", f"{other}/") for one in run.outputs for other in outputs)
    return any("./" in (a, b) or a.startswith(b) or b.startswith(a) for a, b in pairs)


def must_run(last: StepRun, request: Begin, *, now: float, shares_outcome: bool) -> bool:
    """Whether a step that is not running has to run. Raises CoolingDown if it has only just failed."""
    if request.force or last.key != request.key:
        return True
    if last.status == "failed":
        # A time in the future says only that a clock or a zone is wrong.
        since_s = math.inf if last.ended_at is None or last.ended_at > now else now - last.ended_at
        if shares_outcome or since_s < request.cooldown_s:
            raise _cooling_down(request.name, last, max(request.cooldown_s - since_s, 0))
    return not _has_succeeded(last, request.key) or request.outputs_missing or request.stale == run_id(last)


def _cooling_down(name: str, last: StepRun, left_s: float) -> CoolingDown:
    status = "" if last.exit_code is None else f" with status {last.exit_code}"
    return CoolingDown(
        f"step {name} has just failed{status} on the same inputs",
        hint=f"fix the cause, or try again in {math.ceil(left_s)}s; --force runs it now",
        remaining_s=left_s,
        status=last.exit_code,
    )


def ended(run: StepRun, request: End, *, now: float) -> StepRun:
    status: Status = "interrupted" if request.interrupted else "failed" if request.exit_code else "succeeded"
    # Its outputs may stem from either version of the inputs, so they are good for neither.
    key = "" if status == "succeeded" and request.inputs_changed else run.key
    return replace(run, key=key, status=status, ended_at=now, exit_code=request.exit_code, outputs=[])
