"""From a request's line to its reply's line."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from msgspec import UNSET

from waypost.daemon.engine.call import NotYet
from waypost.daemon.engine.outcomes import Moved, Outcome
from waypost.daemon.server.command_line import run_command_line
from waypost.daemon.server.connection import Connection
from waypost.daemon.server.logs import log_fault
from waypost.daemon.server.scheduler import Done, Dropped, Scheduler
from waypost.protocol import VERSION
from waypost.protocol.address import folder_id
from waypost.protocol.bounds import MAX_BATCH_REPLY_BYTES, too_large
from waypost.protocol.errors import WaypostError
from waypost.protocol.messages.cli import Run
from waypost.protocol.messages.daemon import DaemonStatus, Greeting, Hello, Running, Stop
from waypost.protocol.request import Request, max_wait_s
from waypost.protocol.wire import Envelope, decode_line, decode_request, encode_reply

_SMALL_REPLY_BYTES = 2**16  # A change's reply is this small, and must never be replaced by an error.
_CONTROL = (Hello, DaemonStatus, Stop)

Reply = Callable[[bytes | None], None]


class Host(Protocol):
    """The daemon, as its connections see it."""

    root: str
    scheduler: Scheduler

    def status(self) -> Running: ...
    def stop(self, reason: str) -> None: ...
    def note_home(self, home: str | None) -> None: ...


class _Batch:
    """Collects the replies to a batch. Its members are queued together, so they share a commit."""

    def __init__(self, members: list[Envelope | WaypostError], reply: Reply) -> None:
        self._members, self._reply = members, reply
        self._replies: dict[int, bytes] = {}
        self._room_bytes = MAX_BATCH_REPLY_BYTES

    def add(self, index: int, line: bytes | None) -> None:
        member, line = self._members[index], line or b""
        if len(line) > max(self._room_bytes, _SMALL_REPLY_BYTES) and isinstance(member, Envelope):
            refusal = too_large("the reply to this batch", MAX_BATCH_REPLY_BYTES)
            refusal.hint = "send this request by itself"
            line = encode_reply(None if member.id is UNSET else member.id, refusal)
        self._replies[index] = line
        self._room_bytes -= len(line)
        if len(self._replies) == len(self._members):
            lines = [line for _, line in sorted(self._replies.items()) if line]
            self._reply(b"[%b]" % b",".join(lines) if lines else None)


class Dispatcher:
    def __init__(self, host: Host) -> None:
        self._host = host

    def answer(self, connection: Connection, line: bytes) -> None:
        try:
            decoded = decode_line(line)
            if not isinstance(decoded, list):
                self._answer_one(connection, decoded, connection.reply)
                return
            batch = _Batch(decoded, connection.reply)
            for index, member in enumerate(decoded):
                self._answer_one(connection, member, partial(batch.add, index))
        except Exception as error:
            _fail(connection, error)

    def _answer_one(self, connection: Connection, envelope: Envelope | WaypostError, reply: Reply) -> None:
        if isinstance(envelope, WaypostError):
            reply(encode_reply(None, envelope))
            return
        done = partial(self._end, connection, envelope.id, reply)
        try:
            request = decode_request(envelope.method, envelope.params)
        except WaypostError as error:
            done(error)
            return
        if type(request) is Run:
            self._host.note_home(request.env.get("HOME"))
            run_command_line(self._host.root, request, partial(self._submit, connection), done)
        elif type(request) in _CONTROL:
            done(self._control(request))
        else:
            self._host.scheduler.submit(request, max_wait_s(request), connection.hung_up, done)

    def _submit(self, connection: Connection, request: Request[Any], wait_s: float, done: Done) -> None:
        scheduler = self._host.scheduler
        scheduler.submit(
            request, wait_s, connection.hung_up, lambda outcome: done(self._unless_moved(outcome))
        )

    def _control(self, request: Request[Any]) -> Outcome:
        if not (identity := folder_id(self._host.root)):  # Callers still find the socket after a move.
            return Moved(self._host.root)
        if isinstance(request, Hello):
            return Greeting(VERSION, self._host.root, identity)
        if isinstance(request, Stop):
            self._host.stop("asked")
        return self._host.status()

    def _unless_moved(self, outcome: Outcome) -> Outcome:
        """A daemon whose project has gone stops, and leaves the request to the next one."""
        if not isinstance(outcome, Moved):
            return outcome
        self._host.stop("project_gone")
        return Dropped()

    def _end(self, connection: Connection, request_id: Any, reply: Reply, outcome: Outcome) -> None:
        try:
            if isinstance(outcome, Exception):
                outcome = outcome.otherwise if isinstance(outcome, NotYet) else self._unless_moved(outcome)
                if isinstance(outcome, Dropped):
                    connection.close()
                    return
            reply(None if request_id is UNSET else encode_reply(request_id, outcome))
        except Exception as error:  # It must not keep the other replies of the same commit from leaving.
            _fail(connection, error)


def _fail(connection: Connection, error: Exception) -> None:
    log_fault("client.failed", error)
    connection.close()
