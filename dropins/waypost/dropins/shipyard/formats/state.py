"""What STATE.md and STATE.json have in common: the state, how a write changes it, and history."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from waypost.protocol.messages.shipyard import STATUSES, Checkpoint, State, Update

FINISHED = ("complete", "complete_with_gaps")

# The look-behind spares ordinary words, such as the "sk-" in "task-3".
_SECRET = r"(?<![A-Za-z0-9])(?:sk-|ghp_|AKIA|eyJ|xox[bpras]-)|-----BEGIN"
_ENTRY = r"- \[(?P<updated_at>[^\]]*)\] (?:Phase (?P<phase>[^\s:]+): )?(?P<position>.*) \((?P<status>\w+)\)"


class Unreadable(ValueError):
    """The bytes are not a state file; the message says why."""


class StateFormat(Protocol):
    """The module that knows one kind of state file."""

    NAME: str
    BLANK: bytes

    def parse(self, data: bytes) -> State: ...
    def update(self, data: bytes, values: Mapping[str, str], entries: Sequence[bytes]) -> bytes: ...
    def readable_fields(self, data: bytes) -> dict[str, str]: ...


def is_readable(layout: StateFormat, data: bytes | None) -> bool:
    try:
        layout.parse(data or b"")
    except Unreadable:
        return False
    return True


def status_of(written: str) -> str:
    """Read a status as people type it: `In Progress` is `in_progress`."""
    return re.sub(r"[\s-]+", "_", written.strip().strip("`*").strip().lower())


def changed_fields(update: Update, stamp: str) -> dict[str, str]:
    """Name the fields that a write sets. A status without a blocker lifts the blocker."""
    given = {"phase": update.phase, "position": update.position, "status": update.status}
    fields = {name: value for name, value in given.items() if value}
    if update.blocker or update.status:
        fields["blocker"] = update.blocker
    return fields | {"updated_at": stamp}


def one_line(text: str) -> str:
    """Join lines, so that a value cannot pass for a heading, a field or a second entry."""
    return " ".join(filter(None, map(str.strip, text.splitlines())))


def entry(stamp: str, text: str) -> bytes:
    """Format a line of the history or of NOTES.md."""
    return one_line(f"- [{stamp}] {text}").encode()


def entry_for(update: Update, before: State, stamp: str) -> bytes:
    """Format the history line for a write. A field that the write leaves out shows the value that it kept."""
    phase = update.phase or before.phase or "?"
    position = update.position or before.position or "updated"
    return entry(stamp, f"Phase {phase}: {position} ({update.status or before.status or 'unknown'})")


def last_recorded(history: Sequence[bytes]) -> dict[str, str]:
    """Read the fields back from the newest history entry that ends in a status, such as `(shipped)`."""
    entries = (re.fullmatch(_ENTRY, line.decode(errors="replace").strip()) for line in reversed(history))
    with_status = (found.groupdict("") for found in entries if found and found["status"] in STATUSES)
    # Some projects list the newest entry first, so the time decides.
    newest = max(with_status, key=lambda fields: fields["updated_at"], default={})
    return {name: value for name, value in newest.items() if value != "?"}


def recovery_entries(known: Iterable[bytes], checkpoints: Iterable[Checkpoint], stamp: str) -> list[bytes]:
    """List the history lines that a recovery adds: its own, and one for each tag that `known` lacks."""
    seen = set(known)
    tags = (entry(tag.stamp or "unknown", f"Checkpoint: {tag.label}") for tag in checkpoints)
    own = entry(stamp, "State recovered from .shipyard/ artifacts")
    return [own, *(line for line in tags if line not in seen)]


def line_end(data: bytes) -> bytes:
    """Give the line end that new lines in this file should have."""
    return b"\r\n" if data.endswith(b"\r\n", 0, data.find(b"\n") + 1) else b"\n"


def append_lines(data: bytes, lines: Iterable[bytes]) -> bytes:
    """Add lines at the end of a file, in the file's own line ends."""
    end = line_end(data)
    unfinished = end if data and not data.endswith(b"\n") else b""
    return b"".join([data, unfinished, *(line + end for line in lines)])


def lines_backward(data: bytes, start: int, end: int) -> Iterator[bytes]:
    """Yield the lines of a part of a file, the last first, so that a long history need not be split whole."""
    while end > start:
        at = data.rfind(b"\n", start, end - 1) + 1 or start
        yield from reversed(data[at:end].splitlines())
        end = at


def looks_secret(*texts: str) -> bool:
    """Tell whether any of the texts holds the start of a well-known kind of credential."""
    return any(re.search(_SECRET, text) for text in texts)
