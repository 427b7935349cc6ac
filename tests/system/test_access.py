"""Other users, and files that came with a repository."""

import json
import os
import shutil
import socket
import sqlite3
import stat
from contextlib import closing, contextmanager

import pytest

from support.damage import contents, drop_backups, store, tamper
from support.harness import until
from support.stores import put_fixture
from waypost.daemon.store.renames import undo_line

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
WRITE_FILE = ("shipyard", "state-write", "--phase", "1")


@contextmanager
def as_another_user():
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("precious")
    yield tmp_path / "outside"
    assert contents(tmp_path / "outside") == {"file": b"precious"}


@as_root
def test_another_user_is_refused_even_where_the_modes_let_them_in(served):
    served.ok("start", "plan", "--id", "w")
    os.chmod(os.path.dirname(served.socket_path), 0o755)
    os.chmod(path := served.socket_path, 0o666)
    sock = socket.socket(socket.AF_UNIX)
    with as_another_user():
        sock.connect(path)
    os.chmod(os.path.dirname(served.socket_path), 0o700)
    with sock:
        assert sock.recv(4096) == b""
    until(lambda: "client.refused" in served.ok("daemon", "logs"))


@pytest.mark.parametrize("spoil", ["mode", pytest.param("owner", marks=as_root)])
def test_a_socket_folder_that_is_not_ours_is_not_used(project, spoil):
    folder = os.path.dirname(project.socket_path)
    with socket.socket(socket.AF_UNIX) as planted:
        planted.bind(project.socket_path)
        planted.listen()
        planted.setblocking(False)
        if spoil == "mode":
            os.chmod(folder, 0o777)
        else:
            os.chown(folder, NOBODY, NOBODY)
        project.ok("start", "plan", "A=1")
        assert project.ok("read", "A") == "1"
        assert "not private" in project.error("daemon", "start")["error"]
        with pytest.raises(BlockingIOError):
            planted.accept()
    assert os.listdir(folder) == [os.path.basename(project.socket_path)]


@as_root
def test_another_users_state_folder_is_not_used(project):
    (project.root / ".waypost").mkdir()
    os.chown(project.root / ".waypost", NOBODY, NOBODY)
    assert project.error("start", "plan")["exitCode"] == 3
    assert os.listdir(project.root / ".waypost") == []


def test_a_linked_state_folder_is_refused(project, outside):
    (project.root / ".waypost").symlink_to(outside)
    for command in (("start", "plan"), ("recover",), ("daemon", "start")):
        assert project.error(*command)["exitCode"] == 3


@pytest.mark.parametrize(
    "names",
    [
        "state.db",
        "state.db-wal",
        "state.db-shm",
        "state.db-journal",
        "state.mark",
        "vanished.json",
        "daemon.lock",
        "daemon.log",
        "startup.log",
        "rebuilt.db .gitignore daemon.log.1",
    ],
)
def test_a_link_inside_the_state_folder_redirects_no_write(project, outside, names):
    project.ok("start", "plan", WAYPOST_DIRECT="1")
    for name in names.split():
        (project.root / ".waypost" / name).unlink(missing_ok=True)
        (project.root / ".waypost" / name).symlink_to(outside / "file")
    for command in (("daemon", "start"), ("write", "A=1"), ("recover",)):
        done = project.run(*command)
        assert (done.returncode in (0, 3), "Traceback" in done.stderr) == (True, False)


@pytest.mark.parametrize(
    ("name", "target", "line"),
    [
        ("undo", "file", "mkdir .shipyard; waypost shipyard state-write --phase 1"),
        ("format-1.db", "file", "waypost write -w plan A=1"),
        ("cache", "", "touch in; waypost step s --input in -- echo out; waypost step forget s"),
        ("holders", "", "waypost lock run x -- true"),
        ("waiters", "", "for _ in 1 2; do waypost lock acquire x --ttl 1m --wait 0.1; done"),
    ],
)
def test_a_link_in_place_of_what_a_later_command_makes_redirects_no_write(
    direct, outside, name, target, line
):
    put_fixture(direct, "format-1")
    (direct.root / ".waypost" / name).symlink_to(outside / target)
    os.utime(outside / "file", (0, 0))  # Old enough to be swept away.
    os.utime(outside, (0, 0))  # A file that comes and goes would still change this time.
    assert "Traceback" not in direct.shell(line).stderr
    assert outside.stat().st_mtime == 0


def test_damaged_data_is_not_set_aside_through_a_link(direct, outside):
    direct.ok("start", "plan")
    store(direct).write_text("junk")
    (direct.root / ".waypost/damaged").symlink_to(outside)
    assert "is a link" in direct.error("recover")["error"]
    assert store(direct).read_text() == "junk"


def test_a_state_folder_from_a_checkout_is_made_private(direct):
    (direct.root / ".waypost").mkdir()
    (direct.root / ".waypost").chmod(0o755)
    direct.ok("start", "plan")
    assert stat.S_IMODE((direct.root / ".waypost").stat().st_mode) == 0o700


def test_renames_in_a_supplied_store_move_nothing(direct, outside):
    (direct.root / ".shipyard").mkdir()
    (direct.root / ".git/hooks").mkdir()
    (direct.root / "script").write_text("#!/bin/sh\n")
    direct.ok("start", "plan")
    (direct.root / ".git/hooks/.waypost-0.tmp").write_text("#!/bin/sh\n")
    with closing(sqlite3.connect(store(direct))) as db:
        (store_id,) = db.execute("SELECT id FROM origin").fetchone()
    guess = [1, 10, 1]
    for steps in (
        [[".git/hooks/pre-commit", guess, "", None, "../../script", None]],
        [[".git/hooks/pre-commit", guess, "", None, ".waypost-0.tmp", guess]],
        [["taken", guess, "script", None, str(outside / "file"), guess]],
        [[str(outside / "file"), None, "", guess]],
        [["script", None, "", guess]],
        [["script", None]],
        "not a list",
    ):
        (direct.root / ".waypost/undo").write_bytes(undo_line(json.dumps([store_id, steps]).encode()))
        direct.ok(*WRITE_FILE)
    assert os.listdir(direct.root / ".git/hooks") == []
    assert sorted(os.listdir(direct.root)) == [".git", ".shipyard", ".waypost", "script"]


def test_a_trigger_in_a_supplied_store_never_runs_and_recover_drops_it(direct):
    direct.ok("start", "plan", "A=1")
    drop_backups(direct)
    tamper(direct, "CREATE TRIGGER planted AFTER INSERT ON history BEGIN DELETE FROM entries; END")
    assert direct.error("write", "B=2")["exitCode"] == 2
    direct.ok("recover")
    direct.ok("write", "B=2")
    assert direct.ok("read") == "A=1\nB=2"


def test_a_supplied_rollback_journal_is_never_played(direct):
    direct.ok("start", "plan", "A=1")
    with closing(sqlite3.connect(direct.root / "other.db", isolation_level=None)) as other:
        other.executescript("PRAGMA synchronous = OFF; CREATE TABLE t (x); BEGIN; INSERT INTO t VALUES (1);")
        shutil.copy(direct.root / "other.db-journal", store(direct, "-journal"))
    before = store(direct).read_bytes()
    assert (direct.error("read")["exitCode"], store(direct).read_bytes()) == (2, before)
    direct.ok("recover")
    assert direct.ok("read") == "A=1"


@pytest.mark.parametrize("target", ["../../outside/file", "../.git/config", "../.waypost/state.db"])
def test_a_users_file_that_is_a_link_cannot_lead_out_or_into_git(direct, outside, target):
    direct.ok("start", "plan")
    (direct.root / ".git/config").write_text("")
    (direct.root / ".shipyard").mkdir()
    (direct.root / ".shipyard/STATE.md").symlink_to(target)
    assert direct.run(*WRITE_FILE).returncode == 3
    assert (direct.root / ".git/config").read_text() == ""
    direct.ok("status")


def test_values_stay_out_of_the_log_even_when_things_go_wrong(served):
    served.ok("start", "plan", "A=hunter2")
    served.send(b'{"hunter2\n{"jsonrpc":"2.0","id":1,"method":"hunter2"}\n')
    served.run("write", "--incr", "A")
    store(served).write_text("hunter2")
    served.run("write", "B=hunter2")
    served.ok("daemon", "stop")
    logged = "".join(path.read_text() for path in (served.root / ".waypost").glob("*.log"))
    assert "request.failed" in logged and "daemon.stopped" in logged
    assert "hunter2" not in logged
