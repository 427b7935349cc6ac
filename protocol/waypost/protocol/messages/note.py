"""Notes and handoffs: what one conversation leaves for the next."""

import msgspec

from waypost.protocol.bounds import Whole, check_label, check_name
from waypost.protocol.errors import UsageError
from waypost.protocol.request import Targeted

NEWEST = "newest"  # The key of a workflow's Handoff.


class Note(msgspec.Struct):
    id: int
    at: float
    owner: str
    text: str
    phase: str | None = None


class Handoff(msgspec.Struct, kw_only=True):
    """`checkout` is named as in `Workflow`. `branch` and `commit` are empty where git's files give none."""

    workflow: str
    at: float
    owner: str
    text: str
    next: str = ""
    checkout: str = ""
    branch: str = ""
    commit: str = ""


def check_text(what: str, text: str | None) -> None:
    if text is not None and not text.strip():
        raise UsageError(f"the {what} is empty", hint="say what the next agent has to know")
    check_label(what, text)


def check_handoff(text: str | None, command: str) -> None:
    check_text("handoff", text)
    check_label("next command", command)
    if not command.isprintable():
        raise UsageError("the next command is not one line of plain text", hint="join its parts with &&")
    if command and text is None:
        raise UsageError("a next command is part of a handoff", hint="add --handoff TEXT")


class AddNote(Targeted[Note]):
    """Append a decision, a finding or a dead end."""

    method = "note.add"

    text: str
    phase: str | None = None

    def check(self) -> None:
        check_text("note", self.text)
        check_name("phase name", self.phase)


class HandOff(Targeted[Handoff]):
    """Say where things stand, in place of the last handoff, with the checkout, branch and commit.

    The handoff of a finished workflow is offered to the next conversation.
    """

    method = "note.handoff"

    text: str
    next: str = ""

    def check(self) -> None:
        check_handoff(self.text, self.next)


class Notes(msgspec.Struct):
    workflow: str
    notes: list[Note]
    handoff: Handoff | None


class ListNotes(Targeted[Notes]):
    """A workflow's notes, oldest first, and its handoff. With `limit`, only the newest notes."""

    method = "note.list"
    read_only = True

    phase: str | None = None
    limit: Whole | None = None
