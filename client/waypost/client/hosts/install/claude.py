"""Claude Code: hooks and a status line in settings.json, and the user's own grants beside it."""

import re

from waypost.client import setup
from waypost.client.hosts.install import hook_entries, settings
from waypost.client.hosts.install.base import HookInstaller
from waypost.protocol.cli.permissions import OTHER_PROJECT, allowed_commands
from waypost.protocol.formats import jsonedit
from waypost.protocol.system.folder import folder_path

_STATUS_LINE = "waypost statusline"
_STATUS_LINE_IF_INSTALLED = hook_entries.if_installed(_STATUS_LINE)
_ALLOW, _ASK = ("permissions", "allow"), ("permissions", "ask")
_WRITABLE = ("sandbox", "filesystem", "allowWrite")
# An `ask` rule outranks an `allow` rule, so one of these puts an option back behind the prompt.
_GUARD = re.compile(r"Bash\(waypost ([a-z -]+) \*(-[A-Za-z-]+)\*\)")

Entries = dict[tuple[str, ...], list[str]]


def _allow_rule(command: str) -> str:
    return f"Bash(waypost {command} *)"


class Claude(HookInstaller):
    name, title, shell_variable = "claude", "Claude Code", "CLAUDECODE"
    hook_command = "waypost hook"
    events = ("SessionStart", "SubagentStart", "PreToolUse", "Stop", "SessionEnd")

    @property
    def user_folder(self) -> str:
        return self.cli.env.get("CLAUDE_CONFIG_DIR") or f"{self.home}/.claude"

    @property
    def _grants_path(self) -> str:
        """Claude Code reads the main checkout's local rules from every worktree and subfolder."""
        return self.hooks_path if self.user else f"{self.cli.root}/.claude/settings.local.json"

    def private_files(self) -> list[str]:
        return [] if self.user else [self._grants_path]

    def is_connected_without_setup(self) -> bool:
        """Whether Waypost's plugin is on, or the user has put our hooks in the local settings."""
        shared, local = map(settings.read_if_ours, (self.hooks_path, self._grants_path))
        return bool(not self.user and hook_entries.hooked_events(local)) or any(
            name.startswith("waypost@") and is_on
            for text in (shared, local)
            if isinstance(plugins := settings.at(text, "enabledPlugins"), dict)
            for name, is_on in plugins.items()
        )

    def with_ours(self, text: str) -> str:
        text = super().with_ours(text)
        ours, found = _STATUS_LINE_IF_INSTALLED, settings.at(text, "statusLine", "command")
        if found == _STATUS_LINE:  # As 0.1.0 wrote it.
            return jsonedit.put(text, ["statusLine", "command"], ours)
        if self.cli.args.get("statusline") and found != ours:
            if settings.at(text, "statusLine") is jsonedit.MISSING:
                return jsonedit.put(text, ["statusLine"], {"type": "command", "command": ours})
            self.remarks.append(f"{self.hooks_path} has a status line already; call `{_STATUS_LINE}` from it")
        return text

    def without_ours(self, text: str) -> str:
        text = super().without_ours(text)
        if settings.at(text, "statusLine", "command") in (_STATUS_LINE, _STATUS_LINE_IF_INSTALLED):
            return jsonedit.remove(text, ["statusLine"])
        return text

    def _wanted(self) -> Entries:
        commands = allowed_commands()
        return {
            _ALLOW: [_allow_rule(name) for name in commands],
            _ASK: [f"Bash(waypost {name} *{option}*)" for name in commands for option in commands[name]],
        }

    def _present(self, text: str) -> Entries:
        """Return the entries that we added. Our guards show which, since users write the same allow rules."""
        guards = [match for rule in settings.items(text, *_ASK) if (match := _GUARD.fullmatch(str(rule)))]
        allowed = [_allow_rule(guard[1]) for guard in guards if guard[2] == OTHER_PROJECT]
        if not allowed:
            return {}
        return {
            _ALLOW: [rule for rule in allowed if rule in settings.items(text, *_ALLOW)],
            _ASK: [guard[0] for guard in guards],
        }

    def _granted(self, text: str) -> str:
        wanted = self._wanted()
        if self._present(text) != wanted:
            text = self._revoked(text)
            for path, entries in wanted.items():
                for entry in entries:
                    text = settings.append(text, path, entry)
        return text

    def _revoked(self, text: str) -> str:
        for path, entries in self._present(text).items():
            for entry in reversed(entries):
                text = settings.without(text, path, entry)
        return text

    def _sandbox_opening(self, *, undo: bool) -> setup.Wanted:
        """The entry goes in the user's settings: a project's have no effect from a subfolder or worktree."""
        store = folder_path(self.cli.root)

        def opened(text: str) -> str:
            return (
                text if store in settings.items(text, *_WRITABLE) else settings.append(text, _WRITABLE, store)
            )

        def closed(text: str) -> str:
            return settings.without(text, _WRITABLE, store)

        return settings.edited(f"{self.user_folder}/{self.hooks_file}", opened, closed, undo=undo)

    def grants(self, *, undo: bool) -> setup.Wanted:
        if not self.user:
            rules = settings.edited(self._grants_path, self._granted, self._revoked, undo=undo)
            return rules | self._sandbox_opening(undo=undo)
        if not undo:
            self.remarks.append(
                "for sandboxed worktrees, run `waypost setup claude --allow` in each repository"
            )
        # One file holds the hooks as well, and this edit of it takes the place of theirs.
        needs_hooks = not self.is_connected_only_elsewhere()
        return settings.edited(
            self.hooks_path,
            lambda text: self._granted(self.with_ours(text) if needs_hooks else text),
            lambda text: self.without_ours(self._revoked(text)),
            undo=undo,
        )

    def has_grants(self) -> bool:
        text = settings.read_if_ours(self._grants_path)
        try:
            return bool(self._present(text))
        except ValueError as error:
            raise settings.unreadable(self._grants_path, error) from None
