"""Phase numbers, and what the plans and summaries in phases/ say about progress."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from waypost.protocol.messages.shipyard import Update

Number = tuple[int, ...]
NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})*+(?![0-9])"


class PhaseFiles(NamedTuple):
    """The paths of one phase's plans and summaries."""

    plans: Sequence[str]
    summaries: Sequence[str]


def number(text: str) -> Number:
    """Read the number that starts a phase or a folder's name: `02.1-fix` is (2, 1), `N/A` is ()."""
    found = re.match(NUMBER, text)
    return tuple(map(int, found[0].removesuffix(".0").split("."))) if found else ()


def spelled(phase: Number) -> str:
    """Write a phase number without padding."""
    return ".".join(map(str, phase))


def recovered_state(phases: Iterable[tuple[Number, PhaseFiles]]) -> Update:
    """Tell where work stands, given the phases from the highest down.

    A folder with neither plan nor summary counts only when no other has one.
    """
    highest: Number = ()
    for phase, artifacts in phases:
        highest = highest or phase
        if artifacts.plans or artifacts.summaries:
            status, name = _status(artifacts), spelled(phase)
            word = "completed" if status == "complete" else status
            return Update(phase=name, position=f"Phase {name} {word} (recovered)", status=status)
    name = spelled(highest)
    position = f"Phase {name} (recovered, status unknown)" if name else "Recovered state"
    return Update(phase=name or "1", position=position, status="ready")


def _status(artifacts: PhaseFiles) -> str:
    if not artifacts.summaries:
        return "planned"
    planned, summarized = _plan_numbers(artifacts.plans), _plan_numbers(artifacts.summaries)
    if planned & summarized:
        return "complete" if planned <= summarized else "building"
    # The names do not pair up, so only the counts can tell.
    return "complete" if len(artifacts.summaries) >= len(artifacts.plans) else "building"


def _plan_numbers(paths: Iterable[str]) -> set[Number | str]:
    names = (path.rpartition("/")[2].partition("-")[2] for path in paths)
    return {number(name) or name for name in names}
