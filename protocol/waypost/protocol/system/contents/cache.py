"""Private files under `.waypost/cache`. They are not synced or backed up: a lost one costs only time."""

import os
from zlib import crc32

from waypost.protocol.system.contents.inputs import ReadGuard
from waypost.protocol.system.folder import folder_path


def cache_path(root: str, name: str) -> str:
    return f"{folder_path(root)}/cache/{name}"


def _checksum(content: bytes) -> bytes:
    return crc32(content).to_bytes(4)


def _in_folder(path: str) -> tuple[int, str]:
    """Open a file's folder, and return it with the file's name. A linked folder is refused."""
    folder, name = os.path.split(path)
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW), name


def _open(path: str, flags: int) -> int:
    folder, name = _in_folder(path)
    try:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
    finally:
        os.close(folder)


def load_cache(path: str, guard: ReadGuard | None = None) -> bytes:
    """Return a cache file's content, which is empty if the file is missing or damaged."""
    try:
        with open(path, "rb", opener=_open) as file:
            size_bytes = os.fstat(file.fileno()).st_size
            if guard:
                guard.spend(size_bytes=size_bytes)
            checksum, content = file.read(min(4, size_bytes)), file.read(size_bytes)
    except OSError:
        return b""
    return content if checksum == _checksum(content) else b""


def save_cache(path: str, content: bytes) -> None:
    staged = f"{path}.{os.urandom(6).hex()}"
    try:
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.mkdir(os.path.dirname(path), 0o700)
        except FileExistsError:
            pass
        with open(staged, "xb", opener=_open) as file:
            file.write(_checksum(content))
            file.write(content)
        os.replace(staged, path)
    except OSError:
        remove_cache(staged)


def remove_cache(path: str) -> None:
    try:
        folder, name = _in_folder(path)
        try:
            os.unlink(name, dir_fd=folder)
        finally:
            os.close(folder)
    except OSError:
        return
