"""An error means that nothing changed, and a file that cannot be replaced blocks nothing else."""

import errno
import json
import os
import sqlite3
import subprocess
from contextlib import contextmanager

import pytest

from support.claude_libraries import Commands, install
from support.damage import contents
from support.disks import on_own_disk
from waypost.daemon.store.journal import Journal
from waypost.daemon.store.live import Store
from waypost.dropins.claude_lib.view import View
from waypost.protocol.errors import InternalError, Unavailable
from waypost.protocol.messages.shipyard import Update, WriteState

SECOND = WriteState(format="json", update=Update(phase="2", position="second"), idempotency_key="second")


@contextmanager
def immutable(path):
    try:
        if subprocess.run(["env", "chattr", "+i", path], capture_output=True).returncode:
            pytest.skip("needs leave to make a file immutable")
        yield
    finally:
        subprocess.run(["env", "chattr", "-i", path], capture_output=True)


def test_a_write_to_an_immutable_file_is_withdrawn_and_blocks_nothing(either):
    config = either.root / ".planning/config.json"
    config.parent.mkdir()
    config.write_text('{"a": 1}')
    (either.root / ".shipyard").mkdir()
    with immutable(config):
        refused = either.run("gsd", "config-set", "a", "2")
        assert refused.returncode != 0
        assert f"cannot change {config}" in refused.stderr
        assert either.ok("gsd", "config-get", "a") == "1"
        either.ok("shipyard", "state-write", "--phase", "1")
        assert either.ok("recover") == "nothing is damaged"
    assert either.ok("gsd", "config-get", "a") == "1"
    assert contents(config.parent) == {"config.json": b'{"a": 1}'}


def test_a_write_to_a_bind_mounted_file_is_withdrawn_and_names_the_cure(project, tmp_path):
    script = """
        mkdir .planning; echo '{"a": 1}' | tee outside >.planning/config.json
        mount --bind outside .planning/config.json
        waypost gsd config-set a 2 2>"$HOME/errors" || echo refused
        waypost gsd config-get a; echo; umount .planning/config.json; waypost gsd config-get a; echo
        cat outside; ls -A .planning"""
    lines = list(filter(None, on_own_disk(project, script, "1")))
    assert lines == ["refused", "1", "1", '{"a": 1}', "config.json"]
    assert "mount its folder" in (tmp_path / "home/errors").read_text()


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize("name", ["STATE.json", "STATE.json.bak", "STATE.json.sha256", "HISTORY.md"])
def test_one_failed_rename_withdraws_the_others_and_the_reply(client, yard, monkeypatch, name, hard_links):
    before, replace = contents(yard), os.replace

    def refuse(*args, **options):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as patch:
        patch.setattr(
            os, "replace", lambda old, new: (refuse if new == str(yard / name) else replace)(old, new)
        )
        if not hard_links:
            patch.setattr(os, "link", refuse)
        with pytest.raises(Unavailable, match=name):
            client.call(SECOND)
    assert contents(yard) == before
    client.call(SECOND)
    assert json.loads((yard / "STATE.json").read_bytes())["phase"] == 2
    assert (yard / "HISTORY.md").read_text().count("second") == 1


def test_a_failed_commit_puts_the_files_back(client, yard, monkeypatch):
    def disk_is_full(self, **details):
        error = sqlite3.OperationalError("database or disk is full")
        error.sqlite_errorcode = sqlite3.SQLITE_FULL
        raise error

    before = contents(yard)
    monkeypatch.setattr(Store, "commit", disk_is_full)
    with pytest.raises(Unavailable):
        client.call(SECOND)
    assert contents(yard) == before


def test_a_write_that_cannot_reach_the_state_file_is_refused_whole(direct):
    commands = Commands(direct)
    commands.ok("init_workflow_state plan_1; waypost write A=1")
    with immutable(commands.state_file()):
        assert direct.error("write", "A=2")["exitCode"] == 3
        assert direct.ok("read", "A") == "1"
    assert commands.ok(f"source {commands.state_file()}; echo $A") == "1"


def test_a_setup_that_fails_half_way_puts_its_files_back(project):
    install(project)
    before = contents(project.root / ".claude")
    last = project.json("setup", "claude-lib", "--dry-run")["changes"]
    with immutable([each["path"] for each in last if each["action"] == "update"][-1]):
        assert project.error("setup", "claude-lib")["exitCode"] == 3
    assert contents(project.root / ".claude") == before


@pytest.mark.parametrize("place", ["apply", "last_seq"], ids=["in a handler", "on opening"])
@pytest.mark.parametrize(
    "mistake",
    ["SELEC 1", "SELECT nothing FROM entries", "SELECT ?", "INSERT INTO origin VALUES (NULL, NULL)"],
)
def test_a_mistake_in_our_own_sql_is_not_taken_for_damage(direct, monkeypatch, place, mistake):
    with direct.client() as client:
        client.start(kind="plan", vars={"A": "1"})
    with direct.client() as client:
        with monkeypatch.context() as patch:
            patch.setattr(Journal, place, lambda journal, *_: journal._db.execute(mistake))
            with pytest.raises(InternalError):
                client.write(set={"A": "2"})
        assert (client.read().vars, client.recover().findings) == ({"A": "1"}, [])


def test_a_change_that_has_committed_is_not_denied_and_its_state_file_catches_up(direct, client, monkeypatch):
    def disk_has_just_filled(view):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    commands = Commands(direct)
    commands.ok("init_workflow_state plan_1")
    with monkeypatch.context() as patch:
        patch.setattr(View, "__call__", disk_has_just_filled)
        assert client.write(workflow="plan_1", incr={"N": 1}).counts == {"N": 1}
    assert client.read(workflow="plan_1", keys=["N"]).vars == {"N": 1}
    assert commands.ok(f"source {commands.state_file()}; echo $N") == "1"


def test_an_error_that_cannot_be_logged_is_not_recorded_either(direct):
    commands, line = Commands(direct), "log_command_error /plan plan_1 '' state_error boom here"
    commands.ok(f"init_workflow_state plan_1; {line}")
    (log,) = (direct.root / ".claude").rglob("*errors.jsonl")
    before = direct.json("history")
    with immutable(log):
        assert commands.run(line).returncode != 0
    assert direct.json("history") == before
