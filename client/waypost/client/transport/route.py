"""Getting a request to the engine, once: through the daemon if one answers, else directly."""

import os
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from waypost.client.transport.link import exchange, timeout_s, wait_until_gone
from waypost.client.transport.pauses import Pausing, drive
from waypost.protocol import VERSION
from waypost.protocol.address import (
    connect,
    folder_id,
    is_direct,
    is_same_folder,
    new_idempotency_key,
    socket_path,
)
from waypost.protocol.errors import NoAnswer, Refused, Unavailable, WaypostError, as_waypost_error
from waypost.protocol.request import Request, max_wait_s
from waypost.protocol.system.folder import Folder

if TYPE_CHECKING:
    import _socket

    from waypost.client.transport.direct import Direct

R = TypeVar("R")
_ATTEMPTS = 3


def _is_older(version: str) -> bool:
    if version == VERSION:
        return False

    from packaging.version import InvalidVersion, Version

    try:
        return Version(version) < Version(VERSION)
    except InvalidVersion:
        return True


class Route:
    """Safe to share between threads and tasks: each request under way has a connection to itself."""

    def __init__(self, root: str, *, direct: bool | None = None) -> None:
        self.root = root
        self._is_direct = is_direct() if direct is None else direct
        self._is_respelled = False  # Whether the daemon knows the root by another path.
        self._idle: list[_socket.socket] = []
        self._direct: Direct | None = None
        self._pid = os.getpid()

    def call(self, request: Request[R]) -> Pausing[R]:
        """Send a request, and send it again with the digests of the caller's files if it needs them."""
        while True:
            try:
                return (yield from self._call(request))
            except Refused as error:
                if error.kind != "content_needed" or (known := getattr(request, "contents", None)) is None:
                    raise
                asked = error.details["files"]
            from waypost.client.transport.content import contents_asked  # Only a requirement pays for git.

            contents = contents_asked(self.root, request.checkout or self.root, asked)
            request = structs.replace(request, contents=known | contents)

    def _call(self, request: Request[R]) -> Pausing[R]:
        request.check_all()  # Before JSON can turn a NaN into null.
        request = request.as_sent_from(os.environ)
        if request.idempotency_key is None:
            request = structs.replace(request, idempotency_key=new_idempotency_key())
        if self._pid != os.getpid():
            raise RuntimeError("a Waypost client cannot be carried across fork; make one in each process")
        if not self._is_direct:
            deadline = time.monotonic() + max_wait_s(request)
            if max_wait_s(request) and not self._idle:
                self._start_daemon()  # It is told of changes, where direct mode has to look for them.
            for _ in range(_ATTEMPTS):
                try:
                    sock = yield from self._connection()
                    if sock is None:
                        break
                    if self._is_respelled and request.checkout is None:
                        request = structs.replace(request, checkout=self.root)
                    return (yield from self._over(sock, request))
                except OSError:
                    # The daemon went away, before or after the change. The key makes it apply once.
                    self._close_idle()
                    if max_wait_s(request):
                        request = structs.replace(request, wait_s=max(deadline - time.monotonic(), 0.0))
            # This caller has its answer sooner than a daemon can load. The daemon is for the next.
            self._start_daemon()
        try:
            return (yield from self._directly(request))
        except (OSError, Unavailable) as error:
            from waypost.protocol.system.sandbox import explained

            raise explained(as_waypost_error(error), self.root) from error.__cause__
        finally:
            if not self._is_direct:
                self._start_daemon()  # If this call made the store.

    def _over(self, sock: "_socket.socket", request: Request[R]) -> Pausing[R]:
        is_reusable = False  # Whether the next line from this socket would answer the next request.
        try:
            result = yield from exchange(sock, request)
            is_reusable = True
            return result
        except WaypostError as error:
            is_reusable = not isinstance(error, NoAnswer)
            raise
        finally:
            if is_reusable:
                self._idle.append(sock)
            else:
                sock.close()

    def _connection(self) -> "Pausing[_socket.socket | None]":
        """To a daemon of this version or a newer one. An older one is stopped, unless it is a service."""
        with suppress(IndexError):
            return self._idle.pop()
        sock = connect(socket_path(self.root))
        if sock is None:
            return None

        from waypost.protocol.messages.daemon import DaemonStatus, Hello, Stop

        try:
            greeting = yield from exchange(sock, Hello())
            self._is_respelled = greeting.root != self.root
            # Where the daemon's path means another folder here, or none, paths in requests would mislead it.
            if greeting.folder_id in ("", folder_id(self.root)) and is_same_folder(greeting.root, self.root):
                if not _is_older(greeting.version):
                    return sock
                # A service restarts itself when its own files are upgraded; until then it would come back.
                if not (yield from exchange(sock, DaemonStatus())).manager:
                    stopping = yield from exchange(sock, Stop())
                    with closing(Folder(self.root)) as folder:
                        yield from wait_until_gone(folder, timeout_s(), stopping.pid)
        except BaseException:
            sock.close()
            raise
        sock.close()
        return None

    def _directly(self, request: Request[R]) -> Pausing[R]:
        from waypost.client.transport.direct import Direct

        self._direct = self._direct or Direct(self.root)
        return self._direct.call(request)

    def _start_daemon(self) -> None:
        from waypost.client.transport.spawn import spawn
        from waypost.protocol.system.ulimits import is_limited

        if not is_limited():
            # Direct mode serves wherever this fails; `waypost daemon start` reports why.
            with suppress(OSError, WaypostError), closing(Folder(self.root)) as folder:
                spawn(folder)

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def close(self) -> None:
        self._close_idle()
        if self._direct is not None:
            self._direct.close()


def send_once(root: str, request: Request[R], *, direct: bool | None = None) -> R:
    """Send one request over a route that is closed again afterwards."""
    with closing(Route(root, direct=direct)) as route:
        return drive(route.call(request))
