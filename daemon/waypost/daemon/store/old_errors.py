"""Masking the credentials in errors that Waypost 0.1.0 stored. Migration, import and recovery all do that."""

import sqlite3

from waypost.daemon.store.records import checked, checksum, decode_event, encode_event
from waypost.protocol.formats.credentials import mask, mask_json
from waypost.protocol.journal import ERRORS, PHASES, Event
from waypost.protocol.wire import decoder, encode

_CAPTURED = {ERRORS: ("message", "headline", "location", "source", "context"), PHASES: ("error",)}


def _mask_entry(space: str, entry: object) -> bool:
    """Mask it in place, and return whether that changed it."""
    if space not in _CAPTURED or not isinstance(entry, dict):
        return False
    before = dict(entry)
    for field in _CAPTURED[space]:
        if value := entry.get(field):
            entry[field] = mask(value) if isinstance(value, str) else mask_json(value)
    return entry != before


def mask_event(event: Event) -> bool:
    """Mask it in place, and return whether that changed it."""
    return sum(_mask_entry(change.space, change.value) for change in event.changes) > 0


def mask_store(db: sqlite3.Connection) -> None:
    """Mask a whole store. Raises Corrupt for a damaged record, so that it does not get a good checksum."""
    for space in _CAPTURED:
        query = "SELECT seq, crc, event FROM history WHERE instr(event, ?)"
        for seq, crc, content in db.execute(query, (b'"space":%b' % encode(space),)):
            if mask_event(event := decode_event(crc, content)):
                db.execute("UPDATE history SET crc = ?, event = ? WHERE seq = ?", (*encode_event(event), seq))
        query = "SELECT rowid, workflow, key, crc, value FROM entries WHERE space = ?"
        for rowid, workflow_id, key, crc, content in db.execute(query, (space,)):
            name = f"{workflow_id}/{space}/{key}"
            if _mask_entry(space, entry := decoder(object).decode(checked(name, crc, content))):
                row = (masked := encode(entry), checksum(name, masked), rowid)
                db.execute("UPDATE entries SET value = ?, crc = ? WHERE rowid = ?", row)
