"""One `.shipyard` folder, as a request sees it: the state file and the files that go with it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from waypost.daemon.store.files import Files
from waypost.dropins.shipyard.formats import phases, state_json, state_md
from waypost.dropins.shipyard.formats.state import (
    StateFormat,
    Unreadable,
    append_lines,
    is_readable,
    lines_backward,
)
from waypost.protocol.errors import WaypostError
from waypost.protocol.messages.shipyard import Format, LinkedFolder, NoFolder, State

_HISTORY = "HISTORY.md"
_BACKUP = "STATE.json.bak"
_CHECKSUM = "STATE.json.sha256"
_PRIVATE = 0o600


class ShipyardFolder:
    """Reads and writes the files of one `.shipyard`. A `name` is that of a file in it.

    `data` is the state file, if there is one. `state` is what it says, or `problem` why it cannot be read.
    """

    def __init__(self, files: Files, folder: str, format: Format = "md") -> None:
        """Read the state file. `format` applies to a folder with no sign of one. Raises LinkedFolder."""
        self._files = files
        self._base = files.resolve(folder)
        if os.path.islink(f"{self._base}/.shipyard"):
            raise LinkedFolder(
                ".shipyard is a symlink, which is not allowed", hint="rm .shipyard && mkdir .shipyard"
            )
        data = self.read(state_json.NAME)
        self.layout: StateFormat = state_json
        if data is None:
            data = self.read(state_md.NAME)
            had_json = any(os.path.lexists(self.path(name)) for name in (_BACKUP, _CHECKSUM))
            if data is not None or not (had_json or format == "json"):
                self.layout = state_md
        self._load(data)

    def _load(self, data: bytes | None) -> None:
        self.data = data
        self.state: State | None = None
        self.problem = ""
        try:
            if data is not None:
                self.state = self.layout.parse(data)
        except Unreadable as error:
            self.problem = str(error)

    @property
    def is_json(self) -> bool:
        return self.layout.NAME == state_json.NAME

    def require_folder(self) -> None:
        if not os.path.isdir(self.path("")):
            raise NoFolder(
                ".shipyard/ directory does not exist. Run /shipyard:init first.", hint="run /shipyard:init"
            )

    def path(self, name: str) -> str:
        return f"{self._base}/.shipyard/{name}"

    def read(self, name: str) -> bytes | None:
        return self._files.read(self.path(name))

    def text(self, path: str) -> str:
        """Read a document for the context, by its path from the folder that holds `.shipyard`."""
        try:
            return decoded(self._files.read(os.path.join(self._base, path)) or b"")
        except (WaypostError, OSError) as error:
            # One document that cannot be shown must not cost the agent all the others.
            return f"(not shown: {error})"

    def add_lines(self, name: str, lines: Sequence[bytes]) -> None:
        self._files.write(self.path(name), append_lines(self.read(name) or b"", lines))

    def remove(self, name: str) -> None:
        if os.path.lexists(self.path(name)):
            self._files.remove(self.path(name))

    def rename_shown(self, name: str, new_name: str) -> None:
        """Rename a document that has been shown. One that `text` could not show stays."""
        with suppress(WaypostError, OSError):
            if (content := self.read(name)) is not None:
                self.remove(new_name)  # Shipyard's `mv` may have left a link there, to a document in use.
                self._files.write(self.path(new_name), content, os.stat(self.path(name)).st_mode & 0o777)
                self.remove(name)

    def keep_as_good(self) -> None:
        """Remember the readable state file as a good version, whoever wrote it."""
        assert self.data is not None
        self._files.keep(self.path(self.layout.NAME), self.data)
        # Shipyard's own reader would undo a hand edit that the checksum does not cover.
        if self.is_json and self.read(_CHECKSUM) not in (None, checksum := state_json.checksum(self.data)):
            self._files.write(self.path(_CHECKSUM), checksum)

    def update(self, base: bytes, values: Mapping[str, str], entries: Sequence[bytes]) -> str | None:
        """Save `base` with new fields and history entries. Returns the same as `save`."""
        if self.is_json and entries:
            self.add_lines(_HISTORY, entries)
            self._files.keep(self.path(_HISTORY), self.read(_HISTORY) or b"")
        return self.save(self.layout.update(base, values, entries))

    def save(self, data: bytes) -> str | None:
        """Replace the state file. Returns the path of the old one's copy, if it was unreadable."""
        path, copy = self.path(self.layout.NAME), None
        if self.data is not None and not self.problem:
            self._files.keep(path, self.data)
            if self.is_json:
                self._files.write(self.path(_BACKUP), self.data, _PRIVATE)
        elif self.data is not None:
            copy = self._files.set_aside(path)
        self._files.write(path, data, _PRIVATE if self.is_json else None)
        if self.is_json:
            self._files.write(self.path(_CHECKSUM), state_json.checksum(data))
        self._load(data)
        if not self.problem:
            self._files.keep(path, data)
        return copy

    def ignore_in_git(self) -> None:
        """Create .gitignore beside STATE.json, as Shipyard does. Users of STATE.md commit the folder."""
        if self.is_json and not os.path.lexists(self.path(".gitignore")):
            self._files.write(self.path(".gitignore"), b"*\n")

    def backup(self) -> bytes | None:
        """Give the content of STATE.json.bak, if it is readable."""
        data = self.read(_BACKUP) if self.is_json else None
        return data if is_readable(self.layout, data) else None

    def last_good(self) -> bytes | None:
        """Give the newest readable version of the state file, from the store or from the backup."""
        kept = self._files.kept(self.path(self.layout.NAME))
        # The backup is one write behind, unless Shipyard's own script has written since Waypost did.
        if kept is not None and self.read(_CHECKSUM) in (None, state_json.checksum(kept)):
            return kept
        return self.backup() or kept

    def history(self, data: bytes, last: int | None = None) -> list[bytes]:
        """List the history entries that go with this version of the state file, or the `last` few."""
        if not self.is_json:
            return state_md.history(data, last)
        log = self.read(_HISTORY) or b""
        return list(islice(filter(bytes.strip, lines_backward(log, 0, len(log))), last))[::-1]

    def entries_missing_from(self, other: bytes) -> list[bytes]:
        """List the history entries that would be lost if `other` replaced the state file."""
        known = set(self.history(other))
        return [line for line in self.history(self.data or b"") if line not in known]

    def restore_history(self) -> None:
        """Bring back a HISTORY.md that is gone or empty."""
        if self.is_json and not self.read(_HISTORY) and (kept := self._files.kept(self.path(_HISTORY))):
            self._files.write(self.path(_HISTORY), kept)

    def artifacts(self, phase: phases.Number) -> phases.PhaseFiles:
        folders = self._phase_folders.get(phase, [])
        return phases.PhaseFiles(
            self._documents(folders, "plans", "PLAN-"), self._documents(folders, "results", "SUMMARY-")
        )

    def phases_downward(self) -> Iterator[tuple[phases.Number, phases.PhaseFiles]]:
        """Yield each phase in phases/ with its plans and summaries, the highest first."""
        return ((phase, self.artifacts(phase)) for phase in sorted(self._phase_folders, reverse=True))

    @cached_property
    def _phase_folders(self) -> dict[phases.Number, list[str]]:
        found = defaultdict(list)
        top, names, _ = next(os.walk(self._files.resolve(self.path("phases"))), ("", [], []))
        for name in sorted(names):
            if phase := phases.number(name):
                found[phase].append(f"{top}/{name}")
        return found

    def _documents(self, folders: Sequence[str], below: str, prefix: str) -> list[str]:
        return sorted(
            f"{top}/{name}"
            for folder in folders
            for top, _, names in os.walk(self._files.resolve(f"{folder}/{below}"))
            for name in names
            if name.upper().startswith(prefix) and name.lower().endswith(".md")
        )


def decoded(data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
