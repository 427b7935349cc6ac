"""The `hook`, `prime` and `statusline` commands."""

import os
from typing import Any

import msgspec

from waypost.protocol.address import find_checkout, root_of
from waypost.protocol.cli.advice import stop_reply
from waypost.protocol.cli.briefing import for_conversation, for_subagent, status_line
from waypost.protocol.cli.grammar import Command, Invocation, Output, define, notes, option
from waypost.protocol.cli.pipeline import error_output
from waypost.protocol.errors import Corrupt, NewerFormat, UsageError, WaypostError
from waypost.protocol.formats.text import printable
from waypost.protocol.identity import ANONYMOUS, as_agent, has_stop_hook, is_parent_unknown, parent_of
from waypost.protocol.messages.briefing import Brief, Briefing
from waypost.protocol.messages.conversation import BeginConversation, EndConversation
from waypost.protocol.messages.next import AboutToStop, Stopped
from waypost.protocol.system.checkouts import other_stores
from waypost.protocol.wire import encode

SESSION_START, SUBAGENT_START = "SessionStart", "SubagentStart"
SESSION_END, STOP = "SessionEnd", "Stop"
_EXAMPLE = """echo '{"hook_event_name":"SessionStart","session_id":"abc"}' | waypost hook"""


class _Workspace(msgspec.Struct):
    current_dir: str | None = None


class _HostInput(msgspec.Struct):
    """What hooks and status lines get on stdin. Hosts send many more fields."""

    hook_event_name: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    source: Any = None
    reason: Any = None
    cwd: str | None = None
    workspace: _Workspace | None = None


def _take_host_input(cli: Invocation) -> str:
    """Read the host's JSON, take the caller's identity from it, and return the caller's checkout."""
    text = cli.read_stdin("replace").removeprefix("\ufeff").strip()
    try:
        given = cli.args["input"] = msgspec.json.decode(text or "{}", type=_HostInput)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(
            f"standard input is not a host's JSON: {error}", hint="for text, run `waypost prime`"
        ) from None
    if given.session_id:
        cli.env = as_agent(cli.env, cli.args.get("host", "claude"), given.session_id, given.agent_id)
    folder = (given.workspace and given.workspace.current_dir) or given.cwd or "."
    if "\0" in folder:
        raise UsageError("the host's cwd is not a path", hint="check the hook's input")
    return find_checkout(cli.cwd if cli.project else os.path.realpath(cli.path(folder)), cli.project, cli.env)


def _hook_root(cli: Invocation) -> str:
    cli.json = False  # Its output is JSON already, and an error in JSON could carry exit status 2.
    return _take_host_input(cli)


def _is_for_subagent(given: _HostInput) -> bool:
    return given.hook_event_name == SUBAGENT_START or bool(given.agent_id)


def _hook(cli: Invocation) -> Brief | EndConversation | AboutToStop | Output:
    given = cli.args["input"]
    event, is_claude = given.hook_event_name, cli.args.get("host", "claude") == "claude"
    # Claude Code's process outlasts /clear, and nothing else links the two conversations.
    cleared_in = cli.env.get("CLAUDE_PID") if is_claude and "clear" in (given.source, given.reason) else None
    if event in (SESSION_START, SUBAGENT_START) and _is_for_subagent(given):
        return cli.request(Brief, others=0, check_resume=False)
    if event == SESSION_START:
        return cli.request(BeginConversation, cleared_in=cleared_in)
    # An owner that is anonymous, or that the user has named, may have other conversations.
    is_conversation = given.session_id and cli.owner not in (ANONYMOUS, cli.env.get("WAYPOST_SESSION"))
    if event == SESSION_END and is_conversation and not given.agent_id:
        return cli.request(EndConversation, cleared_in=cleared_in)
    if event == STOP and is_conversation and has_stop_hook(cli.owner):
        return cli.request(AboutToStop)
    return Output(stderr="" if event else notes(f"the hook's JSON names no event; try: {_EXAMPLE}"))


def _as_context(text: str, cli: Invocation) -> str:
    context = {"hookEventName": cli.args["input"].hook_event_name, "additionalContext": text}
    return encode({"hookSpecificOutput": context}).decode() + "\n" if text else ""


def _other_stores(cli: Invocation) -> str:
    return notes(*other_stores(root_of(cli.checkout)))


def _show_hook(briefing: Briefing | Stopped | bool, cli: Invocation) -> str:
    given = cli.args["input"]
    if isinstance(briefing, bool):
        return ""
    if isinstance(briefing, Stopped):
        return stop_reply(briefing)
    if _is_for_subagent(given):
        shares_owner, parent_unknown = not parent_of(cli.owner), is_parent_unknown(cli.env)
        return _as_context(
            for_subagent(briefing, shares_owner=shares_owner, parent_unknown=parent_unknown), cli
        )
    text = for_conversation(briefing, is_anonymous=cli.owner == ANONYMOUS, source=str(given.source))
    return _as_context(text + _other_stores(cli), cli)


def _hook_failed(error: WaypostError, cli: Invocation) -> Output:
    """Report an error with exit status 0, since 2 would block the host and any other shows a warning."""
    event = cli.args["input"].hook_event_name if "input" in cli.args else None
    if isinstance(error, Corrupt | NewerFormat) and event in (SESSION_START, SUBAGENT_START):
        text = f"Waypost cannot read this project's workflows: {printable(str(error), 500)}. "
        return Output(_as_context(f"{text}To fix it: {printable(error.hint, 500)}.\n", cli))
    return Output(stderr=error_output(error).stderr)


def _show_prime(briefing: Briefing, cli: Invocation) -> Output:
    text = for_subagent(briefing) if parent_of(cli.owner) else ""
    text = (text or for_conversation(briefing, is_anonymous=cli.owner == ANONYMOUS)) + _other_stores(cli)
    return Output(text, "" if text else notes("no workflow is unfinished here"))


def _statusline_failed(error: WaypostError, cli: Invocation) -> Output:
    line = "waypost: run `waypost recover`\n" if isinstance(error, Corrupt) else ""
    return Output(line, error_output(error).stderr)


_HOST = option(
    "--host",
    "NAME",
    "who sent the JSON on stdin (default claude)",
    choices=("claude", "codex", "gemini", "opencode"),
)

define(
    __name__,
    Command(
        name="hook",
        summary="Answer an agent host's hook: brief, mark a command, go on, or note an end. Always exits 0.",
        example=_EXAMPLE,
        params=(_HOST,),
        root=_hook_root,
        build=_hook,
        show=_show_hook,
        fail=_hook_failed,
    ),
    Command(
        name="prime",
        summary="Brief an agent: unfinished workflows, last errors, and the commands to go on.",
        build=lambda cli: cli.request(Brief),
        show=_show_prime,
    ),
    Command(
        name="statusline",
        summary="Print one line on your own workflow, or nothing. Reads a host's JSON from a pipe.",
        example="waypost statusline </dev/null",
        root=_take_host_input,
        build=lambda cli: cli.request(Brief, yours=1, others=0, check_resume=False),
        show=lambda briefing, cli: status_line(briefing),
        fail=_statusline_failed,
    ),
)
