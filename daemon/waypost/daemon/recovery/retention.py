"""When old backups are removed. The last backups of an unfinished workflow are removed only on request."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from waypost.daemon.recovery.backup_file import PROJECT_LINK, SETTLED, UNFINISHED, Backup, by_store, listed
from waypost.daemon.recovery.vanished import LastState, last_state_of
from waypost.protocol.system.backup_places import places_of_all_projects

KEPT_STORES = 10
MAX_AGE_S = 30 * 86_400


class Orphan(NamedTuple):
    """The backups of a project that no longer exists."""

    root: str
    folders: list[str]

    @property
    def backups(self) -> list[Backup]:
        return sorted(backup for folder in self.folders for backup in listed(folder))

    def last_states(self) -> list[LastState]:
        return [last_state_of(group) for group in by_store(self.backups).values()]

    def remove(self) -> None:
        _remove(self.backups)
        for folder in self.folders:
            os.unlink(f"{folder}/{PROJECT_LINK}")
            os.rmdir(folder)


def folders_by_project() -> dict[str, list[str]]:
    """Map the root of each project that has backups outside it to their folders."""
    folders: dict[str, list[str]] = {}
    for folder in places_of_all_projects():
        with suppress(OSError):
            root = os.readlink(f"{folder}/{PROJECT_LINK}")
            folders.setdefault(root, []).append(folder)
    return folders


def _is_gone(root: str) -> bool:
    try:
        os.stat(root)
    except OSError as error:  # One that may not be entered still exists.
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def orphans() -> list[Orphan]:
    return [Orphan(root, folders) for root, folders in sorted(folders_by_project().items()) if _is_gone(root)]


def _remove(backups: list[Backup]) -> None:
    for backup in backups:
        os.unlink(backup.path)


def _is_old(backup: Backup, now: float) -> bool:
    return now - os.path.getmtime(backup.path) > MAX_AGE_S


def _keep_if_unfinished(backups: list[Backup]) -> bool:
    """Whether one store's backups are needed. If so they are renamed, so that they are read only once."""
    if all(each.state == UNFINISHED for each in backups):
        return True
    if not last_state_of(backups).unfinished:
        return False
    for backup in backups:
        backup.renamed(UNFINISHED)
    return True


def sweep(folder: str, store: str, kept: int, now: float) -> None:
    """Call this when the newest backup of `store` is complete. It keeps at most `kept` of that store."""
    newest_first = listed(folder)[::-1]
    groups = by_store(newest_first)
    own = groups.pop(store)
    settled = [each for each in newest_first if each.state == SETTLED]
    _remove([each for place, each in enumerate(own) if place and (place >= kept or _is_old(each, now))])
    _remove([each for place, each in enumerate(settled) if place >= kept or _is_old(each, now)])
    for rank, group in enumerate(groups.values(), 1):
        is_due = rank >= KEPT_STORES or all(_is_old(each, now) for each in group)
        if is_due and not _keep_if_unfinished(group):
            _remove(group)


def sweep_orphans(is_superseded: Callable[[Backup], bool], now: float) -> None:
    for orphan in orphans():
        with suppress(OSError):
            _remove([each for each in orphan.backups if is_superseded(each)])
            if all(_is_old(each, now) for each in orphan.backups) and not any(
                _keep_if_unfinished(group) for group in by_store(orphan.backups).values()
            ):
                orphan.remove()
