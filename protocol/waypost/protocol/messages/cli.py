"""The launcher's one call."""

from typing import Any, Literal

import msgspec

from waypost.protocol.request import Request


class Wrapping(msgspec.Struct):
    """The parsed command line of a wrapper, such as `lock run`, for the process that runs its command."""

    name: str
    args: dict[str, Any]  # What the command's `prepare` returned.
    command: list[str]
    cwd: str
    root: str
    checkout: str
    caller: dict[str, Any]  # The params that say who is asking.


class Ran(msgspec.Struct, omit_defaults=True):
    """What to print, unless `need` says to ask again with stdin, ask at `root`, or load the full client."""

    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    need: Literal["stdin", "root", "client"] | None = None
    root: str | None = None
    wrapping: Wrapping | None = None  # With this, the launcher can do without the full client.


class Run(Request[Ran]):
    """Parse a command line, carry it out and word the result. Only for a launcher of the same version."""

    method = "cli.run"
    internal = True

    version: str
    argv: list[str]
    cwd: str
    cwd_id: str = ""  # Its `folder_id` for the caller, whose mounts may differ from the daemon's.
    env: dict[str, str] = {}
    tty: bool = False
    stdin: str | None = None
    at_once: bool = False  # A command that would have to wait, however briefly, is left to the client.
