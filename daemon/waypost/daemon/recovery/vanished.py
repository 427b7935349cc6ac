"""What callers are told when a store has vanished and its backup has not."""

import os
from contextlib import suppress

import msgspec

from waypost.daemon.recovery.backup_file import Backup, by_store, inode_of, unsettled_backups
from waypost.daemon.store.database import Vanished
from waypost.protocol.identity import are_in_line
from waypost.protocol.journal import HEAD, PROJECT, Change, Snapshot, replay
from waypost.protocol.messages.lock import LOCKS, Lock
from waypost.protocol.system import durable
from waypost.protocol.system.backup_places import git_place
from waypost.protocol.system.folder import STORE_FILE, VANISHED_FILE, Folder, folder_path
from waypost.protocol.wire import encode

# Git makes these with a repository. Most of them it never changes.
_MADE_WITH_A_CLONE = ("description", "hooks", "info", "objects/info", "config", "HEAD")


class LastState(msgspec.Struct):
    """A store's unfinished workflows and locks at the end of its backups."""

    unfinished: dict[str, tuple[str, str]]  # The owner and kind of each such workflow, by id.
    locks: dict[str, Lock]
    newest_at: float


class Notice(msgspec.Struct):
    """The unfinished workflows and the locks of the stores that vanished from this clone."""

    owners: set[tuple[str, str]] = msgspec.field(name="holders")  # Each unfinished one's owner and kind.
    workflows: set[str] = set()  # Their ids.
    locks: dict[str, Lock] = {}

    def concerns(self, owner: str, kind: str | None = None) -> bool:
        return any(are_in_line(each, owner) and kind in (None, its_kind) for each, its_kind in self.owners)


def last_state_of(saved: list[Backup]) -> LastState:
    """Replay one store's backups to find its unfinished workflows and its locks."""
    wanted: dict[int, tuple[str, int, list[Change]]] = {}
    newest_at = 0.0
    for backup in saved:
        for event in backup.events():
            newest_at = max(newest_at, event.at)
            space = LOCKS if event.workflow == PROJECT else HEAD
            if changes := [change for change in event.changes if change.space == space]:
                wanted[event.seq] = event.workflow, event.revision, changes
    snapshots: dict[str, Snapshot] = {}
    for seq in sorted(wanted):
        workflow, revision, changes = wanted[seq]
        if revision == 1:  # The id may have been that of a pruned workflow, which an older backup still has.
            snapshots.pop(workflow, None)
        replay(snapshots.setdefault(workflow, {}), changes)
    locks = msgspec.convert(snapshots.pop(PROJECT, {}).get(LOCKS, {}), dict[str, Lock])
    unfinished = {
        workflow: (head.get("owner", ""), head.get("kind", ""))
        for workflow, snapshot in snapshots.items()
        if (head := snapshot[HEAD]).get("status", "in_progress") == "in_progress"
    }
    return LastState(unfinished, locks, newest_at)


def _cloned_at(root: str) -> float:
    """When the repository at this path was made; 0 if there is none."""
    times = []
    for name in _MADE_WITH_A_CLONE:
        with suppress(OSError):
            times.append(os.path.getmtime(f"{root}/.git/{name}"))
    return min(times, default=0.0)


def was_in_this_folder(root: str, saved: list[Backup]) -> bool:
    """Whether the store that these backups belong to lay in the folder that is now at `root`."""
    return any(each.inode in (inode_of(root), 0) or each.folder == git_place(root) for each in saved)


def of_this_clone(root: str, saved: list[Backup]) -> dict[str, LastState]:
    """Return the last state of each store that was in this clone, oldest first.

    A store is another clone's if it lay in another folder, or if its last change came before this clone was
    made: a new folder often gets the inode of the one that was just deleted.
    """
    cloned_at = _cloned_at(root)
    states = {
        store: last_state_of(group)
        for store, group in by_store(saved).items()
        if was_in_this_folder(root, group)
        and any(os.path.getmtime(each.path) >= cloned_at for each in group)  # This spares reading them.
    }
    return {store: each for store, each in states.items() if each.newest_at >= cloned_at}


def notice_of(root: str, saved: list[Backup]) -> Notice | None:
    """Sum up the vanished stores of this clone. Returns None if they had no unfinished workflow or lock."""
    notice = Notice(set())
    for state in of_this_clone(root, saved).values():
        notice.owners.update(state.unfinished.values())
        notice.workflows.update(state.unfinished)
        notice.locks |= state.locks
    return notice if notice.owners or notice.locks else None


def leave_notice(folder: Folder, earlier: list[Backup]) -> None:
    """Note the unfinished work of vanished stores, so that the new store refuses look-ups that it affects."""
    if notice := notice_of(folder.root, earlier):
        durable.replace(folder.file(VANISHED_FILE), encode(notice), 0o600)


def read_notice(root: str) -> Notice | None:
    """Return the notice of a vanished store, or None once that store has been restored or forgotten."""
    if not os.path.exists(f"{folder_path(root)}/{STORE_FILE}"):
        return notice_of(root, unsettled_backups(root))
    with suppress(FileNotFoundError), open(f"{folder_path(root)}/{VANISHED_FILE}", "rb") as file:
        try:
            return msgspec.json.decode(file.read(), type=Notice)
        except (msgspec.DecodeError, UnicodeError):
            raise Vanished(root) from None
    return None
