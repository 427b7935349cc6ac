"""Carrying out a command line for the launcher or the bash library."""

from collections.abc import Callable, Coroutine, Generator
from functools import partial
from types import coroutine
from typing import Any

from waypost.daemon.engine.call import NotYet
from waypost.daemon.engine.outcomes import Outcome, as_outcome
from waypost.daemon.recovery.vanished import read_notice
from waypost.daemon.server.logs import log_fault
from waypost.daemon.server.scheduler import Done, Dropped
from waypost.protocol import VERSION
from waypost.protocol.address import folder_id, is_same_folder, new_idempotency_key
from waypost.protocol.cli import pipeline
from waypost.protocol.cli.grammar import Command, Handover, Invocation, Output, StdinNeeded
from waypost.protocol.cli.wrapping import wrapping_of
from waypost.protocol.errors import InternalError, NoWorkflow
from waypost.protocol.messages.cli import Ran, Run, Wrapping
from waypost.protocol.request import Request, max_wait_s
from waypost.protocol.system.backup_places import places
from waypost.protocol.system.checkouts import has_own_store, superprojects

# The launcher has one deadline for every command, so a longer wait is left to the full client.
_SERVED_WAIT_S = 2.0

Submit = Callable[[Request[Any], float, Done], None]


class _OtherProject(Exception):
    """The command line names a project that another daemon serves."""


class _Wrapped(Exception):
    """The command line is a wrapper's, which the launcher can carry out once it has been parsed."""

    def __init__(self, wrapping: Wrapping) -> None:
        self.wrapping = wrapping


def run_command_line(root: str, run: Run, submit: Submit, done: Done) -> None:
    """Call `done` with a Ran, an error or Dropped. `submit` is given the command's request, and its wait."""
    _resume(_run(root, run), submit, done, None)


def _resume(command: Coroutine[Any, Outcome, Ran], submit: Submit, done: Done, outcome: Outcome) -> None:
    """Run the pipeline up to its next request. It awaits nothing else, and so needs no task."""
    try:
        request, wait_s = command.send(outcome)
    except StopIteration as end:
        done(end.value)
    except Dropped as dropped:
        done(dropped)
    except Exception as error:
        if isinstance(failure := as_outcome(error), InternalError):
            log_fault("request.crashed", error, method=Run.method)
        done(failure)
    else:
        submit(request, wait_s, partial(_resume, command, submit, done))


@coroutine
def _outcome(request: Request[Any], wait_s: float) -> Generator[tuple[Request[Any], float], Outcome, Outcome]:
    return (yield request, wait_s)


def _has_or_lost_store(worktree: str) -> bool:
    return has_own_store(worktree) or bool(
        places(worktree) and (lost := read_notice(worktree)) and lost.owners
    )


async def _run(root: str, run: Run) -> Ran:
    if run.version != VERSION or (run.cwd_id and run.cwd_id != folder_id(run.cwd)):
        return Ran(need="client")
    cli = Invocation(
        cwd=run.cwd,
        env=run.env,
        idempotency_key=run.idempotency_key or new_idempotency_key(),
        tty=run.tty,
        served=True,
        stdin=None if run.stdin is None else run.stdin.encode(),
    )
    send = partial(_result, 0 if run.at_once else _SERVED_WAIT_S)
    try:
        output = await pipeline.run(cli, run.argv, partial(_carry_out, root, cli, send))
    except _OtherProject:
        return Ran(need="root", root=cli.root)
    except _Wrapped as wrapped:
        return Ran(need="client", wrapping=wrapped.wrapping)
    except StdinNeeded:
        return Ran(need="stdin")
    except Handover:
        return Ran(need="client")
    return Ran(output.stdout, output.stderr, output.exit_code)


async def _carry_out(root: str, cli: Invocation, send: pipeline.Send, command: Command) -> Output:
    if not (command.build or command.prepare) or cli.draws:
        raise Handover
    if cli.checkout != cli.root and (command.name == "recover" or _has_or_lost_store(cli.checkout)):
        raise Handover  # Only the client can reach both stores.
    if not is_same_folder(cli.root, root):
        raise _OtherProject
    is_respelled, cli.root = cli.root != root, root
    try:
        if not command.build:
            raise Handover
        return await pipeline.build_and_send(cli, command, send)
    except Handover:
        if command.prepare and not (is_respelled or cli.json or any(superprojects(cli.checkout))):
            raise _Wrapped(wrapping_of(cli, command)) from None
        raise
    except NoWorkflow:
        if any(superprojects(cli.checkout)):
            raise Handover from None  # The enclosing project is not this daemon's to read.
        raise


async def _result(longest_s: float, request: Request[Any]) -> Any:
    # The client would start its wait afresh, so none of a long one is spent here.
    is_long = max_wait_s(request) > longest_s
    outcome = await _outcome(request, 0 if is_long else max_wait_s(request))
    if isinstance(outcome, NotYet):
        if is_long:
            raise Handover
        outcome = outcome.otherwise
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
