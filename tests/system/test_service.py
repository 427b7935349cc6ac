"""service install, uninstall and status, and daemon list, with stand-ins for the managers' commands."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support.harness import Project, has_daemon, until
from support.managers import StandIns


@pytest.fixture(autouse=True)
def stand_ins(isolated, tmp_path, monkeypatch):
    stand_ins = StandIns(tmp_path / "managers")
    monkeypatch.setenv("PATH", f"{stand_ins.folder}{os.pathsep}{os.environ['PATH']}")
    yield stand_ins
    stand_ins.stop()


@pytest.fixture(params=["systemd", "launchd"])
def manager(request):
    return request.param


@pytest.fixture
def project(tmp_path):
    root = tmp_path.resolve() / '100% "R&D" isn\'t $x'
    (root / ".git").mkdir(parents=True)
    return Project(root)


@pytest.fixture
def managed(project, manager):
    project.ok("service", "install", "--manager", manager)
    return project


def service_files():
    return [
        path for path in Path.home().rglob("waypost-*") if path.suffix in (".service", ".socket", ".plist")
    ]


def test_install_takes_over_from_a_running_daemon(served, manager):
    served.ok("start", "plan", "A=1")
    served.ok("service", "install", "--manager", manager)
    assert served.json("daemon", "status")["manager"] == manager
    assert served.json("service", "status")["status"] == "running"
    assert served.ok("read", "A") == "1"


def test_no_write_is_lost_or_doubled_while_a_service_comes_and_goes(served, manager):
    served.ok("start", "count")
    loop = "n=0; until [ -e done ]; do waypost write --incr N >/dev/null || exit; n=$((n + 1)); done; echo $n"
    with served.popen(["bash", "-c", loop]) as writer:
        try:
            served.ok("service", "install", "--manager", manager)
            served.ok("service", "uninstall")
        finally:
            (served.root / "done").touch()
        count, _ = writer.communicate()
    assert served.ok("read", "N") == count.strip()


def test_installing_again_restarts_the_service(managed, manager):
    before = managed.json("service", "status")["pid"]
    assert managed.json("service", "install")["changes"] == []
    after = managed.json("daemon", "status")
    assert after["manager"] == manager and after["pid"] != before


def test_after_daemon_stop_the_service_stays_idle_while_it_is_looked_at(managed):
    managed.ok("daemon", "stop")
    assert managed.error("daemon", "status")["kind"] == "not_running"
    assert [each["status"] for each in managed.json("daemon", "list")] == ["stopped"]
    assert managed.json("service", "status")["status"] == "idle"


@pytest.mark.parametrize("command", [("start", "plan"), ("daemon", "start")], ids=["any", "start"])
def test_after_daemon_stop_the_next_daemon_is_the_managers(managed, manager, command):
    managed.ok("daemon", "stop")
    managed.ok(*command)
    until(lambda: has_daemon(managed.root))
    assert managed.json("daemon", "status")["manager"] == manager


def test_after_uninstall_commands_start_the_daemon_again(managed):
    managed.ok("start", "plan", "A=1")
    managed.ok("service", "uninstall")
    assert service_files() == []
    assert managed.error("service", "status")["kind"] == "not_installed"
    until(lambda: not has_daemon(managed.root))
    assert managed.json("daemon", "start")["manager"] is None
    assert managed.ok("read", "A") == "1"


def test_uninstall_without_a_service_changes_nothing(project):
    assert project.json("service", "uninstall")["changes"] == []


def test_the_service_of_a_deleted_project_is_listed_and_can_be_removed(managed, tmp_path):
    shutil.rmtree(managed.root)
    elsewhere = Project(tmp_path)
    (listed,) = elsewhere.json("daemon", "list")
    assert (listed["status"], listed["root"]) == ("project_gone", str(managed.root))
    elsewhere.ok("service", "uninstall", managed.root)
    assert service_files() == []


def test_a_store_removed_under_a_service_can_be_recovered(managed, manager):
    managed.ok("start", "plan", "A=1")
    managed.ok("daemon", "stop")
    shutil.rmtree(managed.root / ".waypost")
    assert managed.error("read", "A")["exitCode"] == 2
    managed.ok("recover")
    assert managed.ok("read", "A") == "1"
    assert managed.json("daemon", "start")["manager"] == manager


def test_without_a_manager_install_leaves_the_daemon_running(served, manager, stand_ins):
    pid = served.json("daemon", "status")["pid"]
    stand_ins.refuse("show", "print")
    assert served.error("service", "install", "--manager", manager)["kind"] == "manager_failed"
    assert served.json("daemon", "status")["pid"] == pid
    assert service_files() == []


def test_an_install_that_the_manager_refuses_is_taken_back(project, manager, stand_ins):
    stand_ins.refuse("enable", "bootstrap")
    assert "refused by the manager" in project.error("service", "install", "--manager", manager)["error"]
    assert service_files() == []


def test_a_service_that_is_not_loaded_is_broken_and_commands_go_on(project, manager, tmp_path):
    folder = {"systemd": ".config/systemd/user", "launchd": "Library/LaunchAgents"}[manager]
    project.ok("service", "install", "--manager", manager, "--output", Path.home() / folder)
    done = project.run("service", "status")
    assert done.returncode == 3 and "waypost service install" in done.stderr
    assert project.json("daemon", "start")["manager"] is None


def test_daemon_list_shows_the_daemons_of_every_project(served, tmp_path):
    (other := tmp_path.resolve() / "other").mkdir()
    pid = Project(other).start_daemon()
    lines = [line.split("\t") for line in served.ok("daemon", "list").splitlines()]
    assert [line[4] for line in lines] == [str(served.root), str(other)]
    assert lines[1][:2] == ["running", str(pid)]


def test_daemon_list_leaves_out_a_daemon_that_was_killed(served):
    served.kill_daemon()
    assert served.json("daemon", "list") == []


def test_daemon_list_does_not_hang_on_a_paused_daemon(project):
    os.kill(project.start_daemon(), signal.SIGSTOP)
    assert [each["status"] for each in project.json("daemon", "list")] == ["not_answering"]


def test_installing_under_the_other_manager_removes_the_first_ones_files(managed, manager):
    (other,) = {"systemd", "launchd"} - {manager}
    managed.ok("service", "install", "--manager", other)
    status = managed.json("service", "status")
    assert (status["manager"], status["status"]) == (other, "running")
    assert sorted(map(str, service_files())) == sorted(status["files"])
