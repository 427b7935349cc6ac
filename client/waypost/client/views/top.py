"""One frame of `top`, as rows that the live view can select."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from waypost.client.views.layout import Column, cell, table
from waypost.client.views.phase import note, time_taken
from waypost.client.views.words import (
    as_tree,
    duration,
    local_time,
    owner_cell,
    status_cell,
    style_of,
    worktree_cell,
)
from waypost.protocol.formats.text import age, standing, who
from waypost.protocol.messages.inbox import InboxItem
from waypost.protocol.messages.top import Overview, StoreOverview, Work

_BAR_CELLS = 10
_BAR = {
    "done": "█",
    "skipped": "█",
    "failed": "x",
    "interrupted": "░",
    "running": "▒",
    "claimed": "▒",
    "ready": "·",
    "pending": "·",
}
_OWNER = Column("OWNER", 12, optional=True)
_WORKTREE = Column("WORKTREE", 12, optional=True)
_NEED_STYLES = {"question": "yellow", "limit": "yellow", "blocker": "red", "interrupted": "magenta"}


class Row(NamedTuple):
    """A line of the frame. `key` names it from one frame to the next. Without one, it cannot be selected."""

    text: Text
    key: tuple[object, ...] | None = None
    root: str = ""
    workflow: str | None = None
    item: InboxItem | None = None
    full_text: str = ""  # The text that the line may have had to cut.


class _Entry(NamedTuple):
    """A row before it is laid out. Rows are sorted by `order`, and otherwise stay with their project."""

    name: object
    cells: Sequence[object]
    workflow: str | None = None
    item: InboxItem | None = None
    full_text: str = ""
    order: float = 0.0


def _bar(counts: dict[str, int]) -> Text:
    statuses = [status for status in _BAR for _ in range(counts.get(status, 0))]
    if not statuses:
        return Text()
    # Each cell shows the phase at its far end, so the bar is full only when all are finished.
    shown = (statuses[((place + 1) * len(statuses) - 1) // _BAR_CELLS] for place in range(_BAR_CELLS))
    finished = counts.get("done", 0) + counts.get("skipped", 0)
    return Text.assemble(*((_BAR[each], style_of(each)) for each in shown), f" {finished}/{len(statuses)}")


def _newest_first(overview: Overview) -> list[Work]:
    return sorted(overview.work, key=lambda each: -each.workflow.created_at)  # Rows keep their places.


def _needs(overview: Overview) -> Iterator[_Entry]:
    for item in overview.inbox:
        kind = cell(item.kind, _NEED_STYLES[item.kind])
        cells = kind, item.workflow, age(overview.now - item.at), " ".join(item.text.split())
        name = item.command if item.workflow else item.text
        yield _Entry(name, cells, item.workflow, item, order=item.at)


def _workflows(overview: Overview) -> Iterator[_Entry]:
    phases = {each.workflow.id: each.phases for each in overview.work}
    waiting = {item.workflow for item in overview.inbox if item.question}
    for label, each in as_tree([each.workflow for each in _newest_first(overview)]):
        idle = age(overview.now - each.updated_at)
        if each.interrupted or each.stale or each.id in waiting:
            why = "waiting" if each.id in waiting and not each.interrupted else standing(each)
            idle = f"{idle} {why}"
        cells = (
            cell(label, "yellow" if each.id in waiting else style_of(standing(each))),
            each.state,
            _bar(phases[each.id]),
            idle,
            owner_cell(each.owner),
            worktree_cell(each.checkout, each.branch),
            each.description,
        )
        yield _Entry(each.id, cells, each.id)
    if left_out := overview.unfinished - len(overview.work):
        yield _Entry(
            None, (cell(f"and {left_out} more", "dim"), *[None] * 6), full_text="See `waypost list`."
        )


def _positions(overview: Overview) -> Iterator[_Entry]:
    for place, each in enumerate(overview.positions):
        summary = cell(each.summary, "red" if each.blocker else "")
        cells = each.tool, age(overview.now - each.at), worktree_cell(each.checkout, ""), summary
        yield _Entry(place, cells, full_text=each.summary)


def _phases(overview: Overview) -> Iterator[_Entry]:
    for work in _newest_first(overview):
        for phase in work.active:
            cells = (
                phase.name,
                work.workflow.id,
                status_cell(phase.status),
                phase.attempts,
                time_taken(phase, overview.now),
                worktree_cell(phase.checkout, phase.branch),
                note(phase),
            )
            yield _Entry(phase.name, cells, work.workflow.id, full_text=phase.error or phase.description)


def _locks(overview: Overview) -> Iterator[_Entry]:
    for name, grant in overview.locks.items():
        until = (
            "its command ends" if grant.expires_at is None else local_time(grant.expires_at, with_date=False)
        )
        cells = name, duration(overview.now - grant.acquired_at), until, owner_cell(grant.owner)
        yield _Entry(name, cells, full_text=f"The lock {name} is held by {who(grant.owner)}.")


def _steps(overview: Overview) -> Iterator[_Entry]:
    for name, run in overview.steps.items():
        cells = name, status_cell(run.status), duration(overview.now - (run.started_at or overview.now))
        yield _Entry(name, cells, full_text=f"The step {name} is {run.status}.")


def _errors(overview: Overview) -> Iterator[_Entry]:
    for error in (error for each in overview.work for error in each.errors):
        cells = cell(error.type, style_of(error.category)), error.workflow, age(overview.now - error.at)
        yield _Entry(
            error.id, (*cells, error.message), error.workflow, full_text=error.message, order=-error.at
        )


_SECTIONS: dict[Callable[[Overview], Iterator[_Entry]], Sequence[Column]] = {
    _needs: (Column("NEEDS YOU"), Column("WORKFLOW", 16), Column("AGE", right=True), Column("WHAT", 20)),
    _workflows: (
        Column("WORKFLOW"),
        Column("STATE", 10),
        Column("PHASES"),
        Column("IDLE", right=True),
        _OWNER,
        _WORKTREE,
        Column("DESCRIPTION", 12),
    ),
    _positions: (Column("TOOL"), Column("IDLE", right=True), _WORKTREE, Column("POSITION", 20)),
    _phases: (
        Column("PHASE"),
        Column("WORKFLOW", 16),
        Column("STATUS"),
        Column("TRY", right=True),
        Column("TIME", right=True),
        _WORKTREE,
        Column("NOTE", 12),
    ),
    _locks: (Column("LOCK"), Column("HELD", right=True), Column("UNTIL"), _OWNER),
    _steps: (Column("STEP"), Column("STATUS"), Column("TIME", right=True)),
    _errors: (Column("ERROR", 16), Column("WORKFLOW", 16), Column("AGE", right=True), Column("MESSAGE", 20)),
}


def _project_names(stores: Sequence[StoreOverview]) -> dict[str, str]:
    """Name each project for its folder, with the parent folder too where two have the same name."""
    names = {each.project: os.path.basename(each.project) for each in stores}
    uses = Counter(names.values())
    return {path: name if uses[name] == 1 else "/".join(path.split("/")[-2:]) for path, name in names.items()}


def title(stores: Sequence[StoreOverview], width: int, *, all_projects: bool) -> Text:
    overviews = [each.overview for each in stores if each.overview]
    name = "all projects" if all_projects else os.path.basename(stores[0].project)
    unfinished, needs = sum(each.unfinished for each in overviews), sum(len(each.inbox) for each in overviews)
    left = Text.assemble(("waypost top", "bold"), "  ", cell(name), f"  {unfinished} unfinished")
    if needs:
        left.append(f"  {needs} need{'s' * (needs == 1)} you", "bold yellow")
    clock = f"  {local_time(time.time(), with_date=False)}"
    left.truncate(max(width - len(clock), 1), overflow="ellipsis", pad=True)
    return left.append(clock, "dim")


def frame(stores: Sequence[StoreOverview], width: int, *, all_projects: bool) -> list[Row]:
    """Every section that has rows, each after a blank line."""
    names = _project_names(stores) if all_projects else {}  # An empty column is not shown.
    rows = [
        Row(cell(each.problem, "red"), (each.root,), full_text=each.problem)
        for each in stores
        if each.problem
    ]
    for entries_of, columns in _SECTIONS.items():
        found = [(store, entry) for store in stores if store.overview for entry in entries_of(store.overview)]
        if not found:
            continue
        found.sort(key=lambda pair: pair[1].order)
        cells = [(entry.cells[0], names.get(store.project), *entry.cells[1:]) for store, entry in found]
        heading, *lines = table((columns[0], Column("PROJECT", 8), *columns[1:]), cells, width)
        rows += (Row(Text()), Row(heading))
        for line, (store, entry) in zip(lines, found, strict=True):
            key = (columns[0].title, store.root, entry.workflow, entry.name)
            rows.append(Row(line, key, store.root, entry.workflow, entry.item, entry.full_text))
    return rows or [Row(Text()), Row(cell("Nothing is under way.", "dim"))]
