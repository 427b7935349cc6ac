"""Importing the files of the `.claude` bash libraries."""

from typing import Any

from waypost.protocol.bounds import check_key, check_label, check_name, check_value
from waypost.protocol.messages.transfer import ImportItem, Taken
from waypost.protocol.request import Request


class Source(ImportItem, kw_only=True):
    """One file, read by the caller. `digest` stands for its content."""

    path: str
    id: str
    digest: str
    modified_at: float

    def check(self) -> None:
        check_name("workflow id", self.id)
        check_label("path", self.path)
        check_name("digest", self.digest)


class StateFile(Source, tag="state_file"):
    vars: dict[str, str | list[str]]

    def check(self) -> None:
        super().check()
        for key in self.vars:
            check_key(key)


class CheckpointFile(Source, tag="checkpoint"):
    """The plan's digest and time are as they are now; the digest is empty when it is gone."""

    fields: dict[str, Any]
    plan_sha256: str = ""
    plan_modified_at: int | None = None

    def check(self) -> None:
        super().check()
        check_value(self.path, self.fields)


class LogEntry(ImportItem, tag="error"):
    """An entry of `errors.jsonl`. `number` counts the equal entries before it."""

    comes_last = True

    fields: dict[str, Any]
    number: int = 0

    def check(self) -> None:
        check_value("the entry", self.fields)


class Take(Request[list[Taken]]):
    """Make an unowned workflow of each new state file and checkpoint, and log each new error."""

    method = "claudeimport.take"
    internal = True

    items: list[StateFile | CheckpointFile | LogEntry]
    dry_run: bool = False

    def check(self) -> None:
        for item in self.items:
            item.check()
