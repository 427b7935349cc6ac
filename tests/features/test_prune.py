"""Removing finished work."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.memory_store import Store
from support.repositories import add_worktree, git
from waypost.protocol.errors import UsageError
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.prune import Prune
from waypost.protocol.messages.workflow import Adopt, Finish, List, Start, Status


def finish_one(store, workflow_id, now=0.0):
    store.call(Start(kind="plan", id=workflow_id, vars={"A": "1"}))
    store.call(Finish(workflow=workflow_id), now)


def ids_in(store):
    return [each.id for each in store.call(List(all=True)).workflows]


def finished(client, kind="plan"):
    started = client.start(kind=kind, vars={"TOPIC": "auth"})
    client.finish(workflow=started.id)
    return started.id


def test_prune_removes_finished_work_and_never_unfinished(either, client):
    old, running = finished(client), client.start(kind="plan").id
    assert either.ok("prune", "--older-than", "0").split("\t")[:3] == [old, "plan", "completed"]
    assert [each.id for each in client.list(all=True).workflows] == [running]


def test_nothing_of_a_pruned_workflow_stays_in_the_tables(direct, client):
    old = finished(client)
    direct.ok("prune", "--older-than", "0")
    with closing(sqlite3.connect(direct.root / ".waypost/state.db")) as db:
        for table in ("history", "entries", "tenures"):
            assert not db.execute(f"SELECT 1 FROM {table} WHERE workflow = ?", (old,)).fetchall()


def test_a_dry_run_lists_the_same_and_changes_nothing(direct, client):
    finished(client)
    before = client.history(project=True)
    listed = direct.ok("prune", "--older-than", "0", "--dry-run")
    assert client.history(project=True) == before
    assert direct.ok("prune", "--older-than", "0") == listed != ""


def test_a_kind_narrows_it(direct, client):
    plan, _ = finished(client), finished(client, "debug")
    direct.ok("prune", "--older-than", "0", "-k", "debug")
    assert [each.id for each in client.list(all=True).workflows] == [plan]


@pytest.mark.parametrize(
    "args", [[], ["--older-than", "30"], ["--older-than", "-1d"], ["--older-than", "0", "-w", "other"]]
)
def test_a_doubtful_command_removes_nothing(direct, client, args):
    finished(client)
    assert direct.error("prune", *args)["kind"] == "usage"
    assert client.list(all=True).workflows


def test_a_misspelt_age_is_answered_with_forms_that_prune_takes(project):
    assert "such as 30d" in project.error("prune", "--older-than", "7days")["error"]


def test_prune_creates_nothing_where_waypost_is_unused(project):
    assert project.ok("prune", "--older-than", "1d") == ""
    assert not (project.root / ".waypost").exists()


def test_an_overlap_that_still_matters_is_kept_and_named(direct, client):
    running = client.start(kind="plan").id
    old = finished(client)
    assert f"kept {old} until {running}" in direct.run("prune", "--older-than", "0").stderr
    assert direct.error("write", "A=1", WAYPOST_SESSION="tester")["kind"] == "ambiguous_workflow"


def test_much_work_goes_in_shares_that_add_up(direct, client):
    ids = [finished(client) for _ in range(230)]
    assert client.call(Prune(older_than_s=0, dry_run=True)).cursor is not None
    assert [old["id"] for old in direct.json("prune", "--older-than", "0")["removed"]] == ids


def test_age_counts_from_the_last_change(store):
    finish_one(store, "old", now=100)
    finish_one(store, "new", now=101)
    store.call(Prune(older_than_s=50), now=150)
    assert ids_in(store) == ["new"]


def test_seq_goes_on_from_where_it_was(store):
    finish_one(store, "old")
    store.call(Prune(older_than_s=0))
    store.call(Start(kind="plan"))
    assert [event.seq for event in store.journal.events(None)] == [3, 4]


def test_replaying_a_backup_and_later_events_removes_the_workflow_again(store):
    store.call(Start(kind="plan", id="old"))
    backup = list(store.journal.events(None))
    store.call(Finish())
    store.call(Prune(older_than_s=0))
    with Store() as rebuilt:
        for event in (*backup, *store.journal.events(None)):
            rebuilt.journal.apply(rebuilt.journal.workflow(event.workflow) or Workflow(event.workflow), event)
        assert ids_in(rebuilt) == []


OWNERS = ("a", "claude:s", "claude:s/one")
KINDS, IDS = ("x", "y"), st.sampled_from("123456")
REQUESTS = st.one_of(
    st.builds(Start, owner=st.sampled_from(OWNERS), kind=st.sampled_from(KINDS), id=IDS),
    st.builds(Finish, workflow=IDS, status=st.sampled_from(["completed", "failed", "abandoned"])),
    st.builds(Adopt, owner=st.sampled_from(OWNERS), id=IDS),
)


def outcome(store, request):
    try:
        return store.call(request).id
    except UsageError as error:
        return error.kind


@settings(max_examples=200)
@given(st.lists(REQUESTS, min_size=10, max_size=30))
def test_pruning_changes_the_outcome_of_no_look_up(requests):
    look_ups = [Status(owner=owner, kind=kind) for owner in OWNERS for kind in (None, *KINDS)]
    with Store() as store:
        for request in requests:
            outcome(store, request)
            before = [outcome(store, each) for each in look_ups]
            store.call(Prune(older_than_s=0))
            assert [outcome(store, each) for each in look_ups] == before


@pytest.mark.parametrize("status", ["completed", "abandoned"])
@pytest.mark.parametrize("late", [{"owner": "claude:s/one"}, {"owner": "other", "pin": "main@1"}])
def test_a_late_block_is_still_kept_from_its_parents_workflow_after_a_prune(store, late, status):
    store.call(Start("build", id="main", owner="claude:s"))
    store.call(Start("review", id="old", **late))
    store.call(Finish(status=status, **late))
    assert store.call(Prune(older_than_s=0)).kept == {"old": "main"}
    assert outcome(store, Status(**late)) == "no_workflow"
    store.call(Finish(workflow="main"))
    store.call(Prune(older_than_s=0))
    assert ids_in(store) == []


def test_an_owners_last_workflow_in_a_checkout_stays_while_it_works_in_another(direct, client):
    side = add_worktree(direct, "../side")
    with side.client(owner="tester") as in_side:
        finished(in_side)
        last, running = finished(in_side), client.start(kind="plan").id
        assert client.call(Prune(older_than_s=0)).kept == {last: running}
        assert outcome(in_side, Status()) == "no_workflow"
    git(direct, "worktree", "remove", side.root)
    assert [each.id for each in client.call(Prune(older_than_s=0)).removed] == [last]
