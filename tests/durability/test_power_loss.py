"""No reply leaves before its sync, and a crash at any step leaves the old state or the new."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import takewhile

import pytest

from support.damage import contents, drop_backups, overwrite, store
from support.harness import BIN, until
from support.syscalls import CHANGES, REMOVALS, RENAMES, SYNCS, WRITES, crashes, strace, traced
from waypost.protocol.errors import Corrupt
from waypost.protocol.messages.shipyard import ReadState

SENDS = ("sendto", "sendmsg")
WATCHED = (*WRITES, *SYNCS, *RENAMES, *REMOVALS, *SENDS)
UNSYNCED_BY_DESIGN = ("-shm", ".mark", ".log", ".lock")
CLEARING = '/.waypost/undo>, "\\n", 1)'  # The list of renames is withdrawn without a sync.
JSON_WRITE = ("shipyard", "state-write", "--phase", "2", "--position", "second")
each_depth = pytest.mark.parametrize(
    "calls", [RENAMES + REMOVALS, pytest.param(CHANGES, marks=pytest.mark.soak)]
)


def owed_at_replies(calls, root):
    """For each reply: the files and folders that were changed before it, and those not yet synced."""
    changed, owed, replies = set(), set(), []
    for call, path, line in calls:
        if call in SENDS or line.startswith("write(1<"):
            replies.append((changed, set(owed)))
            changed = set()
        elif path.startswith(str(root)) and not path.endswith(UNSYNCED_BY_DESIGN) and CLEARING not in line:
            if call in SYNCS + REMOVALS:
                owed.discard(path)
                continue
            if call in RENAMES:
                assert line.split('"')[1] not in owed, f"renamed before it was synced: {line}"
                changed.add(path)
                path = os.path.dirname(path)
            changed.add(path)
            owed.add(path)
    return replies


@contextmanager
def traced_daemon(project, log):
    with project.popen([*strace(log, WATCHED), BIN / "waypost", "daemon", "run"]):
        try:
            until(lambda: os.path.exists(project.socket_path))
            yield
        finally:
            project.ok("daemon", "stop")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "strace.txt"


def test_the_check_itself_sees_a_missing_sync():
    calls = [("pwrite64", "/p/state.db-wal", ""), ("rename", "/p/d/f", '("/p/d/t"'), ("sendto", "socket", "")]
    assert owed_at_replies(calls, "/p")[0][1] == {"/p/state.db-wal", "/p/d"}


def test_the_daemon_syncs_the_store_before_each_reply(project, log):
    with traced_daemon(project, log):
        project.rpc("workflow.start", kind="plan")
        for n in range(400):  # Enough for a checkpoint.
            assert "result" in project.rpc("state.write", set={"N": n})
    replies = owed_at_replies(traced(log), project.root)
    assert sum(str(store(project, "-wal")) in changed for changed, _ in replies) == 401
    assert any(str(store(project)) in changed for changed, _ in replies[1:])
    assert not any(owed for _, owed in replies)


def test_direct_mode_syncs_the_store_before_it_prints(direct, log):
    direct.execute([*strace(log, WATCHED), BIN / "waypost", "start", "plan"])
    ((changed, owed),) = owed_at_replies(traced(log), direct.root)
    assert (str(store(direct, "-wal")) in changed, owed) == (True, set())


def test_users_files_are_synced_renamed_and_their_folder_synced_before_the_reply(project, yard, log):
    (project.root / ".planning").mkdir()
    (project.root / ".planning/config.json").write_text("{}")
    with traced_daemon(project, log):
        project.ok(*JSON_WRITE)
        project.ok("gsd", "config-set", "mode", "yolo")
    replies = owed_at_replies(traced(log), project.root)
    names = {os.path.basename(path) for changed, _ in replies for path in changed}
    assert names >= {"STATE.json", "STATE.json.sha256", "HISTORY.md", "config.json"}
    assert not any(owed for _, owed in replies)


def test_all_that_undoes_a_write_is_synced_before_its_first_rename(direct, yard, log):
    direct.execute([*strace(log, (*WATCHED, "link", "linkat")), BIN / "waypost", *JSON_WRITE])
    calls = list(takewhile(lambda each: each[0] not in RENAMES, traced(log)))
    # A link changes its folder.
    calls = [
        (call, os.path.dirname(path) if call.startswith("link") else path, line) for call, path, line in calls
    ]
    ((changed, owed),) = owed_at_replies([*calls, ("sendto", "socket", "")], direct.root)
    assert changed >= {str(yard), str(direct.root / ".waypost/undo")}
    assert owed == set()


def test_a_list_of_renames_that_a_power_cut_has_mixed_with_the_last_one_undoes_nothing(direct, yard):
    undo = direct.root / ".waypost/undo"
    # The first write made its files, so undoing it would remove them. With another name, the store lacks it.
    mixed, count = re.subn(rb"-\w{12}\.tmp", b"-000000000000.tmp", undo.read_bytes()[1:], count=1)
    assert count == 1
    undo.write_bytes(b"0" + mixed)
    before = contents(yard)
    direct.ok("shipyard", "state-read")
    assert contents(yard) == before


def resetter(tmp_path):
    """A function that puts the project and its backups back as they are now."""
    folders = {name: tmp_path / name for name in ("project", "home")}
    folders["shared"] = os.environ["WAYPOST_SOCKET_DIR"]
    for name, folder in folders.items():
        shutil.copytree(
            folder, tmp_path / "saved" / name, symlinks=True, ignore=shutil.ignore_patterns("*.sock")
        )

    def reset():
        for name, folder in folders.items():
            # The folder itself stays, since a project in a new one would renew its backups.
            subprocess.run(["find", folder, "-mindepth", "1", "-delete"], check=True)
            shutil.copytree(tmp_path / "saved" / name, folder, symlinks=True, dirs_exist_ok=True)

    return reset


def test_a_crash_at_each_step_of_a_write_to_several_files_leaves_all_old_or_all_new(
    direct, yard, log, tmp_path
):
    phases = set()
    for step in crashes(direct, log, JSON_WRITE, resetter(tmp_path)):
        with direct.client() as client:
            client.call(ReadState())
            content = (yard / "STATE.json").read_bytes()
            phases.add(phase := json.loads(content)["phase"])
            assert hashlib.sha256(content).hexdigest() in (yard / "STATE.json.sha256").read_text(), step
            assert ("second" in (yard / "HISTORY.md").read_text()) == (phase == 2), step
            assert client.recover().findings == [], step
    assert phases == {1, 2}


def test_what_a_crash_left_staged_goes_with_a_later_write(direct, yard):
    orphan = yard / ".waypost-0123456789ab.tmp"
    orphan.touch()
    os.utime(orphan, (0, 0))
    direct.ok(*JSON_WRITE)
    assert not orphan.exists()


@each_depth
def test_a_crash_at_each_step_of_the_first_write_is_no_damage(direct, log, tmp_path, calls):
    counts = set()
    for step in crashes(direct, log, ("start", "plan"), resetter(tmp_path), calls):
        with direct.client() as client:
            counts.add(len(client.list().workflows))
            assert client.recover().findings == [], step
    assert counts == {0, 1}


@each_depth
def test_a_crash_at_each_step_of_recover_never_leaves_an_empty_store(served, log, tmp_path, calls):
    served.ok("start", "plan", "A=1")
    served.kill_daemon()
    direct = served.as_caller(WAYPOST_DIRECT="1")
    drop_backups(direct)  # So the WAL holds the only copy.
    overwrite(store(direct, "-wal"), 0, b"junk")
    refused = set()
    for step in crashes(direct, log, ("recover",), resetter(tmp_path), calls):
        with direct.client() as client:
            try:
                assert client.read().vars == {"A": "1"}, step
                refused.add(False)
            except Corrupt:
                refused.add(True)
            client.recover()
            assert (client.read().vars, len(client.list(all=True).workflows)) == ({"A": "1"}, 1), step
    assert refused == {False, True}
