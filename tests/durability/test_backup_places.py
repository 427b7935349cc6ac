"""Backups for callers that differ: in sandboxes, with another HOME or limits, and in a new clone."""

import os
import pwd
import resource
import shutil
from pathlib import Path

import pytest

from support.damage import backup_files, contents, overwrite, store
from support.harness import Project, has_daemon, until
from support.sandbox import needs_mounts
from waypost.protocol import VERSION
from waypost.protocol.system.backup_places import git_place, places

NO_HOME = {"XDG_STATE_HOME": os.devnull}


@pytest.fixture
def clone(direct):
    """A real clone, with an unfinished workflow of the owner `me`."""
    direct.shell(
        "cd ..; rm -r project; git init -q origin; git -C origin commit -q --allow-empty -m first;"
        "git clone -q origin project; cd project; WAYPOST_SESSION=me waypost start plan --id old A=1"
    )
    return direct.as_caller(WAYPOST_SESSION="me")


def clone_again(project):
    assert project.shell("cd ..; rm -rf project; git clone -q origin project").returncode == 0


@pytest.mark.parametrize(
    "read_only",
    [
        pytest.param("$HOME $WAYPOST_SOCKET_DIR", id="as under Claude Code"),
        pytest.param("$HOME .git", id="as under Codex"),
        pytest.param("$HOME .git $WAYPOST_SOCKET_DIR", id="with only its own temporary folder"),
    ],
)
def test_git_clean_can_be_undone_inside_a_sandbox(clone, tmp_path, read_only):
    unshare = ["unshare", "--map-root-user", "--mount"]
    needs_mounts(unshare)
    script = f"""
        for folder in {read_only}; do mount --bind -o ro $folder $folder; done
        waypost write B=2; rm -r .waypost; waypost read || echo $?; waypost recover >&2; waypost read
    """
    done = clone.execute([*unshare, "sh", "-ec", script], TMPDIR=str(tmp_path))
    assert done.stdout == "2\nA=1\nB=2\n", done.stderr


@pytest.mark.parametrize("call", [("read",), ("daemon", "start")])
def test_any_call_from_outside_catches_up_on_what_a_sandbox_wrote(project, call):
    project.ok("start", "plan", "A=needle", WAYPOST_DIRECT="1", **NO_HOME)
    assert not backup_files(project)
    project.ok(*call, WAYPOST_DIRECT=str(int(call == ("read",))))
    until(lambda: any(b"needle" in path.read_bytes() for path in backup_files(project)))


def test_the_hook_notices_a_store_that_only_a_sandbox_backed_up(direct):
    direct.shell("git init -q; waypost start plan; git clean -xfdq", **NO_HOME)
    event = f'{{"hook_event_name":"SessionStart","session_id":"new","cwd":"{direct.root}"}}'
    assert "waypost recover" in direct.ok("hook", stdin=event)


def test_a_daemon_with_another_callers_home_backs_up_where_everyone_looks(project, tmp_path):
    project.shell("git init -q")
    project.start_daemon(HOME=str(tmp_path / "suite"))
    # The direct caller comes before the daemon's own time for the backup.
    done = project.shell("waypost start plan A=1; git clean -xfdq; WAYPOST_DIRECT=1 waypost recover")
    assert "restored 1 workflow" in done.stdout
    assert project.ok("read") == "A=1"


def test_a_daemon_with_another_home_gives_way_only_to_a_caller_with_the_accounts_own(served):
    def call(home):  # Through the socket alone, so that nothing runs with that HOME.
        run = {"version": VERSION, "argv": ["list"], "cwd": str(served.root), "env": {"HOME": home}}
        assert served.rpc("cli.run", **run)["result"].get("exit_code", 0) == 0

    call("/another/suite")
    assert served.rpc("daemon.status")["result"]
    call(pwd.getpwuid(os.geteuid()).pw_dir)
    until(lambda: not has_daemon(served.root))


def test_a_daemon_sheds_its_first_callers_soft_limits(project):
    project.shell("ulimit -S -f 200 -t 60; waypost start plan")
    project.ok("write", "--stdin", "A", stdin="x" * 2**20)
    if hasattr(resource, "prlimit"):
        assert resource.prlimit(project.start_daemon(), resource.RLIMIT_CPU)[0] == resource.RLIM_INFINITY


@pytest.mark.parametrize("limit", ["-f 2000", "-t 60", "-n 64"])
def test_a_caller_with_a_hard_limit_starts_no_daemon(project, limit):
    assert project.shell(f"ulimit {limit}; waypost start plan").returncode == 0
    assert not has_daemon(project.root)


def test_a_link_in_place_of_the_shared_folder_or_of_a_backup_redirects_no_write(clone, tmp_path):
    (outside := tmp_path / "outside").mkdir(0o700)
    (outside / "file").touch()
    (backup,) = Path(git_place(str(clone.root))).iterdir()
    backup.unlink()
    backup.symlink_to(outside / "file")
    clone.ok("write", "B=2")
    shutil.rmtree(backup.parent)
    backup.parent.symlink_to(outside)
    clone.ok("write", "C=3")
    assert contents(outside) == {"file": b""}


def test_a_new_clone_at_a_used_path_just_works_and_can_bring_back_its_predecessors_work(clone):
    clone.ok("lock", "acquire", "build", "--ttl", "1h")
    clone_again(clone)
    assert (clone.error("read")["kind"], clone.ok("list"), clone.ok("prime")) == ("no_workflow", "", "")
    assert clone.run("start", "plan", "B=2").stderr == ""
    assert clone.ok("read") == "B=2"
    clone.ok("lock", "acquire", "build", "--ttl", "1h")
    assert "`waypost recover`" in clone.ok("doctor")
    clone.ok("recover")
    assert clone.ok("read", "-w", "old") == "A=1"


@pytest.mark.parametrize("options", [[], ["--forget"]])
def test_recover_leaves_the_backup_of_another_folder_in_use_at_the_same_path(clone, tmp_path, options):
    first, second = tmp_path / "first", tmp_path / "second"
    clone.root.rename(first)
    clone.root.mkdir()
    clone.ok("start", "plan", "--id", "theirs")
    clone.root.rename(second)
    first.rename(clone.root)
    clone.ok("recover", *options)
    assert [each["id"] for each in clone.json("list")["workflows"]] == ["old"]
    clone.root.rename(first)
    shutil.rmtree(second / ".waypost")
    second.rename(clone.root)
    clone.ok("recover")
    assert clone.json("status", "-w", "theirs")["status"] == "in_progress"


def begin_in_another_folder(clone, aside):
    """Move the clone aside, as if into an idle container, and begin a new one at its path."""
    clone.root.rename(aside)
    clone.root.mkdir()
    clone_again(clone)
    clone.ok("start", "plan", "--id", "new", "B=2")


def test_recovery_from_git_clean_takes_nothing_from_another_folder(clone, tmp_path):
    begin_in_another_folder(clone, tmp_path / "first")
    clone.shell("git clean -xfdq")
    assert "restored 1 workflow " in clone.ok("recover")
    assert clone.ok("read") == "B=2"
    assert "another folder that was at this path" in clone.ok("recover", "--dry-run")


@pytest.mark.parametrize("is_in_use", [False, True])
def test_prune_erases_from_an_earlier_clones_backups_and_spares_one_that_is_in_use(
    clone, tmp_path, is_in_use
):
    clone.shell("waypost start plan --id gone A=needle; waypost finish -w gone", WAYPOST_SESSION="other")
    begin_in_another_folder(clone, first := tmp_path / "first")
    assert clone.ok("prune", "--older-than", "0").startswith("gone\t")
    assert not any(b"needle" in path.read_bytes() for path in backup_files(clone))
    if is_in_use:
        shutil.rmtree(clone.root)
        first.rename(clone.root)
        os.utime(store(clone))  # This calls for a full check, which compares it with its backups.
        clone.ok("write", "A=2")
        shutil.rmtree(git_place(str(clone.root)))
        clone.shell("git clean -xfdq")
    assert "could not be found" not in clone.ok("recover")
    assert clone.ok("read", "A", "-w", "old") == ("2" if is_in_use else "1")
    assert ("gone" in clone.ok("list", "--all")) == is_in_use


def test_mending_a_new_clones_store_leaves_its_predecessors_work_in_the_backup(clone):
    clone_again(clone)
    clone.ok("start", "plan", "B=2")
    overwrite(store(clone), 0, b"damage")
    assert "restored 1 workflow " in clone.ok("recover")
    assert clone.ok("read") == "B=2"
    clone.ok("recover")
    assert clone.ok("read", "-w", "old") == "A=1"


def test_git_clean_blocks_only_callers_who_had_unfinished_work(clone):
    clone.shell("git clean -xfdq")
    other = clone.as_caller(WAYPOST_SESSION="other")
    for _ in ("with no store", "with a new one"):
        assert (other.error("read")["kind"], other.ok("list")) == ("no_workflow", "")
        assert other.error("read", "-w", "typo")["kind"] == "unknown_workflow"
        assert "waypost recover" in other.ok("prime")
        assert clone.error("read")["kind"] == other.error("read", "-w", "old")["kind"] == "vanished"
        assert "waypost recover" in other.run("start", "plan").stderr
        other.ok("finish")


def test_git_clean_after_finished_work_blocks_nobody(clone):
    clone.shell("waypost finish; git clean -xfdq")
    assert (clone.error("read")["kind"], clone.ok("list")) == ("no_workflow", "")
    assert "restored 1 workflow" in clone.ok("recover")


def test_a_moved_project_leaves_no_backup_at_its_old_path(clone):
    clone.shell("cd ..; mv project moved; waypost -C moved read")
    assert not places(str(clone.root))
    assert backup_files(Project(clone.root.with_name("moved")))


def test_doctor_lists_and_removes_the_backups_of_projects_that_are_gone(clone, tmp_path):
    (gone := tmp_path / "gone").mkdir()
    clone.ok("start", "plan", "-C", str(gone))
    shutil.rmtree(gone)
    listed = clone.ok("doctor")
    assert f"{gone} (1 KiB, 1 unfinished workflow)" in listed
    assert "`waypost doctor --remove-orphans`" in listed
    assert str(gone) in clone.ok("doctor", "--remove-orphans")
    assert (places(str(gone)), len(places(str(clone.root)))) == ([], 2)
    assert str(gone) not in clone.ok("doctor")
