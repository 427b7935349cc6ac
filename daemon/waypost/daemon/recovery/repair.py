"""`recover` for the store: find the fault, keep the damaged files, and put a sound store in their place."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from tempfile import TemporaryDirectory
from typing import BinaryIO

from waypost.daemon.recovery import backups
from waypost.daemon.recovery.audit import BehindBackup, audit, check_against_backups
from waypost.daemon.recovery.backup_file import Backup, by_store, unsettled_backups
from waypost.daemon.recovery.neighbours import without_neighbours
from waypost.daemon.recovery.rebuild import Pool, Rebuilder, Tally
from waypost.daemon.recovery.salvage import DamagedFiles, main_id
from waypost.daemon.recovery.vanished import notice_of, of_this_clone, was_in_this_folder
from waypost.daemon.store.database import empty_database, save_as, store_id
from waypost.daemon.store.files import aside_path
from waypost.daemon.store.journal import Journal
from waypost.daemon.store.live import Store
from waypost.daemon.store.mark import MARK_FILE, Mark, read_mark
from waypost.daemon.store.parts import PARTS, has_store
from waypost.protocol.address import project_key
from waypost.protocol.errors import Corrupt, Unavailable
from waypost.protocol.formats.text import timestamp
from waypost.protocol.journal import PROJECT
from waypost.protocol.messages.state import Finding
from waypost.protocol.system import durable
from waypost.protocol.system.folder import STORE_FILE, VANISHED_FILE, Folder, folder_path

_REBUILT_FILE = "rebuilt.db"
_NAMED = 10
_VANISHED = "an earlier store has vanished"


def _diagnose(folder: Folder | None, is_checked: bool) -> tuple[Corrupt | None, str | None]:
    """What is wrong with the store, if anything, and its id, if that is known.

    With `is_checked`, its content has just passed the check, which is repeated only if the files differ.
    """
    if folder is None or not has_store(folder):
        return None, None
    mark = read_mark(folder)
    try:
        store = Store(folder, audit, otherwise=check_against_backups if is_checked else audit)
    except Corrupt as error:
        return error, mark.store if mark else None
    if store.mark.wal:
        store.abandon()
    else:
        store.close()
    return None, store.mark.store


def _opened(path: str, opened: ExitStack) -> BinaryIO:
    return opened.enter_context(open(path if os.path.exists(path) else os.devnull, "rb"))


def _pool_backups(pool: Pool, saved: list[Backup]) -> list[str]:
    """Add the backups' events, and return their stores, oldest first. A diverged copy counts as a store."""
    stores = {}
    for backup in sorted(saved, key=lambda each: (each.end() or 0, each), reverse=True):
        names = (backup.store + "+" * copies for copies in count())
        stores[backup] = next(name for name in names if pool.add_if_same(name, backup.events()))
    return [stores[backup] for backup in saved]


def _rebuild(
    root: str,
    folder: Folder | None,
    live: str | None,
    saved: list[Backup],
    db: sqlite3.Connection,
    now: float,
    *,
    is_sound: bool,
) -> Tally:
    path = f"{folder_path(root)}/{STORE_FILE}"
    mark = read_mark(folder) if folder else None
    in_main = main_id(path)
    live = live or in_main or (saved[-1].store if saved else "")
    with ExitStack() as opened:
        pool = opened.enter_context(closing(Pool()))
        files = DamagedFiles(_opened(path, opened), _opened(f"{path}-wal", opened))
        pool.add(in_main or live, files.main_events())
        if is_sound:  # A damaged WAL may hold commits that never finished, so there the backups go first.
            pool.add(live, files.wal_events())
        others = [*_pool_backups(pool, saved), in_main or live]
        pool.add(live, files.wal_events())
        scratch = opened.enter_context(TemporaryDirectory(prefix="waypost-"))
        tables = opened.enter_context(closing(files.mended_copy(f"{scratch}/{STORE_FILE}")))
        rebuilder = Rebuilder(db, pool, tables, now)
        db.execute("BEGIN")
        rebuilder.replay(
            [*dict.fromkeys(each for each in others if each != live), live], mark.seq if mark else 0
        )
        rebuilder.refill()
        rebuilder.carry_over()
        rebuilder.finish()
        db.execute("COMMIT")
    return rebuilder.tally


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _summary(tally: Tally, db: sqlite3.Connection, *, dry_run: bool, end_is_known: bool) -> str:
    """Describe what was restored and what was lost."""
    (workflows,) = db.execute("SELECT count(*) FROM workflows WHERE id != ?", (PROJECT,)).fetchone()
    parts = [
        f"{'would restore' if dry_run else 'restored'} {_count(workflows, 'workflow')} "
        f"from {_count(tally.changes, 'change')}"
    ]
    if tally.lost:
        parts.append(f"{_count(tally.lost, 'change')} could not be found")
    for workflow_id, gaps in list(tally.gaps.items())[:_NAMED]:
        spans = ", ".join(f"{gap[0]}" if len(gap) == 1 else f"{gap[0]}-{gap[-1]}" for gap in gaps[:_NAMED])
        parts.append(f"the history of {workflow_id} lacks revision {spans}")
    if len(tally.gaps) > _NAMED:
        parts.append(f"{_count(len(tally.gaps) - _NAMED, 'more workflow')} lack revisions")
    if tally.refilled:
        parts.append(f"{_count(tally.refilled, 'value')} of those revisions survived elsewhere")
    parts += [f"the earlier {old} is now {new}" for old, new in tally.renamed.items()]
    if not end_is_known:
        moment = timestamp(tally.newest_at) if tally.newest_at else "its start"
        parts.append(f"any change to it after {moment} is lost")
    elif not (tally.lost or tally.gaps):
        parts.append("nothing is lost")
    return "; ".join(parts)


@contextmanager
def preview(
    root: str, folder: Folder | None, now: float, *, is_checked: bool
) -> Iterator[tuple[list[Finding], sqlite3.Connection]]:
    """What `repair` would report, and the store that it would make. It writes only to temporary files."""
    with closing(empty_database("")) as db:
        finding, _ = _prepare(root, folder, db, now, dry_run=True, is_checked=is_checked)
        yield [finding] if finding else [], db


def _prepare(
    root: str, folder: Folder | None, db: sqlite3.Connection, now: float, *, dry_run: bool, is_checked: bool
) -> tuple[Finding | None, list[Backup]]:
    """Fills `db`, unless the store needs nothing. Also returns the backups that it took in."""
    damage, live = _diagnose(folder, is_checked)
    saved = without_neighbours(root, unsettled_backups(root), live)
    if damage:  # Repairing this store must not bring back the work of an earlier clone.
        saved = _without_earlier_clones(root, saved, live)
    elif all(each.store == live for each in saved):
        return None, []
    notice = None if damage else notice_of(root, [each for each in saved if each.store != live])
    if blocks := bool(notice and notice.owners):  # Undoing a `git clean` restores only this clone's work.
        saved = _without_earlier_clones(root, saved, live or "")
    tally = _rebuild(
        root, folder, live, saved, db, now, is_sound=not damage or isinstance(damage, BehindBackup)
    )
    if not damage and live and not tally.brought_back:
        return None, saved
    end_is_known = bool(live and (isinstance(damage, BehindBackup) or (damage and not tally.brought_back)))
    action = _summary(tally, db, dry_run=dry_run, end_is_known=end_is_known)
    path = f"{folder_path(root)}/{STORE_FILE}"
    if damage:
        return Finding(path, damage.details["problem"], action), saved
    if not all(was_in_this_folder(root, group) for store, group in by_store(saved).items() if store != live):
        action += "; that includes the work of another folder that was at this path"
    return Finding(path, _VANISHED, action, blocks=blocks), saved


def _without_earlier_clones(root: str, saved: list[Backup], live: str | None) -> list[Backup]:
    """Leave out the backups of earlier clones at this path. If the store's id is unknown, keep them all."""
    if live is None:
        return saved
    stores = {live, *of_this_clone(root, [each for each in saved if each.store != live])}
    return [each for each in saved if each.store in stores]


def repair(folder: Folder, now: float, *, is_checked: bool) -> list[Finding]:
    """Rebuild the store if it needs it. The caller holds the write lock, and has closed the store."""
    rebuilt, mark = folder.file(_REBUILT_FILE), read_mark(folder)
    if mark and not os.path.islink(rebuilt) and main_id(rebuilt) == mark.store:
        _swap(folder, _without_earlier_clones(folder.root, unsettled_backups(folder.root), mark.store), now)
        return [Finding(folder.file(STORE_FILE), "an earlier `recover` was cut short", "completed it")]
    with suppress(FileNotFoundError):
        os.unlink(rebuilt)
    with closing(empty_database("")) as db:
        finding, saved = _prepare(folder.root, folder, db, now, dry_run=False, is_checked=is_checked)
        if finding is None:
            if live := main_id(folder.file(STORE_FILE)):
                _settle(folder, saved, but=live)
            return []
        kept = aside_path(folder.root, "store", now)
        try:
            if finding.problem != _VANISHED:
                _set_aside(folder, kept)
                finding.kept = kept
            save_as(db, rebuilt)
            folder.ignore_in_git()
        except (OSError, sqlite3.Error):  # The disk is full, most likely. The originals are still in place.
            shutil.rmtree(kept, ignore_errors=True)
            with suppress(OSError):
                os.unlink(rebuilt)
            raise
        mark = Mark(store_id(db), Journal(db).last_seq(), project_key(folder.root))
    # The point of no return: the old files do not match this mark, and the next `recover` goes on from here.
    durable.replace(folder.file(MARK_FILE), mark.to_bytes(), 0o600)
    _swap(folder, saved, now)
    return [finding]


def _set_aside(folder: Folder, kept: str) -> None:
    """Copy the damaged files to `kept`. The originals stay in place until the new store is on disk."""
    durable.make_folders(kept, 0o700)
    for name in [name for name in PARTS if os.path.exists(folder.file(name))]:
        with open(folder.file(name), "rb") as source, open(f"{kept}/{name}", "xb") as copy:
            os.fchmod(copy.fileno(), 0o600)
            shutil.copyfileobj(source, copy)
            copy.flush()
            durable.sync(copy.fileno())
    durable.sync_folder(kept)


def _swap(folder: Folder, saved: list[Backup], now: float) -> None:
    for name in PARTS:
        if name not in (STORE_FILE, MARK_FILE):
            with suppress(FileNotFoundError):
                os.unlink(folder.file(name))
    durable.sync_folder(folder.path)  # The old WAL must never meet the new store.
    os.replace(folder.file(_REBUILT_FILE), folder.file(STORE_FILE))
    durable.sync_folder(folder.path)
    # Until the new store has a backup, the old ones are all there is.
    with closing(Store(folder, audit)) as store, suppress(OSError):
        while not backups.advance(folder.root, store.db, store.mark.store, store.mark.seq, now):
            pass
        _settle(folder, saved, but=store.mark.store)
    _withdraw_notice(folder)


def _settle(folder: Folder, saved: list[Backup], *, but: str | None) -> None:
    stores = {each.store for each in saved} - {but}  # Their files may have been renamed since.
    backups.settle([each for each in unsettled_backups(folder.root) if each.store in stores])
    _withdraw_notice(folder)


def _withdraw_notice(folder: Folder) -> None:
    with suppress(FileNotFoundError):
        os.unlink(folder.file(VANISHED_FILE))


def forget(folder: Folder) -> None:
    """Go on without what only the backups hold. Raises Corrupt when the store itself needs them."""
    live = None
    if has_store(folder):
        with suppress(BehindBackup), closing(Store(folder, audit, otherwise=audit)) as store:
            live = store.mark.store
    saved = without_neighbours(folder.root, unsettled_backups(folder.root), live)
    saved = [each for each in saved if each.store != live]
    for backup in saved:
        if not os.access(backup.folder, os.W_OK):
            raise Unavailable(
                f"the backups in {backup.folder} cannot be changed from here, so nothing was forgotten",
                hint="run `waypost recover --forget` outside the sandbox",
            )
    _settle(folder, saved, but=live)
