"""Proof that a caller still lives: a kernel lock on a file of its own under `.waypost/holders`.

Unlike a pid or a connection, it means the same in direct mode, across daemon restarts and in another pid
namespace. A holder also shows its presence on the project's folder, for when that file is removed.
"""

import fcntl
import os
import time

from waypost.protocol.errors import Unavailable, UsageError
from waypost.protocol.system.folder import Folder, folder_path
from waypost.protocol.system.presence import Presence, is_present, wait_until_absent

TYPE_CHECKING = False  # The wrappers load this module.
if TYPE_CHECKING:
    from typing import Self

_HOLDERS = "holders"
_SWEEP_AFTER_S = 60


def _path(root: str, holder_id: str) -> str:
    return f"{folder_path(root)}/{_HOLDERS}/{holder_id}"


def is_alive(root: str, holder_id: str) -> bool:
    try:
        _share(root, holder_id, fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return is_present(root, holder_id)
    return False


def check_alive(root: str, holder_id: str) -> None:
    """Raise UsageError if the holder has died, since what it is granted would go to the next caller too."""
    if not is_alive(root, holder_id):
        raise UsageError(
            f"nobody holds a lock on {_path(root, holder_id)}", hint="take an exclusive flock on it first"
        )


def wait_for(root: str, holder_id: str) -> None:
    """Block until the holder has finished or died."""
    try:
        _share(root, holder_id, 0)
    except FileNotFoundError:
        wait_until_absent(root, holder_id)


def _share(root: str, holder_id: str, flags: int) -> None:
    """Take and release a shared lock. An exclusive one would make one checker look like the holder."""
    descriptor = os.open(_path(root, holder_id), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | flags)
    finally:
        os.close(descriptor)


class Holder:
    """Alive from now until it is closed, or every process that has its descriptors has died."""

    def __init__(self, root: str) -> None:
        self.id = os.urandom(12).hex()
        self._root = root
        folder = Folder.create(root)
        try:
            path = folder.file(_HOLDERS)
            if os.path.islink(path):  # The sweep would remove files from the folder that it leads to.
                raise Unavailable(f"{path} is a link", hint="move it away", path=path)
            os.makedirs(path, 0o700, exist_ok=True)
            self._descriptor = folder.open(f"{_HOLDERS}/{self.id}", os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        finally:
            folder.close()
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        self._presence = Presence(root, self.id)
        self._sweep()

    @property
    def descriptors(self) -> list[int]:
        """A command that inherits these keeps the holder alive."""
        return [each for each in (self._descriptor, self._presence.descriptor) if each is not None]

    def _sweep(self) -> None:
        """Remove the files of holders that were killed.

        A new file stays, since it may be about to be locked.
        """
        for other in os.listdir(_path(self._root, "")):
            try:
                age_s = time.time() - os.stat(_path(self._root, other)).st_mtime
                if age_s > _SWEEP_AFTER_S and not is_alive(self._root, other):
                    os.unlink(_path(self._root, other))
            except OSError:
                continue

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *details: object) -> None:
        self._presence.close()
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.unlink(_path(self._root, self.id))
        except FileNotFoundError:
            pass
        # Closing alone would leave it locked by any background job that the command left running.
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        os.close(self._descriptor)
