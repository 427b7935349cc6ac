"""The whole project at a glance."""

from typing import Annotated

import msgspec

from waypost.protocol.journal import Workflow
from waypost.protocol.messages.error import LoggedError
from waypost.protocol.messages.inbox import InboxItem
from waypost.protocol.messages.lock import Grant
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.position import ToolPosition
from waypost.protocol.messages.step import StepRun
from waypost.protocol.request import Request


class Work(msgspec.Struct):
    """`phases` has a count for each status; `active`, those that are under way, failed or interrupted."""

    workflow: Workflow
    phases: dict[str, int]
    active: list[Phase]
    errors: list[LoggedError]


class Overview(msgspec.Struct):
    """`work` is most recently changed first. `seq` is the place from which to watch for the next change."""

    seq: int
    now: float
    unfinished: int
    work: list[Work]
    locks: dict[str, Grant]
    steps: dict[str, StepRun]
    inbox: list[InboxItem] = []
    positions: list[ToolPosition] = []


class StoreOverview(msgspec.Struct):
    """One store's overview, or else the `problem` with it. `root` is `project`, or one of its worktrees."""

    root: str
    project: str
    overview: Overview | None
    problem: str = ""


class ShowOverview(Request[Overview]):
    """Up to `limit` unfinished workflows with their unresolved errors; held locks; running steps.

    The result also has the inbox, and the positions that drop-ins report.
    """

    method = "top.overview"
    read_only = True

    kind: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 100
