"""A project is a repository: its worktrees share a store, and keep their own files."""

import json
import shutil
import sys

import pytest

from support.claude_libraries import Commands
from support.harness import BIN, CHECKOUT, Project
from support.repositories import add_worktree, commit_once, git
from support.sandbox import READ_ONLY, UNSHARE, WITHOUT_SOCKETS, needs_mounts
from waypost.client import WaypostError
from waypost.protocol.address import find_root
from waypost.protocol.messages.checkpoint import SaveCheckpoint
from waypost.protocol.messages.lock import Acquire
from waypost.protocol.messages.workflow import Start
from waypost.protocol.system.checkouts import belongs


@pytest.fixture
def side(direct):
    return add_worktree(direct, "../side")


def test_worktrees_share_locks_and_claims_and_work_outlives_them(either):
    side = add_worktree(either, "../side")
    side.ok("start", "build", "--id", "w", "A=1")
    side.ok("lock", "acquire", "merge", "--ttl", "1h", WAYPOST_SESSION="ann")
    assert either.error("lock", "acquire", "merge", "--ttl", "1h")["kind"] == "lock_held"
    either.ok("phase", "add", "one", "-w", "w")
    side.ok("phase", "claim")
    assert either.error("phase", "claim", "-w", "w")["kind"] == "nothing_to_claim"
    assert either.ok("list").endswith("\t../side\tside")
    assert either.ok("phase", "list", "-w", "w").endswith("\t../side\tside")
    assert 'the worktree "../side", on the branch "side"' in either.ok("prime")
    git(either, "worktree", "remove", side.root)  # Git refuses while a worktree has stray files.
    assert either.ok("read", "A", "-w", "w") == "1"


def test_a_worktree_is_served_without_git_or_the_full_client(served):
    side = add_worktree(served, "trees/side")
    side.ok("start", "plan", "A=1")
    done = side.run("read", "A", PYTHONPROFILEIMPORTTIME="1", PATH=str(BIN))
    assert done.stdout == "1\n"
    assert (
        "waypost.client.launcher" in done.stderr and "waypost.client.commands.full_client" not in done.stderr
    )
    assert side.start_daemon() == served.start_daemon()


@pytest.mark.parametrize("layout", ["bare", "hidden bare", "separate", "submodule"])
def test_the_checkouts_of_any_layout_have_one_root(project, tmp_path, layout):
    commit_once(project)
    main = root = tmp_path / "clone"
    if layout == "bare":
        git(project, "clone", "-q", "--bare", ".", main)
    elif layout == "hidden bare":
        git(project, "clone", "-q", "--bare", ".", main / ".bare")
        (main / ".git").write_text("gitdir: ./.bare\n")
    elif layout == "separate":
        git(project, "clone", "-q", "--separate-git-dir", root := tmp_path / "apart", ".", main)
    else:
        commit_once(outer := Project(tmp_path / "outer"))
        git(outer, "submodule", "add", "-q", project.root, "lib")
        main = root = outer.root / "lib"
    git(Project(main), "worktree", "add", "-q", tmp_path / "linked")
    for checkout in map(str, (main, tmp_path / "linked")):
        assert (find_root(checkout), belongs(str(root), checkout)) == (str(root), True)


def test_files_stay_with_their_checkout(direct, side):
    for checkout, word in ((direct, "main"), (side, "side")):
        for folder in (".planning", ".shipyard"):
            (checkout.root / folder).mkdir()
        checkout.ok("gsd", "config-set", "project_code", word)
        checkout.ok("shipyard", "state-write", "--phase", "1", "--status", "planning", "--position", word)
    config = side.root / ".planning/config.json"
    config.write_text("{broken")
    assert side.run("recover").returncode == 0
    for checkout, word in ((direct, "main"), (side, "side")):
        assert json.loads((checkout.root / ".planning/config.json").read_text()) == {"project_code": word}
        assert word in (checkout.root / ".shipyard/STATE.md").read_text()
    assert [each.read_text() for each in (direct.root / ".waypost/damaged").iterdir()] == ["{broken"]
    assert not (side.root / ".waypost").exists()


def test_a_state_file_lies_in_its_checkout_and_its_lines_are_seen_from_any(direct, side):
    Commands(side).ok('STATE_FILE=$(init_workflow_state plan_1); echo "export A=1" >> "$STATE_FILE"')
    assert direct.ok("read", "A", "-w", "plan_1") == "1"
    direct.ok("write", "B=2", "-w", "plan_1")
    assert side.shell('source .claude/tmp/workflow_plan_1.sh; echo "$B"').stdout == "2\n"
    assert not (direct.root / ".claude").exists()


def test_a_plan_is_the_file_of_the_checkout_that_named_it(direct, side):
    for checkout in (direct, side):
        (checkout.root / "plan.md").write_text("steps")
    with side.client(owner="ann") as client:
        client.start(kind="build", id="w")
        client.call(SaveCheckpoint(plan="plan.md"))
    (direct.root / "plan.md").write_text("other steps")
    direct.ok("resume", "--check", "-w", "w", WAYPOST_SESSION="ann")
    (side.root / "plan.md").write_text("more steps")
    assert direct.run("resume", "--check", "-w", "w", WAYPOST_SESSION="ann").returncode == 5


def test_settings_come_from_the_callers_checkout_or_else_the_main_one(direct, side):
    side.ok("start", "plan")
    (direct.root / "waypost.toml").write_text("stale_after_hours = 1e-9")
    assert "\tstale\t" in side.ok("list")
    (side.root / "waypost.toml").write_text("stale_after_hours = 5")
    assert ("\tstale\t" in side.ok("list"), "\tstale\t" in direct.ok("list")) == (False, True)


def test_a_folder_that_is_not_on_record_as_a_worktree_is_refused(client, side, tmp_path):
    stranger = add_worktree(Project(tmp_path / "stranger"), "../theirs")
    copy = shutil.copytree(side.root, tmp_path / "copy")
    for checkout in (tmp_path, stranger.root, copy, side.root / "..", "../side", "", "\0"):
        with pytest.raises(WaypostError, match="not on record as a worktree"):
            client.call(Start(kind="plan", checkout=str(checkout)))
    assert client.list(all=True).workflows == []


def test_a_worktree_that_was_moved_by_hand_works_after_the_suggested_repair(side, tmp_path):
    moved = Project(side.root.rename(tmp_path / "moved"), **side.env)
    hint = moved.error("start", "plan")["recovery"]
    assert moved.shell(hint.partition(": ")[2].partition(";")[0]).returncode == 0
    moved.ok("start", "plan")


def test_a_moved_worktree_keeps_its_workflows_and_its_old_path_gets_none(direct, side, tmp_path):
    side.ok("start", "plan", "A=1")
    git(direct, "worktree", "move", side.root, tmp_path / "moved")
    git(direct, "worktree", "add", "-q", "--detach", side.root)
    moved = Project(tmp_path / "moved", **side.env)
    assert side.error("read")["kind"] == "no_workflow"
    side.ok("start", "plan", "A=2")
    assert (moved.ok("read", "A"), side.ok("read", "A")) == ("1", "2")
    moved.ok("start", "plan")
    assert moved.error("write", "A=late")["kind"] == "ambiguous_workflow"


def test_a_new_worktree_at_a_removed_ones_path_gets_none_of_its_workflows(direct, side):
    for name in ("first", "second", "third"):
        assert side.error("write", "A=stray")["kind"] == "no_workflow"
        side.ok("start", "plan", "--id", name, f"A={name}")
        assert side.ok("read", "A") == name
        git(direct, "worktree", "remove", side.root)
        git(direct, "worktree", "add", "-q", "--detach", side.root)
    side.ok("adopt", "first")
    assert side.ok("read", "A") == "first"


def with_a_store_of_its_own(project, *commands):
    """A worktree in which these commands ran as in a project by itself, as they did under 0.1.0."""
    side = add_worktree(project, "../side").as_caller(WAYPOST_SESSION="ann")
    link = (side.root / ".git").rename(side.root / "link")
    for command in commands:
        side.ok(*command.split(), WAYPOST_DIRECT="1")
    link.rename(side.root / ".git")
    return side


def test_the_loss_of_a_worktrees_own_store_is_noticed_and_recovered(either):
    side = with_a_store_of_its_own(either, "start plan A=side")
    either.ok("start", "plan", "--id", "main", "A=main", WAYPOST_SESSION="ann")
    assert f"waypost list -C {side.root}" in either.ok("prime")
    git(side, "clean", "-xfdq")
    assert side.error("read", "A")["kind"] == "vanished"
    assert side.ok("read", "A", "-w", "main") == "main"
    side.ok("recover", WAYPOST_SESSION="bob")
    assert side.ok("read", "A") == "side"


def test_the_store_of_a_removed_worktree_is_recovered_in_a_new_one_at_its_path(direct):
    side = with_a_store_of_its_own(direct, "start plan --id kept A=side")
    git(direct, "worktree", "remove", side.root)
    assert f"{side.root} (1 KiB, 1 unfinished workflow)" in direct.ok("doctor")
    git(direct, "worktree", "add", "-q", "--detach", side.root)
    assert "restored 1 workflow" in side.ok("recover")
    assert side.ok("read", "A") == "side"


def test_a_lock_from_a_worktrees_own_store_stays_in_force_until_it_is_released(direct):
    acquire = ("lock", "acquire", "merge", "--ttl", "1h")
    direct.ok(*acquire)
    direct.ok("lock", "release", "merge")
    side = with_a_store_of_its_own(direct, " ".join(acquire))
    assert direct.error(*acquire)["kind"] == "lock_held"
    assert direct.ok("lock", "list").startswith("merge\t1\tann\t")
    side.ok("lock", "release", "merge")
    assert (direct.ok("lock", "list"), direct.ok(*acquire)) == ("", "2")


def test_a_worktrees_store_from_format_1_stays_whole_beside_the_repositorys(direct, side, tmp_path):
    alone = Project(tmp_path / "alone", **direct.env)
    for checkout in (alone, side):
        shutil.copytree(CHECKOUT / "tests/fixtures/format-1", checkout.root / ".waypost")
    old = alone.json("list", "--all")["workflows"]
    direct.ok("start", "plan", "--id", "main", "A=1")
    side.ok("start", "plan", "--id", "new", WAYPOST_SESSION="newcomer")
    side.ok("write", "B=2", WAYPOST_SESSION="newcomer")
    assert (side.ok("read", "A", "-w", "main"), direct.ok("read", "B", "-w", "new")) == ("1", "2")
    listed = {each["id"] for each in side.json("list", "--all")["workflows"]}
    assert listed == {"main", "new", *(each["id"] for each in old)}
    with side.client() as client, alone.client() as before:
        for each in old:
            assert client.read(workflow=each["id"]) == before.read(workflow=each["id"])
        client.call(Acquire("fresh", ttl_s=60))
    assert direct.error("lock", "acquire", "fresh", "--ttl", "1h", WAYPOST_SESSION="b")["kind"] == "lock_held"
    assert f"waypost list -C {side.root}" in direct.run("list").stderr


@pytest.mark.parametrize("is_used", [False, True])
def test_a_sandboxed_worktree_runs_its_own_workflows_and_is_refused_locks(project, is_used):
    def sandboxed(*args):
        confined = [*UNSHARE, "sh", "-ec", READ_ONLY, project.root]
        return side.execute(
            [*confined, sys.executable, "-c", WITHOUT_SOCKETS, "socket", BIN / "waypost", *args]
        )

    needs_mounts()
    side = add_worktree(project, "../side").as_caller(WAYPOST_SESSION="ann")
    (side.root / "source").touch()
    if is_used:
        project.ok("start", "plan", "--id", "outside", "A=0", WAYPOST_SESSION="ann")
        assert sandboxed("read", "A").stdout == "0\n"
        refused = sandboxed("write", "A=1")
        assert (refused.returncode, "--add-dir" in refused.stderr) == (3, True)
    assert sandboxed("start", "plan", "A=1").returncode == 0
    assert sandboxed("step", "build", "--input", "source", "--", "true").returncode == 0
    assert sandboxed("write", "A=2").returncode == 0
    assert side.ok("read", "A") == "2"  # As a hook would, outside the sandbox.
    assert sandboxed("run", "job", "A=3", "--", "waypost", "read", "A").stdout == "3\n"
    with side.client(owner="ann") as client, client.workflow("job", vars={"A": 4}) as job:
        assert (job.read().vars, client.read().vars) == ({"A": 4}, {"A": "2"})
    for args in (["acquire", "merge", "--ttl", "1h"], ["run", "merge", "--", "echo", "ran"]):
        refused = sandboxed("lock", *args)
        assert (refused.returncode, refused.stdout, "--add-dir" in refused.stderr) == (3, "", True)
    start = json.dumps({"hook_event_name": "SessionStart", "cwd": str(side.root)})
    assert "variables: A" in side.ok("hook", stdin=start)
    assert sandboxed("finish").returncode == 0
    assert side.error("write", "A=late")["kind"] == "no_workflow"


def test_no_workflow_in_a_submodule_points_to_the_enclosing_project(direct, tmp_path):
    for each in (direct, library := Project(tmp_path / "library")):
        commit_once(each)
    git(direct, "submodule", "add", "-q", library.root, "lib")
    inner = Project(direct.root / "lib", WAYPOST_SESSION="ann")
    direct.ok("start", "plan", "--id", "outer", "A=1", WAYPOST_SESSION="ann")
    inner.start_daemon()
    hint = inner.error("read", "A")["recovery"]
    assert "outer" in hint and inner.ok("read", "A", *hint.split("`")[1].split()) == "1"
    assert "enclosing" not in inner.error("read", "A", WAYPOST_SESSION="bob")["recovery"]
