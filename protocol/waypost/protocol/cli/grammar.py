"""What a command is made of, and the table of all commands."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET

from waypost.protocol.address import UMASK_VARIABLE, own_umask
from waypost.protocol.bounds import MAX_REQUEST_BYTES, too_large
from waypost.protocol.errors import UsageError, WaypostError
from waypost.protocol.families import families, load_families, load_family
from waypost.protocol.identity import is_marked, is_parent_unknown, named_by_hand, owner_of, pin_of
from waypost.protocol.manifest import manifest_of, manifests
from waypost.protocol.request import Request, Targeted

M = TypeVar("M", bound=Request[Any])
_PACKAGE = "waypost.protocol.cli.commands"
# Where to look first for a command that is not named after its family. This only saves imports.
_LIKELY_FAMILIES = {
    **dict.fromkeys(("read", "write", "env", "recover"), "state"),
    **dict.fromkeys(("start", "finish", "status", "list", "adopt"), "workflow"),
    **dict.fromkeys(("prime", "hook", "statusline"), "briefing"),
}
_COMMANDS: dict[str, "Command"] = {}


class Handover(Exception):
    """Raised where the daemon cannot finish a command: the caller's own process runs it instead."""


class StdinNeeded(Exception):
    """The launcher has to ask again, with its standard input."""


class Output(msgspec.Struct):
    """What a command prints. With `--json`, `data` takes the place of stdout; it defaults to the result."""

    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    data: Any = UNSET


def notes(*lines: str) -> str:
    """Messages for stderr."""
    return "".join(f"waypost: {line}\n" for line in lines)


class Param(msgspec.Struct, frozen=True):
    """An argument (no `name`), an option, or a flag (no `value`). It fills `Invocation.args[field]`."""

    field: str
    name: str | None
    value: str | None
    help: str
    parse: Callable[[str], Any] = str
    choices: Sequence[str] = ()
    required: bool = False
    many: bool = False  # The field is a list. If `parse` returns a list, its items are added.
    greedy: bool = False  # An option that takes every word up to the next option.


def argument(field: str, value: str, help: str, *, required: bool = True, **more: Any) -> Param:
    return Param(field, None, value, help, required=required, **more)


def option(name: str, value: str | None, help: str, *, field: str | None = None, **more: Any) -> Param:
    return Param(field or name.lstrip("-").replace("-", "_"), name, value, help, **more)


def flag(name: str, help: str, *, field: str | None = None) -> Param:
    return option(name, None, help, field=field)


def whole_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise ValueError("a whole number, 0 or more")
    return int(text)


def counting_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and text.strip("0")):
        raise ValueError("a whole number, 1 or more")
    return whole_number(text)


def seconds(text: str) -> float:
    """A duration: seconds, or a number with s, m, h, d or w."""
    unit = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}.get(text[-1:].lower())
    try:
        duration = float(text[:-1] if unit else text) * (unit or 1)
    except ValueError:
        duration = math.nan
    if not 0 <= duration < 1e10:
        raise ValueError("a duration such as 30, 0.5, 10m, 2h or 7d")
    return duration


def filled(text: str) -> str:
    """Refuse an empty value, which usually comes from an unset shell variable."""
    if not text.strip():
        raise ValueError("filled in")
    return text


def names(text: str) -> list[str]:
    """Names with commas or spaces between them."""
    return text.replace(",", " ").split()


def _required_names(text: str) -> list[str]:
    if not names(text):  # A lost shell variable would otherwise take the gate away.
        raise ValueError("one name or more")
    return names(text)


REQUIRES = option(
    "--requires", "A,B", "checks that must pass before it is done", many=True, parse=_required_names
)
REASON = option("--reason", "TEXT", "kept in the history")
FORCE = flag("--force", "even if the work is not done; this is recorded")

COMMON = (
    option("-w", "ID", "the workflow (default: WAYPOST_WORKFLOW, else your own)", field="workflow"),
    option("-k", "KIND", "narrow the look-up to this kind", field="kind"),
    option("-C", "DIR", "the project (default: WAYPOST_PROJECT, else the nearest upward)", field="project"),
    flag("--json", "print the result, or the error, as JSON"),
    flag("--help", "show this help"),
)


SETUP = (
    flag("--dry-run", "say what would change, and change nothing"),
    flag("--undo", "put back what was there before"),
)


class Command(msgspec.Struct, kw_only=True):
    """One command. The daemon serves it if it has `build`; otherwise it runs in the caller's process.

    `build` makes the request (or the whole output), and `show` words the result. Both may run in the
    daemon, and `build` may look at the project's files. Either raises Handover when it needs something that
    only the caller's process has, as `Invocation.read_file` does.
    """

    name: str
    summary: str
    example: str = ""  # By default, the command with no arguments.
    params: Sequence[Param] = ()
    build: Callable[["Invocation"], Request[Any] | Output] | None = None
    show: Callable[[Any, "Invocation"], str | Output] = lambda result, cli: ""
    drawn: bool = False  # At a terminal, its view in `client/views` takes the place of `show`.
    child: bool = False  # It ends in `-- CMD...`, which goes to `Invocation.rest`.
    # For a wrapper that `client/wrapper.py` runs: check the params, and return what it needs of them.
    prepare: Callable[["Invocation"], dict[str, Any]] | None = None
    # For drop-ins: all but the common options go to `Invocation.rest` unparsed, errors have their tool's
    # own wording, and the project is wherever that tool would look.
    own_args: bool = False
    fail: Callable[[WaypostError, "Invocation"], Output] | None = None
    root: Callable[["Invocation"], str] | None = None
    family: str = ""


def define(module: str, *commands: Command) -> None:
    for command in commands:
        command.family = module.removesuffix(".commands").rpartition(".")[2]
        command.example = command.example or f"waypost {command.name}"
        _COMMANDS[command.name] = command


def sends(message: type[Request[Any]]) -> Callable[["Invocation"], Request[Any]]:
    """The `build` of a command whose params are its message's fields."""
    return lambda cli: cli.request(message, **cli.args)


def find_command(words: Sequence[str]) -> Command | None:
    """The command with the longest name that the words begin with, loading as few families as will do."""
    likely = (_LIKELY_FAMILIES[word] for word in words[:1] if word in _LIKELY_FAMILIES)
    for family in ("", *likely, *words[:2], *families(_PACKAGE)):
        load_family(_PACKAGE, family)
        if dropin := manifest_of(family):
            dropin.load_commands()
        for count in range(len(words), 0, -1):
            if command := _COMMANDS.get(" ".join(words[:count])):
                return command
    return None


def all_commands() -> dict[str, Command]:
    load_families(_PACKAGE)
    for dropin in manifests():
        dropin.load_commands()
    return dict(sorted(_COMMANDS.items()))


class Invocation(msgspec.Struct, kw_only=True):
    """One command line, with all that is known of its caller. `args` holds only the params given."""

    cwd: str
    env: Mapping[str, str]
    idempotency_key: str
    tty: bool = False
    served: bool = False  # True in the daemon and the bash helper, which lack the caller's stdin.
    stdin: bytes | None = None
    command: Command | None = None
    args: dict[str, Any] = {}
    rest: list[str] = []
    workflow: str | None = None
    kind: str | None = None
    project: str | None = None
    json: bool = False
    help: bool = False
    root: str = ""  # The folder that holds the store.
    checkout: str = ""  # The folder that holds the caller's files: `root`, or one of its worktrees.

    @property
    def owner(self) -> str:
        return owner_of(self.env)

    @property
    def named(self) -> str | None:
        """The workflow that the caller has named, by `-w` or by setting WAYPOST_WORKFLOW."""
        return named_by_hand(self.env) if self.workflow is None else self.workflow

    @property
    def draws(self) -> bool:
        return self.tty and not self.json and self.command is not None and self.command.drawn

    def request(self, message: type[M], /, **fields: Any) -> M:
        """A message from this caller. Only a command's first change may use the invocation's key."""
        given: dict[str, Any] = {"owner": self.owner, "idempotency_key": self.idempotency_key}
        if self.checkout != self.root:
            given["checkout"] = self.checkout
        given["pin"], given["marked"] = pin_of(self.env), is_marked(self.env)
        given["parent_unknown"] = is_parent_unknown(self.env)
        if not self.served:
            given["umask"] = own_umask()
        elif (umask := self.env.get(UMASK_VARIABLE, "")).isdecimal():
            given["umask"] = int(umask)
        if issubclass(message, Targeted):
            given["workflow"] = self.named
            given["kind"] = self.kind
        return message(**given | fields)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.cwd, name))

    def read_file(self, name: str) -> bytes:
        if self.served:
            raise Handover
        try:
            with open(self.path(name), "rb") as file:
                return _bounded(name, file.read(MAX_REQUEST_BYTES + 1))
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}", hint="check the path") from None

    def read_stdin(self, errors: str = "strict") -> str:
        if self.stdin is None:
            if self.served:
                raise StdinNeeded
            if sys.stdin is None:
                raise UsageError(
                    "standard input is closed", hint="pipe the text in, or redirect a file with <"
                )
            with open(0, "rb", closefd=False) as file:
                self.stdin = file.read(MAX_REQUEST_BYTES + 1)
        try:
            return _bounded("standard input", self.stdin).decode(errors=errors)
        except UnicodeDecodeError:
            raise UsageError("standard input is not UTF-8 text", hint="pipe it through base64") from None


def _bounded(what: str, content: bytes) -> bytes:
    if len(content) > MAX_REQUEST_BYTES:
        raise too_large(what, MAX_REQUEST_BYTES)
    return content
