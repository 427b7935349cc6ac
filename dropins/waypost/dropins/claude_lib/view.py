"""`$STATE_FILE` as a view of a workflow's variables, to which scripts append as well.

Replacing the file would lose a `>>` that has it open, so it is only ever appended to and blanked in place.
Each of our appends ends in a seal: a comment with the workflow's revision and a checksum of the file so far.
If the last line is a seal whose checksum matches, nobody else has written. Otherwise the file is compared
with the revision of its last seal, and the differences are recorded. The file is not synced, since the store
can always make it again.
"""

import errno
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from zlib import crc32

import msgspec
from msgspec import UNSET

from waypost.daemon.engine.call import Call
from waypost.daemon.store.files import inside
from waypost.dropins.claude_lib.formats.state_file import (
    Line,
    Value,
    assignments,
    lines,
    path_of,
    shell_value,
    values_of,
)
from waypost.protocol.errors import Conflict, Unavailable
from waypost.protocol.journal import HEAD, VARS, Change, Workflow, head_changes
from waypost.protocol.system.checkouts import belongs, checkout_path
from waypost.protocol.system.durable import check_appendable

ARRAYS = "array"  # The names of the variables that a script wrote as bash arrays.
IsArray = bool  # The type of the entries in that space.
TAKE_IN = "state_file.take_in"
SETTLE_S = 0.5
_DESCRIPTION_CHARS = 2000  # Every listing shows the description, so it is cut. The variable is not.
_SEAL = re.compile(rb"^# waypost (\d{1,18}) ([0-9a-f]{8})\r?\n", re.MULTILINE)
_POSITION_KEYS = ("CURRENT_STATE", "state")


class Unsettled(Conflict):
    """A script is half-way through appending a record."""

    kind = "unsettled"


class _EditedFile:
    """A state file that a script has written to, parsed. `revision` is that of its last seal."""

    def __init__(self, content: bytes) -> None:
        self.lines = list(lines(content))
        self.values = values_of(self.lines)
        self.revision: int | None = None
        end = len(content)
        # Seals are looked for only between records, since a value may contain text that looks like one.
        for line in [*reversed(self.lines), Line(0, 0, {})]:
            if seals := _SEAL.findall(content, line.end, end):
                self.revision = int(seals[-1][0])
                break
            end = line.start


def _sealed_at(content: bytes) -> tuple[int, int] | None:
    """The revision and the whole file's checksum, if its last line is a seal that matches."""
    start = content.rfind(b"\n", 0, -1) + 1
    seal = _SEAL.fullmatch(content, start)
    if seal and int(seal[2], 16) == (crc := crc32(memoryview(content)[:start])):
        return int(seal[1]), crc32(seal[0], crc)
    return None


def _blanked(text: bytes) -> bytes:
    return re.sub(rb"[^\n]", b"#", text)


def variable_changes(values: Mapping[str, Value]) -> list[Change]:
    changes = []
    for name, value in values.items():
        changes.append(Change("unset", VARS, name) if value is None else Change("set", VARS, name, value))
        if isinstance(value, list):
            changes.append(Change("set", ARRAYS, name, True))
    return changes


def description_changes(text: str) -> list[Change]:
    return head_changes(description=text[:_DESCRIPTION_CHARS])


def _unrecorded_edits(call: Call, workflow_id: str, edits: dict[str, Value], after: int) -> dict[str, Value]:
    """Leave out the edits that an event after the revision `after` has recorded already."""
    for event in call.journal.events(workflow_id, after=after):
        for change in event.changes:
            if change.space == VARS and edits.get(change.key, UNSET) == change.value:
                del edits[change.key]
    return edits


class View(msgspec.Struct):
    """One workflow's state file. Calling it brings the file up to date.

    `since` is the revision that the file is compared with when it has no seal.
    """

    call: Call
    workflow_id: str
    path: str
    since: int
    create: bool = False
    empty_first: bool = False
    is_current: bool = False  # The file was at revision `since`, so a read need not open it again.

    def _open(self, flags: int) -> int | None:
        try:
            descriptor = os.open(self.path, os.O_NONBLOCK | os.O_NOFOLLOW | flags, 0o666)
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "Not a plain file", self.path)
        return descriptor

    def _arrays(self) -> set[str]:
        return {"COMPLETED_STATES", *self.call.journal.keys(self.workflow_id, ARRAYS)}

    def _shown(self, variables: Mapping[str, Any]) -> dict[str, Value]:
        """Give stored variables as the file holds them, without those that it cannot hold."""
        arrays = self._arrays()
        shown = {name: shell_value(name, value, arrays) for name, value in variables.items()}
        return {name: value for name, value in shown.items() if value is not None}

    def _parse(self, descriptor: int, content: bytes) -> _EditedFile:
        edited = _EditedFile(content)
        is_fresh = abs(self.call.now - os.fstat(descriptor).st_mtime) < SETTLE_S
        if is_fresh and any(line.open for line in edited.lines):
            raise Unsettled(f"{self.path} is still being written", hint="run the command again")
        return edited

    def _edits(self, edited: _EditedFile, revision: int) -> dict[str, Value]:
        """What others have changed in the file, and the store does not have yet."""
        journal = self.call.journal
        base = self.since if edited.revision is None else min(edited.revision, self.since)
        if base == revision:
            before = self._shown(journal.entries(self.workflow_id, VARS))
        else:
            before = self._shown(journal.snapshot(self.workflow_id, base).get(VARS, {}))
        edits: dict[str, Value] = {
            name: value for name, value in edited.values.items() if before.get(name) != value
        }
        if edited.revision is not None:  # A file that has lost its seals has been emptied, not edited.
            edits |= {name: None for name in before if name not in edited.values}
        return _unrecorded_edits(self.call, self.workflow_id, edits, base)

    def edits(self, revision: int) -> dict[str, Value]:
        """The variables that scripts have changed in the file. Raises Unsettled."""
        if (descriptor := self._open(os.O_RDONLY)) is None:
            return {}
        with open(descriptor, "rb", buffering=0) as file:
            content = file.readall()
            if (sealed := _sealed_at(content)) and sealed[0] <= self.since:
                self.is_current = sealed[0] == self.since
                return {}
            return self._edits(self._parse(descriptor, content), revision)

    def __call__(self) -> None:
        workflow = self.call.journal.workflow(self.workflow_id)
        if workflow is None or (self.is_current and workflow.revision == self.since):
            return
        if self.create:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
        flags = (os.O_CREAT if self.create else 0) | (os.O_TRUNC if self.empty_first else 0)
        if (descriptor := self._open(os.O_RDWR | os.O_APPEND | flags)) is None:
            return
        with open(descriptor, "r+b") as file, suppress(Unsettled):
            content = file.read()
            sealed = _sealed_at(content)
            if sealed and sealed[0] <= self.since:
                if sealed[0] < workflow.revision:
                    file.write(_seal(self._changes_after(sealed[0]), workflow.revision, sealed[1]))
            elif not (sealed and sealed[0] == workflow.revision):
                addition, unsafe = self._repairs(self._parse(descriptor, content), content, workflow.revision)
                file.write(addition)
                file.flush()
                self._blank(unsafe, content)

    def _changes_after(self, revision: int) -> bytes:
        journal, arrays, values = self.call.journal, self._arrays(), {}
        for event in journal.events(self.workflow_id, after=revision):
            for change in event.changes:
                if change.space == VARS:
                    value = journal.entry(self.workflow_id, VARS, change.key, default=UNSET)
                    values[change.key] = None if value is UNSET else shell_value(change.key, value, arrays)
        return assignments(values).encode()

    def _repairs(self, edited: _EditedFile, content: bytes, revision: int) -> tuple[bytes, list[Line]]:
        """What to append, and the lines to blank once that is done."""
        # A line that a script added during this request is left as it is. The seal then gets a wrong
        # checksum on purpose, so that the next request reads that line.
        late = self._edits(edited, revision)
        unsafe = [] if late else [line for line in edited.lines if not line.safe]
        present = edited.values if late else values_of([line for line in edited.lines if line.safe])
        wanted = self._shown(self.call.journal.entries(self.workflow_id, VARS))
        changes = {
            name: wanted.get(name)
            for name in wanted | present
            if wanted.get(name) != present.get(name) and name not in late
        }
        kept, addition = bytearray(content), [b"" if content[-1:] in b"\n" else b"\n"]
        for line in unsafe:
            text = content[line.start : line.end]
            kept[line.start : line.end] = _blanked(text)
            if not line.values:
                addition.append(b"# not read: %b\n" % text.replace(b"\0", b"").strip().replace(b"\n", b" "))
        addition.append(assignments(changes).encode())
        return _seal(b"".join(addition), revision, crc32(kept) ^ bool(late)), unsafe

    def _blank(self, unsafe: list[Line], content: bytes) -> None:
        """Overwrite these lines with `#`. The file is opened again, since O_APPEND ignores offsets."""
        if unsafe and (descriptor := self._open(os.O_RDWR)) is not None:
            with open(descriptor, "r+b") as file:
                for line in unsafe:
                    file.seek(line.start)
                    file.write(_blanked(content[line.start : line.end]))


def _seal(addition: bytes, revision: int, crc_before: int) -> bytes:
    return b"%b# waypost %d %08x\n" % (addition, revision, crc32(addition, crc_before))


def view_of(call: Call, workflow: Workflow, checkout: str | None = None) -> View:
    """The view in a checkout, by default the caller's. It is updated after the commit. Raises Unavailable."""
    path = inside(checkout or call.checkout, path_of(workflow.id))
    for action in call.after_commit:
        if isinstance(action, View) and action.path == path:
            return action
    since = workflow.revision if workflow.state_file else 0
    view = View(call, workflow.id, path, since)
    call.after_commit.append(view)
    return view


def created_view(call: Call, workflow: Workflow) -> View:
    """As `view_of`, but a missing file will be made. Raises OSError if it cannot be."""
    view = view_of(call, workflow)
    view.create = True
    if not os.path.lexists(view.path):
        check_appendable(view.path)
    return view


def take_in(call: Call, workflow: Workflow, checkout: str | None = None) -> None:
    """Record what scripts have written to the file. Raises Unsettled and Unavailable."""
    changes = variable_changes(view_of(call, workflow, checkout).edits(workflow.revision))
    if not workflow.state_file:
        changes = head_changes(state_file=True) + with_position(call, workflow, changes)
    if changes:
        call.record(workflow, changes, action=TAKE_IN)


def with_position(call: Call, workflow: Workflow, changes: list[Change]) -> list[Change]:
    """If the changes move the machine or set CURRENT_STATE, add those that make the other one follow."""
    if not any(change.key in _POSITION_KEYS and change.space in (HEAD, VARS) for change in changes):
        return changes
    from waypost.dropins.claude_lib.position import with_state_synced  # Most writes need no machine.

    return with_state_synced(call, workflow, changes)


def _checkouts(call: Call, workflow: Workflow) -> list[str]:
    """List where a workflow may have a state file: the checkout that it began in, and the caller's."""
    if workflow.checkout == call.checkout_name:
        return [call.checkout]
    home = checkout_path(call.root, workflow.checkout)
    return [home, call.checkout] if belongs(call.root, home) else [call.checkout]


def before_use(call: Call, workflow: Workflow) -> None:
    """Record what scripts have written to the state file. A file that is out of reach is left alone."""
    for checkout in _checkouts(call, workflow):
        with suppress(Unsettled, Unavailable):
            take_in(call, workflow, checkout)


def before_change(call: Call, workflow: Workflow, changes: list[Change]) -> list[Change]:
    """Have the state file updated after the commit, and refuse now if it cannot be written."""
    for checkout in _checkouts(call, workflow):
        with suppress(Unavailable):
            if os.path.lexists(path := view_of(call, workflow, checkout).path):
                check_appendable(path)  # After the commit it is too late to refuse.
    return with_position(call, workflow, changes)
