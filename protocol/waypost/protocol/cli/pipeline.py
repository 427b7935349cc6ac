"""From a command line to its output: parse, build a request, send it, and render the result.

The daemon, the full client and the bash library's helper differ only in how they send. The daemon awaits its
replies, so these are coroutines; the other two block, and call them through `blocking`.
"""

import os
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from msgspec import UNSET

from waypost.protocol import VERSION
from waypost.protocol.address import find_checkout, root_of
from waypost.protocol.cli.grammar import Command, Handover, Invocation, Output
from waypost.protocol.cli.parser import commands_under, parse_name, parse_params, unknown_command
from waypost.protocol.errors import Unavailable, UsageError, WaypostError
from waypost.protocol.formats.text import printable_lines
from waypost.protocol.request import Request
from waypost.protocol.wire import encode

R = TypeVar("R")
CarryOut = Callable[[Command], Awaitable[Output]]
Send = Callable[[Request[Any]], Awaitable[Any]]


async def run(cli: Invocation, argv: Sequence[str], carry_out: CarryOut) -> Output:
    """Parse the line, have `carry_out` run its command, and render any error.

    When `cli.served` is set, this raises Handover or StdinNeeded for a command that cannot be finished here.
    """
    try:
        parsed = parse(cli, argv)
        return parsed if isinstance(parsed, Output) else await carry_out(parsed)
    except WaypostError as error:
        if cli.served and error.needs_client:
            raise Handover from None
        return render_error(cli, error)


async def build_and_send(
    cli: Invocation,
    command: Command,
    send: Send,
    draw: Callable[[Invocation, Command, Any], Output] | None = None,
) -> Output:
    """Carry out a command that has a `build`. `draw` renders the result at a terminal."""
    assert command.build
    built = command.build(cli)
    if isinstance(built, Output):
        return as_output(cli, built)
    return (draw or render)(cli, command, await send(built))


def blocking(coroutine: Coroutine[Any, Any, R]) -> R:
    """Run a coroutine that never suspends. This needs no event loop, which would slow every start."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: R = done.value
        return result
    raise RuntimeError("the coroutine needs an event loop")


def parse(cli: Invocation, argv: Sequence[str]) -> Command | Output:
    """Fill in `cli`, and return its command, or the output of `--help` or `--version`."""
    try:
        name, words = parse_name(cli, ["--help", *argv[1:]] if argv and argv[0] == "help" else argv)
        command = cli.command
        if command is None:
            return _without_command(cli, name, words)
        parse_params(cli, command, words)
    except UsageError:
        # The mistake may stand before the option.
        cli.json = "--json" in argv[: argv.index("--") if "--" in argv else None]
        raise
    if cli.help or (command.own_args and words in (["--help"], ["-h"])):
        from waypost.protocol.cli.help import command_help

        return Output(command_help(command))
    if any(word.startswith(("--", "-C")) for word in argv):
        from waypost.protocol.cli.permissions import check_not_from_pattern

        check_not_from_pattern(command, argv, cli.cwd)
    if cli.project is None:
        cli.project = cli.env.get("WAYPOST_PROJECT") or None
    if cli.project is not None and not (cli.project and os.path.isdir(cli.path(cli.project))):
        raise UsageError(
            f"the project folder {cli.project!r} does not exist", hint="check -C and WAYPOST_PROJECT"
        )
    cli.checkout = command.root(cli) if command.root else find_checkout(cli.cwd, cli.project, cli.env)
    cli.root = root_of(cli.checkout)
    return command


def _without_command(cli: Invocation, name: list[str], words: list[str]) -> Output:
    from waypost.protocol.cli.help import overview

    if not name and words[:1] == ["--version"]:
        cli.json = cli.json or "--json" in words
        return as_output(cli, f"waypost {VERSION}\n", {"version": VERSION})
    commands = commands_under(name)
    if not commands:
        raise unknown_command(name)
    if cli.help:
        return Output(overview(name, commands))
    if not name and not words and not cli.json:
        return Output(stderr=overview(name, commands), exit_code=1)
    group = " ".join(["waypost", *name])
    if words:
        raise UsageError(
            f"`{group}` has no option {words[0].partition('=')[0][:100]!r}",
            hint=f"put a command's own options after its name; see `{group} --help`",
        )
    known = ", ".join(dict.fromkeys(each.name.split()[len(name)] for each in commands))
    raise UsageError(f"`{group}` needs a command: {known}", hint=f"see `{group} --help`")


def render(cli: Invocation, command: Command, result: Any) -> Output:
    return as_output(cli, command.show(result, cli), result)


def as_output(cli: Invocation, shown: str | Output, result: Any = UNSET) -> Output:
    """What a command shows, or with `--json` its data."""
    output = Output(shown) if isinstance(shown, str) else shown
    data = result if output.data is UNSET else output.data
    if cli.json and data is not UNSET:
        output.stdout = encode(data).decode() + "\n"
    return output


def _hint_for(cli: Invocation, hint: str) -> str:
    """Make the hint's commands reach the workflow and the project that this command line named."""
    from waypost.protocol.formats.hints import for_project, for_workflow

    hint = for_workflow(hint, cli.named, cli.kind)
    # A drop-in's commands may take every word at their end for an argument.
    if not (cli.project and cli.checkout) or (cli.command and cli.command.own_args):
        return hint
    usual = find_checkout(cli.cwd, cli.env.get("WAYPOST_PROJECT") or None, cli.env)
    return hint if usual == cli.checkout else for_project(hint, cli.checkout)


def render_error(cli: Invocation, error: WaypostError) -> Output:
    if isinstance(error, Unavailable):
        from waypost.protocol.system.sandbox import explained

        error = explained(error, cli.root)
    error.hint = _hint_for(cli, error.hint)
    if cli.json:
        import json  # Unlike msgspec, it can quote an argument that was not valid UTF-8.

        return Output(json.dumps(error.report(), separators=(",", ":")) + "\n", exit_code=error.exit_code)
    if cli.command and cli.command.fail:
        return cli.command.fail(error, cli)
    return error_output(error)


def error_output(error: WaypostError) -> Output:
    lines = f"waypost: {error}\nnext: {error.hint}".split("\n")
    return Output(stderr=printable_lines(lines), exit_code=error.exit_code)
