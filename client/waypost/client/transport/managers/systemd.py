"""A socket-activated pair of systemd user units."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from waypost.client.transport.managers import daemon_argv
from waypost.client.transport.managers.base import Service, checked_text, environment
from waypost.protocol.address import service_socket_path


def _literal(text: str) -> str:
    return checked_text(text).replace("%", "%%")


def _word(text: str) -> str:
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def command_line(argv: list[str]) -> str:
    if re.search(r"""["'\\$]""", argv[0]):  # systemd refuses these in a program's path, however quoted.
        argv = ["/bin/sh", "-c", 'exec "$@"', "sh", *argv]
    return " ".join(_word(word).replace("$", "$$") for word in argv)


class Systemd(Service):
    manager = "systemd"

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self._socket_unit = f"{self.name}.socket"
        self.file_names = self._socket_unit, f"{self.name}.service"
        self.log_command = f"journalctl --user -u {self.name}.service"

    @classmethod
    def folder(cls) -> str:
        return f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/systemd/user"

    @classmethod
    def root_in(cls, path: Path) -> str | None:
        text = path.read_text("utf-8", "replace") if path.suffix == ".service" else ""
        match = re.search(r"^X-WaypostProject=(\S+)", text, re.M)
        return unquote(match[1]) if match else None

    def contents(self) -> tuple[str, str]:
        project = _literal(self.root)
        return (
            self.fill("waypost.socket", PROJECT=project, SOCKET=_literal(service_socket_path(self.root))),
            self.fill(
                "waypost.service",
                PROJECT=project,
                PROJECT_URI=quote(self.root),
                COMMAND=command_line(daemon_argv(self.root)),
                ENVIRONMENT=" ".join(_word(f"{name}={value}") for name, value in environment().items()),
            ),
        )

    def _systemctl(self, *words: str, check: bool = True) -> bool:
        return self.run("systemctl", "--user", *words, check=check)

    def check_reachable(self) -> None:
        self._systemctl("show", "--property=Version")

    def is_loaded(self) -> bool:
        return self._systemctl("is-active", "--quiet", self._socket_unit, check=False)

    def load(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("reset-failed", *self.file_names, check=False)  # It fails for units not yet loaded.
        self._systemctl("enable", "--now", self._socket_unit)

    def unload(self) -> None:
        self._systemctl("stop", *self.file_names, check=self.is_loaded())
        self._systemctl("disable", self._socket_unit, check=False)

    def forget(self) -> None:
        link = f"{self.folder()}/sockets.target.wants/{self._socket_unit}"
        Path(link).unlink(missing_ok=True)  # `disable` leaves it when the manager is out of reach.
        self._systemctl("daemon-reload", check=False)
        self._systemctl("reset-failed", *self.file_names, check=False)
