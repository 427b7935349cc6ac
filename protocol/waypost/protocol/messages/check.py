"""Checks, and what stands in the way of calling a workflow or a phase done."""

from collections.abc import Mapping
from typing import Literal, Self

import msgspec

from waypost.protocol.bounds import MAX_LABEL_CHARS, check_label, check_name
from waypost.protocol.errors import Refused, TooLarge, UsageError
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.limit import Escalation
from waypost.protocol.messages.question import APPROVAL
from waypost.protocol.request import Digests, Targeted

CHECKS = "check"  # The last CheckRun of each name, phase and checkout, under NAME[:PHASE][@CHECKOUT].
TEST_CHECK = "tests"  # A check of this name is also a test run.
WHOLE_CHECKOUT = "*"
_MAX_INPUTS = 1000


class CheckedFiles(msgspec.Struct, frozen=True):
    """What `inputs` match from `cwd`, a folder of the checkout. No inputs stand for the whole checkout."""

    inputs: tuple[str, ...] = ()
    cwd: str = "."

    @property
    def key(self) -> str:
        """The key of these files' digest in a request's `contents`."""
        return "\n".join((self.cwd, *self.inputs)) if self.inputs else WHOLE_CHECKOUT


class ContentNeeded(Refused):
    """Send the request again with `contents`: a digest for each key of `details["files"]`."""

    kind = "content_needed"
    needs_client = True  # Listing a checkout takes git, which the daemon never runs.


class Obstacle(msgspec.Struct):
    """One reason why the work is not done. `command` works on it; `skip`, if there is one, drops it."""

    kind: str  # error, phase, tests, check or approval.
    name: str
    problem: str
    command: str
    skip: str = ""


class NotDone(Refused):
    """`details["obstacles"]` has the fields of each Obstacle."""

    kind = "not_done"


class CheckRun(msgspec.Struct, kw_only=True):
    """A run is `void` if its command succeeded while the files were being changed."""

    name: str
    result: Literal["pass", "fail", "void"]
    exit_code: int
    content: str
    files: CheckedFiles = CheckedFiles()
    command: list[str] = []
    phase: str | None = None
    owner: str = ""
    at: float = 0.0


class Recorded(CheckRun, kw_only=True):
    """`escalation` is set when failing tests call for a replan."""

    escalation: Escalation | None = None


def _check_given(name: str, phase: str | None, files: CheckedFiles) -> None:
    check_name("check name", name)
    if name == APPROVAL:
        raise UsageError(
            "an approval comes from a person, not from a check", hint="waypost ask --approval 'Is it ready?'"
        )
    check_name("phase name", phase)
    if len(files.inputs) > _MAX_INPUTS:
        raise TooLarge(f"a check has at most {_MAX_INPUTS} inputs", hint="name a folder, or quote a glob")
    for path in (files.cwd, *files.inputs):
        check_label("path", path)


class BeginCheck(Targeted[Workflow]):
    """Return the workflow that a check would be recorded in, so that it is refused before it runs."""

    method = "check.begin"
    read_only = True
    internal = True

    name: str
    phase: str | None = None
    files: CheckedFiles = CheckedFiles()

    def check(self) -> None:
        _check_given(self.name, self.phase, self.files)


class RecordCheck(Targeted[Recorded]):
    """Record how a check ended on the `files` whose digest was `content`.

    `changed` says that they were written while it ran. A failure is logged with `error` as its message, and
    a pass resolves the check's earlier errors.
    """

    method = "check.record"

    name: str
    exit_code: int
    content: str
    files: CheckedFiles = CheckedFiles()
    changed: bool = False
    command: list[str] = []
    phase: str | None = None
    error: str = ""

    def as_sent_from(self, env: Mapping[str, str]) -> Self:
        from waypost.protocol.formats.credentials import mask, mask_values

        # The command is kept only to be suggested again, which is of no use once part of it is masked.
        line = " ".join(self.command)
        is_fit = len(line) <= MAX_LABEL_CHARS and line.isprintable() and mask(mask_values(line, env)) == line
        command = self.command if is_fit else []
        return msgspec.structs.replace(self, command=command, error=mask_values(self.error, env))

    def check(self) -> None:
        _check_given(self.name, self.phase, self.files)
        check_name("content digest", self.content)


class Obstacles(msgspec.Struct):
    workflow: str
    obstacles: list[Obstacle]


class ListObstacles(Targeted[Obstacles]):
    """What would refuse `workflow.finish` now, or with `phase`, `phase.done`."""

    method = "check.obstacles"
    read_only = True

    phase: str | None = None
    contents: Digests = {}
