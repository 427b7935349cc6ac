import re

import pytest

from support.clocked import started
from support.harness import BIN
from support.terminal import Terminal
from waypost.protocol.messages.checkpoint import ListCheckpoints, SaveCheckpoint
from waypost.protocol.messages.limit import Debug, LimitReached, RecordTests, Replan, ResetCounter
from waypost.protocol.messages.machine import Transition
from waypost.protocol.messages.phase import AddPhase, UnknownPhase


@pytest.fixture
def send(project):
    with started(project, scope="full-implementation") as send:
        yield send


@pytest.fixture
def at_limit(served):
    """In the state `test`, with the one debug iteration used."""
    (served.root / "waypost.toml").write_text("max_debug_iterations = 1")
    with served.client() as client:
        client.start(kind="build", id="work", scope="full-implementation")
        for state in ("implement", "test", "debug", "test"):
            client.call(Transition(state=state))
    return served


def test_a_fourth_debug_iteration_is_refused_and_only_raises_a_question_once(send):
    for state in ("implement", "test", *["debug", "debug", "test"] * 3):
        send(Transition, state=state)
    before = send.events()
    for _ in range(2):
        with pytest.raises(LimitReached, match="3 of 3"):
            send(Transition, state="debug")
    added = send.events()[len(before) :]
    assert [(event.action, change.space) for event in added for change in event.changes] == [
        ("question.ask", "question")
    ]


def test_passing_tests_end_the_debug_loop(send):
    send(Debug)
    send(RecordTests, verdict="pass")
    assert send(Debug).count == 1


def test_a_pass_in_another_phase_does_not_end_the_debug_loop(send):
    send(RecordTests, verdict="fail", phase="api")
    send(Debug)
    send(RecordTests, verdict="pass", phase="ui")
    assert send(Debug).count == 2


@pytest.mark.parametrize(("setting", "limit"), [("", 2), ("max_replans = 4", 4)])
def test_each_phase_has_its_own_replans(send, setting, limit):
    (send.root / "waypost.toml").write_text(setting)
    for _ in range(limit):
        send(Replan, phase="api")
    with pytest.raises(LimitReached):
        send(Replan, phase="api")
    assert send(Replan, phase="ui").count == 1


def test_a_misspelt_phase_gets_no_fresh_replans(send):
    send(AddPhase, name="api")
    with pytest.raises(UnknownPhase):
        send(Replan, phase="API")


def test_only_two_failures_in_a_row_signal_a_replan(send):
    runs = [send(RecordTests, verdict=verdict) for verdict in ("fail", "pass", "fail", "fail")]
    assert [run.escalation is not None for run in runs] == [False, False, False, True]


def test_a_replan_answers_the_signal(send):
    send(RecordTests, verdict="fail", phase="api")
    send(RecordTests, verdict="fail", phase="api")
    send(Replan, phase="api")
    assert send(RecordTests, verdict="fail", phase="api").escalation is None


def test_a_reset_is_on_the_record(send):
    send(Debug)
    send(ResetCounter, name="debug", reason="approved")
    assert (send.events()[-1].action, send.events()[-1].note, send(Debug).count) == (
        "limit.reset",
        "approved",
        1,
    )


def test_the_signal_exits_5_with_its_checkpoint_saved_once(either):
    with either.client() as client:
        client.start(kind="build")
        client.call(SaveCheckpoint(name="first", tests="fail"))
        report = either.error("checkpoint", "save", "second", "--tests", "fail")
        assert (report["exitCode"], report["details"]["count"]) == (5, 2)
        assert [each.name for each in client.call(ListCheckpoints()).checkpoints] == ["first", "second"]


def test_without_a_terminal_it_lists_the_options_and_chooses_none(at_limit):
    done = at_limit.run("transition", "debug", stdin="1\n")
    assert (done.returncode, at_limit.json("status")["state"]) == (5, "test")
    assert re.search(r"continue: waypost answer work\.\w+ continue\n  abort: ", done.stderr)


def test_the_option_to_continue_works_as_printed(at_limit):
    option = at_limit.error("transition", "debug")["details"]["options"]["continue"]
    assert at_limit.shell(f"{option} && waypost transition debug").returncode == 0


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("1\n", (0, "debug", "in_progress")),
        ("abort\n", (5, "test", "failed")),
        ("\n", (5, "test", "in_progress")),
        ("yes\n", (5, "test", "in_progress")),
    ],
)
def test_at_a_terminal_it_asks(at_limit, answer, expected):
    with Terminal(at_limit, [BIN / "waypost", "transition", "debug"]) as terminal:
        terminal.expect("press Enter to stop")
        terminal.type(answer)
        exit_code = terminal.finish()
    after = at_limit.json("status", "-w", "work")
    assert (exit_code, after["state"], after["status"]) == expected


@pytest.mark.parametrize(
    ("answer", "action"), [("replan", "limit.replan"), ("skip", "phase.skip"), ("continue", "limit.reset")]
)
def test_the_choice_at_the_replan_signal_is_carried_out(served, answer, action):
    with served.client() as client:
        client.start(kind="build")
        client.call(AddPhase(name="api"))
        client.call(RecordTests(verdict="fail", phase="api"))
        with Terminal(served, [BIN / "waypost", "limit", "tests", "fail", "--phase", "api"]) as terminal:
            terminal.expect("press Enter to stop")
            terminal.type(f"{answer}\n")
            terminal.finish()
        assert [event.action for event in client.history().events[2:]] == [
            "limit.tests",
            "limit.tests",
            "question.answer",
            action,
        ]
