"""Ways to spoil a store, and to see what is on disk."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from waypost.daemon.recovery.backup_file import unsettled_backups
from waypost.protocol.address import backup_folder
from waypost.protocol.system.backup_places import places

PAGE = 4096


def store(project, suffix=""):
    return project.root / ".waypost" / f"state.db{suffix}"


def backup_files(project):
    """Those in the home folder."""
    home = backup_folder(str(project.root))
    return [Path(backup.path) for backup in unsettled_backups(str(project.root)) if backup.folder == home]


def drop_backups(project, *, but_home=False):
    for place in places(str(project.root)):
        if not (but_home and place == backup_folder(str(project.root))):
            shutil.rmtree(place)


def overwrite(path, start, content):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(content)


def rot(path, bit):
    """Flip one bit as a failing disk would: the file's time of change stays."""
    before = path.stat()
    with open(path, "rb") as file:
        byte = os.pread(file.fileno(), 1, bit // 8)[0]
    overwrite(path, bit // 8, bytes([byte ^ 1 << bit % 8]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def tamper(project, script):
    with closing(sqlite3.connect(store(project))) as db:
        db.executescript(script)


def snapshot(folder):
    """The mode of every file and folder, and each file's bytes."""
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def contents(folder):
    """Every file's bytes, less SQLite's shared memory and the daemon's own files, which hold no state."""
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
        and not path.name.endswith("-shm")
        and not path.name.startswith(("daemon.", "startup."))
    }
