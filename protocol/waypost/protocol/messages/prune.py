"""Removing finished work."""

import msgspec

from waypost.protocol.bounds import Seconds, Whole
from waypost.protocol.identity import check_not_empty
from waypost.protocol.journal import Status
from waypost.protocol.request import Request

PAST_THE_END = 2**61  # The cursor once every workflow has been looked at.


class PrunedWorkflow(msgspec.Struct):
    id: str
    kind: str
    status: Status
    updated_at: float


class Pruned(msgspec.Struct):
    """`kept` maps each old workflow that has to stay to an unfinished one that its commands could reach.

    While there is a `cursor`, more remains to be looked at or erased: pass it as `after`. If the
    last reply has `needs_bytes`, fragments stay in the store until a prune finds that much free disk space.
    """

    dry_run: bool
    removed: list[PrunedWorkflow]
    kept: dict[str, str]
    cursor: int | None = None
    needs_bytes: int = 0


class Prune(Request[Pruned]):
    """Remove finished workflows, and their history, whose last change is at least `older_than_s` old.

    One call does a small share, so that other clients are served in between.
    """

    method = "prune.workflows"

    older_than_s: Seconds
    kind: str | None = None
    dry_run: bool = False
    after: Whole = 0

    def check(self) -> None:
        check_not_empty(None, self.kind)
