"""A LaunchAgent that keeps the daemon alive."""

import os
import plistlib
import shlex
import sys
import time
from contextlib import suppress
from html import escape
from pathlib import Path
from xml.parsers.expat import ExpatError

from waypost.client.transport.managers import LAUNCH_AGENTS, daemon_argv
from waypost.client.transport.managers.base import ManagerFailed, Service, checked_text, environment

_UNLOAD_TIMEOUT_S = 35.0  # A little over the agent's ExitTimeOut.
_KICKSTART_TIMEOUT_S = 0.5
_BOOTSTRAP_TRIES = 5
_RETRY_S = 0.2
# macOS lets a terminal into these, but not what launchd starts, unless the user has allowed that program.
_GUARDED_FOLDERS = ("Desktop", "Documents", "Downloads", "Library/Mobile Documents")


def _text(text: str) -> str:
    return escape(checked_text(text), quote=False)


def _lines(elements: list[str]) -> str:
    return "".join(f"\n    {element}" for element in elements) + "\n  "


class Launchd(Service):
    manager = "launchd"

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._log = Path(os.path.expanduser(f"~/Library/Logs/{self.name}.log"))
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self.name}"
        self.file_names = (f"{self.name}.plist",)
        self.log_command = f"tail {shlex.quote(str(self._log))}"

    @classmethod
    def folder(cls) -> str:
        return os.path.expanduser(LAUNCH_AGENTS)

    @classmethod
    def root_in(cls, path: Path) -> str | None:
        with suppress(ValueError, LookupError, ExpatError):
            if path.suffix == ".plist":
                return str(plistlib.loads(path.read_bytes())["ProgramArguments"][-2])
        return None

    def contents(self) -> tuple[str]:
        argv = [f"<string>{_text(word)}</string>" for word in (*daemon_argv(self.root), "--launchd")]
        variables = [
            f"<key>{name}</key><string>{_text(text)}</string>" for name, text in environment().items()
        ]
        values = {"COMMAND": _lines(argv), "ENVIRONMENT": _lines(variables), "LOG": _text(str(self._log))}
        return (self.fill("waypost.plist", **values),)

    @property
    def access_warning(self) -> str | None:
        for name in _GUARDED_FOLDERS:
            folder = os.path.realpath(os.path.expanduser(f"~/{name}"))
            if f"{self.root}/".casefold().startswith(f"{folder}/".casefold()):
                return (
                    f"macOS keeps launchd's programs out of ~/{name}: move the project, give "
                    f"{os.path.realpath(sys.executable)} Full Disk Access, or do without the service"
                )
        return None

    def check_reachable(self) -> None:
        self.run("launchctl", "print", self._domain)

    def is_loaded(self) -> bool:
        return self.run("launchctl", "print", self._target, check=False)

    def load(self) -> None:
        self._log.parent.mkdir(parents=True, exist_ok=True)
        self.run("launchctl", "enable", self._target, check=False)
        # Soon after a bootout, bootstrap fails for a while with error 5.
        for tries_left in reversed(range(_BOOTSTRAP_TRIES)):
            if self.run("launchctl", "bootstrap", self._domain, *self.paths(), check=not tries_left):
                return
            time.sleep(_RETRY_S)

    def unload(self) -> None:
        self.run("launchctl", "bootout", self._target, check=False)  # It may fail as "in progress".
        deadline = time.monotonic() + _UNLOAD_TIMEOUT_S
        while self.is_loaded():
            if time.monotonic() > deadline:
                raise ManagerFailed(
                    f"launchd did not unload {self.name}", hint=f"see `launchctl print {self._target}`"
                )
            time.sleep(_RETRY_S)

    def forget(self) -> None:
        """launchd keeps nothing once a job is booted out."""

    def start(self) -> bool:
        """Whether launchd has taken it on. Kickstart waits while launchd throttles the job; we need not."""
        started = self.run(
            "launchctl", "kickstart", self._target, check=False, timeout_s=_KICKSTART_TIMEOUT_S
        )
        return started or self.is_loaded()
