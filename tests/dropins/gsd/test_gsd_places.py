import hashlib
import json
import os
import sys

import pytest

from support.harness import BIN
from support.repositories import add_worktree


def plant(folder, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"name": folder.name, **settings}))
    return folder


def name(project, *words, **options):
    return json.loads(project.ok("gsd", *words, "config-get", "name", "--default", "none", **options))


def point(temporary, planning, session, workstream):
    pointers = temporary / "gsd-workstream-sessions" / hashlib.sha1(bytes(planning)).hexdigest()[:16]
    pointers.mkdir(parents=True)
    (pointers / session).write_text(f"{workstream}\n")


@pytest.fixture
def planning(project):
    planning = plant(project.root / ".planning")
    for workstream in ("api", "web"):
        plant(planning / "workstreams" / workstream)
    return planning


def test_a_subfolder_of_the_repository_finds_its_config(served, planning):
    (served.root / "src/deep").mkdir(parents=True)
    assert name(served, cwd=served.root / "src/deep") == ".planning"


@pytest.mark.parametrize("option", ["--cwd", "--project-dir", "-C"])
def test_another_project_can_be_named(served, planning, tmp_path, option):
    plant(tmp_path / "other/.planning", name="other")
    assert name(served, option, str(tmp_path / "other")) == "other"


@pytest.mark.parametrize(("listed", "found"), [(["child"], ".planning"), ([], "none")])
def test_outside_git_a_parent_counts_only_if_it_lists_the_child(direct, tmp_path, listed, found):
    plant(tmp_path / "parent/.planning", planning={"sub_repos": listed})
    (tmp_path / "parent/child").mkdir()
    assert name(direct, cwd=tmp_path / "parent/child") == found


def test_the_home_folder_is_never_climbed_to(direct, tmp_path):
    plant(tmp_path / "home/.planning")
    (tmp_path / "home/repo/.git").mkdir(parents=True)
    assert name(direct, cwd=tmp_path / "home/repo") == "none"


def test_a_linked_worktree_uses_the_main_ones_config(direct, planning):
    assert name(add_worktree(direct, "../linked")) == ".planning"


def test_a_nested_planning_folder_does_not_split_the_project(served):
    package = plant(served.root / "packages/web/.planning").parent
    workflow = served.ok("start", "plan", "A=1", cwd=package)
    served.ok("gsd", "config-set", "a", "1", cwd=package)
    assert served.json("read", cwd=package)["workflow"] == workflow


def test_the_option_beats_the_variable_which_beats_the_pointer(served, planning):
    (planning / "active-workstream").write_text("api\r\n")
    assert name(served, "query") == "api"
    assert name(served, "query", GSD_WORKSTREAM="web") == "web"
    assert name(served, "query", "--ws", "api", GSD_WORKSTREAM="web") == "api"


def test_gsd_tools_follows_its_own_sessions_pointer(served, planning, tmp_path):
    point(tmp_path, planning, "gsd-session-key-a_b", "web")
    (planning / "active-workstream").write_text("api\n")
    assert name(served, GSD_SESSION_KEY="a/b", TMPDIR=str(tmp_path)) == "web"
    assert name(served, GSD_SESSION_KEY="other", TMPDIR=str(tmp_path)) == "api"
    assert name(served, GSD_SESSION_KEY="other", GSD_BEFORE_CORE="1", TMPDIR=str(tmp_path)) == ".planning"


def test_a_conversations_pointer_is_followed_without_the_full_client(served, planning, tmp_path):
    point(tmp_path, planning, "claude-code-session-id-c", "web")
    point(tmp_path, tmp_path / "another/.planning", "claude-code-session-id-c", "api")
    argv = [sys.executable, "-X", "importtime", BIN / "waypost", "gsd", "config-get", "name", "--raw"]
    done = served.execute(argv, CLAUDE_CODE_SESSION_ID="c", TMPDIR=str(tmp_path))
    assert (done.stdout, "msgspec" in done.stderr) == ("web", False)


def test_the_shell_library_follows_the_sessions_pointer_too(served, planning, tmp_path):
    point(tmp_path, planning, "tmux-pane-3", "web")
    script = f"source {BIN}/waypost.sh; waypost gsd config-get name --raw"
    assert served.shell(script, TMUX_PANE="%3", TMPDIR=str(tmp_path)).stdout == "web"


def test_the_shell_library_writes_to_a_named_workstream_without_starting_the_command(served, planning):
    script = (
        f"source {BIN}/waypost.sh; _waypost_run() {{ return 9; }}; waypost gsd config-set name x --ws api"
    )
    assert served.shell(script).returncode == 0
    assert name(served, GSD_WORKSTREAM="api") == "x"


def test_a_workstream_inherits_a_missing_key_as_in_gsd_core(served, planning):
    plant(planning, shared=1)
    assert served.ok("gsd", "config-get", "shared", "--ws", "api") == "1"
    assert served.run("gsd", "config-get", "shared", "--ws", "api", GSD_BEFORE_CORE="1").returncode == 1


def test_gsd_project_adds_a_level(served, planning):
    plant(planning / "shop")
    assert name(served, GSD_PROJECT="shop") == "shop"


@pytest.mark.parametrize("variable", ["GSD_WORKSTREAM", "GSD_PROJECT"])
def test_a_name_cannot_be_a_path(served, planning, variable):
    done = served.run("gsd", "query", "config-set", "a", "1", **{variable: "../x"})
    assert (done.returncode, "nvalid" in done.stderr) == (1, True)


def test_only_gsd_tools_makes_a_missing_planning_folder(served):
    assert served.run("gsd", "query", "config-set", "a", "1").returncode == 1
    assert not (served.root / ".planning").exists()
    served.ok("gsd", "config-set", "a", "1")
    assert (served.root / ".planning/config.json").read_text() == '{\n  "a": 1\n}\n'


def test_a_link_to_another_planning_folder_is_followed(direct, tmp_path):
    shared = plant(tmp_path / "main/.planning")
    (direct.root / ".planning").symlink_to(shared)
    direct.ok("gsd", "config-set", "a", "1")
    assert json.loads((shared / "config.json").read_text())["a"] == 1


def test_a_link_to_another_programs_folder_is_refused(direct, tmp_path):
    other = plant(tmp_path / "other")
    (direct.root / ".planning").symlink_to(other)
    assert "leads outside the project" in direct.run("gsd", "config-set", "a", "1").stderr
    assert json.loads((other / "config.json").read_text()) == {"name": "other"}


@pytest.mark.parametrize(
    ("installs", "found"),
    [
        (["{root}/.claude/get-shit-done"], ".planning"),
        (["{home}/.codex/get-shit-done"], ".planning"),
        (["{root}/.claude/gsd-core", "{home}/.claude/get-shit-done"], "api"),
    ],
)
def test_a_session_without_a_pointer_follows_the_installed_release(
    served, planning, tmp_path, installs, found
):
    for install in installs:
        os.makedirs(install.format(root=served.root, home=tmp_path / "home") + "/bin")
    (planning / "active-workstream").write_text("api\n")
    assert name(served, cwd=planning, TMUX_PANE="%3", TMPDIR=str(tmp_path)) == found
