"""OpenCode: one plugin for identity and briefings, and another for what `--allow` grants."""

import json
import os
from importlib.resources import files

from waypost.client import setup
from waypost.client.hosts.install.base import Installer
from waypost.protocol.cli.permissions import OTHER_PROJECT, allowed_commands, beginnings


def _rules_plugin() -> bytes:
    template = files(__package__).joinpath("opencode_rules.js").read_text("utf-8")
    commands = allowed_commands()
    # OpenCode matches the text as it is typed, so shell syntax within an option would hide it.
    starts = beginnings(each for options in commands.values() for each in options)
    anywhere = [OTHER_PROJECT, ">", "<", "$", *(start + mark for start in starts for mark in "'\"\\`{},[")]
    rules = {
        "allowed": [f"waypost {name} *" for name in commands],
        "guarded": [f"waypost *{text}*" for text in anywhere]
        + [
            f"waypost {name} *{each}*" for name in commands for each in commands[name] if each not in anywhere
        ],
    }
    return template.replace("RULES", json.dumps(rules), 1).encode()


class OpenCode(Installer):
    name, title, shell_variable = "opencode", "OpenCode", "OPENCODE"

    @property
    def user_folder(self) -> str:
        return f"{self.cli.env.get('XDG_CONFIG_HOME') or f'{self.home}/.config'}/opencode"

    @property
    def is_used_here(self) -> bool:
        configs = (f"{self.cli.checkout}/opencode.{suffix}" for suffix in ("json", "jsonc"))
        return super().is_used_here or any(map(os.path.exists, configs))

    @property
    def _rules_path(self) -> str:
        return f"{self.folder}/plugins/waypost-allow.js"

    def private_files(self) -> list[str]:
        return [] if self.user else [self._rules_path]

    def connection(self, *, undo: bool) -> setup.Wanted:
        plugin = files(__package__).joinpath("opencode_plugin.js").read_bytes()
        return setup.stand_in(f"{self.folder}/plugins/waypost.js", plugin, undo=undo)

    def is_connected(self) -> bool:
        return bool(self.connection(undo=True))

    def grants(self, *, undo: bool) -> setup.Wanted:
        return setup.stand_in(self._rules_path, _rules_plugin(), undo=undo)
