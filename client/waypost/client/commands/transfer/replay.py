"""Sending an export's events, a few at a time, so that other clients have their turns in between."""

from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import TypeVar

from waypost.client.commands.transfer.export_file import Export
from waypost.client.local import Local
from waypost.client.views.progress import Progress
from waypost.protocol.journal import HEAD, PROJECT, PRUNED, Event
from waypost.protocol.messages.transfer import ProjectChanged, ProjectEvents, Replay
from waypost.protocol.messages.workflow import List
from waypost.protocol.wire import encode

T = TypeVar("T")
_CHUNK_BYTES = 2**19
_CHUNK_ITEMS = 50


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    chunk: list[T] = []
    size_bytes = 0
    for item in items:
        item_bytes = len(encode(item))
        if chunk and (len(chunk) >= _CHUNK_ITEMS or size_bytes + item_bytes > _CHUNK_BYTES):
            yield chunk
            chunk, size_bytes = [], 0
        chunk.append(item)
        size_bytes += item_bytes
    if chunk:
        yield chunk


def _fingerprint(event: Event) -> bytes:
    """The project's own events are numbered anew in each project, so they are known by their content."""
    return sha256(encode((event.at, event.owner, event.action, event.note, event.changes))).digest()


class Replayer:
    """The import of one export into one project."""

    def __init__(self, local: Local, export: Export) -> None:
        self._local, self._export = local, export
        self._exported: dict[bytes, int] = {}  # The exported project's own events, with their revisions.
        self._owners: set[str] = set()
        self._mark, self._count = "", 0
        for event in self._events():
            self._mark, self._count = self._mark or _fingerprint(event).hex()[:16], self._count + 1
            if event.workflow == PROJECT:
                self._exported[_fingerprint(event)] = event.revision
            self._owners |= {str(c.value) for c in event.changes if (c.space, c.key) == (HEAD, "owner")}
        self._here: set[bytes] = set()  # The fingerprints of the receiving project's own events.
        self._here_until = 0  # The export's revision of the newest event that both have.
        self._used_here: set[tuple[str, str]] = set()  # The locks and steps that its other events touch.
        self._project_revision = 0
        self.disowned: list[str] = []
        self.left_out: set[tuple[str, str]] = set()

    def _events(self) -> Iterator[Event]:
        """Leave out the records of pruning, trimming and recovery, which are true only of their own store."""
        for event in self._export:
            is_record = event.workflow == PROJECT and not event.changes
            if not is_record and all(change.space != PRUNED for change in event.changes):
                yield event

    def _read_project(self) -> None:
        more = bool(self._exported)
        while more:
            page = self._local.send(ProjectEvents, after=self._project_revision)
            for event in page.events:
                self._here.add(mark := _fingerprint(event))
                if mark in self._exported:
                    self._here_until = max(self._here_until, self._exported[mark])
                else:
                    self._used_here |= {(change.space, change.key) for change in event.changes}
                self._project_revision = event.revision
            more = page.more

    def _is_wanted(self, event: Event) -> bool:
        if event.workflow != PROJECT:
            return True
        if _fingerprint(event) in self._here:
            return False
        clashes = self._used_here.intersection((change.space, change.key) for change in event.changes)
        self.left_out |= clashes
        # One that precedes an event that is here was here too, and has been trimmed since.
        return not clashes and event.revision > self._here_until

    def _owners_with_other_work(self) -> list[str]:
        """List the owners who have other work here: an import must not change what their commands find."""
        listed = self._local.send(List, all=True).workflows
        return sorted({each.owner for each in listed if each.id not in self._export.counts} & self._owners)

    def _send(self, chunk: list[Event], *, last: bool, dry_run: bool) -> dict[str, int]:
        while True:
            try:
                return self._local.send(
                    Replay,
                    events=list(filter(self._is_wanted, chunk)),
                    mark=self._mark,
                    last=last,
                    disown=self.disowned,
                    project_revision=self._project_revision,
                    dry_run=dry_run,
                ).added
            except ProjectChanged:
                self._read_project()

    def run(self, work: Progress, *, dry_run: bool) -> Counter[str]:
        """How many events each workflow gains."""
        self.disowned = self._owners_with_other_work()
        added, left = Counter[str](), self._count
        for chunk in chunks(self._events()):
            self._read_project()
            left -= len(chunk)
            added.update(self._send(chunk, last=not left, dry_run=dry_run))
            work.done += len(chunk)
        return added
