"""shipyard.read, write, replace and rebuild."""

from msgspec.structs import astuple

from waypost.daemon.engine.call import Call, handles
from waypost.dropins.shipyard import recovery
from waypost.dropins.shipyard.folder import ShipyardFolder, decoded
from waypost.dropins.shipyard.formats import context, phases, state, state_json
from waypost.protocol.errors import Corrupt
from waypost.protocol.formats.text import timestamp
from waypost.protocol.messages.shipyard import (
    BadArguments,
    CorruptState,
    Excerpt,
    ReadState,
    RebuildState,
    ReplaceState,
    Saved,
    Saving,
    Snapshot,
    Standing,
    State,
    WriteState,
)

_SECRET = "possible secret detected in state content"


def _corrupt_error(folder: ShipyardFolder) -> CorruptState:
    return CorruptState(
        f"{folder.layout.NAME} is corrupt or incomplete",
        hint="correct it by hand, or run `waypost shipyard state-write --recover`, which keeps a copy",
        file=folder.layout.NAME,
        problem=state_json.PROBLEM if folder.is_json else folder.problem,
        cause=folder.problem,
    )


def _open_for_writing(call: Call, request: Saving[Saved]) -> ShipyardFolder:
    folder = ShipyardFolder(call.files, request.folder, request.format)
    folder.require_folder()
    folder.ignore_in_git()
    return folder


def _state_excerpt(folder: ShipyardFolder, data: bytes, found: State) -> Excerpt:
    if not folder.is_json:
        return Excerpt(folder.layout.NAME, decoded(data).rstrip("\n"))
    lines = (
        f"Phase: {found.phase or 'none'}",
        f"Status: {found.status or 'unknown'}",
        f"Position: {found.position or 'none'}",
        f"Blocker: {found.blocker or 'none'}",
        f"Schema: {found.schema or 'none'}",
    )
    return Excerpt(folder.layout.NAME, "\n".join(map(state.one_line, lines)))


@handles(ReadState)
def read(call: Call, request: ReadState) -> Snapshot:
    folder, set_aside = ShipyardFolder(call.files, request.folder), None
    if folder.problem:
        # Shipyard restores a file by itself only where it has a backup.
        if not (folder.backup() and (good := folder.last_good())):
            raise _corrupt_error(folder)
        set_aside = recovery.restore(folder, good)
    found = folder.state or State()
    config = context.settings(folder.text(".shipyard/config.json"), found.status)
    if folder.data is None:
        return Snapshot(standing=None, warn_above_chars=config.warn_above_chars)
    folder.keep_as_good()
    phase, excerpts = phases.number(found.phase), []
    if request.context:
        handoff = folder.text(".shipyard/HANDOFF.md").rstrip("\n")
        excerpts = [
            _state_excerpt(folder, folder.data, found),
            Excerpt("Handoff Context (from previous session)", handoff),
            *context.excerpts(folder.text, config, phase, lambda: folder.artifacts(phase)),
        ]
        if request.take_handoff:
            folder.rename_shown("HANDOFF.md", "HANDOFF.md.consumed")
    standing = Standing(
        file=folder.layout.NAME,
        state=found,
        number=phases.spelled(phase),
        next_phase=context.next_phase(folder.text(".shipyard/ROADMAP.md"), phase),
        issues=context.issue_count(folder.text(".shipyard/ISSUES.md")),
        tier=config.tier,
        history=[decoded(line) for line in folder.history(folder.data, last=5)],
        excerpts=[excerpt for excerpt in excerpts if excerpt.text],
        notices=config.notices,
    )
    if set_aside:
        standing.notices.append(
            f"{standing.file} was unreadable; it has been restored. The damaged copy is {set_aside}"
        )
    return Snapshot(standing=standing, warn_above_chars=config.warn_above_chars, set_aside=set_aside)


@handles(WriteState)
def write(call: Call, request: WriteState) -> Saved:
    folder, update = _open_for_writing(call, request), request.update
    update.check()
    saved = Saved(file=folder.layout.NAME, at=timestamp(call.now))
    if update.sets_state:
        if folder.problem:
            raise _corrupt_error(folder)
        entry = state.entry_for(update, folder.state or State(), saved.at)
        folder.update(folder.data or folder.layout.BLANK, state.changed_fields(update, saved.at), [entry])
        saved.state = folder.state
        if update.status in state.FINISHED:
            folder.remove("NOTES.md")
    elif not request.note:
        flags = "--raw, or --note" if folder.is_json else "or --raw"
        raise BadArguments(f"No updates provided. Use --phase, --position, --status, {flags}.")
    if request.note:
        folder.add_lines("NOTES.md", [state.entry(saved.at, request.note)])
    if state.looks_secret(request.note, *astuple(update)):
        saved.warnings.append(_SECRET)
    return saved


@handles(ReplaceState)
def replace(call: Call, request: ReplaceState) -> Saved:
    folder, data = _open_for_writing(call, request), f"{request.content}\n".encode()
    if folder.is_json and not state_json.has_required_fields(data):
        raise BadArguments(
            "--raw content is not valid JSON or missing required fields (schema, phase, status)"
        )
    if folder.is_json and not state_json.parse(data).schema:
        raise Corrupt("Generated JSON is invalid", hint='give "schema" the value 3')
    set_aside = folder.save(data)
    saved = Saved(file=folder.layout.NAME, at=timestamp(call.now), state=folder.state, set_aside=set_aside)
    if folder.problem:
        saved.warnings.append(f"{saved.file} cannot be read as it is now. {folder.problem}")
    if state.looks_secret(request.content):
        saved.warnings.append(_SECRET)
    return saved


@handles(RebuildState)
def rebuild(call: Call, request: RebuildState) -> Saved:
    return recovery.rebuild(_open_for_writing(call, request), request.checkpoints, timestamp(call.now))
