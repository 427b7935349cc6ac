"""The `checkpoint` commands."""

from waypost.protocol.cli.commands.limit import stop_at_limit
from waypost.protocol.cli.commands.phase import phase_row
from waypost.protocol.cli.commands.workflow import show_started
from waypost.protocol.cli.grammar import (
    Command,
    Invocation,
    Output,
    argument,
    define,
    flag,
    notes,
    option,
    sends,
)
from waypost.protocol.formats.text import bare, printable, rows, some, timestamp
from waypost.protocol.messages.checkpoint import (
    Checkpoints,
    Contents,
    ForkCheckpoint,
    ListCheckpoints,
    RestoreCheckpoint,
    Restored,
    SaveCheckpoint,
    Saved,
    ShowCheckpoint,
)

_NAME = argument(
    "name", "NAME", "a name, state:NAME, phase:NAME or @REVISION (default: the newest saved)", required=False
)


def _save(cli: Invocation) -> SaveCheckpoint:
    plan = cli.args.get("plan")
    return cli.request(SaveCheckpoint, **cli.args | {"plan": plan and cli.path(plan)})


def _show_saved(saved: Saved, cli: Invocation) -> str:
    stop_at_limit(saved.escalation, cli)
    return f"{saved.name}\n"


def _show_checkpoints(found: Checkpoints, cli: Invocation) -> str:
    return rows(
        (
            each.name,
            f"@{each.revision}",
            timestamp(each.at),
            each.state,
            each.tests,
            each.plan and each.plan.path,
        )
        for each in found.checkpoints
    )


def _show_contents(contents: Contents, cli: Invocation) -> str:
    return rows(
        (
            ("name", contents.name),
            ("revision", contents.revision),
            ("saved", timestamp(contents.at)),
            ("state", contents.state),
            ("tests", contents.tests),
            ("plan", contents.plan and contents.plan.path),
            *(("var", key, bare(value)) for key, value in contents.vars.items()),
            *(("phase", *phase_row(phase)) for phase in contents.phases),
            *(
                (
                    "error",
                    error.id,
                    "resolved" if error.resolved_at else "unresolved",
                    printable(error.cause, 200),
                )
                for error in contents.errors
            ),
            *(("counter", name, count) for name, count in contents.counters.items()),
        )
    )


def _show_restored(restored: Restored, cli: Invocation) -> Output:
    lines = [f"restored {restored.checkpoint.name} as revision {restored.revision}"]
    if restored.kept:
        counts = some([f"{name}={count}" for name, count in restored.kept.items()])
        lines.append(f"these counters stay as they are, unless you pass --reset-limits: {counts}")
    if restored.revoked:
        lines.append(f"the claims on {some(restored.revoked)} are void: stop whoever is working on them")
    return Output(stderr=notes(*lines))


define(
    __name__,
    Command(
        name="checkpoint save",
        summary="Save variables, state, phases, errors and counters, and print the checkpoint's name.",
        example="waypost checkpoint save planned --plan specs/auth.md --tests pass",
        params=(
            argument("name", "NAME", "using one again keeps the older checkpoint too", required=False),
            option("--plan", "FILE", "resuming is unsafe once this file's content changes"),
            option("--tests", "pass|fail", "record a test run", choices=("pass", "fail")),
        ),
        build=_save,
        show=_show_saved,
    ),
    Command(
        name="checkpoint list",
        summary="List checkpoints: name, revision, time, state, tests, plan.",
        params=(flag("--all", "also each state entered and each phase done"),),
        build=sends(ListCheckpoints),
        show=_show_checkpoints,
    ),
    Command(
        name="checkpoint show",
        summary="Show what a checkpoint holds.",
        example="waypost checkpoint show planned",
        params=(_NAME,),
        build=sends(ShowCheckpoint),
        show=_show_contents,
    ),
    Command(
        name="checkpoint restore",
        summary="Go back to a checkpoint, as a new revision. The history stays whole.",
        example="waypost checkpoint restore planned",
        params=(_NAME, flag("--reset-limits", "also take back the debug, replan and test-failure counts")),
        build=sends(RestoreCheckpoint),
        show=_show_restored,
    ),
    Command(
        name="checkpoint fork",
        summary="Start a new workflow from a checkpoint, and print its id.",
        example="waypost checkpoint fork planned --description 'try another design'",
        params=(
            _NAME,
            option("--id", "ID", "choose the id; one that exists is refused"),
            option("--description", "TEXT", "default: that of the source"),
        ),
        build=sends(ForkCheckpoint),
        show=show_started,
    ),
)
