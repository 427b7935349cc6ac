"""Damage to the store gives exit 2, and `recover` brings back what can be found."""

import os
import random
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from support.damage import PAGE, backup_files, contents, drop_backups, overwrite, store, tamper
from waypost.dropins.shipyard.formats import state_md
from waypost.protocol.errors import AmbiguousWorkflow, Corrupt, NewerFormat
from waypost.protocol.messages.prune import Prune
from waypost.protocol.messages.shipyard import Update, WriteState
from waypost.protocol.messages.state import Write
from waypost.protocol.wire import encode_request

WRITES = 60
EXPECTED = {f"K{n}": f"value {n} " + "." * 200 for n in range(WRITES)} | {"LARGE": "z" * 20_000}


def fill(client):
    client.start(kind="plan", id="w")
    for key, value in EXPECTED.items():
        client.write(set={key: value})


@pytest.fixture
def filled(direct):
    """A store that was closed cleanly."""
    with direct.client() as client:
        fill(client)
    return direct


@pytest.fixture
def crashed(served):
    """A store whose changes are all in its WAL."""
    with served.client() as client:
        client.start(kind="plan", id="w")
    writes = [encode_request(Write({key: value})).strip() for key, value in EXPECTED.items()]
    # Several share a commit, since a commit for each would make the WAL long enough for a checkpoint.
    served.send(b"\n".join(b"[%b]" % b",".join(writes[n : n + 3]) for n in range(0, len(writes), 3)))
    served.kill_daemon()
    assert b"value 0" not in store(served).read_bytes()
    return served.as_caller(WAYPOST_DIRECT="1")


def variables(project, workflow=None):
    with project.client() as client:
        return client.read(workflow=workflow).vars


def assert_damaged(project):
    with project.client() as client:
        for attempt in (client.read, lambda: client.start(kind="other")):
            with pytest.raises(Corrupt) as caught:
                attempt()
            assert "waypost recover" in caught.value.hint


def recover(project, **options):
    with project.client() as client:
        (finding,) = client.recover(**options).findings
        assert options or client.recover().findings == []
    return finding


def noise(size):
    return random.Random(1).randbytes(size)


def page_of(project, text):
    return store(project).read_bytes().index(text) // PAGE * PAGE


STORE_DAMAGE = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "last byte cut": lambda path: os.truncate(path, path.stat().st_size - PAGE - 1),
    "header overwritten": lambda path: overwrite(path, 0, noise(100)),
    "all overwritten": lambda path: path.write_bytes(noise(path.stat().st_size)),
    "removed": lambda path: path.unlink(),
}
WAL_DAMAGE = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "header overwritten": lambda path: overwrite(path, 0, noise(32)),
    "frame overwritten": lambda path: overwrite(path, path.stat().st_size // 2, noise(500)),
    "removed": lambda path: path.unlink(),
}


@pytest.mark.parametrize("how", STORE_DAMAGE)
def test_a_damaged_store_is_refused_untouched_then_kept_and_restored(filled, how):
    STORE_DAMAGE[how](store(filled))
    damaged = contents(filled.root / ".waypost")
    assert_damaged(filled)
    assert "would restore 1 workflow from 62 changes" in recover(filled, dry_run=True).action
    assert contents(filled.root / ".waypost") == damaged
    finding = recover(filled)
    assert finding.action == "restored 1 workflow from 62 changes; nothing is lost"
    assert contents(Path(finding.kept)) | {".gitignore": b"*\n"} == damaged
    assert variables(filled) == EXPECTED


@pytest.mark.parametrize("how", WAL_DAMAGE)
def test_a_damaged_wal_never_drops_changes_silently(crashed, how):
    WAL_DAMAGE[how](store(crashed, "-wal"))
    damaged = contents(crashed.root / ".waypost")
    assert_damaged(crashed)
    assert contents(crashed.root / ".waypost").items() >= damaged.items() - {("state.db-wal", b"")}
    action = recover(crashed).action
    assert "could not be found" in action or variables(crashed) == EXPECTED


@pytest.mark.parametrize("how", ["header overwritten", "frame overwritten"])
def test_commits_behind_a_damaged_frame_come_back_without_a_backup(crashed, how):
    drop_backups(crashed)
    WAL_DAMAGE[how](store(crashed, "-wal"))
    recover(crashed)
    assert variables(crashed) == EXPECTED


def test_what_is_newer_than_the_backup_comes_from_the_damaged_store(filled):
    drop_backups(filled, but_home=True)
    (backup,) = backup_files(filled)
    backup.write_bytes(b"".join(backup.read_bytes().splitlines(keepends=True)[:30]))
    overwrite(store(filled), page_of(filled, b'[2,"w",'), bytes(PAGE))
    overwrite(store(filled), 0, noise(PAGE))
    assert recover(filled).action.endswith("nothing is lost")
    assert variables(filled) == EXPECTED


@pytest.mark.parametrize("seq", [1, 30, 62])
def test_values_outlive_a_lost_page_of_history(filled, seq):
    drop_backups(filled)
    event = b'[%d,"' % seq
    while (
        event in store(filled).read_bytes()
    ):  # Some builds of SQLite leave a copy behind in a page that split.
        overwrite(store(filled), page_of(filled, event), bytes(PAGE))
    assert "the history of w lacks revision" in recover(filled).action
    assert variables(filled) == EXPECTED


@pytest.mark.parametrize(
    ("side_by_side", "lost"),
    [(True, lost) for lost in ("1", "2", "4", "2, 3, 4", "1, 2, 3, 4, 5")]
    + [(False, lost) for lost in "134"],
)
def test_a_lost_start_or_finish_keeps_its_place_among_the_others(direct, lost, side_by_side):
    with direct.client() as client:
        steps = [
            lambda: client.start(kind="plan", id="done"),
            lambda: client.write(workflow="done", set={"A": "1"}),
            lambda: client.finish(workflow="done"),
        ]
        steps.insert(0 if side_by_side else 3, lambda: client.start(kind="plan", id="open"))
        for step in steps:
            step()
        client.write(workflow="open", set={"A": "2"})
    drop_backups(direct)
    tamper(direct, f"UPDATE history SET crc = 0 WHERE seq IN ({lost})")
    recover(direct)
    with direct.client() as client, pytest.raises(AmbiguousWorkflow) if side_by_side else nullcontext():
        assert client.read().vars == {"A": "2"}


def test_a_key_that_was_unset_in_a_lost_change_stays_unset(direct):
    with direct.client() as client:
        client.start(kind="plan", vars={"A": "1", "B": "2"})
        client.write(unset=["A"])
        client.write(set={"B": "3"})
    drop_backups(direct)
    overwrite(store(direct), store(direct).read_bytes().index(b'"unset"'), b"?")
    recover(direct)
    assert variables(direct) == {"B": "3"}


def test_what_cannot_be_found_is_counted_and_its_seqs_are_not_used_again(filled):
    drop_backups(filled)
    store(filled).write_bytes(noise(PAGE))
    assert recover(filled).action == "restored 0 workflows from 0 changes; 62 changes could not be found"
    with filled.client() as client:
        assert client.history(project=True).events[0].seq == 63


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM entries WHERE key = 'K1'",
        "DELETE FROM workflows",
        "UPDATE tenures SET owner = 'another'",
        "UPDATE tenures SET since = 7",
        "UPDATE history SET revision = 99 WHERE seq = 5",
        "DROP INDEX entries_by_key",
    ],
)
def test_tables_that_disagree_with_history_are_damage(filled, script):
    tamper(filled, script)
    assert_damaged(filled)
    recover(filled)
    assert variables(filled) == EXPECTED


@pytest.mark.parametrize(
    ("suffix", "how"),
    [("", "all overwritten"), ("", "emptied"), ("", "removed"), ("-wal", "cut in half"), ("-wal", "removed")],
)
def test_damage_under_a_running_daemon_is_noticed_and_it_serves_again_after_recover(served, suffix, how):
    with served.client() as client:
        fill(client)
    served.ok("daemon", "stop")
    pid = served.start_daemon()
    served.ok("write", "LAST=1")
    (WAL_DAMAGE if suffix else STORE_DAMAGE)[how](store(served, suffix))
    report = served.error("read", "LAST")
    assert (report["exitCode"], report["recovery"]) == (2, "run `waypost recover`")
    assert "the damaged data is kept in" in served.ok("recover")
    assert variables(served).items() >= EXPECTED.items()
    assert served.start_daemon() == pid


def test_another_store_copied_over_ours_is_damage_and_both_come_back(filled, other):
    with other.client(owner="another") as client:
        client.start(kind="plan", id="theirs")
        for _ in range(100):
            client.write(incr={"N": 1})
    shutil.copyfile(store(other), store(filled))
    assert_damaged(filled)
    recover(filled)
    assert (variables(filled), variables(filled, "theirs")) == (EXPECTED, {"N": 100})


@pytest.mark.parametrize("entries", [0, 10_000])
def test_replies_and_good_versions_of_files_are_carried_over(filled, entries):
    (filled.root / ".shipyard").mkdir()
    (filled.root / ".shipyard/STATE.md").write_bytes(state_md.BLANK + b"- an entry\n" * entries)
    with filled.client() as client:
        client.call(WriteState(format="md", update=Update(phase="7")))
        client.write(incr={"N": 1}, idempotency_key="once")
    overwrite(store(filled), 0, noise(100))
    (filled.root / ".shipyard/STATE.md").write_bytes(b"\0\0")
    with filled.client() as client:
        assert len(client.recover(dry_run=True).findings) == len(client.recover().findings) == 2
        assert client.write(incr={"N": 1}, idempotency_key="once").counts == {"N": 1}
    restored = (filled.root / ".shipyard/STATE.md").read_text()
    assert ("**Current Phase:** 7" in restored, restored.count("an entry")) == (True, entries)


def test_pruned_workflows_stay_gone_and_do_not_count_as_lost(filled):
    with filled.client() as client:
        client.finish()
        client.call(Prune(older_than_s=0))
        client.start(kind="plan", id="w", vars={"NEW": "1"})
    store(filled).unlink()
    assert recover(filled).action.endswith("nothing is lost")
    assert variables(filled) == {"NEW": "1"}


def test_a_loss_is_counted_once_and_pruning_hides_none(direct):
    def lose_everywhere(workflow):
        drop_backups(direct)
        tamper(direct, f"DELETE FROM history WHERE workflow = '{workflow}'")
        tamper(direct, f"DELETE FROM workflows WHERE id = '{workflow}'")
        return recover(direct).action

    with direct.client() as client:
        for workflow in ("first", "second", "pruned"):
            client.start(kind="plan", id=workflow, owner=workflow)
        client.finish(workflow="pruned")
        client.call(Prune(older_than_s=0))
    assert lose_everywhere("first").endswith("; 1 change could not be found")
    assert lose_everywhere("second").endswith("; 1 change could not be found")


def test_values_outlive_a_second_loss_from_before_the_first_recovery(filled):
    for revision in (30, 10):
        drop_backups(filled)
        tamper(filled, f"UPDATE history SET crc = 0 WHERE workflow = 'w' AND revision = {revision}")
        assert f"the history of w lacks revision {revision}" in recover(filled).action
        assert variables(filled) == EXPECTED
    store(filled).unlink()
    assert recover(filled).action.endswith("nothing is lost")


def test_a_healthy_store_that_every_family_has_used_is_left_as_it_is(direct):
    script = """set -e; touch x
        waypost start plan --id w A:='{"x":[1,2.5,null,1e300,123456789012345678901234567890]}' U=é
        waypost write --append L=1 --incr N; waypost checkpoint save; waypost write --unset A
        waypost phase add one; waypost phase claim; waypost phase done one; waypost limit replan
        waypost error log oops; waypost lock acquire build --ttl 1m;
        waypost step once --input x -- true
        waypost checkpoint fork "$(waypost checkpoint list | cut -f1)"; waypost finish --abandon -w w
        WAYPOST_SESSION=other waypost start plan --id v; waypost adopt v"""
    done = direct.shell(script)
    assert done.returncode == 0, done.stderr
    before = contents(direct.root)
    assert direct.ok("recover") == direct.ok("recover", "--dry-run") == "nothing is damaged"
    assert contents(direct.root) == before


def test_a_crash_alone_is_no_damage(crashed):
    assert (crashed.ok("recover"), variables(crashed)) == ("nothing is damaged", EXPECTED)


def test_one_client_closing_leaves_anothers_hold_on_the_store(filled):
    with filled.client() as staying:
        staying.write(set={"A": "1"})
        variables(filled)
        filled.ok("read", "A")  # Were this process's locks gone, that one would remove the WAL in use.
        assert store(filled, "-wal").exists()


def test_removing_the_wals_index_under_a_daemon_loses_no_write(served):
    served.ok("start", "plan", "A=1")
    store(served, "-shm").unlink()
    served.ok("write", "B=2", WAYPOST_DIRECT="1")
    served.ok("write", "C=3")
    assert served.ok("read") == "A=1\nB=2\nC=3"


@pytest.mark.parametrize("script", ["ANALYZE", "VACUUM", "REINDEX"])
def test_sqlites_own_upkeep_is_no_damage(filled, script):
    tamper(filled, script)
    assert (variables(filled), filled.ok("recover")) == (EXPECTED, "nothing is damaged")


def test_a_lost_mark_is_no_damage(filled):
    (filled.root / ".waypost/state.mark").write_bytes(bytes(256))
    assert variables(filled) == EXPECTED


def test_a_newer_format_and_its_wal_are_left_untouched(crashed):
    crash = "import os, sqlite3; db = sqlite3.connect('.waypost/state.db'); "
    crashed.execute(["python", "-c", crash + "db.execute('PRAGMA user_version = 99'); os._exit(0)"])
    before = contents(crashed.root)
    with crashed.client() as client:
        for attempt in (client.read, client.recover):
            with pytest.raises(NewerFormat):
                attempt()
    assert contents(crashed.root) == before
    assert before[".waypost/state.db-wal"]
