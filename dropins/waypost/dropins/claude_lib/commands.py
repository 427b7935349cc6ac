"""claude-lib and setup claude-lib."""

from waypost.protocol.cli.grammar import SETUP, Command, Invocation, Output, argument, define, filled
from waypost.protocol.cli.pipeline import error_output
from waypost.protocol.errors import UsageError, WaypostError
from waypost.protocol.messages.claudelib import CallFunction, ForeignWorkflow, Returned

_SHELL_PREFIX = "WAYPOST_CLAUDE_"  # The stand-ins send the block's variables with this prefix.
_WAIT_S = 3.0  # How long to wait for a script that is half-way through appending a record.
# These functions append to files. They get no idempotency key, since a replayed reply would skip the append.
_NEVER_REPLAYED = ("init_", "load_", "discover_", "own_", "check_own_", "append_", "log_", "sm_")


def function_call(cli: Invocation) -> CallFunction:
    if not cli.rest:
        raise UsageError("FUNCTION is missing", hint="see `waypost claude-lib --help`")
    function, *args = cli.rest
    if function == "append_workflow_state_bulk" and not args:
        args = [cli.read_stdin()]
    shell = {
        name.removeprefix(_SHELL_PREFIX): cli.env[name] for name in cli.env if name.startswith(_SHELL_PREFIX)
    }
    shell |= {"HOME": cli.env.get("HOME", ""), "CLAUDE_PROJECT_DIR": cli.path(cli.project or cli.checkout)}
    return cli.request(
        CallFunction,
        idempotency_key=None if function.startswith(_NEVER_REPLAYED) else cli.idempotency_key,
        function=function,
        args=args,
        workflow=cli.named,
        cwd=cli.cwd,
        shell=shell,
        wait_s=_WAIT_S,
    )


def _show(returned: Returned, cli: Invocation) -> Output:
    return Output(returned.stdout, returned.stderr, returned.status)


def _fail(error: WaypostError, cli: Invocation) -> Output:
    # The libraries give 2 and 3 meanings of their own. On 5, the stand-ins end the block.
    exit_code = error.exit_code if isinstance(error, ForeignWorkflow) else 1
    return Output(stderr=error_output(error).stderr, exit_code=exit_code)


define(
    __name__,
    Command(
        name="claude-lib",
        summary="Run one function of the .claude bash libraries: claude-lib FUNCTION [ARG...].",
        example="waypost claude-lib discover_latest_state_file plan",
        params=(argument("function", "FUNCTION", "its name; every word after it is an argument", many=True),),
        own_args=True,
        build=function_call,
        show=_show,
        fail=_fail,
    ),
    Command(
        name="setup claude-lib",
        summary="Make a project's .claude bash libraries use Waypost.",
        example="waypost setup claude-lib --dry-run",
        params=(
            argument(
                "folder", "DIR", "the libraries' folder (default: .claude/lib)", required=False, parse=filled
            ),
            *SETUP,
        ),
    ),
)
