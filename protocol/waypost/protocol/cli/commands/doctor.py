"""The `doctor` command, which runs in the caller's process."""

from waypost.protocol.cli.grammar import Command, define, flag

define(
    __name__,
    Command(
        name="doctor",
        summary="Check store, socket, versions, sandbox, service, identity and scripts, and name each mend.",
        params=(flag("--remove-orphans", "delete the backups of all projects that no longer exist"),),
    ),
)
