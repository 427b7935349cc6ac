"""The units and the property list that `service install --output` writes."""

import os
import plistlib
import re
import shutil
import subprocess
import sys

import pytest

from support.harness import Project
from support.managers import directives, words
from waypost.client.transport.managers.systemd import command_line
from waypost.protocol.address import service_socket_path

NAMES = ["plain", "50% & \"more\" 'so' <é> $HOME %h @NAME@ ;\\", "x" * 250]
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


@pytest.fixture(params=NAMES, ids=["plain", "odd", "long"])
def named(request, tmp_path):
    root = tmp_path.resolve() / request.param
    root.mkdir()
    return Project(root)


def written(project, manager, folder):
    project.ok("service", "install", "--manager", manager, "--output", folder)
    return {path.suffix: path for path in folder.iterdir()}


def analyze(tmp_path, *args, **env):
    env |= {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "PATH": os.environ["PATH"]}
    done = subprocess.run(["systemd-analyze", "--user", *args], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@needs_systemd
def test_systemd_has_no_complaint_about_the_units(named, tmp_path):
    units = written(named, "systemd", tmp_path / "out")
    assert "waypost" not in analyze(tmp_path, "verify", *units.values()).stderr


@needs_systemd
def test_systemd_reads_the_project_path_back_as_it_is(named, tmp_path):
    service = written(named, "systemd", tmp_path / "out")[".service"]
    dump = analyze(tmp_path, "verify", service, SYSTEMD_LOG_LEVEL="debug").stdout
    line = re.search(r"Command Line: (.*waypost\.daemon.*)", dump)[1]  # Quoted for a shell.
    argv = named.shell(f"printf '%s\\n' {line}").stdout.splitlines()
    assert argv[-1].replace("$$", "$") == str(named.root)


@needs_systemd
def test_an_interpreter_under_a_path_with_quotes_can_be_started(project, tmp_path):
    program = tmp_path / "it's $here"
    program.symlink_to(shutil.which("echo"))
    line = command_line([str(program), "ran"])
    (tmp_path / "odd.service").write_text(f"[Service]\nExecStart={line}\n")
    analyze(tmp_path, "verify", tmp_path / "odd.service")
    assert project.execute(words(line)).stdout == "ran\n"


def test_the_socket_unit_listens_privately_where_clients_look(named, tmp_path):
    unit = directives(written(named, "systemd", tmp_path / "out")[".socket"])
    assert unit["ListenStream"] == service_socket_path(str(named.root))
    assert (unit["SocketMode"], unit["DirectoryMode"]) == ("0600", "0700")


def test_the_property_list_keeps_this_projects_daemon_alive(named, tmp_path):
    path = written(named, "launchd", tmp_path / "out")[".plist"]
    job = plistlib.loads(path.read_bytes())
    assert job["Label"] == path.stem
    assert job["ProgramArguments"][-2:] == [str(named.root), "--launchd"]
    assert os.path.samefile(job["ProgramArguments"][0], sys.executable)
    assert job["KeepAlive"] == {"SuccessfulExit": False}
    assert job["EnvironmentVariables"] == {"WAYPOST_SOCKET_DIR": os.environ["WAYPOST_SOCKET_DIR"]}


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_output_touches_neither_the_project_nor_the_home_folder(project, tmp_path, manager):
    written(project, manager, tmp_path / "out")
    assert os.listdir(project.root) == [".git"]
    assert os.listdir(tmp_path / "home") == []


def test_projects_of_the_same_name_have_services_of_their_own(tmp_path):
    for parent in ("a", "b"):
        (tmp_path / parent / "app").mkdir(parents=True)
        written(Project(tmp_path / parent / "app"), "launchd", tmp_path / "out")
    assert len(os.listdir(tmp_path / "out")) == 2


@pytest.mark.parametrize("manager", ["systemd", "launchd"])
def test_a_path_with_a_line_break_is_refused(tmp_path, manager):
    (root := tmp_path / "a\nExecStart=b").mkdir()
    report = Project(root).error("service", "install", "--manager", manager, "--output", tmp_path / "out")
    assert report["kind"] == "usage"
    assert not (tmp_path / "out").exists()


def test_a_unit_that_cannot_be_read_hides_no_other_service(project, tmp_path):
    folder = tmp_path / "home/.config/systemd/user"
    written(project, "systemd", folder)
    (folder / "waypost-a-dangling-link.service").symlink_to("absent")
    assert [each["root"] for each in project.json("daemon", "list")] == [str(project.root)]
