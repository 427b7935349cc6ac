"""The `step` commands."""

from typing import Any

from msgspec.structs import asdict

from waypost.protocol.cli.grammar import (
    Command,
    Handover,
    Invocation,
    Output,
    argument,
    define,
    flag,
    notes,
    option,
    seconds,
    sends,
)
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import age, rows
from waypost.protocol.messages.step import DEFAULT_COOLDOWN_S, Check, Checked, Forget, List, StepRun, StepRuns
from waypost.protocol.system.checkouts import checkout_name
from waypost.protocol.system.contents.inputs import MAX_SERVED_ENTRIES
from waypost.protocol.system.streams import STREAMS_VARIABLE

_NAME = argument("name", "NAME", "the step; each checkout has its own")


def _describe(cli: Invocation, streams: str) -> Check:
    """Build the request that checks a step. `streams` is the caller's result of `describe_streams`."""
    stdin, _, stdout = streams.partition(" ")
    state_file = cli.args.get("state_file")
    return cli.request(
        Check,
        name=cli.args["name"],
        inputs=cli.args["input"],
        outputs=cli.args.get("output", []),
        command=cli.rest,
        cwd=cli.cwd,
        state_file=None if state_file is None else cli.path(state_file),
        stdin=stdin or None,
        mixed_output=stdout == "mixed",
        quiet="quiet" in cli.args,
    )


def _skipped(name: str, stdout: str = "") -> Output:
    return Output(
        stdout, notes(f"step {name} is up to date"), data={"name": name, "ran": False, "exitCode": 0}
    )


def _check(cli: Invocation) -> Check:
    step = _describe(cli, cli.env.get(STREAMS_VARIABLE, ""))
    leaves_project = step.state_file is not None and not step.state_file.startswith(f"{cli.checkout}/")
    if "force" in cli.args or len(step.inputs) > MAX_SERVED_ENTRIES or leaves_project:
        raise Handover
    return step


def _show_checked(checked: Checked, cli: Invocation) -> Output:
    # With --json the report follows the command's output, which one Output cannot express.
    if not checked.up_to_date or (cli.json and checked.stdout):
        raise Handover
    return _skipped(cli.args["name"], checked.stdout)


def _prepare(cli: Invocation) -> dict[str, Any]:
    step = _describe(cli, "")
    step.check_all()
    if "" in step.outputs or cli.args.get("state_file") == "":
        raise UsageError("a path after --output or --state-file is empty", hint="check the shell variable")
    return {
        "step": asdict(step),
        "checkout_name": checkout_name(cli.root, cli.checkout),
        "cooldown_s": cli.args.get("cooldown", DEFAULT_COOLDOWN_S),
        "force": "force" in cli.args,
        "skipped": _skipped(step.name),
    }


def _row(name: str, run: StepRun, now: float) -> tuple[object, ...]:
    began = run.started_at or now
    took = None if run.ended_at is None else f"{run.ended_at - began:.2f}s"
    return name, run.status, run.exit_code, age(now - began), took, run.key[:12]


def _show_runs(runs: StepRuns, cli: Invocation) -> str:
    return rows(_row(name, run, runs.now) for name, run in runs.steps.items())


define(
    __name__,
    Command(
        name="step",
        summary="Run a command unless it has already succeeded on the same inputs.",
        example="waypost step deps --input package-lock.json --output node_modules -- npm ci",
        params=(
            _NAME,
            option("--input", "PATH", "files, folders or quoted globs", required=True, greedy=True),
            option("--output", "PATH", "what it makes; it runs again if that has changed", greedy=True),
            option("--cooldown", "S", "refuse this long after a failure (default: 60)", parse=seconds),
            flag("--force", "run it whatever is recorded"),
            flag("--quiet", "when it is skipped, do not replay its standard output"),
            option("--state-file", "FILE", "keep the record in GuardKit's format, with GuardKit's hash"),
        ),
        child=True,
        build=_check,
        show=_show_checked,
        prepare=_prepare,
    ),
    Command(
        name="step list",
        summary="List steps: name, status, exit code, age, duration, key.",
        build=sends(List),
        show=_show_runs,
    ),
    Command(
        name="step forget",
        summary="Drop a step's record, so that its next call runs.",
        example="waypost step forget deps",
        params=(_NAME,),
        build=sends(Forget),
    ),
)
