"""Reading notes and handoffs, and the changes by which other features add them."""

from collections.abc import Iterator
from itertools import islice

from waypost.daemon.engine.call import Call
from waypost.protocol.formats.text import printable
from waypost.protocol.identity import parent_of
from waypost.protocol.journal import HANDOFFS, HEAD, NOTES, PROJECT, SERIALS, Change, Workflow
from waypost.protocol.messages.next import AboutToStop
from waypost.protocol.messages.note import NEWEST, AddNote, HandOff, Handoff, Note

HISTORY_CHARS = 200  # How much of a text its line in the history shows.
_CLOSES = Change("set", HEAD, "closing", True)  # Part of a move to a last state.
_NOT_WORK = (AddNote.method, AboutToStop.method)
_COMPARED = 100  # How many of the newest workflows are searched for one that took up a handoff.


def _count(call: Call, workflow: Workflow) -> int:
    count: int = call.journal.entry(workflow.id, SERIALS, NOTES, int, 0)
    return count


def newest_notes(call: Call, workflow: Workflow) -> Iterator[Note]:
    for number in range(_count(call, workflow), 0, -1):
        if (note := call.journal.entry(workflow.id, NOTES, str(number), Note)) is None:
            return
        yield note


def notes_of(call: Call, workflow: Workflow) -> list[Note]:
    """Return all of a workflow's notes, oldest first. For more than a few, `newest_notes` is slower."""
    return sorted(call.journal.entries(workflow.id, NOTES, Note).values(), key=lambda note: note.id)


def note_changes(call: Call, workflow: Workflow, text: str | None, phase: str | None) -> list[Change]:
    """The changes that append a note, the first of which holds it. Without a text there are none."""
    if text is None:
        return []
    note = Note(_count(call, workflow) + 1, call.now, call.owner, text, phase)
    return [Change("set", NOTES, str(note.id), note), Change("set", SERIALS, NOTES, note.id)]


def handoff_of(call: Call, workflow: Workflow) -> Handoff | None:
    handoff: Handoff | None = call.journal.entry(workflow.id, HANDOFFS, NEWEST, Handoff)
    if handoff:
        handoff.workflow = workflow.id  # A fork has its source's handoff.
    return handoff


def record_handoff(call: Call, workflow: Workflow, text: str, command: str) -> Handoff:
    from waypost.protocol.system.commits import commit_of  # Only a handoff needs it.

    handoff = Handoff(
        workflow=workflow.id,
        at=call.now,
        owner=call.owner,
        text=text,
        next=command,
        checkout=call.checkout_name,
        branch=call.branch,
        commit=commit_of(call.checkout),
    )
    changes = [Change("set", HANDOFFS, NEWEST, handoff)]
    call.record(workflow, changes, printable(text, HISTORY_CHARS), HandOff.method)
    if workflow.status != "in_progress":
        leave(call, handoff)
    return handoff


def parting_handoff(call: Call, workflow: Workflow) -> Handoff | None:
    """Return the handoff if the caller made it for what comes after the workflow: no work has followed it."""
    if (handoff := handoff_of(call, workflow)) is None or handoff.owner != call.owner:
        return None
    events = call.journal.events(workflow.id, newest_first=True)
    last = next(each for each in events if each.action not in _NOT_WORK and _CLOSES not in each.changes)
    is_spent = handoff.next.split()[:2] == ["waypost", "finish"] and "&&" not in handoff.next
    return handoff if last.action == HandOff.method and not is_spent else None


def _is_taken_up(handoff: Handoff, newest: list[Workflow]) -> bool:
    """Whether its author or a new conversation has since started a workflow in its checkout.

    A conversation that was already at work beside it was never briefed on it, and neither is a subagent.
    """
    beside = {each.owner for each in newest if each.created_at <= handoff.at} - {handoff.owner}
    return any(
        each.created_at > handoff.at
        and (each.checkout, each.parent) == (handoff.checkout, None)
        and each.owner not in beside
        and not parent_of(each.owner)
        for each in newest
    )


def left_handoffs(call: Call) -> list[Handoff]:
    """Return the handoffs of finished workflows that are still on offer, newest first."""
    left = call.journal.entries(PROJECT, HANDOFFS, Handoff).values()
    recent = [each for each in left if call.now - each.at < call.settings.resume_within_days * 86_400]
    newest = list(islice(call.journal.workflows(), _COMPARED)) if recent else []
    return sorted((each for each in recent if not _is_taken_up(each, newest)), key=lambda each: -each.at)


def leave(call: Call, handoff: Handoff) -> None:
    """Offer a finished workflow's handoff to the next conversation, and drop those no longer on offer."""
    kept = {handoff.workflow, *(each.workflow for each in left_handoffs(call))}
    dropped = [
        Change("unset", HANDOFFS, key) for key in call.journal.keys(PROJECT, HANDOFFS) if key not in kept
    ]
    changes = [*dropped, Change("set", HANDOFFS, handoff.workflow, handoff)]
    call.record(call.journal.project(), changes, action=HandOff.method)
