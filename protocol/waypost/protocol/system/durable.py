"""Writing files so that they survive a power cut."""

import errno
import fcntl
import os
import sys

TYPE_CHECKING = False  # The wrappers load this module.
if TYPE_CHECKING:
    from collections.abc import Iterable


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync stops at the drive's cache.
            return
        except OSError as error:
            # SMB, NTFS, WebDAV and ZFS lack it, and each says so in its own way.
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def sync_content(descriptor: int) -> None:
    """As `sync`, but the file's times may be lost, which spares the file system a commit of its journal."""
    if sys.platform == "linux":
        os.fdatasync(descriptor)
    else:
        sync(descriptor)


def start_writing(descriptor: int) -> None:
    """Send a file to the disk without waiting, so that the syncs of several files overlap. It is no sync."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def make_folders(path: str, mode: int = 0o777) -> None:
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        make_folders(parent, mode)
        os.makedirs(path, mode, exist_ok=True)
        sync_folder(parent)


def temporary_name() -> str:
    return f".waypost-{os.urandom(6).hex()}.tmp"


def write_beside(path: str, content: "bytes | Iterable[bytes]", mode: int | None = None) -> tuple[str, int]:
    """Write a temporary file beside `path`. Returns its path, and a descriptor to sync and close.

    It has the mode of the file that it will replace; `mode` is for a new one, and defaults to the umask's.
    """
    if os.path.exists(path):
        mode = os.stat(path).st_mode & 0o7777
    else:
        make_folders(os.path.dirname(path))
    staged = f"{os.path.dirname(path)}/{temporary_name()}"
    descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with open(descriptor, "wb", closefd=False) as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.writelines([content] if isinstance(content, bytes) else content)
    except BaseException:
        os.close(descriptor)
        os.unlink(staged)
        raise
    return staged, descriptor


def stage(path: str, content: "bytes | Iterable[bytes]", mode: int | None = None) -> str:
    """As `write_beside`, but the file is synced, and so ready to be renamed over `path`."""
    staged, descriptor = write_beside(path, content, mode)
    try:
        sync(descriptor)
    except BaseException:
        os.unlink(staged)
        raise
    finally:
        os.close(descriptor)
    return staged


def replace(path: str, content: "bytes | Iterable[bytes]", mode: int | None = None) -> None:
    """Write one file atomically and durably."""
    staged = stage(path, content, mode)
    try:
        os.replace(staged, path)
    except OSError as error:
        os.unlink(staged)
        raise OSError(error.errno, error.strerror, path) from None
    sync_folder(os.path.dirname(path))


def check_appendable(path: str) -> None:
    """Raise the OSError that appending to a file, or making it, would. Nothing is changed."""
    place = path
    while not os.path.lexists(place):
        place = os.path.dirname(place)
    if place == path:
        os.close(os.open(path, os.O_RDWR | os.O_APPEND | os.O_NONBLOCK))
    elif not (os.path.isdir(place) and os.access(place, os.W_OK | os.X_OK)):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), place)
    space = os.statvfs(place)
    if space.f_blocks and not (space.f_bavail if os.geteuid() else space.f_bfree):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
