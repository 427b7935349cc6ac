"""The part of `waypost hook` that runs in the launcher, because it needs the host's files and no daemon.

A host gives a subagent's shell calls its parent's environment, and Gemini CLI gives them no id at all. So a
hook puts a mark that names the caller on each command that mentions Waypost. It decides no permission.
"""

import os

from waypost.client.hosts import GEMINI_MARK, MARK_HOOKS
from waypost.client.thin import decode_json, encode_json, lineage_env

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Claude Code runs this before each command. Its mark is a comment, since permission rules pass over those.
# The command stands in the shell's own arguments, after `eval` and a quote. The backslashes keep this text,
# which may stand there too, from matching itself.
_READ_MARK = r"""
# Waypost: tell this conversation's agents apart by the mark on a command's first line.
_waypost_mark=${BASH_EXECUTION_STRING:-${ZSH_EXECUTION_STRING:-}}
case $_waypost_mark in *eval\ ?\#\ waypost-agent=*)
  _waypost_mark=${_waypost_mark#*eval\ ?\#\ waypost-agent=}
  _waypost_mark=${_waypost_mark:0:1000}
  _waypost_mark=${CLAUDE_CODE_SESSION_ID:-}/${_waypost_mark%%[!A-Za-z0-9_@./-]*}
  export WAYPOST_CLAUDE_ID=${_waypost_mark%/main}
esac
unset _waypost_mark
"""


def answer(argv: list[str], stdin: bytes) -> str | None:
    """Return the hook's whole output if it needs no store. Otherwise prepare the environment for the call."""
    try:
        given = decode_json(stdin.decode(errors="replace").removeprefix("\ufeff").strip().encode())
        event = given["hook_event_name"]
    except Exception:  # Without `json` loaded, the scanner's errors have no one type.
        return None  # The command itself words the error.
    if "tool_name" in given:
        return _marked(given)
    words = " ".join(argv).replace("=", " ") + " "
    conversation, agent = _text(given, "session_id"), _text(given, "agent_id")
    if "--host gemini " in words:
        # Where commands are not marked they are anonymous, and so the hook has to be.
        os.environ["WAYPOST_GEMINI_ID"] = conversation if _marks("gemini", given, must_be_listed=True) else ""
    elif "--host codex " in words:
        os.environ.update(lineage_env({"CODEX_SESSION_ID": conversation, "CODEX_THREAD_ID": agent}))
    elif "--host opencode " not in words:
        if agent:
            os.environ["WAYPOST_CLAUDE_ID"] = _claude_lineage(given)
        if event == "SessionStart" and (path := os.environ.get("CLAUDE_ENV_FILE")):
            _add_mark_reader(path)
    return None


def _text(given: "Any", name: str) -> str:
    value = given.get(name) if isinstance(given, dict) else None
    return value if isinstance(value, str) else ""


def _claude_lineage(given: "Any") -> str:
    from waypost.protocol.system.lineage import claude_lineage

    return claude_lineage(*(_text(given, name) for name in ("session_id", "agent_id", "transcript_path")))


def _add_mark_reader(path: str) -> None:
    try:
        with open(path, "a+", encoding="utf-8", errors="replace") as file:
            file.seek(0)
            if _READ_MARK not in file.read():  # Each compaction starts a session again.
                file.write(_READ_MARK)
    except OSError:
        pass  # Commands then count as unmarked, which is safe.


def _marks(host: str, given: "Any", *, must_be_listed: bool = False) -> bool:
    """Whether to mark commands: no rival may rewrite them. A plugin's hook is not listed in the settings."""
    from waypost.client.hosts.rivals import is_listed, rivals

    project = os.environ.get(f"{host.upper()}_PROJECT_DIR") or _text(given, "cwd")
    return not rivals(host, project, os.environ) and (
        not must_be_listed or is_listed(host, project, os.environ)
    )


def _marked(given: "Any") -> str:
    event, tool_input = given["hook_event_name"], given.get("tool_input")
    host = next((name for name, hook in MARK_HOOKS.items() if hook == (event, given["tool_name"])), None)
    command = _text(tool_input, "command")
    if host is None or "waypost" not in command.lower():
        return ""
    if host == "gemini":
        mark, caller, field = GEMINI_MARK, _text(given, "session_id"), "tool_input"
    else:
        mark, field = "# waypost-agent=", "updatedInput"
        caller = _claude_lineage(given).partition("/")[2] if _text(given, "agent_id") else "main"
    is_plain = caller.isascii() and all(each.isalnum() or each in "_@./-" for each in caller)
    if not (caller and is_plain and _marks(host, given)):
        return ""
    rewritten = {**tool_input, "command": f"{mark}{caller}\n{command}"}
    return encode_json({"hookSpecificOutput": {"hookEventName": event, field: rewritten}})
