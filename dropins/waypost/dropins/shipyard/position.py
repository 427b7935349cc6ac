"""Shipyard's phase, position and blocker, for Waypost's own views."""

from collections.abc import Iterator

from waypost.daemon.engine.call import Call
from waypost.daemon.features.position.collect import read_start
from waypost.dropins.shipyard.formats import state_json, state_md
from waypost.dropins.shipyard.formats.state import StateFormat, Unreadable
from waypost.protocol.messages.position import ToolPosition
from waypost.protocol.messages.shipyard import STATUSES, State

_TOOL = "shipyard"
_LAYOUTS: tuple[StateFormat, ...] = (state_json, state_md)
_NO_BLOCKER = ("", "none", "null", "n/a", "-")


def _position(state: State, at: float) -> ToolPosition:
    parts = (
        state.phase and f"phase {state.phase}",
        state.position,
        "" if state.status == "blocked" else state.status,
    )
    position = ToolPosition(_TOOL, ", ".join(filter(None, parts)), at)
    if state.blocker.strip(" .").lower() not in _NO_BLOCKER:
        position.blocker = state.blocker
    elif state.status == "blocked":
        position.blocker = "no reason is given"
    if position.blocker:
        # Any status lifts the blocker.
        status = state.status if state.status in STATUSES and state.status != "blocked" else "in_progress"
        position.command = f"waypost shipyard state-write --status {status}"
    return position


def positions(call: Call, checkout: str) -> Iterator[ToolPosition]:
    for layout in _LAYOUTS:
        if head := read_start(checkout, f".shipyard/{layout.NAME}"):
            break
    else:
        return
    try:
        state = layout.parse(head.data) if head.is_whole else State(**layout.readable_fields(head.data))
    except Unreadable:
        mend = "waypost shipyard state-write --recover"
        yield ToolPosition(_TOOL, "", head.changed_at, f"{layout.NAME} is damaged", mend)
        return
    if (position := _position(state, head.changed_at)).summary and state.status != "shipped":
        yield position
