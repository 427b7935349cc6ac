"""A workflow's error history."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from waypost.protocol.bounds import Seconds, Whole, check_label, check_name, check_value
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.credentials import mask_values
from waypost.protocol.formats.diagnosis import Category, Diagnosis
from waypost.protocol.request import Request, Targeted

LINKS = "error_log"  # An id, under an errors.jsonl entry's fingerprint and its number among equal entries.


class Classify(Request[Diagnosis]):
    """Judge a message or a tool's whole output."""

    method = "error.classify"
    read_only = True

    text: str


class LoggedError(msgspec.Struct, kw_only=True):
    """Ids count from 1 in each workflow. An error is unresolved until it has a `resolved_at`.

    Where `message` has many lines, `headline` is the one that states the cause.
    """

    id: int
    workflow: str
    at: float
    message: str
    headline: str = ""
    category: Category = "permanent"
    type: str = "unknown"
    location: str | None = None
    source: str = ""
    state: str | None = None
    phase: str | None = None
    context: dict[str, Any] = {}
    retry_count: int = 0
    recovered: bool = False
    resolved_at: float | None = None
    resolution: str = ""

    @property
    def cause(self) -> str:
        return self.headline or self.message


class LogError(Targeted[LoggedError]):
    """Log an error. What is not given comes from classifying `message`, of which both ends are kept.

    One that has `recovered` is resolved from the start.
    """

    method = "error.log"

    message: str
    category: Category | None = None
    type: str | None = None
    location: str | None = None
    source: str = ""
    phase: str | None = None
    context: dict[str, Any] = {}
    retry_count: Whole = 0
    recovered: bool = False

    def as_sent_from(self, env: Mapping[str, str]) -> Self:
        fields = {name: getattr(self, name) for name in ("message", "location", "source", "context")}
        return msgspec.structs.replace(self, **mask_values(fields, env))

    def check(self) -> None:
        if not self.message.strip():
            raise UsageError("the error has no message", hint="for example: waypost error log 'build failed'")
        check_name("error type", self.type)
        check_name("phase name", self.phase)
        check_label("source", self.source)
        check_label("location", self.location)
        check_value("context", self.context)


class Errors(msgspec.Struct):
    errors: list[LoggedError]


class ListErrors(Targeted[Errors]):
    """The errors of a workflow, or of the whole `project`, oldest first. With `limit`, the newest."""

    method = "error.list"
    read_only = True

    project: bool = False
    resolved: bool | None = None
    category: Category | None = None
    type: str | None = None
    phase: str | None = None
    source: str | None = None
    within_s: Seconds | None = None
    limit: Whole | None = None


class ResolveErrors(Targeted[Errors]):
    """Resolve some errors, or `all`, and return them. `recovered` says that a later attempt succeeded."""

    method = "error.resolve"

    ids: list[int] = []
    all: bool = False
    recovered: bool = False
    note: str = ""

    def check(self) -> None:
        if bool(self.ids) == self.all:
            raise UsageError("name the errors to resolve, or pass --all", hint="see `waypost error list`")
        check_label("note", self.note)
