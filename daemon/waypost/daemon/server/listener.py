"""Accepting this user's clients."""

import asyncio
import os
import socket
from collections.abc import Callable

from waypost.daemon.server.connection import Clients, Connection
from waypost.daemon.server.logs import log
from waypost.protocol.address import peer_uid
from waypost.protocol.bounds import MAX_CONNECTIONS
from waypost.protocol.errors import TooLarge

_RETRY_S = 0.05


class Listener:
    """Accepts until it is closed. `on_accept` is called before each new client is read."""

    def __init__(self, sock: socket.socket, clients: Clients, on_accept: Callable[[], None]) -> None:
        self._sock, self._clients, self._on_accept = sock, clients, on_accept
        self._retry: asyncio.TimerHandle | None = None  # Set from a failure until the next success.
        self._listen()

    def _listen(self) -> None:
        self._clients.loop.add_reader(self._sock.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            sock, _ = self._sock.accept()
        except BlockingIOError:
            return
        except OSError as error:  # Out of descriptors, most likely. The client stays in the queue.
            if not self._retry:
                log.warning("accept.failed", errno=error.errno)
            self.close()
            self._retry = self._clients.loop.call_later(_RETRY_S, self._listen)
            return
        self._retry = None
        connection = Connection(sock, self._clients)
        try:
            self._on_accept()
            uid = peer_uid(sock)
        except OSError:
            connection.close()
            return
        if uid != os.geteuid():
            log.warning("client.refused", uid=uid)
            connection.close()
        elif len(self._clients.open) > MAX_CONNECTIONS:
            full = TooLarge(f"the daemon has {MAX_CONNECTIONS} connections", hint="close some of them")
            connection.refuse(full)
        else:
            connection.read()  # A new client has usually sent its request already.

    def close(self) -> None:
        self._clients.loop.remove_reader(self._sock.fileno())
        if self._retry:
            self._retry.cancel()
