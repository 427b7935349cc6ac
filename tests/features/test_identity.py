"""A caller gets its own workflow or a refusal, never another's."""

from contextlib import closing

import pytest

from waypost.daemon.engine.transactions import Engine
from waypost.daemon.store import live
from waypost.protocol.errors import AmbiguousWorkflow, NoWorkflow, WorkflowExists
from waypost.protocol.messages.state import Read
from waypost.protocol.messages.workflow import Adopt, List, Start
from waypost.protocol.system.folder import Folder

INSTANCE = """
set -e
id=$(bash -c 'waypost start plan NAME="$ME"' 2>/dev/null)
bash -c 'eval "$(waypost env)"; waypost write "ECHO=$NAME"' 2>/dev/null || :
bash -c 'waypost read ECHO' 2>/dev/null || echo refused
waypost read -w "$id" NAME
bash -c 'waypost finish' 2>/dev/null || waypost finish -w "$id"
"""


def test_64_instances_with_distinct_owners_each_see_their_own(project):
    envs = [{"ME": f"me{n}", "CLAUDE_CODE_SESSION_ID": f"made-up-{n}"} for n in range(64)]
    results = project.together(INSTANCE, envs)
    assert results == [(0, f"me{n}\nme{n}\n", "") for n in range(64)]
    assert project.json("list")["workflows"] == []


def test_64_instances_with_one_owner_see_their_own_or_a_refusal(served):
    envs = [{"ME": f"me{n}", "CLAUDE_CODE_SESSION_ID": "made-up"} for n in range(64)]
    results = served.together(INSTANCE, envs)
    for n, result in enumerate(results):
        assert result in [(0, f"{seen}\nme{n}\n", "") for seen in (f"me{n}", "refused")]
    with served.client() as client:
        for workflow in client.list(all=True).workflows:
            found = client.read(workflow=workflow.id).vars
            assert found.get("ECHO", found["NAME"]) == found["NAME"]


def test_a_nested_agent_is_not_its_parent(served):
    outer = served.as_caller(CLAUDE_CODE_SESSION_ID="outer")
    nested = outer.as_caller(CODEX_THREAD_ID="inner")
    outer.ok("start", "plan", "WHO=outer")
    assert nested.error("read", "WHO")["kind"] == "no_workflow"
    nested.ok("start", "plan", "WHO=nested")
    assert (outer.ok("read", "WHO"), nested.ok("read", "WHO")) == ("outer", "nested")


def test_the_session_variable_outranks_host_ids(served):
    served.ok("start", "plan", "A=1", WAYPOST_SESSION="mine", CURSOR_CONVERSATION_ID="one")
    assert served.ok("read", "A", WAYPOST_SESSION="mine", CURSOR_CONVERSATION_ID="two") == "1"


def test_the_option_outranks_the_variable_and_both_the_owner(either):
    ids = [either.ok("start", "plan", f"N={n}", WAYPOST_SESSION=f"s{n}") for n in range(3)]
    caller = either.as_caller(WAYPOST_SESSION="s0", WAYPOST_WORKFLOW=ids[1])
    assert (caller.ok("read", "N"), caller.ok("read", "N", "-w", ids[2])) == ("1", "2")


@pytest.mark.parametrize(
    ("args", "env"),
    [(["-w", ""], {}), ([], {"WAYPOST_WORKFLOW": ""}), (["-k", ""], {}), (["-w", "nope"], {})],
)
def test_an_empty_or_unknown_id_never_falls_through(served, args, env):
    served.ok("start", "plan", "A=1")
    done = served.run("read", "A", *args, **env)
    assert (done.returncode, done.stdout) == (1, "")


def test_a_named_workflow_of_another_kind_is_refused(served):
    plan = served.ok("start", "plan", "A=1")
    assert "not 'build'" in served.error("read", "A", "-k", "build", WAYPOST_WORKFLOW=plan)["error"]


def test_a_refusal_lists_the_candidates_and_the_next_command(served):
    first = served.ok("start", "plan", "--description", "add\x1b[2J login")
    second = served.run("start", "plan")
    assert first in second.stderr
    refusal = served.run("read")
    assert refusal.returncode == 1
    for expected in (first, second.stdout.strip(), "add\\x1b[2J login", "-w ID"):
        assert expected in refusal.stderr


def test_an_overlap_is_refused_even_after_one_has_finished(client):
    first, second = client.start("plan").id, client.start("plan").id
    client.finish(workflow=first)
    with pytest.raises(AmbiguousWorkflow):
        client.write(set={"LATE": "from the first"})
    client.finish(workflow=second)
    third = client.start("plan").id
    assert client.read().workflow == third


def test_a_kind_tells_overlapping_workflows_apart(client):
    plan, build = client.start("plan").id, client.start("build").id
    assert (client.read(kind="plan").workflow, client.read(kind="build").workflow) == (plan, build)
    with pytest.raises(AmbiguousWorkflow):
        client.read()


@pytest.mark.parametrize("finished_first", [False, True])
def test_abandoning_lifts_the_overlap(client, finished_first):
    first, second = client.start("plan").id, client.start("plan").id
    if finished_first:
        client.finish(workflow=first)
    ended = client.finish(workflow=first, status="abandoned")
    assert ended.status == ("completed" if finished_first else "abandoned")
    assert client.read().workflow == second


def test_replace_abandons_only_the_owners_workflows_of_that_kind(client):
    mine, other_kind = client.start("plan").id, client.start("build").id
    theirs = client.start("plan", owner="another").id
    new = client.start("plan", replace=True)
    assert new.finished == [mine]
    assert [each.id for each in client.list().workflows] == [other_kind, theirs, new.id]
    assert client.read(kind="plan").workflow == new.id


def test_adopt_moves_a_workflow_to_the_new_owner(client):
    plan = client.start("plan", owner="before-clear").id
    with pytest.raises(NoWorkflow, match=plan):
        client.read()
    client.adopt(plan)
    assert client.read().workflow == plan
    with pytest.raises(NoWorkflow):
        client.read(owner="before-clear")


def test_an_overlap_outlasts_adoption_by_someone_else(client):
    first, _ = client.start("plan").id, client.start("plan").id
    client.call(Adopt(first, owner="another"))
    with pytest.raises(AmbiguousWorkflow):
        client.read()


def test_a_chosen_id_cannot_be_taken_twice(client):
    client.start("plan", id="mine", vars={"A": "1"})
    with pytest.raises(WorkflowExists):
        client.start("plan", id="mine", replace=True)
    assert client.read().vars == {"A": "1"}


@pytest.mark.parametrize(("idle_hours", "stale"), [(23.9, False), (24, True), (10_000, True)])
def test_idle_work_shows_as_stale_and_stays(project, idle_hours, stale):
    times = [1000.0]
    with closing(Engine(Folder.create(str(project.root)), clock=lambda: times[-1])) as engine:
        engine.run([Start("plan")])
        times.append(1000.0 + idle_hours * 3600)
        (listing,) = engine.run([List()])
    assert [each.stale for each in listing.workflows] == [stale]


def test_a_look_up_heeds_a_start_by_another_process_that_left_the_files_times_alone(project, monkeypatch):
    real = live.stamp  # Within one tick of the clock, a commit that reuses the WAL changes no size or time.
    monkeypatch.setattr(live, "stamp", lambda path: (found := real(path)) and (found[0], 1, 0))
    root = str(project.root)
    with closing(Engine(Folder.create(root))) as engine, closing(Engine(Folder(root))) as other:
        assert engine.run([Start("plan", id="first"), Read()])[1].workflow == "first"
        other.run([Start("plan", id="second")])
        assert isinstance(engine.run([Read()])[0], AmbiguousWorkflow)
