"""YOLO runs that are under way, have failed or have gone stale, for Waypost's own views."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from waypost.daemon.engine.call import Call
from waypost.daemon.features.position.collect import read_start
from waypost.dropins.gsd.formats import yolo
from waypost.dropins.gsd.formats.config import Config
from waypost.dropins.gsd.formats.errors import UnreadableConfig
from waypost.protocol.messages.gsd import PLANNING
from waypost.protocol.messages.position import ToolPosition

_TOOL = "gsd"
_MAX_WORKSTREAMS = 20
_MAX_ROADMAP_BYTES = 2**20  # A roadmap grows with each milestone, and is read only when there is a run.


def _position(call: Call, checkout: str, workstream: str) -> ToolPosition | None:
    folder = f"{PLANNING}/workstreams/{workstream}" if workstream else PLANNING
    head = read_start(checkout, f"{folder}/config.json")
    if head is None or not head.data:  # Older GSD releases empty the file while they rewrite it.
        return None
    if not head.is_whole:
        return ToolPosition(_TOOL, f"{folder}/config.json is too large to look into", head.changed_at)
    try:
        run = yolo.stanza(Config.parse(head.data))
    except UnreadableConfig:
        return ToolPosition(_TOOL, "", head.changed_at, f"{folder}/config.json is damaged", "waypost recover")
    if not run:
        return None
    hours = call.settings.of_dropin("yolo_stale_after_hours")
    state = yolo.status(run, now=call.now, stale_after_s=hours * 3600)
    roadmap = read_start(checkout, f"{folder}/ROADMAP.md", _MAX_ROADMAP_BYTES)
    phase = yolo.resume_phase(run, state, roadmap.data.decode("utf-8-sig", "replace") if roadmap else "")
    if phase is None:
        return None
    name = f"YOLO run of {workstream}" if workstream else "YOLO run"
    position = ToolPosition(_TOOL, f"{name} at phase {phase}, {state}", head.changed_at)
    if state != "active":
        failure = str(run.get("failure_reason") or "no reason is given")
        position.blocker = failure if state == "failed" else f"it did not end within {hours:g} hours"
        verb = f"write --start-phase {shlex.quote(phase)}" if phase else "clear"
        position.command = f"waypost gsd yolo-state {verb}"
        # Without --ws, the command would go to whichever workstream its caller has active.
        if os.path.isdir(f"{checkout}/{PLANNING}/workstreams"):
            position.command += f" --ws {shlex.quote(workstream or '.')}"
    return position


def positions(call: Call, checkout: str) -> Iterator[ToolPosition]:
    workstreams = [""]
    with suppress(OSError):
        names = filter(str.isprintable, os.listdir(f"{checkout}/{PLANNING}/workstreams"))
        workstreams += sorted(names)[:_MAX_WORKSTREAMS]
    return filter(None, (_position(call, checkout, each) for each in workstreams))
