"""Holding GSD's lock files, so that a real GSD can write beside us."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from waypost.dropins.gsd.formats.locks import LockFile
from waypost.protocol.address import pid_exists
from waypost.protocol.errors import Conflict
from waypost.protocol.system.durable import temporary_name


class ConfigLocked(Conflict):
    kind = "config_locked"


@contextmanager
def hold(lock: LockFile, folder: str, *, root: str, now: float) -> Iterator[None]:
    """Hold a lock in `folder`. Raises ConfigLocked, without waiting, if another writer has it."""
    path, ours = f"{folder}/{lock.name}", lock.content(pid=os.getpid(), root=root, now=now)
    with suppress(FileNotFoundError):
        age_s = now - os.lstat(path).st_mtime
        if lock.is_abandoned(_read(path), age_s=age_s, pid_exists=pid_exists):
            os.unlink(path)
    try:
        _create_atomically(path, ours)
    except FileExistsError:
        raise ConfigLocked(
            f"Failed to write config.json: another writer holds {path}",
            hint="run the command again, or remove that file if no GSD command is running",
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            if _read(path) == ours:  # GSD may have taken it over after a long wait.
                os.unlink(path)


def _read(path: str) -> bytes:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return b""
    with open(path, "rb") as file:
        return file.read(2**16)


def _create(path: str, content: bytes) -> None:
    with open(path, "xb") as file:
        file.write(content)


def _create_atomically(path: str, content: bytes) -> None:
    """GSD removes a lock that it finds empty, so the name must never appear before the content."""
    draft = f"{os.path.dirname(path)}/{temporary_name()}"
    try:
        _create(draft, content)
        os.link(draft, path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):
            raise
        _create(path, content)  # This file system has no hard links.
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
