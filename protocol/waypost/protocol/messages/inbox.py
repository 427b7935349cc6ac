"""What needs a person, in one project."""

from typing import Literal

import msgspec

from waypost.protocol.messages.question import Question
from waypost.protocol.request import Request

ItemKind = Literal["question", "limit", "interrupted", "blocker"]


class InboxItem(msgspec.Struct):
    """`command` deals with it, when run in the project. An item with a `question` ends with its answer.

    A drop-in's blocker has no `workflow`. Among several stores' items, `project` is its store's folder.
    """

    kind: ItemKind
    workflow: str | None
    at: float
    text: str
    command: str
    question: Question | None = None
    project: str = ""


class Inbox(msgspec.Struct):
    now: float
    items: list[InboxItem]


class ListInbox(Request[Inbox]):
    """What waits for a person in anyone's unfinished workflows, oldest first.

    `workflow` and `kind` narrow it down.
    """

    method = "inbox.list"
    read_only = True

    workflow: str | None = None
    kind: str | None = None
