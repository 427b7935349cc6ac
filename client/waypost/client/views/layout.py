"""Fitting users' text into the width of a terminal.

`rich.table` shrinks every column alike, which cuts ids, and takes seconds over a few thousand rows.
"""

from collections.abc import Iterator, Sequence

import msgspec
from rich.console import Console
from rich.text import Text

from waypost.protocol.formats.text import printable

_GAP = "  "
_MAX_CELL_CHARS = 1000


class Column(msgspec.Struct, frozen=True):
    """Without a `min_width` it is never cut, since people copy from it."""

    title: str
    min_width: int | None = None
    optional: bool = False  # Left out when the others need its room, the leftmost first.
    right: bool = False


def cell(value: object, style: str = "") -> Text:
    """Any value as text that neither rich nor the terminal will obey."""
    if isinstance(value, Text):
        return value
    return Text(printable("" if value is None else str(value), _MAX_CELL_CHARS), style)


def unbroken(command: str, style: str) -> Text:
    """A value that `fields` keeps on one line. The terminal folds it, and so a copy of it is whole."""
    return Text(printable(command), style, no_wrap=True, overflow="ignore")


def _fit(columns: Sequence[Column], wanted: Sequence[int], width: int) -> dict[int, int]:
    """The width of each column that is shown, by its place. Empty columns are not."""
    full = {place: max(size, len(columns[place].title)) for place, size in enumerate(wanted) if size}
    widths = {place: min(size, columns[place].min_width or size) for place, size in full.items()}

    def room() -> int:
        return width - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    for place in full:
        if columns[place].optional and room() < 0:
            del widths[place]
    while room() > 0 and (cut := [place for place in widths if widths[place] < full[place]]):
        widths[min(cut, key=lambda place: (columns[place].optional, widths[place]))] += 1
    return widths


def table(columns: Sequence[Column], rows: Sequence[Sequence[object]], width: int) -> Iterator[Text]:
    """A heading, and one line a row."""
    cells = [[cell(value) for value in row] for row in rows]
    wanted = [max((row[place].cell_len for row in cells), default=0) for place in range(len(columns))]
    widths = _fit(columns, wanted, width)
    for row in ([Text(column.title, "bold") for column in columns], *cells):
        line = Text()
        for place, size in widths.items():
            row[place].truncate(size, overflow="ellipsis")
            padding = " " * (size - row[place].cell_len)
            line.append(padding if columns[place].right else "").append_text(row[place])
            line.append(_GAP if columns[place].right else padding + _GAP)
        line.rstrip()
        yield line


def fields(pairs: Sequence[tuple[str, object]], width: int) -> Iterator[Text]:
    """Named values, each whole, on as many lines as it takes. Empty ones are left out."""
    console, indent = Console(), max(len(name) for name, _ in pairs) + len(_GAP)
    for name, value in pairs:
        if value is None or value == "":
            continue
        text = value if isinstance(value, Text) else Text(printable(str(value)))
        for number, line in enumerate(text.wrap(console, max(width - indent, 10))):
            line.rstrip()
            yield Text.assemble((("" if number else name).ljust(indent), "bold"), line)
