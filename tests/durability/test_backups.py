"""Automatic backups, and what happens when `.waypost` has vanished."""

import json
import os
import shutil
import stat
import time
from pathlib import Path

import pytest

from support.damage import backup_files, contents, drop_backups, rot, store
from support.harness import Project, until
from waypost.daemon.engine.transactions import Engine
from waypost.daemon.recovery.backup_file import LOG, Backup
from waypost.daemon.recovery.retention import KEPT_STORES
from waypost.daemon.recovery.vanished import last_state_of
from waypost.protocol.errors import AmbiguousWorkflow, Corrupt, NoWorkflow
from waypost.protocol.journal import Event, head_changes
from waypost.protocol.messages.state import Read, Write
from waypost.protocol.messages.workflow import Start
from waypost.protocol.system.backup_places import places, shared_places
from waypost.protocol.system.folder import Folder

DAY_S = 86_400


def vanish(project):
    shutil.rmtree(project.root / ".waypost")


def begin(project, workflow, owner="me", kind="plan", **variables):
    with project.client(owner=owner) as client:
        return client.start(kind=kind, id=workflow, vars=variables)


def send(project, request, *, now):
    """One request and its backup, at a time of the test's choosing."""
    engine = Engine(Folder.create(str(project.root)), clock=lambda: now)
    (outcome,) = engine.run([request])
    engine.close()
    assert not isinstance(outcome, Exception), outcome


def test_git_clean_straight_after_a_write_loses_nothing(either):
    either.shell("git init -q; waypost start plan A=1; waypost write B=2; git clean -xfdq")
    for command in ("read", "list", "status"):
        report = either.error(command)
        assert (report["exitCode"], report["kind"]) == (2, "vanished")
        assert "waypost recover" in report["recovery"]
    assert "would restore 1 workflow from 2 changes" in either.ok("recover", "--dry-run")
    assert not (either.root / ".waypost").exists()
    either.ok("recover")
    assert either.ok("read") == "A=1\nB=2"
    assert either.execute(["git", "status", "--porcelain"]).stdout == ""


def test_the_daemon_backs_up_soon_after_a_change(served):
    served.ok("start", "plan", "A=needle")
    until(
        lambda: any(b"needle" in path.read_bytes() for path in backup_files(served) if path.suffix == ".log")
    )


def test_a_clean_stop_leaves_the_backup_complete(served):
    with served.client() as client:
        client.start(kind="plan", vars={"A": "needle"})
    served.ok("daemon", "stop")
    assert b"needle" in backup_files(served)[0].read_bytes()


def test_the_daemon_backs_up_for_callers_whose_sandbox_forbids_it(served):
    served.ok("start", "plan", "A=needle", WAYPOST_DIRECT="1", XDG_STATE_HOME=os.devnull)
    served.ok("daemon", "stop")
    assert b"needle" in backup_files(served)[0].read_bytes()


def test_backups_are_private(direct):
    direct.shell("umask 0; waypost start plan")
    (path,) = backup_files(direct)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:2])] == [0o600, 0o700, 0o700]


def test_reading_writes_no_backup(direct, tmp_path):
    begin(direct, "w")
    before = contents(tmp_path / "home")
    direct.ok("read", "-w", "w")
    assert contents(tmp_path / "home") == before


def test_commands_work_where_no_backup_can_be_written(project, tmp_path):
    (tmp_path / "home/.local").write_text("not a folder")
    for place in shared_places(str(project.root)):
        Path(place).write_text("not a folder")
    project.start_daemon()
    project.ok("start", "plan", "A=1")
    until(lambda: "backup.failed" in project.ok("daemon", "logs"))
    project.ok("write", "A=2", WAYPOST_DIRECT="1")
    assert project.ok("read", "A") == "2"


def test_each_day_begins_a_new_backup_and_only_a_few_stay(direct):
    now = time.time()
    send(direct, Start(kind="plan"), now=now)
    for day in range(1, 7):
        send(direct, Write(incr={"N": 1}), now=now + day * DAY_S + day)
    assert [len(path.read_bytes().splitlines()) for path in backup_files(direct)] == [6, 7, 7]


def test_after_a_month_only_the_newest_stays(direct):
    send(direct, Start(kind="plan"), now=time.time())
    send(direct, Write(incr={"N": 1}), now=time.time() + 31 * DAY_S)
    assert [len(path.read_bytes().splitlines()) for path in backup_files(direct)] == [2]


def test_after_a_month_only_the_finished_work_of_a_deleted_project_goes(direct, tmp_path):
    deleted, unfinished, idle = (Project(tmp_path / name, WAYPOST_DIRECT="1") for name in "abc")
    for each in (deleted, unfinished, idle):
        each.root.mkdir()
        begin(each, "w")
    for each in (deleted, idle):
        each.ok("finish", "-w", "w")
    for each in (deleted, unfinished):
        shutil.rmtree(each.root)
    send(direct, Start(kind="plan"), now=time.time() + 31 * DAY_S)
    assert not places(str(deleted.root))
    assert backup_files(unfinished)
    assert backup_files(idle)


def test_a_new_store_never_pushes_out_the_backup_of_one_that_vanished(direct):
    begin(direct, "old", A="1")
    vanish(direct)
    for day in range(8):
        send(direct, Start(kind="plan"), now=time.time() + day * DAY_S + day)
    direct.ok("recover")
    assert direct.ok("read", "-w", "old") == "A=1"


def test_unfinished_work_outlasts_a_month_of_idleness(direct):
    begin(direct, "old", A="1")
    vanish(direct)
    send(direct, Start(kind="plan"), now=time.time() + 31 * DAY_S)
    direct.ok("recover")
    assert direct.ok("read", "-w", "old") == "A=1"


def test_many_new_stores_push_out_only_those_with_no_unfinished_work(direct):
    begin(direct, "old", A="1")
    for number in range(2 * KEPT_STORES):
        vanish(direct)
        with direct.client(owner="other") as client:
            client.finish(workflow=client.start(kind="plan", id=f"w{number}").id)
    assert len(backup_files(direct)) == KEPT_STORES + 1
    direct.ok("recover")
    assert direct.ok("read", "-w", "old") == "A=1"


def test_what_is_pruned_leaves_every_place_even_if_the_pruner_could_not_write_them_all(direct):
    def has_needle():
        return [b"needle" in b"".join(contents(Path(each)).values()) for each in places(str(direct.root))]

    send(direct, Start(kind="plan", id="w", vars={"A": "needle"}), now=time.time() - 2 * DAY_S)
    direct.ok("finish", "-w", "w")
    direct.ok("prune", "--older-than", "0s", XDG_STATE_HOME=os.devnull)
    assert has_needle() == [True, False]
    direct.ok("list")
    assert has_needle() == [False, False]


def test_damage_to_the_newest_backup_is_made_good_from_an_older_one(direct):
    send(direct, Start(kind="plan", vars={"A": "1"}), now=time.time())
    send(direct, Write(set={"B": "2"}), now=time.time() + 2 * DAY_S)
    drop_backups(direct, but_home=True)
    rot(backup_files(direct)[-1], 400)
    vanish(direct)
    direct.ok("recover")
    assert direct.ok("read") == "A=1\nB=2"


def test_a_backup_that_was_cut_short_is_made_anew(direct):
    begin(direct, "w", A="1")
    os.truncate(backup_files(direct)[0], backup_files(direct)[0].stat().st_size - 1)
    direct.ok("write", "-w", "w", "B=2")
    assert len(backup_files(direct)[-1].read_bytes().splitlines()) == 2


def test_rot_in_a_large_store_is_found_by_the_backup_and_never_copied(direct):
    begin(direct, "w", A="needle", LARGE="x" * 2**23)
    rot(store(direct), 8 * store(direct).read_bytes().index(b',"needle"]'))
    send(direct, Write(workflow="w", set={"B": "2"}), now=time.time() + 2 * DAY_S)
    assert direct.error("read", "-w", "w", "B")["exitCode"] == 2
    assert direct.ok("recover").splitlines()[1].endswith("nothing is lost")


def test_old_workflows_come_back_beside_new_ones(direct):
    begin(direct, "old", owner="first", A="1")
    direct.ok("lock", "acquire", "build", "--ttl", "10m")
    vanish(direct)
    assert "`waypost recover` brings" in direct.run("start", "plan", "B=2").stderr
    assert direct.ok("read") == "B=2"
    assert direct.error("read", "-w", "old")["exitCode"] == 2
    direct.ok("recover")
    assert (direct.ok("read"), direct.ok("read", WAYPOST_SESSION="first")) == ("B=2", "A=1")
    assert direct.ok("lock", "list").startswith("build\t")
    assert direct.ok("recover") == "nothing is damaged"


def test_a_block_of_the_vanished_workflow_never_lands_in_its_owners_next(direct):
    begin(direct, "old")
    vanish(direct)
    begin(direct, "new")
    with direct.client(owner="me") as client:
        with pytest.raises(Corrupt):
            client.write(set={"A": "1"})
        client.recover()
        with pytest.raises(AmbiguousWorkflow):
            client.write(set={"A": "1"})


def test_a_workflow_that_had_finished_does_not_overlap_the_new_one(direct):
    begin(direct, "old")
    direct.ok("finish", "-w", "old")
    vanish(direct)
    begin(direct, "new")
    with direct.client(owner="me") as client:
        assert client.read().workflow == "new"
        client.recover()
        assert client.read().workflow == "new"


def test_an_id_that_was_used_again_comes_back_under_another(direct):
    begin(direct, "w", A="old")
    vanish(direct)
    begin(direct, "w", A="new")
    assert "the earlier w is now w.recovered" in direct.ok("recover")
    assert [direct.ok("read", "-w", name, "A") for name in ("w", "w.recovered")] == ["new", "old"]


@pytest.mark.parametrize("started", [False, True])
def test_a_new_project_at_the_same_path_goes_on_with_forget(direct, started):
    begin(direct, "old")
    vanish(direct)
    if started:
        begin(direct, "new", owner="another")
    direct.ok("recover", "--forget")
    with direct.client(owner="me") as client, pytest.raises(NoWorkflow):
        client.call(Read())
    assert direct.ok("recover") == "nothing is damaged"


def test_forget_never_gives_up_the_backup_of_a_damaged_store(direct):
    begin(direct, "w")
    store(direct).unlink()
    assert direct.error("recover", "--forget")["exitCode"] == 2
    assert backup_files(direct)


def diverge(project, own, copys, put_back):
    """The original and a copy each make some changes, and then the copy is put back."""
    project.shell(
        f"git init -q; waypost start plan --id w; cp -a . ../copy;"
        f"for key in {own}; do waypost write $key=1; done;"
        f"for key in {copys}; do waypost -C ../copy write $key=1; done; cd ..; {put_back}"
    )


@pytest.mark.parametrize(
    ("own", "copys", "put_back"),
    [
        ("A", "X", "rm -r project; mv copy project"),
        ("A B", "X", "cp -a copy/. project"),
        ("A", "X Y", "cp -r copy/.waypost project"),
    ],
)
def test_a_diverged_copy_put_over_the_original_loses_the_writes_of_neither(direct, own, copys, put_back):
    diverge(direct, own, copys, put_back)
    assert direct.error("read", "-w", "w")["kind"] == "behind_backup"
    assert "the earlier w is now w.recovered; nothing is lost" in direct.ok("recover")
    for workflow, keys in (("w", copys), ("w.recovered", own)):
        assert direct.ok("read", "-w", workflow).split() == [f"{key}=1" for key in keys.split()]
    assert direct.ok("recover") == "nothing is damaged"


def test_a_diverged_copy_that_was_meant_to_stay_is_not_mixed_with_the_originals_backup(direct):
    diverge(direct, "A", "B", "rm -r project; mv copy project")
    direct.shell("waypost recover --forget; waypost write C=1; git clean -xfdq; waypost recover")
    assert direct.ok("read") == "B=1\nC=1"


@pytest.mark.parametrize(("options", "value"), [((), "2"), (("--forget",), "1")])
def test_an_earlier_copy_put_back_is_noticed(direct, options, value):
    direct.shell("waypost start plan A=1; cp -a .waypost ../copy; waypost write A=2")
    direct.shell("rm -r .waypost; mv ../copy .waypost")
    assert direct.error("read")["exitCode"] == 2
    direct.ok("recover", *options)
    assert direct.ok("read", "A") == value


def test_a_project_that_was_moved_away_and_back_keeps_its_backup(direct):
    direct.shell("waypost start plan A=1; cd ..; mv project away; waypost -C away read; mv away project")
    assert direct.ok("read") == "A=1"
    vanish(direct)
    direct.ok("recover")
    assert direct.ok("read") == "A=1"


def test_a_lease_in_a_vanished_store_goes_to_no_second_holder(direct):
    direct.shell(
        "for name in held free; do waypost lock acquire $name --ttl 1h; done; waypost lock release free"
    )
    vanish(direct)
    other = direct.as_caller(WAYPOST_SESSION="other")
    assert other.error("lock", "acquire", "held", "--ttl", "1m")["kind"] == "lock_held"
    assert other.ok("lock", "acquire", "free", "--ttl", "1m") == "2"
    other.ok("recover")
    assert other.error("lock", "acquire", "held", "--ttl", "1m")["kind"] == "lock_held"


def test_git_clean_under_lock_run_lets_no_second_holder_in(either):
    second = "WAYPOST_DIRECT=1 waypost lock acquire build --ttl 1m --json"
    script = f"git clean -xfdq; {second}; waypost recover >/dev/null; {second}"
    done = either.shell(f"git init -q; waypost lock run build -- sh -c '{script}'")
    assert [json.loads(line)["kind"] for line in done.stdout.splitlines()] == ["lock_held"] * 2
    assert either.ok("lock", "acquire", "build", "--ttl", "1m") == "2"


def test_git_clean_lets_no_second_holder_in_after_the_commands_wrappers_are_killed(direct):
    kill = "wrapper=$(ps -o ppid= -p $PPID); kill -STOP $wrapper; kill -KILL $PPID $wrapper"
    gone = 'while ps -o stat= -p "$PPID,${wrapper// }" | grep -qv Z; do :; done'
    script = f"{kill}; {gone}; git clean -xfdq; waypost lock acquire build --ttl 1m --json"
    done = direct.shell(f"git init -q; waypost lock run build -- bash -c '{script}' | cat")
    assert json.loads(done.stdout)["kind"] == "lock_held"
    assert direct.ok("lock", "acquire", "build", "--ttl", "1m", "--wait", "10") == "2"


def test_an_emptied_state_folder_never_lists_as_a_project_without_workflows(direct):
    direct.shell("waypost start plan; rm .waypost/*")
    assert direct.error("list")["kind"] == "vanished"


def test_a_reused_id_is_unfinished_although_an_older_backup_has_its_pruned_namesake(tmp_path):
    def backup(number, *events):
        saved = Backup(number, "store", 0, LOG, str(tmp_path), 0)
        Path(saved.path).touch()
        saved.rewrite(bool, events)
        return saved

    start, end = head_changes(kind="plan", owner="me"), head_changes(status="completed")
    older = backup(1, Event(1, "a", 1, 0, "me", "start", start), Event(2, "a", 2, 0, "me", "finish", end))
    newer = backup(2, Event(4, "a", 1, 0, "me", "start", start))
    assert last_state_of([older, newer]).unfinished == {"a": ("me", "plan")}
