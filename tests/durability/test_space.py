"""What `prune` removes is erased and its space returned, and the project's own journal stays short."""

import os
import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from support.damage import drop_backups, overwrite, store, tamper
from support.stores import put_fixture
from support.syscalls import crashes
from waypost.daemon.engine import transactions as engine
from waypost.daemon.store import trimming
from waypost.daemon.store.database import empty_database
from waypost.protocol.errors import Unavailable, UnknownWorkflow
from waypost.protocol.messages import lock
from waypost.protocol.messages.prune import Prune
from waypost.protocol.messages.state import Write


def holding(folder, secret):
    return [path.name for path in folder.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_nothing_of_a_pruned_workflow_stays_in_any_file(either, tmp_path):
    with either.client() as client:
        for name in ("kept", "gone"):
            client.start(kind=name, id=name, owner=name, description=f"{name}-secret")
        for number in range(400):
            name = ("kept", "gone")[number % 3 > 0]
            value = f"{name}-secret " * (number * 37 % 60 if number % 50 else 900)
            client.write(workflow=name, set={f"{name}_secret_{number * 7 % 90}": value})
        client.finish(workflow="gone")
        assert len(holding(tmp_path, b"gone-secret")) > 1
        either.ok("prune", "--older-than", "0")
        assert holding(tmp_path, b"gone-secret") + holding(tmp_path, b"gone_secret") == []
        assert len(client.read(workflow="kept").vars) == 30
    assert either.ok("recover") == "nothing is damaged"


def test_nothing_pruned_stays_in_the_unused_parts_of_rearranged_pages(direct, client):
    chance, names = random.Random(0), [f"{word}{number}" for word in ("kept", "gone") for number in range(3)]
    for name in names:
        client.start(kind=name, id=name, owner=name)
    for name in chance.choices(names, k=900):
        value = f"{name[:4]}_secret " * chance.choice([1, 2, 5, 30, 100])
        client.write(workflow=name, set={f"{name[:4]}_secret{chance.randrange(200)}": value})
    for name in names[3:]:
        client.finish(workflow=name)
    direct.ok("prune", "--older-than", "0")
    assert holding(direct.root, b"gone_secret") == []
    # Salvage relies on this when the first page is lost.
    with closing(sqlite3.connect(store(direct))) as db, closing(empty_database()) as new:
        layout = "SELECT name, rootpage FROM sqlite_master"
        assert set(db.execute(layout)) == set(new.execute(layout))


def test_nothing_pruned_stays_in_the_copy_from_before_a_migration(direct, tmp_path):
    put_fixture(direct, "format-1")
    assert direct.ok("read", "TOPIC", "-w", "done") == "oauth"
    direct.ok("prune", "--older-than", "0")
    assert holding(tmp_path, b"oauth") == []


@pytest.mark.parametrize("since", ["true", "waypost start new >/dev/null"])
def test_nothing_pruned_stays_in_the_backups_of_a_store_that_has_vanished(direct, tmp_path, since):
    with direct.client() as client:
        client.finish(workflow=client.start(kind="plan", id="gone", vars={"A": "gone-secret"}).id)
        client.start(kind="plan", id="open", vars={"A": "1"})
        client.finish(workflow=client.start(kind="side", id="beside").id)
    direct.shell(f"rm -r .waypost; {since}")
    assert direct.json("prune", "--older-than", "1h")["removed"] == []
    assert store(direct).exists() == (since != "true")
    for options in (["--dry-run"], []):
        assert holding(tmp_path, b"gone-secret")
        pruned = direct.json("prune", "--older-than", "0", *options)
        assert ([each["id"] for each in pruned["removed"]], pruned["kept"]) == (["gone"], {"beside": "open"})
    assert holding(tmp_path, b"gone-secret") == []
    assert "could not be found" not in direct.ok("recover")
    assert direct.ok("read", "A", "-w", "open") == "1"
    assert direct.error("read", "-w", "gone")["kind"] == "unknown_workflow"


def test_an_older_store_with_no_room_to_migrate_is_pruned(direct, tmp_path, monkeypatch):
    put_fixture(direct, "format-1")
    tamper(direct, "INSERT INTO renames VALUES (zeroblob(2000000)); DELETE FROM renames;")
    free = SimpleNamespace(f_bavail=5, f_frsize=4096)
    monkeypatch.setattr(os, "statvfs", lambda _: free)
    with direct.client() as client:
        with pytest.raises(Unavailable, match="needs 1 MiB"):
            client.call(Prune(older_than_s=0))
        assert client.read(workflow="done").vars["TOPIC"] == "oauth"
        free.f_bavail = 100
        pruned = client.call(Prune(older_than_s=0))
        assert "done" in [each.id for each in pruned.removed]
        while pruned.cursor is not None:
            pruned = client.call(Prune(older_than_s=0, after=pruned.cursor))
        assert client.write(workflow="plan", incr={"N": 1}).counts == {"N": 2}
    assert (holding(tmp_path, b"oauth"), store(direct).stat().st_size < 2**18) == ([], True)
    assert direct.ok("recover") == "nothing is damaged"


def test_a_request_that_is_sent_again_after_a_prune_is_not_carried_out_twice(client):
    for name in ("kept", "gone"):
        client.start(kind=name, id=name, owner=name, idempotency_key=name)
    client.finish(workflow="gone")
    client.call(Prune(older_than_s=0))
    assert client.start(kind="kept", id="kept", owner="kept", idempotency_key="kept").id == "kept"
    with pytest.raises(UnknownWorkflow, match="pruned"):
        client.start(kind="gone", id="gone", owner="gone", idempotency_key="gone")


@pytest.mark.parametrize("reused", [False, True])
def test_a_prune_that_was_cut_short_leaves_a_sound_store(direct, client, monkeypatch, reused):
    client.start(kind="plan", id="long")
    client.call(Write(set={f"K{number}": "secret" for number in range(500)}))
    client.finish()
    monkeypatch.setattr(engine, "_ERASING_S", -1)
    assert client.call(Prune(older_than_s=0)).cursor is not None
    assert holding(direct.root, b"secret")
    if reused:
        client.start(kind="plan", id="long")
        assert client.read().vars == {}
    assert direct.ok("recover") == "nothing is damaged"
    assert "secret" not in direct.ok("export")
    direct.ok("prune", "--older-than", "0")
    assert holding(direct.root, b"secret") == []


def test_without_room_for_its_last_step_it_says_so_and_the_next_one_does_it(client, monkeypatch):
    client.finish(workflow=client.start(kind="plan").id)
    monkeypatch.setattr(engine, "_ERASING_S", 60)
    with monkeypatch.context() as full:
        full.setattr(os, "statvfs", lambda _: SimpleNamespace(f_bavail=1, f_frsize=4096))
        assert client.call(Prune(older_than_s=0)).needs_bytes > 0
        assert client.call(Prune(older_than_s=0)).needs_bytes > 0
    assert client.call(Prune(older_than_s=0)).needs_bytes == 0


@pytest.mark.soak
def test_a_crash_at_any_step_of_a_prune_harms_no_other_workflow(direct, tmp_path):
    def reset():
        put_fixture(direct, "format-2")
        drop_backups(direct)

    for step in crashes(direct, tmp_path / "strace.txt", ["prune", "--older-than", "0"], reset):
        assert direct.ok("recover") == "nothing is damaged", step
        assert direct.ok("read", "TEXT", "-w", "plan") == "008", step
        direct.ok("prune", "--older-than", "0")
        assert holding(direct.root, b"oauth") == [], step


@pytest.fixture
def locked_often(client, monkeypatch):
    """A lock that was taken 60 times, and one from before that is still held."""
    monkeypatch.setattr(trimming, "TRIM_EVERY", 20)
    monkeypatch.setattr(trimming, "KEPT_EVENTS", 10)

    def take(times):
        for _ in range(times):
            client.call(lock.Acquire(name="often", ttl_s=60))
            client.call(lock.Release(name="often"))

    take(2)
    client.call(lock.Acquire(name="held", ttl_s=600))
    take(58)


@pytest.mark.parametrize("with_backups", [False, True])
def test_old_lock_events_go_and_are_not_taken_for_lost(direct, client, locked_often, with_backups):
    assert len(client.history(project=True, limit=200).events) < 35
    assert direct.ok("recover") == "nothing is damaged"
    client.close()
    if not with_backups:
        drop_backups(direct)
    overwrite(store(direct), 0, bytes(100))
    assert "nothing is lost" in direct.ok("recover")
    assert list(direct.json("lock", "list")["locks"]) == ["held"]
    assert direct.ok("lock", "acquire", "often", "--ttl", "1m") == "61"


def test_an_export_from_before_a_trim_takes_no_token_back(direct, client, locked_often, other):
    export = direct.ok("export")
    for number in range(20):
        client.call(lock.Acquire(name=f"other{number}", ttl_s=60))
    for project in (direct, other):
        project.ok("import", "-", stdin=export)
        assert project.ok("lock", "acquire", "often", "--ttl", "1m") == "61"
