"""The `top` command, which runs in the caller's process."""

from waypost.protocol.cli.commands.inbox import ALL_PROJECTS
from waypost.protocol.cli.grammar import Command, define, flag

define(
    __name__,
    Command(
        name="top",
        summary="Follow the work live, see what needs you, and answer it; q quits.",
        params=(flag("--once", "print it once and end, as it does in a pipe"), ALL_PROJECTS),
    ),
)
