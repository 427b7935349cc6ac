"""The `service` commands, which run in the caller's process."""

from waypost.protocol.cli.grammar import Command, argument, define, filled, option

define(
    __name__,
    Command(
        name="service install",
        summary="Have systemd or launchd run this project's daemon, taking over from one that runs.",
        params=(
            option(
                "--manager",
                "NAME",
                "systemd or launchd (default: this system's)",
                choices=("systemd", "launchd"),
            ),
            option("--output", "DIR", "only write the filled-in files there", parse=filled),
        ),
    ),
    Command(
        name="service uninstall",
        summary="Stop and remove the service. Workflows stay, and commands start the daemon again.",
        params=(
            argument(
                "folder", "DIR", "where a deleted or moved project used to be", required=False, parse=filled
            ),
        ),
    ),
    Command(name="service status", summary="Show the service; exit 3 when there is none, or it is broken."),
)
