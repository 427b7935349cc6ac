"""The functions of the `.claude` bash libraries."""

from collections.abc import Mapping
from typing import Self

import msgspec

from waypost.protocol.bounds import Seconds
from waypost.protocol.errors import Refused
from waypost.protocol.formats.credentials import mask_values
from waypost.protocol.request import Request


class FileOutside(Refused):
    """The caller has to read `details["path"]` itself, and ask again with it under `outside`."""

    kind = "file_outside"
    needs_client = True


class ForeignWorkflow(Refused):
    """The block has loaded another owner's workflow in place of its own."""

    kind = "foreign_workflow"


class FileCopy(msgspec.Struct):
    content: bytes
    modified_at: float


class Returned(msgspec.Struct, omit_defaults=True):
    """What the function prints and returns. The caller has to write the files in `outside`."""

    stdout: str = ""
    stderr: str = ""
    status: int = 0
    outside: dict[str, bytes] = {}


class CallFunction(Request[Returned]):
    """Run one library function with its shell arguments.

    `shell` has the variables that it reads, such as STATE_FILE. `outside` has the files that it needs from
    outside the project, by absolute path; null for one that does not exist.
    """

    method = "claudelib.call"
    internal = True

    function: str
    args: list[str] = []
    workflow: str | None = None
    cwd: str = "."
    shell: dict[str, str] = {}
    outside: dict[str, FileCopy | None] = {}
    wait_s: Seconds = 0.0

    def as_sent_from(self, env: Mapping[str, str]) -> Self:
        if not self.function.startswith("log_"):
            return self
        naming = 2 if self.function == "log_command_error" else 0  # The command and the workflow's id.
        return msgspec.structs.replace(
            self,
            args=self.args[:naming] + mask_values(self.args[naming:], env),
            shell=self.shell | {"USER_ARGS": mask_values(self.shell.get("USER_ARGS", ""), env)},
        )
