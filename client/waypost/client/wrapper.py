"""What a command that wraps another works with, whether the daemon or the full client parsed its line.

Importing msgspec takes longer than all else that these commands do. So they send the stand-ins of
`by_name.py`, and what they load before a failure does without msgspec, typing, collections, contextlib, enum,
re, hashlib and subprocess.
"""

from waypost.client.thin import write_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from waypost.protocol.request import Request

    Sender = Callable[[str, dict[str, Any]], dict[str, Any]]

_MODULES = {
    "check": "check",
    "lock run": "lock",
    "retry": "retry.command",
    "run": "run.command",
    "step": "step.command",
}


class Wrapper:
    def __init__(self, wrapping: "dict[str, Any]", sender: "Sender") -> None:
        """`wrapping` has the fields of the message `Wrapping`."""
        self.args: dict[str, Any] = wrapping["args"]
        self.command: list[str] = wrapping["command"]
        self.cwd: str = wrapping["cwd"]
        self.root: str = wrapping["root"]
        self.checkout: str = wrapping["checkout"]
        self.report: dict[str, Any] | None = None  # What `--json` prints.
        self._name, self._caller, self._sender = wrapping["name"], wrapping["caller"], sender

    def send(self, request: "Request[Any]") -> "dict[str, Any]":
        """Return the result as JSON has it, which may leave out defaults. Raises WaypostError."""
        return self._sender(request.method, self._caller | vars(request))

    def say(self, line: str) -> None:
        write_output("", f"waypost: {line}\n")

    def run(self) -> int:
        """Call the `run` of the command's module, and return the exit status."""
        module = __import__(f"waypost.client.commands.{_MODULES[self._name]}", fromlist=["run"])
        status: int = module.run(self)
        return status
