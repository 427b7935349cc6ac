"""Repair of a damaged or missing state file. Every field that can still be read is kept."""

import os
from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from waypost.daemon.engine.call import Call
from waypost.dropins.shipyard.folder import ShipyardFolder
from waypost.dropins.shipyard.formats import phases, state, state_json
from waypost.protocol.errors import Unavailable
from waypost.protocol.formats.text import timestamp
from waypost.protocol.messages.shipyard import Checkpoint, Saved
from waypost.protocol.messages.state import Finding

Fields = Mapping[str, str]


def restore(folder: ShipyardFolder, good: bytes) -> str | None:
    """Bring back a good version, with what the damaged file adds to it. Returns the damaged file's copy."""
    earlier = asdict(folder.layout.parse(good))
    fields = _merged(earlier, _current_fields(folder))
    changed = {name: value for name, value in fields.items() if value != earlier[name]}
    folder.restore_history()
    base, entries = _with_other_keys(folder, good), folder.entries_missing_from(good)
    return folder.update(base, changed, entries) if changed or entries else folder.save(base)


def rebuild(folder: ShipyardFolder, checkpoints: Sequence[Checkpoint], at: str) -> Saved:
    """Write a state file from the best source for each field.

    The file itself comes first, then its last good version or else the history, then the plans and summaries.
    """
    good = folder.data if folder.state else folder.last_good()
    base = _with_other_keys(folder, good or folder.layout.BLANK)
    folder.restore_history()
    entries = folder.entries_missing_from(base)
    history = [*folder.history(base), *entries]
    earlier = _without_blanks(asdict(folder.layout.parse(good)) if good else state.last_recorded(history))
    work = phases.recovered_state(folder.phases_downward())
    has_work = work.status != "ready"
    is_behind = has_work and phases.number(earlier.get("phase", "")) < phases.number(work.phase)
    if is_behind and earlier.get("status") != "shipped":
        earlier = {}
    fields = _completed(folder, _merged(earlier, _current_fields(folder)))
    entries += state.recovery_entries(history, checkpoints, at)
    set_aside = folder.update(base, fields | {"updated_at": at}, entries)
    saved = Saved(file=folder.layout.NAME, at=at, state=folder.state, set_aside=set_aside)
    recorded = (phases.spelled(phases.number(fields["phase"])), fields["status"])
    if has_work and fields["status"] != "shipped" and recorded != (work.phase, work.status):
        saved.warnings.append(
            "the recorded state was kept, but the plans and summaries show another; to take that, run: "
            f"waypost shipyard state-write --phase {work.phase} --status {work.status}"
        )
    return saved


def recover(call: Call, dry_run: bool) -> list[Finding]:
    """Check the root's `.shipyard` for `waypost recover`, and those further down that Waypost has seen."""
    seen = (path.rpartition(".shipyard/STATE.") for path in call.files.kept_paths())
    last_formats = {path: ending for path, found, ending in seen if found}
    findings = []
    for path in sorted({"", *last_formats}):
        try:
            folder = ShipyardFolder(call.files, path, "json" if last_formats.get(path) == "json" else "md")
        except Unavailable:
            continue  # The folder is a link, and no command writes through one.
        # Whoever removed the whole folder has left Shipyard, or the branch that uses it.
        is_lost = folder.data is None and os.path.isdir(folder.path("")) and folder.last_good()
        if folder.problem or is_lost:
            findings.append(_repair(folder, timestamp(call.now), dry_run))
    return findings


def _repair(folder: ShipyardFolder, at: str, dry_run: bool) -> Finding:
    good = folder.last_good()
    action = "restore the last good version" if good else "rebuild it from the plans and summaries"
    finding = Finding(folder.path(folder.layout.NAME), folder.problem or "it is missing", action)
    if not dry_run:
        finding.kept = restore(folder, good) if good else rebuild(folder, (), at).set_aside
    return finding


def _current_fields(folder: ShipyardFolder) -> Fields:
    """Give the fields that the state file holds now, whether it is readable or damaged."""
    return _without_blanks(
        asdict(folder.state) if folder.state else folder.layout.readable_fields(folder.data or b"")
    )


def _without_blanks(fields: Fields) -> Fields:
    """Drop the schema, and the values that say nothing. An empty blocker says that there is none."""
    return {
        name: value
        for name, value in fields.items()
        if name == "blocker" or (name != "schema" and value not in ("", "unknown"))
    }


def _merged(earlier: Fields, current: Fields) -> dict[str, str]:
    """Put newer fields over older ones. As in a write, a new status without a blocker lifts the blocker."""
    is_lifted = "status" in current and current["status"] != earlier.get("status")
    return {**earlier, **({"blocker": ""} if is_lifted else {}), **current}


def _completed(folder: ShipyardFolder, known: dict[str, str]) -> dict[str, str]:
    """Take a missing phase, position or status from the plans and summaries."""
    phase = phases.number(known.get("phase", ""))
    work = phases.recovered_state([(phase, folder.artifacts(phase))] if phase else folder.phases_downward())
    return {
        "phase": "N/A" if known.get("status") == "shipped" else work.phase,
        "position": "Recovered state" if "status" in known else work.position,
        "status": work.status,
        "blocker": "",
    } | known


def _with_other_keys(folder: ShipyardFolder, base: bytes) -> bytes:
    if folder.is_json and folder.data and folder.problem:
        return state_json.with_other_keys(base, folder.data)
    return base
