"""Sharing commits between clients, and holding the requests that wait."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from waypost.daemon.engine.call import NotYet
from waypost.daemon.engine.outcomes import Busy, Outcome, as_outcome, still_busy
from waypost.daemon.engine.transactions import Engine
from waypost.daemon.server.logs import log, log_fault
from waypost.protocol.errors import InternalError, WaypostError
from waypost.protocol.messages.prune import Prune
from waypost.protocol.messages.state import Recover
from waypost.protocol.request import Request

_BUSY_RETRY_S = 0.001
_BATCH_S = 0.05  # This also bounds how much large reads can pile up before their replies leave.
_BUSY_TIMEOUT_S = 20.0
_OUTSIDE_CHECK_S = 0.05
_HANGUP_CHECK_S = 1.0
_WATCHER_TURN_S = 0.001
_TURNS_AT_ONCE = 4
_UPKEEP = (Recover, Prune)

Done = Callable[[Outcome], None]


class Dropped(Exception):
    """The request has no outcome, and its connection is to be closed so that the client asks anew."""


class _Job:
    request: Request[Any]
    hung_up: Callable[[], bool]
    done: Done
    deadline = 0.0  # Until when it may wait for a change. Zero if it may not.
    busy_deadline = 0.0  # Until when it waits for the write lock, once it has found that taken.
    timer: asyncio.TimerHandle
    ticket: BinaryIO | None = None

    def end(self, outcome: Outcome) -> None:
        if self.ticket:
            self.ticket.close()
        self.done(outcome)


class Scheduler:
    def __init__(self, engine: Engine, tasks: TaskGroup) -> None:
        self._engine, self._tasks, self._loop = engine, tasks, asyncio.get_running_loop()
        self._queue: list[_Job] = []
        self._is_commit_due = False
        self._waiting: dict[_Job, str | None] = {}  # In order of arrival, with the workflow waited on.
        self._someone_waits = anyio.Event()
        self._backup_due = anyio.Event()
        self._backup_due.set()  # Direct callers may have made changes that they could not back up.
        self._upkeep = anyio.Lock(fast_acquire=True)
        self._next_turn_at = 0.0
        self._closed = False

    def submit(self, request: Request[Any], wait_s: float, hung_up: Callable[[], bool], done: Done) -> None:
        """Call `done` later with the outcome: Dropped, or NotYet if it still waited after `wait_s`."""
        job = _Job()
        job.request, job.hung_up, job.done = request, hung_up, done
        if wait_s:
            job.deadline = time.monotonic() + wait_s
            self._enqueue_in_turn(job)
        elif type(request) in _UPKEEP:
            self._tasks.start_soon(self._keep_up, job)
        else:
            self._enqueue(job)

    async def _keep_up(self, job: _Job) -> None:
        """Run one at a time: a prune empties the WAL, which it cannot do while a check reads from it."""
        done, has_ended = job.done, anyio.Event()

        def end(outcome: Outcome) -> None:
            has_ended.set()
            done(outcome)

        job.done = end
        async with self._upkeep:
            try:
                with suppress(Busy):  # The request then makes the whole check by itself.
                    if check := self._engine.early_check(job.request):
                        await to_thread.run_sync(check)
            except Exception as error:
                self._settle(job, as_outcome(error))
            else:
                self._enqueue(job)
            await has_ended.wait()

    def _enqueue(self, job: _Job) -> None:
        self._queue.append(job)
        if not self._is_commit_due:
            self._is_commit_due = True
            self._loop.call_soon(self._commit)  # By then, every client that is ready has queued its request.

    def _enqueue_in_turn(self, job: _Job) -> None:
        """Space out the requests of watchers, so that a crowd of them does not hold up the next change.

        One that is kept waiting misses nothing, since it goes on from its cursor.
        """
        if job.request.read_only:
            now = time.monotonic()
            earliest = now - _TURNS_AT_ONCE * _WATCHER_TURN_S
            self._next_turn_at = max(self._next_turn_at, earliest) + _WATCHER_TURN_S
            if self._next_turn_at > now:
                self._loop.call_later(self._next_turn_at - now, self._enqueue, job)
                return
        self._enqueue(job)

    def _commit(self) -> None:
        touched: set[str] = set()
        pause_s = 0.0
        try:
            outcomes = self._engine.run([job.request for job in self._queue], within_s=_BATCH_S)
            touched = self._engine.touched
        except Busy:
            outcomes, pause_s = self._give_up_on_lock(), _BUSY_RETRY_S
        except WaypostError as error:  # The lock cannot be taken at all.
            outcomes = [error] * len(self._queue)
        except Exception as error:  # Nobody knows what was committed. A resend finds out.
            log_fault("commit.crashed", error)
            outcomes = [Dropped()] * len(self._queue)
        jobs, self._queue = self._queue[: len(outcomes)], self._queue[len(outcomes) :]
        self._is_commit_due = bool(self._queue)
        if self._queue:
            self._loop.call_later(pause_s, self._commit)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                self._settle(job, outcome)
            else:
                job.end(outcome)
        if self._engine.backup_lags():
            self._backup_due.set()
        if touched and self._waiting:
            for job in [job for job, each in self._waiting.items() if each is None or each in touched]:
                self._wake(job)

    def _give_up_on_lock(self) -> list[Outcome]:
        """Return an error for each of the oldest requests that has waited too long for the write lock."""
        now = time.monotonic()
        for job in self._queue:
            job.busy_deadline = job.busy_deadline or now + _BUSY_TIMEOUT_S
        return [still_busy(self._engine.folder.root) for job in self._queue if now > job.busy_deadline]

    def _settle(self, job: _Job, error: Exception) -> None:
        """Have a request that got no result wait, or end it."""
        if isinstance(error, NotYet):
            job.ticket, job.busy_deadline = error.ticket or job.ticket, 0.0
            if (now := time.monotonic()) < job.deadline:
                self._waiting[job] = error.workflow
                self._someone_waits.set()
                self._sleep(job, job.deadline if error.retry_s is None else now + error.retry_s)
                return
        elif isinstance(error, InternalError):
            log_fault("request.crashed", error.__cause__ or error, method=job.request.method)
        elif isinstance(error, WaypostError) and error.exit_code in (2, 3):
            log.warning("request.failed", method=job.request.method, kind=error.kind)
        job.end(error)

    def _sleep(self, job: _Job, until: float) -> None:
        left_s = min(until, job.deadline) - time.monotonic()
        if left_s <= 0 or self._closed or job.hung_up():
            job.timer = self._loop.call_later(0, self._wake, job)
        else:
            job.timer = self._loop.call_later(min(left_s, _HANGUP_CHECK_S), self._sleep, job, until)

    def _wake(self, job: _Job) -> None:
        if job not in self._waiting:
            return
        del self._waiting[job]
        job.timer.cancel()
        if self._closed or job.hung_up():  # A caller that has gone must not be given a lock or a phase.
            job.end(Dropped())
        else:
            self._enqueue_in_turn(job)

    async def backup_due(self) -> None:
        """Return once a request has left the store ahead of its backup."""
        await self._backup_due.wait()
        self._backup_due = anyio.Event()

    async def notice_outside_commits(self) -> None:
        """Wake waiting requests when a direct-mode caller commits. This costs nothing while none waits."""
        while True:
            await self._someone_waits.wait()
            await anyio.sleep(_OUTSIDE_CHECK_S)
            if not self._waiting:
                self._someone_waits = anyio.Event()
            elif self._engine.changed_outside():
                self._wake_all()

    def _wake_all(self) -> None:
        for job in list(self._waiting):
            self._wake(job)

    def drop_waiting(self) -> None:
        self._closed = True
        self._wake_all()
