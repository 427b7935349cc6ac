"""`errors.jsonl`: one object a line, among which the libraries also wrote indented ones."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

import msgspec

STATUSES = OPEN, PLANNED, RESOLVED = "ERROR", "FIX_PLANNED", "RESOLVED"
Entry = dict[str, Any]

_RECORD = rb"\{[ \t\r]*+\n(?:[ \t\r][^\n]*+\n|\n)*+\}|[^\s\xef\xbb\xbf](?:[^\r\n]|\r(?!\n))*+"
_IDENTITY = ("timestamp", "command", "workflow_id", "error_type", "error_message", "source", "context")
_decode = msgspec.json.Decoder(Entry).decode


def records(content: bytes) -> Iterator[tuple[int, int, Entry | None]]:
    """Where each record starts and ends, and its entry unless it cannot be read."""
    for found in re.finditer(_RECORD, content):
        try:
            yield *found.span(), _decode(found[0])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            yield *found.span(), None


def numbered(content: bytes) -> Iterator[tuple[int, int, Entry | None, int]]:
    """Yield what `records` does, with the number of identical entries that came before each."""
    seen = Counter[str]()
    for start, end, entry in records(content):
        mark = "" if entry is None else fingerprint(entry)
        yield start, end, entry, seen[mark]
        seen[mark] += 1


def status_of(entry: Mapping[str, Any]) -> str:
    return str(entry.get("status") or OPEN).upper()


def fingerprint(entry: Mapping[str, Any]) -> str:
    """A hash that identifies the entry, and stays the same when its status changes."""
    identity = msgspec.json.encode([entry.get(name) for name in _IDENTITY], order="sorted")
    return sha256(identity).hexdigest()[:24]
