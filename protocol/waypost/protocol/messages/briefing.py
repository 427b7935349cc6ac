"""Where a project's unfinished work stands, for an agent that has just lost or gained its context."""

from typing import Annotated

import msgspec

from waypost.protocol.messages.error import LoggedError
from waypost.protocol.messages.note import Handoff, Note
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.position import ToolPosition
from waypost.protocol.messages.question import Question
from waypost.protocol.messages.resume import Reason
from waypost.protocol.messages.workflow import Standing
from waypost.protocol.request import Targeted

MaxCount = Annotated[int, msgspec.Meta(ge=0, le=100)]


class HandoffNow(Handoff, kw_only=True):
    """A handoff, with where its checkout stands now."""

    age_s: float
    branch_now: str = ""
    commit_now: str = ""
    is_gone: bool = False


class Summary(Standing, kw_only=True):
    """`last_error` is the newest unresolved one, else the newest.

    `unsafe` has the reasons against a resume, and is None if they are not known. `plan_unchecked` says
    that the plan is unreadable or outside the project, so that there may be one more.
    """

    last_error: LoggedError | None
    unsafe: list[Reason] | None
    plan_unchecked: bool
    handoff: HandoffNow | None = None
    notes: list[Note] = []  # The newest few, oldest first.
    under_way: list[Phase] = []  # The first few that were begun and have not finished.
    questions: list[Question] = []  # The last one that was answered, and the first few that are open.


class Briefing(msgspec.Struct):
    """`found` is the workflow that the caller gets when it names none, or None if that would be refused."""

    found: str | None
    yours: list[Summary]
    yours_count: int
    others: list[Summary]
    others_count: int
    vanished_count: int = 0  # Unfinished workflows that only the backup of a vanished store has.
    before_clear: str | None = None  # The one of `others` that was the caller's before `/clear`.
    parents: list[str] = []  # For a subagent with none of its own: those of the nearest agent above it.
    positions: list[ToolPosition] = []  # Where the drop-ins' tools stand in the caller's checkout.
    left: list[HandoffNow] = []  # For a caller with no workflow: the handoffs of finished ones.


class Brief(Targeted[Briefing]):
    """Sum up the caller's unfinished workflows and everyone else's, the latest change first.

    A workflow that is named is the only one summed up. `others: 0` leaves the others uncounted too,
    and the drop-ins' files unread.
    """

    method = "briefing.get"
    read_only = True

    yours: MaxCount = 10
    others: MaxCount = 5
    check_resume: bool = True
