"""The files that make up a store: creating them, and checking them before SQLite opens them."""

import os
import sqlite3
import stat
from contextlib import closing, suppress

from waypost.daemon.store.checksum import MainFile
from waypost.daemon.store.database import damaged, empty_database, save_as, store_id
from waypost.daemon.store.mark import MARK_FILE, Mark, stamp
from waypost.daemon.store.schema import FORMAT
from waypost.protocol.address import project_key
from waypost.protocol.errors import Unavailable
from waypost.protocol.system.disks import check_local
from waypost.protocol.system.folder import STORE_FILE, VANISHED_FILE, Folder, folder_path

PARTS = (STORE_FILE, f"{STORE_FILE}-wal", f"{STORE_FILE}-shm", f"{STORE_FILE}-journal", MARK_FILE)
_LEAST_SQLITE = (3, 33)  # The first that can check the integrity of one table.
_MAX_PATH_BYTES = 500  # SQLite refuses longer ones.


def has_store(folder: Folder) -> bool:
    """Whether any of a store's files exists."""
    return any(os.path.lexists(folder.file(name)) for name in PARTS)


def create(folder: Folder) -> None:
    """Create an empty store atomically, so that an empty file always means damage."""
    path = folder.file(STORE_FILE)
    _check_usable(folder)
    folder.ignore_in_git()
    with closing(empty_database()) as db:
        save_as(db, path)
        mark = Mark(store_id(db), 0, project_key(folder.root), stamp(path))
    with closing(MainFile(path)) as main:
        mark.crc = main.checksum()
    with open(folder.open(MARK_FILE, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.write(mark.to_bytes())


def copy_before_migration(root: str, format_number: int) -> str:
    return f"{folder_path(root)}/format-{format_number}.db"


def drop_copies_before_migration(root: str) -> None:
    for number in range(1, FORMAT):
        with suppress(FileNotFoundError):
            os.unlink(copy_before_migration(root, number))


def _check_usable(folder: Folder) -> None:
    """Raise Unavailable unless this SQLite can keep a store in this folder."""
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        raise Unavailable(
            f"this Python has SQLite {sqlite3.sqlite_version}, "
            f"and Waypost needs {'.'.join(map(str, _LEAST_SQLITE))} or later",
            hint="install Waypost under a newer Python, such as one from `uv python install`",
        )
    if len(os.fsencode(folder.file(STORE_FILE))) > _MAX_PATH_BYTES:
        raise Unavailable(
            f"the store's path is longer than {_MAX_PATH_BYTES} bytes, which SQLite cannot open",
            hint="move the project to a shorter path",
        )
    check_local(folder.root)


def check_files(folder: Folder) -> None:
    path = folder.file(STORE_FILE)
    _check_usable(folder)
    for name in (*PARTS, VANISHED_FILE):
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.lstat(folder.file(name)).st_mode):
                raise Unavailable(f"{folder.file(name)} is not a plain file", hint="move it away")
    if not os.path.exists(path):
        raise damaged(f"{STORE_FILE} is missing")
    if os.path.getsize(path) == 0:
        raise damaged(f"{STORE_FILE} is empty")  # SQLite would discard its WAL.
    if os.path.exists(f"{path}-journal"):
        # Waypost never makes one. SQLite would play it back, and remove a file that it names.
        raise damaged(f"{STORE_FILE}-journal was put beside it")
