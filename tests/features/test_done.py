"""The gate in front of `finish`, a last state and `phase done`."""

import shlex

import pytest

from support.repositories import add_worktree, commit_once
from waypost.protocol.messages.check import ListObstacles, NotDone, RecordCheck
from waypost.protocol.messages.checkpoint import ForkCheckpoint, RestoreCheckpoint, SaveCheckpoint
from waypost.protocol.messages.error import ListErrors, LogError
from waypost.protocol.messages.limit import RecordTests
from waypost.protocol.messages.machine import Transition
from waypost.protocol.messages.phase import AddPhase, CompletePhase, FailPhase, SkipPhase, StartPhase
from waypost.protocol.messages.question import Ask


def problems(client, **fields):
    return [each.problem for each in client.call(ListObstacles(**fields)).obstacles]


def test_open_and_failed_phases_refuse_finish_and_change_nothing(client):
    client.start("build")
    for request in (AddPhase("a"), AddPhase("b", ["a"]), StartPhase("a"), FailPhase("a")):
        client.call(request)
    revision = client.status().revision
    with pytest.raises(NotDone, match=r"the phase a failed.*\n.*the phase b waits for a") as refusal:
        client.finish()
    assert refusal.value.exit_code == 5
    assert "finish --failed" in refusal.value.hint
    assert client.status().revision == revision
    client.call(SkipPhase("a"))
    client.call(SkipPhase("b"))
    assert client.finish().status == "completed"


@pytest.mark.parametrize("status", ["failed", "abandoned"])
def test_giving_up_is_never_refused(client, status):
    client.start("build", requires=["lint"])
    assert client.finish(status).status == status


def test_force_is_recorded_and_shown(client, direct):
    workflow = client.start("build").id
    client.call(RecordTests("fail"))
    client.finish(force=True, reason="flaky")
    assert client.history(workflow=workflow).events[-1].note == "forced past: the tests are failing; flaky"
    assert "forced\tthe tests are failing" in direct.ok("status", "-w", workflow)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("finish --force", "forced"),
        ("transition complete --force; waypost finish", "forced"),
        ("transition complete --force; waypost start build", "forced"),
        ("transition complete --force; waypost finish --failed", "failed"),
        ("limit tests pass; waypost finish --force", "completed"),
    ],
)
def test_list_tells_a_forced_end_from_a_clean_one(client, direct, line, shown):
    client.start("build", scope="research-only")
    client.call(Transition("research"))
    client.call(RecordTests("fail"))
    direct.shell(f"waypost {line}", WAYPOST_SESSION="tester")
    assert direct.ok("list", "--all").split("\t")[2] == shown


@pytest.mark.parametrize("way", ["answer", "resolve"])
def test_a_fatal_error_holds_back_the_end_until_it_is_settled(client, direct, way):
    client.start("build")
    client.call(Ask(text="Any wishes?"))
    client.call(LogError(message="write: No space left on device"))
    with pytest.raises(NotDone, match=r"a fatal error \(1\) awaits") as refusal:
        client.finish()
    (obstacle,) = refusal.value.details["obstacles"]
    settling = f"waypost answer {obstacle['name']} continue && {obstacle['command']}"
    assert direct.shell(settling if way == "answer" else obstacle["skip"]).returncode == 0
    assert client.finish().status == "completed"


def test_a_forced_move_to_the_last_state_waives_only_what_stood_in_its_way(client):
    client.start("build", scope="research-only")
    client.call(Transition("research"))
    client.call(RecordTests("fail"))
    with pytest.raises(NotDone) as refusal:
        client.call(Transition("complete"))
    assert "transition complete --force" in refusal.value.hint
    client.call(Transition("complete", force=True))
    assert problems(client) == []
    client.call(AddPhase("late"))
    assert problems(client) == ["the phase late is ready"]


def test_the_next_start_leaves_a_closing_workflow_whose_tests_have_failed_since(client):
    first = client.start("build", scope="research-only").id
    for request in (Transition("research"), Transition("complete"), RecordTests("fail")):
        client.call(request)
    assert client.start("build").finished == []
    assert client.status(workflow=first).status == "in_progress"


def test_a_phase_is_held_back_only_by_its_own_tests(client):
    client.start("build")
    for name in "ab":
        client.call(AddPhase(name))
        client.call(StartPhase(name))
    client.call(RecordTests("fail", phase="a"))
    client.call(CompletePhase("b"))
    with pytest.raises(NotDone, match="the tests of a are failing"):
        client.call(CompletePhase("a"))
    assert client.call(CompletePhase("a", force=True)).forced == ["the tests of a are failing"]
    assert client.status().forced == ["the tests of a are failing"]


def test_tests_that_fail_during_a_phase_hold_it_back(client):
    client.start("build")
    for request in (AddPhase("a"), StartPhase("a"), RecordCheck(name="tests", exit_code=1, content="x")):
        client.call(request)
    assert problems(client, phase="a") == ["the tests are failing"]
    client.call(RecordCheck(name="tests", exit_code=0, content="x"))
    assert client.call(CompletePhase("a")).status == "done"


def test_a_pass_in_another_checkout_does_not_release_a_phase_whose_tests_failed(client, direct):
    side = add_worktree(direct, "../side")
    workflow = client.start("build").id
    for request in (AddPhase("a"), StartPhase("a"), RecordCheck(name="tests", exit_code=1, content="x")):
        client.call(request)
    with side.client(owner="other") as other:
        other.call(RecordCheck(name="tests", exit_code=0, content="y", workflow=workflow))
    assert problems(client, phase="a") == ["the tests are failing"]


def test_a_pass_resolves_only_the_errors_of_that_check(client):
    client.start("build")
    client.call(LogError("other"))
    for name, exit_code in (("lint", 1), ("types", 1), ("lint", 0)):
        client.call(RecordCheck(name=name, exit_code=exit_code, content="x"))
    assert [each.source for each in client.call(ListErrors(resolved=False)).errors] == ["", "check:types"]


def test_a_later_failure_outweighs_a_pass_and_adding_a_phase_again_keeps_its_requirements(client):
    client.start("build")
    for request in (AddPhase("a", requires=["lint"]), AddPhase("a"), StartPhase("a")):
        client.call(request)
    client.call(RecordCheck(name="lint", exit_code=0, content="x"))
    assert problems(client, phase="a", contents={"*": "x"}) == []
    client.call(RecordCheck(name="lint", exit_code=2, content="x"))
    assert problems(client, phase="a", contents={"*": "x"}) == ["the check lint failed with status 2"]


def test_a_check_of_one_phase_speaks_for_neither_another_nor_the_whole(client):
    client.start("build", requires=["lint"])
    same = {"contents": {"*": "x"}}
    for name, exit_code in (("a", 1), ("b", 0)):
        client.call(AddPhase(name, requires=["lint"]))
        client.call(RecordCheck(name="lint", exit_code=exit_code, content="x", phase=name))
    assert problems(client, phase="a", **same) == ["the check lint failed with status 1"]
    assert problems(client, phase="b", **same) == []
    client.call(RecordCheck(name="lint", exit_code=0, content="x", phase="a"))
    assert problems(client, **same)[-1] == "the check lint has been run only for a, b"
    client.call(RecordCheck(name="lint", exit_code=1, content="x"))
    assert problems(client, phase="b", **same) == ["the check lint failed with status 1"]


def test_requirements_survive_restore_fork_and_export(client, direct, other):
    client.start("build", requires=["lint"])
    client.call(RecordCheck(name="lint", exit_code=1, content="x"))
    client.call(SaveCheckpoint())
    client.call(RecordCheck(name="lint", exit_code=0, content="x"))
    client.call(RestoreCheckpoint())
    fork = client.call(ForkCheckpoint()).id
    assert problems(client, workflow=fork) == ["the check lint failed with status 1"]
    other.ok("import", "-", stdin=direct.ok("export", "-w", fork))
    assert "lint failed" in other.error("finish", "-w", fork)["error"]


def test_a_check_meets_a_requirement_until_an_edit_and_the_advice_works(either):
    commit_once(either)
    (either.root / "src").mkdir()
    (either.root / "src/a").write_text("1")
    either.ok("start", "build", "--requires", "tests")
    assert either.run("check", "tests", "--", "sh", "-c", "exit 7").returncode == 7
    assert either.ok("check", "tests", "--", "cat", "a", cwd=either.root / "src") == "1"
    (either.root / "src/a").write_text("2")
    report = either.error("finish")
    (obstacle,) = report["details"]["obstacles"]
    assert (report["exitCode"], obstacle["problem"]) == (
        5,
        "the check tests passed, but the files have changed since",
    )
    assert either.shell(obstacle["command"]).stdout == "2"
    either.ok("finish")


@pytest.mark.parametrize("edit", ["echo 2 >a", "echo 2 >a; echo 1 >a", "touch new"])
def test_an_edit_during_the_check_is_not_checked(direct, edit):
    commit_once(direct)
    (direct.root / "a").write_text("1\n")
    direct.ok("start", "build", "--requires", "lint")
    done = direct.run("check", "lint", "--", "sh", "-c", edit)
    assert (done.returncode, "changed while it ran" in done.stderr) == (0, True)
    assert "while the files were being changed" in direct.error("finish")["error"]


def test_a_command_with_a_secret_is_not_kept(direct):
    commit_once(direct)
    direct.ok("start", "build")
    direct.run(
        "check", "lint", "--", "sh", "-c", "echo $0; false", "hunter2hunter2", API_TOKEN="hunter2hunter2"
    )
    assert "hunter2" not in direct.ok("export")


@pytest.mark.parametrize("command", [["true", "open", "sesame"], ["sh", "-c", "echo $API_TOKEN; false"]])
def test_the_daemon_is_not_given_a_secret_to_keep(served, command):
    commit_once(served)
    served.ok("start", "build")
    served.run("check", "lint", "--", *command, API_TOKEN="open sesame")
    exported = served.ok("export")
    assert '"lint"' in exported
    assert "sesame" not in exported


def test_rpc_is_asked_for_the_content_only_when_it_decides(served):
    served.rpc("workflow.start", kind="build", requires=["lint"])
    assert served.rpc("workflow.finish")["error"]["data"]["kind"] == "not_done"
    served.rpc("check.record", name="lint", exit_code=0, content="tree1")
    assert list(served.rpc("workflow.finish")["error"]["data"]["details"]["files"]) == ["*"]
    assert "files have changed" in served.rpc("workflow.finish", contents={"*": "tree2"})["error"]["message"]
    commit_once(served)
    assert "another kind of digest" in served.error("finish")["error"]
    assert served.rpc("workflow.finish", contents={"*": "tree1"})["result"]["status"] == "completed"


def test_a_run_that_is_not_done_exits_5_and_can_be_forced(direct):
    report = direct.error("run", "nightly", "--requires", "lint", "--", "true")
    assert report["exitCode"] == 5
    direct.ok(*shlex.split(report["recovery"].split("`")[-2])[1:])
    assert direct.json("status", "-w", report["details"]["workflow"])["status"] == "completed"


def test_a_block_that_is_not_done_raises(client):
    with pytest.raises(NotDone), client.workflow("nightly") as run:
        run.call(AddPhase("a"))
    assert client.status(workflow=run.id).status == "in_progress"


def test_a_run_in_a_worktree_is_judged_on_the_files_of_that_worktree(either):
    side = add_worktree(either, "../side")
    (side.root / "only_here").write_text("text")
    side.ok(
        "run", "job", "--id", "job", "--requires", "tests", "--", "waypost", "check", "tests", "--", "true"
    )
    assert side.json("status", "-w", "job")["status"] == "completed"
