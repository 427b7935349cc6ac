"""From a workflow's events to its timeline."""

from collections.abc import Iterable

import msgspec

from waypost.daemon.features.phase.rules import HELD
from waypost.protocol.journal import CHECKPOINTS, ERRORS, PHASES, Change, Event, Workflow
from waypost.protocol.messages.checkpoint import Checkpoint, RestoreCheckpoint
from waypost.protocol.messages.error import LoggedError
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.timeline import Mark, Span, Timeline

_OUTCOMES = ("done", "failed")


class _Reader:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.marks: list[Mark] = []
        self._state: Span | None = None
        self._held: dict[str, Span] = {}  # Until one is closed, its end is that of its lease.
        self._attempts: dict[tuple[str, int, float], Span] = {}
        self._errors: set[str] = set()

    def read(self, event: Event) -> None:
        if event.action == RestoreCheckpoint.method:
            self.marks.append(Mark("restore", event.note, event.at))
        for change in event.changes:
            if change.sets_state:
                self._enter(change.value, event.at)
            elif change.space == PHASES:
                self._follow_phase(change, event.at)
            elif change.space == CHECKPOINTS and change.op == "set":
                checkpoint = msgspec.convert(change.value, Checkpoint)
                self.marks.append(Mark("checkpoint", checkpoint.name, checkpoint.at))
            elif change.space == ERRORS and change.op == "set" and change.key not in self._errors:
                self._errors.add(change.key)  # Resolving an error sets it again.
                error = msgspec.convert(change.value, LoggedError)
                self.marks.append(Mark("retry" if error.retry_count else "error", error.type, error.at))

    def _enter(self, state: str | None, at: float) -> None:
        if self._state:
            self._state.end, self._state.status = at, "done"
        self._state = Span("state", state, at, at, "running") if state else None
        if self._state:
            self.spans.append(self._state)

    def _follow_phase(self, change: Change, at: float) -> None:
        phase = msgspec.convert(change.value, Phase) if change.op == "set" else Phase(change.key)
        attempt = None
        if phase.started_at is not None and phase.status in (*HELD, *_OUTCOMES):
            key = (phase.name, phase.attempts, phase.started_at)
            if key not in self._attempts:
                self._attempts[key] = Span("phase", phase.name, phase.started_at, at, "running")
                self.spans.append(self._attempts[key])
            attempt = self._attempts[key]
        if (earlier := self._held.pop(change.key, None)) and earlier is not attempt:
            earlier.end, earlier.status = min(earlier.end, at), "interrupted"
        if attempt and phase.status in HELD:
            attempt.end = phase.expires_at or at
            self._held[phase.name] = attempt
        elif attempt:
            attempt.end, attempt.status = phase.ended_at or at, phase.status

    def close(self, at: float, *, is_running: bool) -> None:
        if self._state:
            self._state.end, self._state.status = at, "running" if is_running else "done"
        for attempt in self._held.values():
            attempt.status = "running" if is_running and attempt.end > at else "interrupted"
            attempt.end = min(attempt.end, at)
        for span in self.spans:
            span.end = max(span.start, span.end)  # The clock may have been set back.


def timeline(workflow: Workflow, events: Iterable[Event], *, now: float) -> Timeline:
    reader = _Reader()
    for event in events:
        reader.read(event)
    is_running = workflow.status == "in_progress"
    reader.close(now if is_running else workflow.updated_at, is_running=is_running)
    # A fork, or an import, brings work with it that is older than itself.
    starts = (
        workflow.created_at,
        *(each.start for each in reader.spans),
        *(each.at for each in reader.marks),
    )
    return Timeline(workflow.id, min(starts), workflow.updated_at, reader.spans, reader.marks)
