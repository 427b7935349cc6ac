"""Putting a request's files in place, in a way that can be undone until the request has committed.

The old files get a second name, and the list of renames is synced to `.waypost/undo`. The renames follow, and
then the request commits with a copy of that list. A list that the store lacks was cut short, and is undone.

The list is the first line of its file, which is overwritten in place: a sync costs more when a file has to
grow. The line starts with a checksum, since a power cut can leave a mix of two lists.
"""

import errno
import os
import sqlite3
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from zlib import crc32

import msgspec

from waypost.daemon.store.database import store_id
from waypost.daemon.store.mark import Stamp, stamp
from waypost.protocol.errors import Unavailable, from_os_error
from waypost.protocol.system import durable
from waypost.protocol.system.folder import folder_path
from waypost.protocol.wire import decoder, encode

_ORPHAN_AFTER_S = 60
_UNDO_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK


class _Rename(msgspec.Struct, array_like=True):
    """`staged` and `old` are names beside the target. With nothing staged, the target is removed.

    The stamps cannot be foreseen, so a list that came with a repository matches no file and does nothing.
    """

    target: str  # Relative to the root.
    before: Stamp
    staged: str = ""
    staged_stamp: Stamp = None
    old: str = ""
    old_stamp: Stamp = None


def _stamp(path: str) -> Stamp:
    return stamp(path, follow_symlinks=False)


def _beside(target: str, name: str) -> str:
    return f"{os.path.dirname(target)}/{name}"


def undo_line(listed: bytes) -> bytes:
    return b"%08x %b\n" % (crc32(listed), listed)


def _is_temporary(name: str) -> bool:
    return name.startswith(".waypost-") and name.endswith(".tmp") and "/" not in name


def _remove_orphans(folder: str) -> None:
    """Remove staged files that a crash left unlisted.

    New ones stay, since `setup` stages without the lock.
    """
    with suppress(OSError):
        for name in filter(_is_temporary, os.listdir(folder)):
            if time.time() - os.lstat(f"{folder}/{name}").st_mtime > _ORPHAN_AFTER_S:
                os.unlink(f"{folder}/{name}")


def _second_name(target: str, name: str) -> str:
    """Keep a file's present contents beside it. A hard link needs no space, but is not always allowed."""
    try:
        os.link(target, _beside(target, name), follow_symlinks=False)
    except OSError:
        if not stat.S_ISREG(os.lstat(target).st_mode):
            raise
        with open(target, "rb") as file:
            return os.path.basename(durable.stage(target, file.read()))
    return name


def _cannot_change(path: str, error: OSError) -> Unavailable:
    """Return an error that names the user's file. The system's own error would name a temporary one."""
    hints = {
        errno.EBUSY: "a file that is mounted by itself cannot be replaced safely; mount its folder instead",
        errno.EPERM: "check who owns it, and that it is not locked (`chattr -i`; on macOS `chflags nouchg`)",
    }
    return Unavailable(
        f"cannot change {path}: {error.strerror}",
        hint=hints.get(error.errno or 0, from_os_error(error).hint),
        path=path,
        errno=error.errno,
    )


class Renames:
    """The caller holds the write lock. `locate` gives a target's full path, or raises Unavailable."""

    def __init__(self, db: sqlite3.Connection, root: str, locate: Callable[[str], str]) -> None:
        self._db, self._root, self._locate = db, root, locate
        self._undo_path = f"{folder_path(root)}/undo"
        self._renames: list[_Rename] = []
        self._is_listed = False

    def settle_crashed(self) -> None:
        """Undo or complete the renames of a writer that crashed. A list that cannot be read is ignored."""
        try:
            with open(os.open(self._undo_path, os.O_RDONLY | _UNDO_FLAGS), "rb") as file:
                line = file.readline()
            if line != undo_line(listed := line.partition(b" ")[2].rstrip()):
                return
            store, renames = decoder(tuple[str, list[_Rename]]).decode(listed)
        except (OSError, ValueError, TypeError, msgspec.DecodeError):
            return
        # A trial run has its own store and no lock, so the list may belong to a writer that is still running.
        if store == store_id(self._db):
            crashed = Renames(self._db, self._root, self._locate)
            crashed._renames, crashed._is_listed = renames, True
            if self._db.execute("SELECT 1 FROM renames WHERE steps = ?", (listed,)).fetchone():
                crashed.clean_up()
            else:
                crashed.undo()

    def carry_out(self, wanted: dict[str, tuple[bytes | None, int | None]], seen: dict[str, Stamp]) -> bool:
        """Give each file its content and mode. False when one is no longer as it was seen.

        Unless this returns True and the request commits, `undo` has to follow.
        """
        for folder in {os.path.dirname(target) for target in wanted}:
            _remove_orphans(folder)
        target = ""
        written: list[tuple[str, _Rename, int]] = []
        try:
            for target, (content, mode) in wanted.items():
                if target in seen and stamp(target) != seen[target]:
                    return False
                if content is not None:
                    written.append((target, *self._prepare_write(target, content, mode)))
                elif os.path.lexists(target):
                    self._add(target)
            for _, _, descriptor in written if len(written) > 1 else ():
                durable.start_writing(descriptor)
            for target, rename, descriptor in written:
                durable.sync(descriptor)
                rename.staged_stamp = _stamp(_beside(target, rename.staged))
            folders = {os.path.dirname(self._locate(rename.target)) for rename in self._renames}
            for folder in folders if len(self._renames) > 1 else ():
                durable.sync_folder(folder)  # Or a power cut could keep only some of the old files.
            target = self._undo_path
            self._write_list()
            for rename in self._renames:
                if _stamp(target := self._locate(rename.target)) != rename.before:
                    return False
                if rename.staged:
                    os.replace(_beside(target, rename.staged), target)
                else:
                    os.replace(target, _beside(target, rename.old))
            for target in folders:
                durable.sync_folder(target)
        except OSError as error:
            raise _cannot_change(target, error) from None
        finally:
            for _, _, descriptor in written:
                os.close(descriptor)
        return True

    def _add(self, target: str) -> _Rename:
        """List a target, and choose the name under which its old content will be kept."""
        rename = _Rename(os.path.relpath(target, self._root), _stamp(target))
        self._renames.append(rename)
        if rename.before:
            if stat.S_ISDIR(os.lstat(target).st_mode):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            rename.old, rename.old_stamp = durable.temporary_name(), rename.before
        return rename

    def _prepare_write(self, target: str, content: bytes, mode: int | None) -> tuple[_Rename, int]:
        """Put the old and the new content beside a target. Returns the new file's descriptor, unsynced."""
        rename = self._add(target)
        if rename.old:
            rename.old = _second_name(target, rename.old)
            rename.old_stamp = _stamp(_beside(target, rename.old))
        staged, descriptor = durable.write_beside(target, content, mode)
        rename.staged = os.path.basename(staged)
        return rename, descriptor

    def _write_list(self) -> None:
        listed = encode((store_id(self._db), self._renames))
        self._db.execute("DELETE FROM renames")
        self._db.execute("INSERT INTO renames VALUES (?)", (listed,))
        is_new = not os.path.lexists(self._undo_path)
        with open(os.open(self._undo_path, os.O_WRONLY | os.O_CREAT | _UNDO_FLAGS, 0o600), "wb") as file:
            self._is_listed = True
            file.write(undo_line(listed))
            file.flush()
            durable.sync_content(file.fileno())
        if is_new:
            durable.sync_folder(folder_path(self._root))

    def undo(self) -> None:
        """Put the old files back, except where another program has changed the new one since.

        If one cannot be put back, the list stays, and whoever next opens the files tries again.
        """
        is_complete = True
        for rename in reversed(self._renames) if self._is_listed else ():
            try:
                self._put_back(rename)
            except (OSError, ValueError, Unavailable):
                is_complete = False
        if is_complete:
            self.clean_up()

    def _put_back(self, rename: _Rename) -> None:
        target = self._locate(rename.target)
        if _stamp(target) != rename.staged_stamp:
            return
        if (
            rename.old_stamp
            and _is_temporary(rename.old)
            and _stamp(_beside(target, rename.old)) == rename.old_stamp
        ):
            os.replace(_beside(target, rename.old), target)
        elif rename.staged_stamp and not rename.before:
            os.unlink(target)
        else:
            return
        durable.sync_folder(os.path.dirname(target))

    def clean_up(self) -> None:
        """Remove the temporary files and the list, once the outcome stands."""
        for rename in self._renames:
            for name in filter(_is_temporary, (rename.staged, rename.old)):
                with suppress(OSError, ValueError, Unavailable):
                    os.unlink(_beside(self._locate(rename.target), name))
        if self._is_listed:
            # This needs no sync: a list that comes back after a power cut is settled again, to the same end.
            with suppress(OSError), open(os.open(self._undo_path, os.O_WRONLY | _UNDO_FLAGS), "wb") as file:
                file.write(b"\n")
        self._renames, self._is_listed = [], False
