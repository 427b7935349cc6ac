"""STATE.md, schemas 1.x and 2.0.

A write splices new values into the bytes that were there, so everything else, from hand-added
sections to line ends, stays as it was.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from waypost.dropins.shipyard.formats.state import (
    Unreadable,
    append_lines,
    line_end,
    lines_backward,
    one_line,
    status_of,
)
from waypost.protocol.messages.shipyard import STATUSES, State

NAME = "STATE.md"
SCHEMA = "2.0"
BLANK = (
    b"# Shipyard State\n\n**Schema:** 2.0\n**Last Updated:** never\n\n"
    b"**Current Phase:** 0\n**Status:** unknown\n\n## History\n"
)

# In the order in which they appear in the file.
_LABELS = {
    "schema": "Schema",
    "updated_at": "Last Updated",
    "phase": "Current Phase",
    "position": "Current Position",
    "status": "Status",
}
_FIELDS = {label.lower().split()[-1]: name for name, label in _LABELS.items()}

# Matches a line that is a code fence, a heading or a field.
# `_` is a space, or the no-break space that comes with pasted text.
_MARKUP = rb"""(?!-\ \[) (?P<indent> [ \t]*+ ) (?:
    (?P<fence> `{3,}+ (?![^\n]*`) | ~{3,}+ )
  | (?P<level> \#{1,6} ) _++ (?P<title> [^\r\n]* )
  | (?P<bullet> [-*+>] [ \t]++ )?
    \*\* (?P<label> schema | status | last _ updated | current _ (?: phase | position ) )
    [ \t]*+ (?: :[ \t]*\*\* | \*\*[ \t]*: ) (?P<value> [^\r\n]* )
)""".replace(b"_", rb"(?:[ \t]|\xc2\xa0)")
# A run of list items, with their indented continuations and the blank lines between them.
_ITEMS = rb"(?:(?:[ \t]*+\r?\n)*+(?:[-*+][ \t]|[ \t]++\S)[^\n]*+\n?)*+"


@dataclass
class _Section:
    """A heading and what follows it. Only History and Blockers have a `title`."""

    title: bytes = b""
    level: int = 0
    start: int = 0
    body: int = 0
    end: int = 0
    fields: list[re.Match[bytes]] = field(default_factory=list)


class _Outline:
    """Where the fields and sections of a file are."""

    def __init__(self, data: bytes) -> None:
        self.data, self.eol = data, line_end(data)
        self.sections = [_Section()]
        for mark in _outside_fences(_marks(data)):
            last = self.sections[-1]
            if mark["level"]:
                title = mark["title"].strip(b" \t:#").lower()
                level, body = len(mark["level"]), self.after_line(mark.end())
                # A deeper heading with one of these titles is part of someone's notes.
                is_ours = level <= 2 and title in (b"history", b"blockers")
                self.sections.append(_Section(title if is_ours else b"", level, mark.start("indent"), body))
            elif not last.title or not (mark["bullet"] or mark["indent"]):
                last.fields.append(mark)

    def after_line(self, offset: int) -> int:
        return self.data.find(b"\n", offset) + 1 or len(self.data)

    def titled(self, title: bytes) -> list[_Section]:
        """List the History or Blockers sections, each extended over its subsections."""
        found: list[_Section] = []
        for section in self.sections:
            if found and not found[-1].end and (section.level <= found[-1].level or section.title):
                found[-1].end = section.start
            if section.title == title:
                section.end = 0
                found.append(section)
        if found and not found[-1].end:
            found[-1].end = len(self.data)
        return found

    def fields(self) -> dict[str, re.Match[bytes]]:
        """Pick the line that holds each field. Raises Unreadable.

        Notes may use the same labels, so the section that names the phase comes first.
        """
        marks = [(_name(mark), mark, part) for part in self.sections for mark in part.fields]
        main = next((part for name, _, part in marks if name == "phase"), None)
        found: dict[str, re.Match[bytes]] = {}
        for name, mark, part in marks:
            if part is main and _value(found.setdefault(name, mark)) != _value(mark):
                first, second = (self._line_number(m) for m in (found[name], mark))
                raise Unreadable(f"{_LABELS[name]} differs between lines {first} and {second}")
        for name, mark, part in marks:
            if name in ("status", "position") or part.level <= 1:
                found.setdefault(name, mark)
        if missing := [_LABELS[name] for name in ("status", "phase") if name not in found]:
            raise Unreadable(f"Missing required field(s): {', '.join(missing)}")
        return found

    def items(self, section: _Section) -> bytes:
        """Give the list with which a section begins."""
        found = re.compile(_ITEMS).match(self.data, section.body, section.end)
        return found[0] if found else b""

    def spliced(self, edits: Sequence[tuple[int, int, bytes]]) -> bytes:
        pieces: list[bytes | memoryview] = []
        view, done = memoryview(self.data), 0
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [view[done:start], new.replace(b"\n", self.eol)]
            done = end
        return b"".join([*pieces, view[done:]])

    def _line_number(self, mark: re.Match[bytes]) -> int:
        return self.data.count(b"\n", 0, mark.end()) + 1


def parse(data: bytes) -> State:
    """Read the state. Raises Unreadable."""
    if b"\n" not in data and b"\r" in data:
        raise Unreadable("Its lines end in CR alone; save it with LF or CRLF")
    outline = _Outline(data)
    values = {name: _value(mark) for name, mark in outline.fields().items()}
    values["status"] = status_of(values["status"])
    return State(**values, blocker=_blocker(outline))


def readable_fields(data: bytes) -> dict[str, str]:
    """Read the fields of a damaged file. One with two values, as after a merge, is left out."""
    outline = _Outline(data if b"\n" in data else data.replace(b"\r", b"\n"))
    # Notes may use the same labels, so only the first section that has any is read.
    marks = next((part.fields for part in outline.sections if part.fields), [])
    found: dict[str, set[str]] = {}
    for mark in marks:
        # A file that was cut short may end in the middle of a value. `complete` starts a longer status.
        is_whole_status = status_of(_value(mark)) in set(STATUSES) - {"complete"}
        if mark.end() < len(outline.data) or is_whole_status:
            found.setdefault(_name(mark), set()).add(_value(mark))
    fields = {name: values.pop() for name, values in found.items() if len(values) == 1}
    if "status" in fields:
        fields["status"] = status_of(fields["status"])
    return fields | ({"blocker": blocker} if (blocker := _blocker(outline)) else {})


def _blocker(outline: _Outline) -> str:
    listed = b"".join(map(outline.items, outline.titled(b"blockers"))).decode(errors="replace")
    return "; ".join(filter(None, map(one_line, re.split(r"(?m)^[-*+][ \t]", listed))))


def history(data: bytes, last: int | None = None) -> list[bytes]:
    """List the entries under the History heading, or the `last` few, even in a file that is unreadable."""
    parts = reversed(_Outline(data).titled(b"history"))
    lines = (line for part in parts for line in lines_backward(data, part.body, part.end))
    return list(islice((line for line in lines if line.startswith((b"- ", b"* "))), last))[::-1]


def update(data: bytes, values: Mapping[str, str], entries: Sequence[bytes]) -> bytes:
    """Set fields, add history entries, and give a 1.x file its schema line. Raises Unreadable."""
    outline = _Outline(data if data.endswith(b"\n") else append_lines(data, []))
    lines = {name: one_line(value).encode() for name, value in values.items()}
    blocker = lines.pop("blocker", None)
    edits = list(_field_edits(outline, lines))
    if blocker is not None:
        # Edits at one offset apply in order: an item must directly follow its heading, and a new heading
        # must come after the fields.
        at = 0 if outline.titled(b"blockers") else len(edits)
        edits[at:at] = _blocker_edits(outline, blocker)
    return outline.spliced([*edits, _history_edit(outline, entries)])


def _field_edits(outline: _Outline, lines: dict[str, bytes]) -> Iterator[tuple[int, int, bytes]]:
    found = outline.fields()
    if "schema" not in found:
        lines = lines | {"schema": SCHEMA.encode()}
    for name, label in _LABELS.items():
        if name not in lines:
            continue
        if name in found:
            # A repeated line must change too, or the two would disagree afterwards.
            main = next(part for part in outline.sections if found[name] in part.fields)
            for mark in (mark for mark in main.fields if _name(mark) == name):
                start = mark.start("value")
                yield start, start + len(mark["value"].rstrip()), b" " + lines[name]
            continue
        if name == "position":
            at = outline.after_line(found["phase"].end())
        else:
            at = min(mark.start("indent") for mark in found.values())
        yield at, at, b"**%b:** %b\n" % (label.encode(), lines[name])


def _blocker_edits(outline: _Outline, blocker: bytes) -> Iterator[tuple[int, int, bytes]]:
    item = b"\n- %b\n" % blocker if blocker else b""
    for section in outline.titled(b"blockers"):
        end = section.body + len(outline.items(section))
        if item or outline.data[end : section.end].strip():
            yield section.body, end, item
        else:
            yield section.start, section.end, b""
        item = b""
    if item and (following := outline.titled(b"history")):
        yield following[0].start, following[0].start, b"## Blockers\n%b\n" % item
    elif item:
        yield len(outline.data), len(outline.data), b"\n## Blockers\n" + item


def _history_edit(outline: _Outline, entries: Sequence[bytes]) -> tuple[int, int, bytes]:
    lines = b"".join(line + b"\n" for line in entries)
    if not (sections := outline.titled(b"history")):
        return len(outline.data), len(outline.data), b"\n## History\n\n" + lines
    section = sections[-1]
    end = section.end
    while outline.data[end - 1 : end].isspace():
        end -= 1
    at = outline.after_line(end)
    return at, at, lines if at > section.body else b"\n" + lines


def _marks(data: bytes) -> Iterator[re.Match[bytes]]:
    """Find the markup. A literal newline lets the scan skip through a long history far faster than `^`."""
    first = re.compile(b"(?ix)" + _MARKUP).match(data, len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0)
    return chain([first] if first else [], re.finditer(rb"(?ix)\n" + _MARKUP, data))


def _outside_fences(marks: Iterator[re.Match[bytes]]) -> Iterator[re.Match[bytes]]:
    """Drop the matches inside code blocks. A fence that never closes hides nothing."""
    fence = b""
    hidden: list[re.Match[bytes]] = []
    for mark in marks:
        if not mark["fence"]:
            if fence:
                hidden.append(mark)
            else:
                yield mark
        elif not fence:
            fence = mark["fence"]
        elif mark["fence"].startswith(fence):
            fence, hidden = b"", []
    yield from hidden


def _name(mark: re.Match[bytes]) -> str:
    return _FIELDS[mark["label"].decode().lower().split()[-1]]


def _value(mark: re.Match[bytes]) -> str:
    return mark["value"].decode(errors="replace").strip()
