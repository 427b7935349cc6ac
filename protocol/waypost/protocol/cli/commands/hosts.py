"""The `setup` commands for agent hosts, which run in the caller's process."""

from waypost.protocol.cli.grammar import SETUP, Command, Param, define, flag
from waypost.protocol.manifest import manifests

# Once the bare `setup` is defined it matches every `setup TOOL`, so those have to be known by then.
for _dropin in manifests():
    _dropin.load_commands()

_USER = flag("--user", "for all your projects, in your own settings")


def _for_host(name: str, summary: str, allows: str, *more: Param) -> Command:
    return Command(
        name=f"setup {name}",
        summary=summary,
        example=f"waypost setup {name} --allow --dry-run",
        params=(flag("--allow", allows), _USER, *more, *SETUP),
    )


_NO_PROMPT = "let the commands that only touch workflow state run without a prompt"
_WRITABLE = "let its sandbox write the repository's .waypost"

define(
    __name__,
    Command(name="setup", summary="Find the agent hosts in use, and say what to run."),
    _for_host(
        "claude",
        "Add Waypost's hooks and skill to Claude Code.",
        f"{_NO_PROMPT}, and {_WRITABLE}",
        flag("--statusline", "also use `waypost statusline`, unless there is a status line"),
    ),
    _for_host("codex", "Add Waypost's hooks and skill to Codex.", _WRITABLE),
    _for_host("gemini", "Add Waypost's hooks and skill to Gemini CLI.", f"{_NO_PROMPT}, in all projects"),
    _for_host("opencode", "Add Waypost's plugin and skill to OpenCode.", _NO_PROMPT),
)
