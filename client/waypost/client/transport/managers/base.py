"""What the two service managers have in common."""

import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import ClassVar

from waypost.protocol.address import project_key, socket_folder
from waypost.protocol.errors import Unavailable, UsageError

# A manager does not pass the user's environment on, and these decide where the daemon's files are.
_CARRIED = ("WAYPOST_SOCKET_DIR", "XDG_STATE_HOME")
_MANAGER_TIMEOUT_S = 45.0


class ManagerFailed(Unavailable):
    kind = "manager_failed"


class Service(ABC):
    """One project's service under one manager, installed or not."""

    manager: ClassVar[str]
    file_names: tuple[str, ...]
    log_command: str

    def __init__(self, root: str) -> None:
        self.root = root
        folder_name = re.sub(r"[^A-Za-z0-9]+", "-", os.path.basename(root))[:40].strip("-")
        self.name = "-".join(filter(None, ("waypost", folder_name, project_key(root)[-12:])))

    @classmethod
    @abstractmethod
    def folder(cls) -> str:
        """Where the manager looks for this user's services."""

    @classmethod
    @abstractmethod
    def root_in(cls, path: Path) -> str | None:
        """Return the project that an installed file names, or None if the file is not one of ours."""

    @classmethod
    def installed_roots(cls) -> Iterator[str]:
        for path in sorted(Path(cls.folder()).glob("waypost-*")):
            with suppress(OSError):  # One file that cannot be read must not hide the others.
                if root := cls.root_in(path):
                    yield root

    @abstractmethod
    def contents(self) -> tuple[str, ...]:
        """The filled-in files, in the order of `file_names`."""

    @property
    def access_warning(self) -> str | None:
        """What is likely to keep the manager's daemon out of this project, and what to do about it."""
        return None

    @abstractmethod
    def check_reachable(self) -> None:
        """Raises ManagerFailed."""

    @abstractmethod
    def is_loaded(self) -> bool:
        """Whether the manager would start the daemon."""

    @abstractmethod
    def load(self) -> None:
        """Have the manager take up the installed files, now and at each log-in."""

    @abstractmethod
    def unload(self) -> None:
        """Stop the service if it is loaded, and return once it has gone."""

    @abstractmethod
    def forget(self) -> None:
        """Clear up after the files have been removed."""

    def paths(self, folder: str | None = None) -> list[str]:
        return [os.path.join(folder or self.folder(), name) for name in self.file_names]

    def is_installed(self) -> bool:
        return any(map(os.path.exists, self.paths()))

    def fill(self, template: str, **values: str) -> str:
        """In one pass, so that a path which looks like a placeholder stays a path."""
        text = files(f"waypost.{self.manager}").joinpath(template).read_text("utf-8")
        values["NAME"] = self.name
        return re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], text)

    def run(self, *argv: str, check: bool = True, timeout_s: float = _MANAGER_TIMEOUT_S) -> bool:
        """Run a command of the manager, and return whether it worked. `check` raises ManagerFailed."""
        try:
            done = subprocess.run(argv, input=b"", capture_output=True, timeout=timeout_s)
            succeeded, reason = done.returncode == 0, done.stderr.decode(errors="replace").strip()
        except (OSError, subprocess.TimeoutExpired) as error:
            succeeded, reason = False, str(error)
        if check and not succeeded:
            raise ManagerFailed(
                f"`{' '.join(argv[:3])}` failed: {reason}",
                hint=f"repeat this in a log-in session that has {self.manager}, or go on without a service: "
                "any command starts the daemon",
            )
        return succeeded


def environment() -> Mapping[str, str]:
    if not os.path.isabs(socket_folder()):
        raise UsageError("WAYPOST_SOCKET_DIR is a relative path", hint="make it absolute, or unset it")
    return {name: os.environ[name] for name in _CARRIED if os.environ.get(name)}


def checked_text(text: str) -> str:
    """Return the text. Raises UsageError for what neither a unit nor a property list can hold."""
    if re.search("[\0-\x1f\x7f\ud800-\udfff\ufffe\uffff]", text):
        raise UsageError(
            f"{text!a} has a control character or is not UTF-8, so no service file can name it",
            hint="rename the folder, or go on without a service: any command starts the daemon",
        )
    return text
