import shutil
import signal

import pytest

from support.harness import BIN, Project
from waypost.daemon.features.step.rules import must_run
from waypost.protocol.messages.step import Begin, CoolingDown, StepRun


@pytest.fixture(autouse=True)
def source(project):
    (project.root / "in").write_text("one")
    return project.root / "in"


def argv(script, *options):
    return ["step", "s", "--quiet", "--input", "in", *options, "--", "bash", "-c", f"echo ran; {script}"]


def gated(*words):
    """A call with nothing on standard input. Its command can wait for the test with `read -r _ <&3`."""
    return ["bash", "-c", 'exec "$@" 3<&0 </dev/null', "bash", BIN / "waypost", *words]


def step(project, script="", *options, **more):
    """The status, and whether the command ran."""
    done = project.execute(gated(*argv(script, *options)), **more)
    return done.returncode, done.stdout == "ran\n"


def started(project, script, *options):
    process = project.popen(gated(*argv(script, *options)))
    assert process.stdout.readline() == "ran\n"
    return process


def waiting(project, script, *options):
    process = project.popen(gated(*argv(script, *options)))
    assert "waiting" in process.stderr.readline()
    return process


def after_failure(at, now):
    return must_run(
        StepRun("k", "failed", ended_at=at), Begin("s", key="k", holder="h"), now=now, shares_outcome=False
    )


def test_the_cooldown_lasts_sixty_seconds():
    with pytest.raises(CoolingDown):
        after_failure(at=100, now=159.9)
    assert after_failure(at=100, now=160)


def test_a_failure_dated_in_the_future_does_not_block():
    assert after_failure(at=18_000, now=0)


def test_it_runs_again_only_when_the_inputs_or_the_command_change(either, source):
    assert [step(either), step(either)] == [(0, True), (0, False)]
    source.write_text("two")
    assert [step(either), step(either), step(either, "true")] == [(0, True), (0, False), (0, True)]


def test_going_back_to_older_inputs_runs_again(served, source):
    for content in ("one", "two", "one"):
        source.write_text(content)
        assert step(served) == (0, True)


def test_a_missing_output_runs_it_again(either):
    options = ("touch out", "--output", "out")
    assert [step(either, *options), step(either, *options)] == [(0, True), (0, False)]
    (either.root / "out").unlink()
    assert step(either, *options) == (0, True)


def test_success_without_the_output_is_a_failure(served):
    assert [step(served, "", "--output", "out") for _ in range(2)] == [(5, True), (5, False)]


def test_a_failure_cools_down_and_never_passes_for_success(either):
    assert [step(either, "exit 7"), step(either, "exit 7")] == [(7, True), (5, False)]
    assert step(either, "exit 7", "--cooldown", "0") == (7, True)
    assert step(either, "exit 7", "--force") == (7, True)


def test_a_refusal_does_not_extend_the_cooldown(served):
    step(served, "false")
    before = served.json("step", "list")["steps"]
    step(served, "false")
    assert served.json("step", "list")["steps"] == before


def test_changed_inputs_end_the_cooldown(served, source):
    step(served, "grep -q two in")
    source.write_text("two")
    assert step(served, "grep -q two in") == (0, True)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_is_no_success_even_after_an_earlier_one(served, number):
    script = "trap 'exit 0' TERM; read -r _ <&3; true"
    step(served, script)
    with started(served, script, "--force") as process:
        process.send_signal(number)
        assert process.wait() != 0
    assert step(served, script) == (0, True)


@pytest.mark.parametrize(("status", "shared"), [(0, 0), (7, 5)])
def test_waiters_share_the_outcome_of_one_run(either, status, shared):
    options = (f"read -r _ <&3; exit {status}", "--cooldown", "0")
    first = started(either, *options)
    others = [waiting(either, *options) for _ in range(2)]
    first.communicate("\n")
    assert [(other.communicate()[0], other.returncode) for other in others] == [("", shared)] * 2


def test_a_waiter_takes_over_from_a_killed_run(served):
    with started(served, "read -r _ <&3") as first, waiting(served, "read -r _ <&3") as second:
        first.kill()
        assert (second.communicate("\n")[0], second.returncode) == ("ran\n", 0)


def test_a_crowd_on_a_cold_project_runs_it_once(project):
    outcomes = project.together("waypost step s --quiet --input in -- echo ran </dev/null", [{}] * 6)
    assert sorted(outcome[:2] for outcome in outcomes) == [(0, "")] * 5 + [(0, "ran\n")]


def test_inputs_that_change_during_the_run_are_not_cached(served, source):
    with started(served, "read -r _ <&3; true") as process:
        source.write_text("two")
        process.communicate("\n")
    source.write_text("one")
    assert step(served, "read -r _ <&3; true") == (0, True)


def test_a_step_inside_itself_is_refused(served):
    assert step(served, "waypost step s --input in -- true") == (1, True)


def test_an_input_that_matches_nothing_runs_and_creates_nothing(project):
    assert project.error("step", "s", "--input", "in", "*.nope", "--", "echo")["kind"] == "bad_input"
    assert not (project.root / ".waypost").exists()


def test_a_deleted_input_is_an_error_not_a_skip(served, source):
    step(served)
    source.unlink()
    assert step(served) == (1, False)


def test_the_record_moves_with_the_project(direct, tmp_path):
    step(direct)
    shutil.copytree(direct.root, tmp_path / "copy")
    assert step(Project(tmp_path / "copy", **direct.env)) == (0, False)


def test_a_step_is_listed_until_it_is_forgotten_and_history_records_both(either):
    step(either)
    assert either.ok("step", "list").startswith("s\tsucceeded\t0\t")
    either.ok("step", "forget", "s")
    assert either.error("step", "forget", "s")["kind"] == "unknown_step"
    actions = [event["action"] for event in either.json("history", "--project")["events"]]
    assert actions == ["step.begin", "step.end", "step.forget"]
    assert step(either) == (0, True)


def test_inputs_outside_the_project_work_through_the_client(served, source, tmp_path):
    source.rename(tmp_path / "real")
    source.symlink_to(tmp_path / "real")
    assert [step(served), step(served)] == [(0, True), (0, False)]
    (tmp_path / "real").write_text("two")
    assert step(served) == (0, True)
