"""The `daemon` commands, which run in the caller's process."""

from waypost.protocol.cli.grammar import Command, define, flag, option, whole_number

define(
    __name__,
    Command(
        name="daemon start",
        summary="Start the daemon and wait until it answers. Any command starts it when needed.",
    ),
    Command(
        name="daemon stop",
        summary="Stop the daemon and wait until it is gone.",
        params=(flag("--all", "your daemons in all projects; prints each project"),),
    ),
    Command(
        name="daemon status",
        summary="Show the running daemon; exit 3 when there is none.",
        example="waypost daemon status --json",
    ),
    Command(
        name="daemon list",
        summary="List your daemons and services in all projects: status, pid, version, manager, project.",
    ),
    Command(name="daemon run", summary="Run the daemon in the foreground, logging to stderr."),
    Command(
        name="daemon socket",
        summary="Print the path of the project's socket.",
        example='nc -U "$(waypost daemon socket)"',
    ),
    Command(
        name="daemon logs",
        summary="Print the end of the daemon's log, one JSON object a line.",
        example="waypost daemon logs --lines 20",
        params=(option("--lines", "N", "how many (default 100)", parse=whole_number),),
    ),
)
