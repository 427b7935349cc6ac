"""timeline, at a terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from waypost.client.views.layout import Column, cell, table
from waypost.client.views.screen import draws
from waypost.client.views.words import duration, local_time, style_of
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.messages.timeline import Mark, Span, Timeline

# Each has a shape of its own, so that the picture needs no colour.
_GLYPHS = {
    "done": "█",
    "running": "▒",
    "interrupted": "░",
    "failed": "x",
    "checkpoint": "◆",
    "restore": "◇",
    "error": "!",
    "retry": "r",
}
_NAME_CELLS = 24
_OTHER_CELLS = 32  # The columns beside the name and the track, and their gaps.
_MIN_TRACK_CELLS = 16


class _Axis:
    def __init__(self, timeline: Timeline, cells: int) -> None:
        # Idle time since the last change would squeeze all the work into the first cell.
        ends = (span.end for span in timeline.spans if span.kind == "phase")
        self.start, self.cells = timeline.started_at, cells
        self.length_s = max(timeline.updated_at, self.start, *ends) - self.start

    def _place(self, at: float) -> int:
        return min(int((at - self.start) / (self.length_s or 1) * self.cells), self.cells - 1)

    def title(self) -> str:
        end = duration(self.length_s)
        return "0 ".ljust(self.cells - len(end) - 1, "─") + f" {end}"

    def track(self, stretches: Sequence[tuple[float, float, str]]) -> Text:
        statuses = [""] * self.cells
        for start, end, status in stretches:
            first, last = self._place(start), self._place(end)
            # Where the cell is taken, a failure moves aside rather than vanish under its own retry.
            if statuses[first] == "failed" and first + 1 < self.cells:
                first, last = first + 1, max(last, first + 1)
            statuses[first : last + 1] = [status] * (last + 1 - first)
        return Text.assemble(
            *((_GLYPHS[each], style_of(each)) if each else ("·", "dim") for each in statuses)
        )


def _span_row(axis: _Axis, spans: list[Span]) -> tuple[object, ...]:
    track = axis.track([(span.start, span.end, span.status) for span in spans])
    took = duration(sum(span.end - span.start for span in spans))
    return cell(spans[0].kind, "dim"), spans[0].name, track, took, len(spans) if len(spans) > 1 else None


def _mark_row(axis: _Axis, lane: tuple[str, str], marks: list[Mark]) -> tuple[object, ...]:
    track = axis.track([(mark.at, mark.at, mark.kind) for mark in marks])
    return cell(lane[0], "dim"), lane[1], track, None, len(marks) if len(marks) > 1 else None


def _lane_of(mark: Mark) -> tuple[str, str]:
    if mark.kind in ("error", "retry"):
        return "error", mark.name
    return "checkpoint", "(unnamed)" if mark.name.startswith("@") else mark.name


def lanes(timeline: Timeline, width: int) -> Iterator[Text]:
    """A line for each state, phase, type of error and checkpoint, and the key to their glyphs."""
    spans: dict[tuple[str, str], list[Span]] = {}
    for span in sorted(timeline.spans, key=lambda span: span.kind != "state"):
        spans.setdefault((span.kind, span.name), []).append(span)
    marks: dict[tuple[str, str], list[Mark]] = {}
    for mark in sorted(timeline.marks, key=lambda mark: _lane_of(mark)[0] != "error"):
        marks.setdefault(_lane_of(mark), []).append(mark)
    name_cells = min(max(len(name) for _, name in (*spans, *marks, ("", "NAME"))), _NAME_CELLS)
    axis = _Axis(timeline, max(width - name_cells - _OTHER_CELLS, _MIN_TRACK_CELLS))
    columns = (
        Column("KIND"),
        Column("NAME", name_cells),
        Column(axis.title()),
        Column("TOOK", right=True, optional=True),
        Column("TIMES", right=True, optional=True),
    )
    rows = [_span_row(axis, each) for each in spans.values()]
    yield from table(columns, rows + [_mark_row(axis, *each) for each in marks.items()], width)
    used = {span.status for span in timeline.spans} | {mark.kind for mark in timeline.marks}
    yield Text("  ").join(
        Text.assemble((glyph, style_of(name)), (f" {name}", "dim"))
        for name, glyph in _GLYPHS.items()
        if name in used
    )


@draws("timeline")
def _timeline(timeline: Timeline, cli: Invocation, width: int) -> Iterator[Text]:
    yield Text.assemble((timeline.workflow, "bold"), f" from {local_time(timeline.started_at)}")
    if not (timeline.spans or timeline.marks):
        yield cell("No states, phases, errors or checkpoints yet.", "dim")
        return
    yield from lanes(timeline, width)
