"""Turning a wrapper's command line into plain data, so that a process with no parser can carry it out."""

from typing import Any

import msgspec

from waypost.protocol.cli.grammar import Command, Invocation
from waypost.protocol.messages.cli import Wrapping
from waypost.protocol.request import Request


def wrapping_of(cli: Invocation, command: Command) -> Wrapping:
    """Check the line of a command that has a `prepare`, and return it as data. Raises UsageError."""
    assert command.prepare
    caller: Request[Any] = cli.request(Request, idempotency_key=None)
    args = msgspec.to_builtins(command.prepare(cli))
    return Wrapping(
        command.name, args, cli.rest, cli.cwd, cli.root, cli.checkout, msgspec.to_builtins(caller)
    )
