"""The `run` command."""

from typing import Any

from waypost.protocol.cli.commands.workflow import START_PARAMS, start_request
from waypost.protocol.cli.grammar import Command, Invocation, define


def _prepare(cli: Invocation) -> dict[str, Any]:
    start = start_request(cli)
    start.check_all()  # Checked here, before `.waypost` is created for the holder.
    return {"start": start, "env": {"WAYPOST_PROJECT": cli.checkout} if cli.project else {}}


define(
    __name__,
    Command(
        name="run",
        summary="Run a command in a workflow of its own, which its exit status finishes.",
        example="waypost run nightly TARGET=staging -- ./deploy.sh",
        params=START_PARAMS,
        child=True,
        prepare=_prepare,
    ),
)
