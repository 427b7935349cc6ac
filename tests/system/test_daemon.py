"""Starting, stopping, crashing and upgrading the daemon."""

import json
import os
import signal
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support.harness import BIN, DEADLINE_S, has_daemon, other_version, until
from waypost.protocol import VERSION


def started_pids(project):
    return [event["pid"] for event in project.json("daemon", "logs") if event["event"] == "daemon.started"]


def test_32_cold_starts_leave_one_daemon(project):
    results = project.together("waypost start plan", [{"WAYPOST_SESSION": str(n)} for n in range(32)])
    assert [status for status, _, _ in results] == [0] * 32
    assert len({output for _, output, _ in results}) == len(project.json("list")["workflows"]) == 32
    assert started_pids(project) == [project.json("daemon", "status")["pid"]]


def test_a_cold_start_keeps_none_of_the_callers_pipes(project):
    done = project.shell('id=$(waypost start plan 2>&1 7>&1); echo "$id"')
    assert done.stdout.startswith("plan-")
    assert project.json("daemon", "status")["version"] == VERSION


def test_half_through_the_daemon_and_half_direct_count_exactly(served):
    served.ok("start", "count")
    script = "for _ in 1 2 3 4 5; do waypost write --incr N || exit; done"
    results = served.together(script, [{"WAYPOST_DIRECT": str(n % 2)} for n in range(16)])
    assert sorted(int(count) for _, output, _ in results for count in output.split()) == list(range(1, 81))
    assert served.ok("read", "N") == "80"


def test_after_kill_9_in_mid_traffic_every_acknowledged_write_is_there_once(served):
    served.ok("start", "count")
    acknowledged, done = [], threading.Event()

    def write(name):
        with served.client() as client:
            for number in range(10**6):
                if done.is_set():
                    return
                client.write(append={"L": [f"{name}.{number}"]})
                acknowledged.append(f"{name}.{number}")

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, name) for name in "abcd"]
        try:
            for _ in range(3):
                until(lambda: served.run("daemon", "status").returncode == 0)
                until(lambda: served.json("daemon", "status")["requests"] > 40)
                served.kill_daemon()
        finally:
            done.set()
    assert [writer.result() for writer in writers] == [None] * 4
    assert sorted(served.json("read", "L")) == sorted(acknowledged)


def test_a_request_sent_again_after_a_crash_applies_once(served):
    plan = served.ok("start", "plan")
    request = {"workflow": plan, "incr": {"N": 1}, "idempotency_key": "once"}
    first = served.rpc("state.write", **request)
    served.kill_daemon()
    served.start_daemon()
    assert served.rpc("state.write", **request) == first
    assert (
        "different request" in served.rpc("state.write", **request | {"incr": {"N": 2}})["error"]["message"]
    )
    assert served.ok("read", "N") == "1"


def test_stop_returns_once_the_daemon_has_gone(served):
    served.ok("daemon", "stop")
    assert not has_daemon(served.root)
    assert not os.path.exists(served.socket_path)
    assert served.error("daemon", "status")["exitCode"] == 3


def test_a_paused_daemon_gives_a_deadline_and_can_be_stopped(served):
    served.ok("start", "plan")
    os.kill(served.start_daemon(), signal.SIGSTOP)
    assert served.error("read", WAYPOST_TIMEOUT="0.3")["kind"] == "no_answer"
    served.ok("daemon", "stop", WAYPOST_TIMEOUT="0.3")
    assert served.json("read")["revision"] == 1


def test_it_exits_when_idle_and_comes_back_when_needed(project):
    (project.root / "waypost.toml").write_text("idle_exit_s = 0.1\n")
    with project.client() as client:
        client.start("plan", vars={"A": "1"})
        client.read()
        until(lambda: not has_daemon(project.root))
        assert client.read().vars == {"A": "1"}


def test_run_stays_in_the_foreground_and_a_second_is_refused(project):
    with project.popen([BIN / "waypost", "daemon", "run"]) as daemon:
        try:
            assert json.loads(daemon.stderr.readline())["pid"] == daemon.pid
            assert project.run("daemon", "run").returncode == 4
        finally:
            daemon.terminate()
        assert daemon.wait(DEADLINE_S) == 0


def test_a_newer_client_replaces_an_older_daemon_in_mid_traffic(project, tmp_path):
    old = other_version(tmp_path, "0.0.9")
    project.ok("start", "count", PYTHONPATH=old)
    assert project.json("daemon", "status")["version"] == "0.0.9"
    script = "for _ in 1 2 3 4; do waypost write --incr N || exit; done"
    results = project.together(script, [{"PYTHONPATH": old}] * 3 + [{}] * 3)
    assert sorted(int(count) for _, output, _ in results for count in output.split()) == list(range(1, 25))
    assert project.json("daemon", "start")["version"] == VERSION


@pytest.mark.parametrize("newer", ["99.0.0", "{}.{}.99rc1".format(*VERSION.split("."))])
def test_an_older_client_never_downgrades_the_daemon(project, tmp_path, newer):
    pid = project.start_daemon(PYTHONPATH=other_version(tmp_path, newer))
    project.ok("start", "plan", "A=1")
    assert project.ok("read", "A") == "1"
    assert project.json("daemon", "start")["pid"] == pid


def test_the_first_call_after_a_reinstall_gets_the_new_code(project, tmp_path):
    installed = other_version(tmp_path, VERSION)
    caller = project.as_caller(PYTHONPATH=installed)
    pid = caller.start_daemon()
    Path(installed, "waypost/protocol/__init__.py").touch()
    caller.ok("start", "plan")
    assert caller.start_daemon() != pid


def test_a_daemon_leaves_when_one_of_its_files_is_edited(project, tmp_path):
    installed = other_version(tmp_path, VERSION)
    project.start_daemon(PYTHONPATH=installed)
    Path(installed, "waypost/protocol/formats/text.py").touch()
    until(lambda: not os.path.exists(project.socket_path))


def test_a_newer_store_is_refused_untouched(direct):
    direct.ok("start", "plan")
    store = direct.root / ".waypost/state.db"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 99")
    before = store.read_bytes()
    for command in (["write", "A=1"], ["recover"]):
        assert direct.error(*command)["kind"] == "newer_format"
    assert store.read_bytes() == before


def imported_by(project, *argv, **env):
    done = project.execute([sys.executable, "-X", "importtime", *argv], **env)
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_the_launcher_imports_next_to_nothing(served):
    served.ok("start", "plan")
    extra = imported_by(served, BIN / "waypost", "write", "A=1") - imported_by(served, "-c", "pass")
    ours = {
        "waypost",
        "waypost.client",
        "waypost.client.launcher",
        "waypost.client.thin",
        "waypost.protocol",
        "waypost.protocol.address",
    }
    assert ours <= extra <= ours | {"_json", "_socket"}


@pytest.mark.parametrize(
    "wrapper", ["lock run git", "run nightly", "retry", "check tests", "step a --input a"]
)
def test_a_warm_wrapper_loads_no_slow_module(served, wrapper):
    served.ok("start", "plan")
    served.shell("rm -r .git; git init -q; touch a")
    loaded = imported_by(served, BIN / "waypost", *wrapper.split(), "--", "true")
    loaded -= imported_by(served, "-c", "pass")
    assert "waypost.client.child" in loaded
    assert not loaded & {"msgspec", "typing", "collections", "contextlib", "enum", "re", "ctypes", "hashlib"}


def test_the_daemon_itself_skips_a_small_step(served):
    (served.root / "a").touch()
    line = [BIN / "waypost", "step", "a", "--input", "a", "--", "true"]
    assert "waypost.client.wrapper" in imported_by(served, *line)
    assert not imported_by(served, *line) & {"waypost.client.wrapper", "msgspec"}


def test_a_warm_wrapper_records_its_end_after_the_daemon_has_gone(served):
    stop = ["--", str(BIN / "waypost"), "daemon", "stop"]
    served.ok("run", "nightly", "--id", "nightly", *stop)
    assert served.json("status", "-w", "nightly")["status"] == "completed"


def test_direct_mode_loads_no_event_loop_and_starts_nothing(direct):
    direct.ok("start", "plan")
    loaded = imported_by(direct, BIN / "waypost", "write", "A=1")
    assert "sqlite3" in loaded or "_sqlite3" in loaded
    assert not loaded & {"anyio", "asyncio", "structlog", "rich", "subprocess", "inspect"}
    assert not has_daemon(direct.root)


@pytest.mark.parametrize("command", ["next", "status", "prime"])
def test_direct_mode_loads_no_feature_that_the_workflow_does_not_use(direct, command):
    direct.ok("start", "plan", "--scope", "full-implementation")
    unused = ("checkpoint", "error", "limit", "note", "phase", "proof", "question")
    loaded = imported_by(direct, BIN / "waypost", command)
    assert "waypost.daemon.features.advice.adviser" in loaded
    assert not loaded & {f"waypost.daemon.features.{name}" for name in unused}


def test_it_gets_a_session_of_its_own_where_python_cannot_spawn_into_one(project, monkeypatch):
    posix_spawn = os.posix_spawn

    def as_conda_builds_it(*args, setsid=False, **options):
        if setsid:
            raise NotImplementedError
        return posix_spawn(*args, **options)

    monkeypatch.setattr(os, "posix_spawn", as_conda_builds_it)
    with project.client() as client:
        client.start("plan")
    pid = project.json("daemon", "status")["pid"]
    assert os.getsid(pid) == pid


def test_a_daemon_whose_lock_file_is_removed_makes_way(project):
    pid = project.start_daemon()
    (project.root / ".waypost/daemon.lock").unlink()
    until(lambda: not os.path.exists(project.socket_path))
    assert project.start_daemon() != pid
