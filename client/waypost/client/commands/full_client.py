"""The full client, for every command line that the daemon has not answered."""

import os
from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

import msgspec

from waypost.client.local import Local, runs
from waypost.client.thin import prepare_process, write_output
from waypost.client.transport.link import no_answer
from waypost.client.transport.pauses import drive
from waypost.client.transport.route import Route
from waypost.protocol.cli import pipeline
from waypost.protocol.cli.grammar import Command, Invocation, Output
from waypost.protocol.errors import UsageError, WaypostError, as_waypost_error
from waypost.protocol.request import Request, max_wait_s
from waypost.protocol.wire import convert_request


def _output(cli: Invocation, argv: list[str], timed_out: bool) -> Output:
    try:
        cli.cwd = os.getcwd()
    except FileNotFoundError:
        raise UsageError("the working directory has been deleted", hint="cd to a project") from None

    async def carry_out(command: Command) -> Output:
        if timed_out and command.family != "daemon":
            raise no_answer()
        return Local(cli, command).run()

    return pipeline.blocking(pipeline.run(cli, argv, carry_out))


@runs("check")
@runs("lock run")
@runs("retry")
@runs("run")
@runs("step")
def _wrap(local: Local) -> Output:
    from waypost.client.wrapper import Wrapper
    from waypost.protocol.cli.wrapping import wrapping_of

    wrapping = msgspec.structs.asdict(wrapping_of(local.cli, local.command))
    wrapper = Wrapper(wrapping, partial(_send_by_name, local.call))
    status = wrapper.run()
    return Output(exit_code=status, data=wrapper.report or msgspec.UNSET)


def send_for_wrapper(root: str, method: str, params: dict[str, Any], *, timed_out: bool) -> dict[str, Any]:
    """Send a request that the launcher's connection could not settle."""
    if timed_out:
        raise no_answer()
    with closing(Route(root)) as route:
        return _send_by_name(lambda request: drive(route.call(request)), method, params)


def _send_by_name(call: Callable[[Request[Any]], Any], method: str, params: dict[str, Any]) -> dict[str, Any]:
    from waypost.client.views.progress import progress

    request = convert_request(method, params)
    with progress(f"waiting for lock {params['name']}") if max_wait_s(request) else nullcontext():
        result: dict[str, Any] = msgspec.to_builtins(call(request))
    return result


def run(argv: list[str], key: str, stdin: bytes | None, *, timed_out: bool = False) -> int:
    """`stdin` is what the launcher has read of it; `timed_out`, that the daemon let its deadline pass."""
    prepare_process()
    cli = Invocation(cwd="/", env=os.environ, idempotency_key=key, tty=os.isatty(1), stdin=stdin)
    try:
        output = _output(cli, argv, timed_out)
        write_output(output.stdout, output.stderr)
        return output.exit_code
    except BrokenPipeError:
        raise
    except (WaypostError, OSError) as error:
        output = pipeline.render_error(cli, as_waypost_error(error))
    write_output(output.stdout, output.stderr)
    return output.exit_code
