"""Codex: hooks in hooks.json, and a writable root in the user's config.toml.

It gets no rules for commands. It runs them in its sandbox without asking, and a rule would let them out.
"""

import os
from typing import Any

import tomlkit

from waypost.client import setup
from waypost.client.hosts.install import settings
from waypost.client.hosts.install.base import SKILL_FILE, HookInstaller
from waypost.protocol.system.folder import folder_path

_TABLE, _ROOTS = "sandbox_workspace_write", "writable_roots"


def _with_root(text: str, root: str) -> str:
    config: Any = tomlkit.parse(text)
    table = config.setdefault(_TABLE, tomlkit.table())
    if not isinstance(table, dict) or not isinstance(table.setdefault(_ROOTS, []), list):
        raise ValueError(f"{_TABLE}.{_ROOTS} is not a list")
    if root not in table[_ROOTS]:
        table[_ROOTS].append(root)
    return tomlkit.dumps(config)


def _without_root(text: str, root: str) -> str:
    config: Any = tomlkit.parse(text)
    table = config.get(_TABLE)
    if not (isinstance(table, dict) and isinstance(table.get(_ROOTS), list) and root in table[_ROOTS]):
        return text
    table[_ROOTS].remove(root)
    if not table[_ROOTS]:
        del table[_ROOTS]
    if not table and "#" not in tomlkit.dumps({_TABLE: table}):  # A comment would go with its table.
        del config[_TABLE]
    return tomlkit.dumps(config)


def _edited(text: str, root: str, *, undo: bool) -> str:
    """Add or remove the root. A byte order mark, CRLF and the number of final line ends are kept."""
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    line_end = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
    plain = text.removeprefix(bom).replace(line_end, "\n")
    body = plain.rstrip("\n")
    edited = (_without_root if undo else _with_root)(body and f"{body}\n", root)
    if body and edited:
        edited = edited.rstrip("\n") + plain.removeprefix(body)
    return bom + edited.replace("\n", line_end) if body or not undo else text


class Codex(HookInstaller):
    name, title, shell_variable = "codex", "Codex", "CODEX_THREAD_ID"
    hook_command = "waypost hook --host codex"
    events = ("SessionStart", "SubagentStart", "Stop", "SessionEnd")  # Its commands need no mark.
    hooks_file = "hooks.json"

    @property
    def user_folder(self) -> str:
        return self.cli.env.get("CODEX_HOME") or f"{self.home}/.codex"

    @property
    def skill_path(self) -> str:
        return f"{self.home if self.user else self.cli.checkout}/.agents/{SKILL_FILE}"

    def with_ours(self, text: str) -> str:
        self.remarks.append(
            "Codex skips hooks, without a word, until you trust them: start it"
            f"{'' if self.user else ', trust the project'} and review them with /hooks"
        )
        return super().with_ours(text)

    def grants(self, *, undo: bool) -> setup.Wanted:
        if self.user:
            if not undo:
                self.remarks.append(
                    "nothing is granted: run `waypost setup codex --allow` in each repository"
                )
            return {}
        # The path is this machine's, and Codex has no settings in a project that are not meant for git.
        path = f"{self.user_folder}/config.toml"
        current = setup.read_file(path)
        try:
            text = current.content.decode() if current else ""
            edited = _edited(text, folder_path(self.cli.root), undo=undo)
        except ValueError as error:
            raise settings.unreadable(path, error) from None
        if edited == text:
            return {}
        return {path: setup.File(edited.encode(), 0o600) if edited or os.path.islink(path) else None}
