"""Bringing workflows in: from an export, and from the files that a drop-in reads."""

from typing import ClassVar

import msgspec

from waypost.protocol.bounds import Whole, check_label
from waypost.protocol.errors import Conflict
from waypost.protocol.journal import Event
from waypost.protocol.messages.history import Events
from waypost.protocol.request import Request

SOURCES = "imported"  # The path of each file that a workflow was made from, under the file's digest.


class Diverged(Conflict):
    kind = "diverged"


class ProjectChanged(Conflict):
    """The caller has to read the project's newer events, and choose again what to send."""

    kind = "project_changed"


class ProjectEvents(Request[Events]):
    """The events of the project's own journal (locks and steps), after one of its revisions."""

    method = "transfer.project_events"
    read_only = True
    internal = True

    after: Whole = 0


class Replayed(msgspec.Struct):
    """How many events each workflow gained."""

    added: dict[str, int]


class Replay(Request[Replayed]):
    """Add exported events, in order, under new seqs. A workflow's events that are here already are skipped.

    Workflows of the owners in `disown` arrive unowned. Until the `last` request under the same `mark`, no
    look-up finds any of them. `project_revision` is as far as the caller has read the project's journal.
    """

    method = "transfer.replay"
    internal = True

    events: list[Event]
    mark: str = ""
    last: bool = True
    disown: list[str] = []
    project_revision: Whole = 0
    dry_run: bool = False

    def check(self) -> None:
        check_label("mark", self.mark)


class ImportItem(msgspec.Struct, forbid_unknown_fields=True):
    """The base of what a drop-in reads from one of its tool's files, for `import` to send."""

    comes_last: ClassVar[bool] = False  # True if it refers to a workflow that another item may bring.

    def check(self) -> None:
        """Raise UsageError if the item is invalid in itself."""


class Taken(msgspec.Struct, array_like=True):
    """The workflow that one item went into."""

    workflow: str
    changed: bool
