"""What a command that runs in the caller's process works with."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from waypost.client.thin import write_output
from waypost.client.transport.pauses import drive
from waypost.client.transport.route import Route
from waypost.client.transport.routing import route_to
from waypost.protocol.cli import pipeline
from waypost.protocol.cli.grammar import Command, Invocation, Output, notes
from waypost.protocol.families import load_family
from waypost.protocol.manifest import manifest_of
from waypost.protocol.request import Request, Targeted, max_wait_s

if TYPE_CHECKING:
    from waypost.client.transport.worktree import Worktree

R = TypeVar("R")
Runner = Callable[["Local"], str | Output]
_RUNNERS: dict[str, Runner] = {}


def runs(name: str) -> Callable[[Runner], Runner]:
    """Register the function that carries out a command here. It may print as it goes."""

    def register(runner: Runner) -> Runner:
        _RUNNERS[name] = runner
        return runner

    return register


class Local:
    def __init__(self, cli: Invocation, command: Command, route: "Route | Worktree | None" = None) -> None:
        self.cli = cli
        self.command = command
        self.route = self._opened = route or route_to(cli.root, cli.checkout)
        if not isinstance(self.route, Route) and command.name not in ("list", "inbox", "top"):
            # All of a command's requests go to one store, which also keeps its holder's file.
            method, caller = f"{command.family}.{command.name}", cli.request(Targeted)
            self.route = drive(self.route.route_for(method, caller, cli.args))
            cli.root = self.route.root

    def call(self, request: Request[R]) -> R:
        return drive(self.route.call(request))

    def send(self, message: type[Request[R]], /, **fields: Any) -> R:
        """A further request from this caller, with an idempotency key of its own."""
        return self.call(self.cli.request(message, idempotency_key=None, **fields))

    def say(self, *lines: str) -> None:
        write_output("", notes(*lines))

    async def _send_showing_progress(self, request: Request[R]) -> R:
        if not max_wait_s(request):
            return self.call(request)

        from waypost.client.views.progress import progress

        with progress(f"waiting: {self.command.name} {self.cli.args.get('name', '')}"):
            return self.call(request)

    def serve(self) -> Output:
        """Build the command's request, send it and render the result, as the daemon does for the launcher."""
        view = None
        if self.cli.draws:
            from waypost.client.views.screen import draw  # Only a terminal pays for rich.

            view = draw
        return pipeline.blocking(
            pipeline.build_and_send(self.cli, self.command, self._send_showing_progress, view)
        )

    def run(self) -> Output:
        """Call the function that is registered for the command, or else `serve`."""
        load_family("waypost.client.commands", self.command.family, "command")
        if (dropin := manifest_of(self.command.family)) and self.command.name in dropin.runners:
            dropin.load(dropin.runners[self.command.name])
        runner = _RUNNERS.get(self.command.name)
        try:
            return pipeline.as_output(self.cli, runner(self)) if runner else self.serve()
        finally:
            self._opened.close()
