"""Two folders that are in use at one path, as in two containers, may share a place for their backups."""

from waypost.daemon.recovery.backup_file import Backup, by_store, inode_of
from waypost.daemon.recovery.vanished import last_state_of, was_in_this_folder


def without_neighbours(root: str, saved: list[Backup], live: str | None) -> list[Backup]:
    """Return the backups of this folder and of the earlier folders at its path.

    A store whose backup was written after this folder began its own is a neighbour's, and is left out.
    """
    inode, groups = inode_of(root), by_store(saved)
    others = {
        store: group
        for store, group in groups.items()
        if store != live and not was_in_this_folder(root, group)
    }
    own = groups.get(live or "") or next(
        (groups[store] for store in reversed(groups) if store not in others), []
    )
    if not (first := next((each for each in own if each.inode == inode), None)):
        return saved
    neighbours = {
        store
        for store, group in others.items()
        if any(
            each.number > first.number or last_state_of([each]).newest_at > first.begun_at + 1
            for each in group
        )
    }
    return [each for each in saved if each.store not in neighbours]
