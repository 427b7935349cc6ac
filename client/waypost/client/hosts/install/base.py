"""What setting up any host involves."""

import os
import shutil
from abc import ABC, abstractmethod
from importlib.resources import files

from waypost.client import setup
from waypost.client.hosts import MARK_HOOKS, rivals
from waypost.client.hosts.install import hook_entries, settings
from waypost.protocol.cli.grammar import Invocation

SKILL_FILE = "skills/waypost/SKILL.md"


def skill() -> bytes:
    return files("waypost.client.hosts").joinpath("skill.md").read_bytes()


class Installer(ABC):
    """One host's set-up, in the project or with `user` in the user's own settings."""

    name: str
    title: str
    shell_variable: str  # The host sets it in its shell calls.

    def __init__(self, cli: Invocation, *, user: bool = False) -> None:
        self.cli, self.home = cli, os.path.expanduser("~")
        # In the home folder, a project's settings would be the same files as the user's.
        self.user = user or os.path.realpath(cli.checkout) == os.path.realpath(self.home)
        self.folder = self.user_folder if self.user else f"{cli.checkout}/.{self.name}"
        self.remarks: list[str] = []

    @property
    @abstractmethod
    def user_folder(self) -> str: ...

    @property
    def skill_path(self) -> str:
        return f"{self.folder}/{SKILL_FILE}"

    @property
    def is_used_here(self) -> bool:
        return bool(self.cli.env.get(self.shell_variable)) or os.path.isdir(
            f"{self.cli.checkout}/.{self.name}"
        )

    @property
    def is_on_machine(self) -> bool:
        return bool(shutil.which(self.name)) or os.path.isdir(self.user_folder)

    def skill_file(self, *, undo: bool) -> setup.Wanted:
        return setup.stand_in(self.skill_path, skill(), undo=undo)

    @abstractmethod
    def connection(self, *, undo: bool) -> setup.Wanted:
        """Return the files that make the host call Waypost."""

    @abstractmethod
    def is_connected(self) -> bool:
        """Whether any part of `connection` is in place, even from another release."""

    def is_connected_without_setup(self) -> bool:
        """Whether the host calls Waypost through something that `setup` does not write."""
        return False

    def is_connected_only_elsewhere(self) -> bool:
        """Whether `connection` is absent, and a plugin or the user's own set-up takes its place."""
        if self.is_connected():
            return False
        users = type(self)(self.cli, user=True)
        return users.is_connected() or users.is_connected_without_setup() or self.is_connected_without_setup()

    @abstractmethod
    def grants(self, *, undo: bool) -> setup.Wanted:
        """Return the files that `--allow` changes."""

    def has_grants(self) -> bool:
        return bool(self.grants(undo=True))

    def private_files(self) -> list[str]:
        """Return those of the grants' files that lie in a checkout, and that git has to ignore."""
        return []


class HookInstaller(Installer):
    """A host that lists its hooks in a JSON file."""

    hook_command: str
    events: tuple[str, ...]
    hooks_file = "settings.json"
    timeout_units_per_s = 1

    @classmethod
    def hook_groups(cls) -> hook_entries.Groups:
        matchers = dict([MARK_HOOKS[cls.name]] if cls.name in MARK_HOOKS else [])
        return {
            event: hook_entries.group(cls.hook_command, event, matchers.get(event), cls.timeout_units_per_s)
            for event in cls.events
        }

    @property
    def hooks_path(self) -> str:
        return f"{self.folder}/{self.hooks_file}"

    def with_ours(self, text: str) -> str:
        groups = self.hook_groups()
        # The user's settings serve every project, so one project's rival is left to the hook's own check.
        project = self.home if self.user else self.cli.checkout
        if self.name in MARK_HOOKS and (found := rivals.rivals(self.name, project, self.cli.env)):
            del groups[MARK_HOOKS[self.name][0]]
            self.remarks.append(rivals.why_unmarked(found))
        return hook_entries.added(text, self.hook_command, groups)

    def without_ours(self, text: str) -> str:
        return hook_entries.removed(text, self.hook_command)

    def connection(self, *, undo: bool) -> setup.Wanted:
        return settings.edited(self.hooks_path, self.with_ours, self.without_ours, undo=undo)

    def is_connected(self) -> bool:
        return bool(hook_entries.hooked_events(settings.read_if_ours(self.hooks_path)))
