"""The handlers of the `step.*` methods."""

import os
from typing import Protocol

from msgspec.structs import replace

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.step import rules as steps
from waypost.protocol.errors import Conflict
from waypost.protocol.formats.text import did_you_mean
from waypost.protocol.holder import check_alive, is_alive
from waypost.protocol.journal import PROJECT, Change
from waypost.protocol.manifest import hooks
from waypost.protocol.messages.step import (
    STEPS,
    Begin,
    Check,
    Checked,
    End,
    Forget,
    List,
    StepRun,
    StepRuns,
    UnknownStep,
    Verdict,
)
from waypost.protocol.system.checkouts import checkout_path
from waypost.protocol.system.contents.inputs import BadInput, NeedsClient, ReadGuard
from waypost.protocol.system.contents.step_cache import StepCache, discard


class RecordFile(Protocol):
    """Another tool's record of a step's latest run, which a drop-in reads and writes."""

    def read(self) -> StepRun | None: ...
    def write(self, run: StepRun) -> None: ...
    def forget(self) -> None: ...
    def warning(self) -> str | None: ...


def _record_file(call: Call, path: str, utc_offset_s: int = 0) -> RecordFile:
    file: RecordFile = hooks("step_record")[0](call, path, utc_offset_s)
    return file


def _with_current_status(call: Call, run: StepRun) -> StepRun:
    died = run.status == "running" and not is_alive(call.root, run.holder)
    return replace(run, status="interrupted") if died else run


def _entry_key(call: Call, name: str) -> str:
    return f"{name}@{call.checkout_name}" if call.checkout_name else name


def _recorded(call: Call, name: str) -> StepRun | None:
    run: StepRun | None = call.journal.entry(PROJECT, STEPS, _entry_key(call, name), StepRun)
    return run and _with_current_status(call, run)


def _all_recorded(call: Call, *, everywhere: bool = False) -> dict[str, StepRun]:
    """The runs of the caller's checkout by name, or all of them by key."""
    runs = {}
    for key, run in sorted(call.journal.entries(PROJECT, STEPS, StepRun).items()):
        name = key.partition("@")[0]
        if everywhere or key == _entry_key(call, name):
            runs[key if everywhere else name] = _with_current_status(call, run)
    return runs


def _drop(call: Call, key: str) -> None:
    name, _, checkout = key.partition("@")
    call.record(call.journal.project(), [Change("unset", STEPS, key)], action=Forget.method)
    call.after_commit.append(lambda: discard(call.root, checkout, name))


def _drop_those_of_removed_worktrees(call: Call) -> None:
    """Forget the steps of removed worktrees. Nobody else can, and a receipt may take megabytes."""
    for key in call.journal.keys(PROJECT, STEPS):
        if "@" in key and not os.path.isdir(checkout_path(call.root, key.partition("@")[2])):
            _drop(call, key)


def _rival(call: Call, request: Begin) -> StepRun | None:
    """Return a running step that writes the same outputs. Run together, their outputs would be mixed up."""
    for run in _all_recorded(call).values() if request.outputs else ():
        is_outside = run.holder not in request.within
        if run.status == "running" and is_outside and steps.shares_output(run, request.outputs):
            return run
    return None


def _last(call: Call, recorded: StepRun | None, path: str | None, utc_offset_s: int = 0) -> StepRun | None:
    """Return the step's latest run. A record file comes first, since other programs write it too."""
    return recorded if path is None else steps.latest(recorded, _record_file(call, path, utc_offset_s).read())


def _save(call: Call, name: str, run: StepRun, utc_offset_s: int) -> None:
    call.record(call.journal.project(), [Change("set", STEPS, _entry_key(call, name), run)], run.status)
    if run.state_file is not None:
        _record_file(call, run.state_file, utc_offset_s).write(run)


@handles(Check)
def check(call: Call, request: Check) -> Checked:
    last = _last(call, _recorded(call, request.name), request.state_file)
    if last is None or last.status != "succeeded":
        return Checked(False)
    cache = StepCache(call.root, call.checkout, call.checkout_name, request, ReadGuard(call.checkout))
    try:
        receipt = cache.receipt(steps.run_id(last), request.stdin)
        if receipt is None or cache.key(cache.inputs()) != last.key or not cache.outputs_intact(receipt):
            return Checked(False)
        return Checked(True, cache.replay(receipt).decode())
    except (NeedsClient, BadInput, UnicodeDecodeError):
        return Checked(False)  # The caller may see files that the daemon cannot, and can print any bytes.


@handles(Begin)
def begin(call: Call, request: Begin) -> Verdict:
    recorded = _recorded(call, request.name)
    if recorded and recorded.status == "running":
        return Verdict("wait", recorded.holder)
    last = _last(call, recorded, request.state_file, request.utc_offset_s)
    shares = recorded is not None and (recorded.holder, recorded.status) == (request.waited_for, "failed")
    if last and not steps.must_run(last, request, now=call.now, shares_outcome=shares):
        return Verdict("skip", run=steps.run_id(last))
    if rival := _rival(call, request):
        return Verdict("wait", rival.holder)
    check_alive(call.root, request.holder)
    # Relative, so that the record moves with the checkout.
    path = request.state_file and os.path.relpath(call.files.resolve(request.state_file), call.checkout)
    run = StepRun(request.key, "running", request.holder, call.now, state_file=path, outputs=request.outputs)
    warning = path and _record_file(call, path, request.utc_offset_s).warning()
    _save(call, request.name, run, request.utc_offset_s)
    return Verdict("run", warning=warning and f"{path}: {warning}")


@handles(End)
def end(call: Call, request: End) -> StepRun:
    run = _recorded(call, request.name)
    if run is None or (run.holder, run.status) != (request.holder, "running"):
        raise Conflict(
            f"this run of step {request.name} is no longer on record",
            hint="run the step again",
        )
    _drop_those_of_removed_worktrees(call)
    run = steps.ended(run, request, now=call.now)
    _save(call, request.name, run, request.utc_offset_s)
    return run


@handles(List)
def list_steps(call: Call, request: List) -> StepRuns:
    return StepRuns(_all_recorded(call, everywhere=request.everywhere), call.now)


@handles(Forget)
def forget(call: Call, request: Forget) -> StepRun:
    run = _recorded(call, request.name)
    if run is None:
        close = did_you_mean(request.name, list(_all_recorded(call)))
        raise UnknownStep(
            f"there is no record of step {request.name}", hint=f"{close}see `waypost step list`"
        )
    if run.status == "running":
        raise Conflict(f"step {request.name} is running", hint="forget it once it has ended")
    _drop(call, _entry_key(call, request.name))
    if run.state_file is not None:
        _record_file(call, run.state_file).forget()
    return run
