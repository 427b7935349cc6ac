"""Gemini CLI: hooks in settings.json, and a policy file of the user's, since it reads none from a project."""

import json

from waypost.client import setup
from waypost.client.hosts import GEMINI_MARK, MARK_HOOKS
from waypost.client.hosts.install.base import SKILL_FILE, HookInstaller
from waypost.protocol.cli.permissions import allowed_commands, beginnings

_SHELL_TOOL = MARK_HOOKS["gemini"][1]
# A pattern is matched against the command as a JSON string: it ends at a quote, and a newline is `\n`.
_MARK = GEMINI_MARK + r'[0-9A-Za-z-]+(?:"|\\n)'
# A zero byte follows each argument of the tool. Gemini CLI drops a rule whose pattern repeats a group.
_ANY_TEXT = r"[^\x00]*"
_DISGUISE = r"[\\'`{},\[?*]"  # In JSON, a double quote begins with a backslash too.


def _rule(decision: str, priority: int, key: str, value: str | list[str]) -> str:
    return (
        f'\n[[rule]]\ntoolName = "{_SHELL_TOOL}"\n{key} = {json.dumps(value, indent=2)}\n'
        f'decision = "{decision}"\npriority = {priority}\nmodes = ["default", "autoEdit"]\n'
    )


def _spellings(options: list[str]) -> str:
    """Return a pattern for the options, for one that shell syntax interrupts, and for any `$`."""
    return "|".join([*options, *(start + _DISGUISE for start in beginnings(options)), r"\$"])


def _policy() -> str:
    """The priorities are the lowest, so that the user's own rules outrank these."""
    commands = allowed_commands()
    guards = (
        _rule("ask_user", 1, "commandRegex", f"waypost {name}{_ANY_TEXT}(?:{_spellings(options)})")
        for name, options in commands.items()
    )
    return (
        f"# {setup.STAND_IN_MARK}, which overwrites changes.\n"
        + _rule("allow", 0, "commandPrefix", [f"waypost {name}" for name in commands])
        + _rule("allow", 0, "commandRegex", _MARK)
        + "".join(guards)
    )


class Gemini(HookInstaller):
    name, title, shell_variable = "gemini", "Gemini CLI", "GEMINI_CLI"
    hook_command = "waypost hook --host gemini"
    events = ("SessionStart", "BeforeTool", "SessionEnd")
    timeout_units_per_s = 1000

    @property
    def _gemini_home(self) -> str:
        return self.cli.env.get("GEMINI_CLI_HOME") or self.home

    @property
    def user_folder(self) -> str:
        return f"{self._gemini_home}/.gemini"

    @property
    def skill_path(self) -> str:
        return f"{self._gemini_home if self.user else self.cli.checkout}/.agents/{SKILL_FILE}"

    def with_ours(self, text: str) -> str:
        if not (self.cli.args.get("allow") or self.has_grants()):
            self.remarks.append(
                f"Waypost's commands get a first line `{GEMINI_MARK}ID`, which your rules have to allow"
            )
        return super().with_ours(text)

    def grants(self, *, undo: bool) -> setup.Wanted:
        wanted = setup.stand_in(f"{self.user_folder}/policies/waypost.toml", _policy().encode(), undo=undo)
        if wanted and not undo and not self.user:
            self.remarks.append("Gemini CLI takes no rules from a project, so these are for all of yours")
        return wanted
