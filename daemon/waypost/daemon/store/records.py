"""How records are stored: each with a checksum, and events in a short form."""

from itertools import starmap
from typing import Any
from zlib import crc32

import msgspec
from msgspec.json import Decoder
from msgspec.structs import astuple

from waypost.daemon.store.database import damaged
from waypost.protocol.journal import Change, Event
from waypost.protocol.wire import encode

_EVENT = "an event"


class Place(msgspec.Struct, array_like=True):
    """The first fields of a stored event."""

    seq: int
    workflow: str


_decode_place = Decoder(Place).decode
_decode_fields = Decoder(tuple[int, str, int, float, str, str, list[tuple[str, str, str, Any]], str]).decode
_decode_object = Decoder(Event).decode


def checksum(name: str, content: bytes) -> int:
    return crc32(content, crc32(name.encode()))


def checked(name: str, crc: int, content: bytes) -> bytes:
    if not isinstance(content, bytes) or checksum(name, content) != crc:
        raise damaged(f"the record of {name} fails its checksum")
    return content


def encode_event(event: Event) -> tuple[int, bytes]:
    """Return an event's checksum and content.

    The content is a JSON array of its fields. Their names would double the size of a small change.
    """
    seq, workflow, revision, at, owner, action, changes, note = astuple(event)
    content = encode((seq, workflow, revision, at, owner, action, [*map(astuple, changes)], note))
    return checksum(_EVENT, content), content


def decode_event(crc: int, content: bytes) -> Event:
    """Check an event against its checksum, and decode it. Raises Corrupt."""
    if checked(_EVENT, crc, content).startswith(b"{"):  # As format 1 stored it.
        return _decode_object(content)
    seq, workflow, revision, at, owner, action, changes, note = _decode_fields(content)
    return Event(seq, workflow, revision, at, owner, action, list(starmap(Change, changes)), note)


def place_of(crc: int, content: bytes) -> Place | Event:
    """As `decode_event`, but quicker, for a caller that needs only the seq and the workflow."""
    is_object = checked(_EVENT, crc, content).startswith(b"{")
    return _decode_object(content) if is_object else _decode_place(content)
