"""The `check` command."""

from typing import Any

from waypost.protocol.cli.grammar import Command, Invocation, argument, define, option
from waypost.protocol.errors import UsageError


def _prepare(cli: Invocation) -> dict[str, Any]:
    if cli.rest == ["COMMAND"]:  # Suggestions have this word where the command is not known.
        raise UsageError(
            f"COMMAND stands for the command that runs the check {cli.args['name']}",
            hint="put that command after --, such as `pytest -q`",
        )
    return cli.args | {"target": {"workflow": cli.named, "kind": cli.kind}}


define(
    __name__,
    Command(
        name="check",
        summary="Run a command, and record its result against the files as they are. See --requires.",
        example="waypost check tests -- pytest -q",
        params=(
            argument("name", "NAME", "the check; one named `tests` counts as a test run"),
            option("--input", "PATH", "what it covers (default: all that git does not ignore)", greedy=True),
            option("--phase", "NAME", "the run covers only this phase"),
            option("--in", "DIR", "run it in this folder, named from the checkout's top", field="folder"),
        ),
        child=True,
        prepare=_prepare,
    ),
)
