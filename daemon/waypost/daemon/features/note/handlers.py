"""The handlers of the `note.*` methods."""

from itertools import islice

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.limit.handlers import check_phase
from waypost.daemon.features.note.records import (
    HISTORY_CHARS,
    handoff_of,
    newest_notes,
    note_changes,
    notes_of,
    record_handoff,
)
from waypost.protocol.errors import NoWorkflow
from waypost.protocol.formats.text import printable
from waypost.protocol.messages.note import AddNote, HandOff, Handoff, ListNotes, Note, Notes


@handles(AddNote)
def add(call: Call, request: AddNote) -> Note:
    workflow = call.find_unfinished(request)
    check_phase(call, workflow, request.phase)
    changes = note_changes(call, workflow, request.text, request.phase)
    call.record(workflow, changes, printable(request.text, HISTORY_CHARS))
    note: Note = changes[0].value
    return note


@handles(HandOff)
def hand_off(call: Call, request: HandOff) -> Handoff:
    try:
        workflow = call.check_not_displaced(call.find(request))
    except NoWorkflow as error:
        error.hint += "; for one that has finished, pass `-w ID` from `waypost list --all`"
        raise
    return record_handoff(call, workflow, request.text, request.next)


@handles(ListNotes)
def list_notes(call: Call, request: ListNotes) -> Notes:
    workflow = call.find(request)
    newest = reversed(notes_of(call, workflow)) if request.limit is None else newest_notes(call, workflow)
    matching = (each for each in newest if request.phase in (None, each.phase))
    return Notes(workflow.id, list(islice(matching, request.limit))[::-1], handoff_of(call, workflow))
