"""Formatting text and times for people and agents, and parsing times."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from waypost.protocol.journal import Workflow

# C0, DEL, C1, and the marks that break a line or reverse its direction.
_UNSAFE = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


def printable(text: str, max_chars: int | None = None) -> str:
    """Return text as one line, with the characters that could control a terminal escaped."""
    if max_chars is not None and len(text) > max_chars:
        text = text[: max_chars - 3] + "..."
    return text if text.isprintable() else text.translate(_ESCAPES)


def quoted(text: str, max_chars: int = 160) -> str:
    """Quote users' text. It cannot end its quotes or its line, so it cannot pass for ours."""
    return '"' + printable(text, max_chars).replace('"', "'") + '"'


def bare(value: Any) -> str:
    """Text as it is; any other value as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def age(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def timestamp(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def parse_time(text: object, utc_offset_s: int = 0) -> float | None:
    """ISO 8601, at that offset unless it names a zone. None when it is anything else."""
    from datetime import datetime, timedelta, timezone  # Only other tools' files need it.

    spelled = str(text).strip().upper()
    zone = timezone(timedelta(seconds=0 if spelled.endswith(" UTC") else utc_offset_s))
    try:
        moment = datetime.fromisoformat(spelled.removesuffix(" UTC"))
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        return None


def rows(table: Iterable[Sequence[object]]) -> str:
    """Tab-separated lines for `cut` and `read`. An empty cell is '-', since `read` folds tabs."""
    return "".join(
        "\t".join("-" if cell is None or cell == "" else printable(str(cell)) for cell in row) + "\n"
        for row in table
    )


def standing(workflow: Workflow) -> str:
    """Return the status to show, which for idle unfinished work says why it is idle."""
    if workflow.interrupted:
        return "interrupted"
    if workflow.stale:
        return "stale"
    if workflow.was_forced and workflow.status == "completed":
        return "forced"
    return "conversation_ended" if workflow.conversation_ended else workflow.status


def who(owner: str) -> str:
    return printable(owner, 200) or "an anonymous caller"


def still_running(workflow: Workflow) -> str:
    return f"{who(workflow.owner)} is still running it"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The start of a hint, or nothing when no known word is close."""
    import difflib  # Only a misspelt word needs this import.

    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:200].lower(), by_lower, n=1, cutoff=0.7)
    return f"did you mean {by_lower[close[0]]}? Otherwise " if close else ""


def some(names: Sequence[str], separator: str = ", ") -> str:
    """Join the first few names and count the rest, so that a message stays short."""
    return separator.join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def printable_lines(lines: Iterable[str]) -> str:
    return "".join(f"{printable(line)}\n" for line in lines)


def tally(counts: Mapping[str, int]) -> str:
    """Describe counts by status, such as `2 done, 1 failed`."""
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def indented_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"


def id_characters(random: bytes) -> str:
    """Spell each random byte as one character. No two of the characters look alike."""
    return "".join("0123456789abcdefghjkmnpqrstvwxyz"[byte % 32] for byte in random)
