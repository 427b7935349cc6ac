"""The `machine` commands."""

from typing import Any

import msgspec

from waypost.protocol.cli.grammar import Command, Invocation, define, option, sends
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import rows
from waypost.protocol.messages.machine import Attach, Attached, Machine, ShowMachine

MACHINE_PARAMS = (
    option(
        "--scope",
        "SCOPE",
        "the built-in state machine, for research-only, research-and-plan, research-and-revise, "
        "implement-only, debug-only, test-and-debug or full-implementation",
    ),
    option("--machine", "FILE", "a workflow file in TOML: your own states, instructions and phases"),
)


def with_machine(cli: Invocation) -> dict[str, Any]:
    """Return the arguments, with the workflow file's name replaced by the machine that it holds."""
    if (name := cli.args.get("machine")) is None:
        return cli.args
    try:
        machine = msgspec.toml.decode(cli.read_file(name).decode("utf-8-sig"), type=Machine)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(
            f"{name} is not a workflow file: {error}",
            hint='it is TOML in UTF-8, with `initial = "draft"` and, under [transitions], lines such as '
            '`draft = ["done"]` and `done = []`; put `requires` and `max_parallel` above any [table]',
        ) from None
    return cli.args | {"machine": machine}


def _show(machine: Attached, cli: Invocation) -> str:
    def mark(state: str) -> str:
        if state == machine.state:
            return "current"
        return "entered" if state in entered else "goal" if state == machine.goal else ""

    entered = set(machine.entered)
    return rows((state, mark(state), " ".join(targets)) for state, targets in machine.transitions.items())


define(
    __name__,
    Command(
        name="machine attach",
        summary="Give a state machine to a workflow that has none.",
        example="waypost machine attach --scope full-implementation",
        params=MACHINE_PARAMS,
        build=lambda cli: cli.request(Attach, **with_machine(cli)),
    ),
    Command(
        name="machine show",
        summary="List the states: name, whether current, entered or the goal, where it may go.",
        build=sends(ShowMachine),
        show=_show,
    ),
)
