"""What `doctor` finds out about backups: this project's, and those of projects that no longer exist."""

import os
from collections.abc import Iterator

from waypost.client.transport.direct import orphaned_backups
from waypost.protocol.address import backup_folder
from waypost.protocol.system.backup_places import shared_places


def _can_write(folder: str) -> bool:
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder) or "/"
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


def writable_places(root: str) -> list[str]:
    """Where this caller's backups go."""
    shared = [place for place in shared_places(root) if _can_write(place)]
    return [*filter(_can_write, [backup_folder(root)]), *shared[:1]]


def orphans(*, remove: bool) -> Iterator[str]:
    """A description of the backups of each project that is gone."""
    for orphan in orphaned_backups():
        unfinished = len({workflow for remains in orphan.last_states() for workflow in remains.unfinished})
        size_kib = sum(os.path.getsize(each.path) for each in orphan.backups) // 1024 + 1
        if remove:
            orphan.remove()
        yield f"{orphan.root} ({size_kib:,} KiB, {unfinished} unfinished workflow{'s' * (unfinished != 1)})"
