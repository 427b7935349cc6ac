import pytest

from support.harness import BIN, until
from support.terminal import Terminal
from waypost.protocol.errors import UsageError
from waypost.protocol.messages.checkpoint import ForkCheckpoint, RestoreCheckpoint, SaveCheckpoint
from waypost.protocol.messages.error import ListErrors, LogError, ResolveErrors
from waypost.protocol.messages.inbox import ListInbox
from waypost.protocol.messages.limit import Debug, LimitReached, RecordTests, Replan, ResetCounter
from waypost.protocol.messages.machine import Attach, Transition
from waypost.protocol.messages.phase import AddPhase, FailPhase, ListPhases, StartPhase
from waypost.protocol.messages.question import (
    AlreadyAnswered,
    Answer,
    Ask,
    AwaitAnswer,
    Unanswered,
    UnknownQuestion,
    Withdrawn,
)
from waypost.protocol.messages.workflow import Adopt, Finish, Start, Status

DISK_FULL = "write: No space left on device"


def waiting(send):
    return [item.question for item in send(ListInbox, owner="").items]


def refused_at_the_debug_limit(send):
    for _ in range(3):
        send(Debug)
    with pytest.raises(LimitReached) as refusal:
        send(Debug)
    return refusal.value.details["question"]


def test_a_waiter_prints_the_answer_that_a_person_gives(either):
    done = either.shell(
        """
        waypost start build >/dev/null
        id=$(waypost ask 'Which database?' --choices 'sqlite, postgres')
        waypost wait --answer "$id" --timeout 0 2>/dev/null; echo $?
        waypost inbox | cut -f1,4,5
        waypost wait --answer "$id" --timeout 30 &
        WAYPOST_SESSION=person waypost answer "$id" Postgres
        wait; waypost inbox
        """
    )
    assert (done.stdout, done.stderr) == ("4\nquestion\tWhich database?\tsqlite,postgres\npostgres\n", "")


def test_an_answer_is_given_once_and_must_be_a_choice(send):
    question = send(Ask, text="Which?", choices=["a", "b"])
    with pytest.raises(UsageError, match="not one of the choices"):
        send(Answer, id=question.id, text="c")
    send(Answer, id=question.id, text="a")
    with pytest.raises(AlreadyAnswered):
        send(Answer, id=question.id, text="b")
    assert send(AwaitAnswer, id=question.id).answer == "a"


@pytest.mark.parametrize(
    "choices", [["a"], ["a", "A"], ["a", ""], ["a", "b\n"], list("abcdefghijklmnopqrstu")]
)
def test_unusable_choices_are_refused(send, choices):
    with pytest.raises(UsageError, match="different choices"):
        send(Ask, text="Which?", choices=choices)


@pytest.mark.parametrize("question_id", ["", "work", "work.", "work.nope", "gone.abcde"])
def test_an_unknown_id_is_refused(send, question_id):
    with pytest.raises(UnknownQuestion):
        send(Answer, id=question_id, text="yes")


def test_an_old_answer_does_not_satisfy_the_same_question_asked_again(send):
    send(Answer, id=send(Ask, text="Go on?").id, text="yes")
    with pytest.raises(Unanswered):
        send(AwaitAnswer, id=send(Ask, text="Go on?").id)


def test_a_restore_loses_no_question_and_no_answer(send):
    first = send(Ask, text="First?")
    send(SaveCheckpoint)
    send(Answer, id=first.id, text="yes")
    second = send(Ask, text="Second?")
    send(RestoreCheckpoint)
    assert (waiting(send), send(AwaitAnswer, id=first.id).answer) == ([second], "yes")


def test_a_fork_has_its_own_copy_of_an_open_question(send):
    question = send(Ask, text="Which?")
    send(SaveCheckpoint)
    send(ForkCheckpoint, id="other")
    send(Answer, id=question.id, text="this")
    assert [each.id for each in waiting(send)] == [f"other.{question.key}"]


@pytest.mark.parametrize(
    ("asker", "answerer", "at_terminal", "relayed"),
    [
        ("mine", "mine", True, True),
        ("claude:a", "", False, False),
        ("claude:a", "ann", False, False),
        ("claude:a", "codex:b", True, True),
        ("claude:a", "claude:a/subagent", False, True),
        ("", "", False, True),
        ("", "", True, False),
    ],
)
def test_an_answer_through_an_agent_is_relayed(send, asker, answerer, at_terminal, relayed):
    send(Start, kind="plan", owner=asker)
    question = send(Ask, text="Go on?", owner=asker)
    assert send(Answer, id=question.id, text="y", owner=answerer, at_terminal=at_terminal).relayed == relayed
    assert send.events()[-1].note == ("relayed: y" if relayed else "y")


def test_the_conversation_that_takes_over_also_relays(send):
    question = send(Ask, text="Go on?")
    send(Adopt, id="work", owner="after-clear")
    assert send(Answer, id=question.id, text="yes", owner="after-clear").relayed


def test_a_wait_ends_when_the_workflow_does(send):
    question = send(Ask, text="Go on?")
    send(Finish, status="failed")
    with pytest.raises(Withdrawn):
        send(AwaitAnswer, id=question.id)
    assert waiting(send) == []


def test_the_answer_to_a_limit_lets_the_work_go_on(send):
    question_id = refused_at_the_debug_limit(send)
    assert [(item.kind, item.question.id) for item in send(ListInbox).items] == [("limit", question_id)]
    send(Answer, id=question_id, text="continue", owner="")
    assert (send(Debug).count, waiting(send)) == (1, [])


def test_a_limit_that_is_reset_withdraws_its_question_for_good(send):
    first = refused_at_the_debug_limit(send)
    send(ResetCounter, name="debug")
    assert refused_at_the_debug_limit(send) != first
    with pytest.raises(Withdrawn):
        send(Answer, id=first, text="abort")


def test_a_limit_that_is_raised_withdraws_its_question(send):
    refused_at_the_debug_limit(send)
    (send.root / "waypost.toml").write_text("max_debug_iterations = 9")
    send(Debug)
    assert waiting(send) == []


def test_a_failure_after_the_last_debug_iteration_asks(send):
    for _ in range(3):
        send(Debug)
    assert waiting(send) == []
    send(RecordTests, verdict="fail")
    assert [each.subject for each in waiting(send)] == ["debug"]


def test_a_person_can_skip_a_phase_that_an_agent_holds(send):
    send(AddPhase, name="api")
    send(StartPhase, name="api")
    for _ in range(4):
        send(RecordTests, verdict="fail", phase="api")
    (question,) = waiting(send)
    send(Answer, id=question.id, text="skip", owner="")
    assert (send(ListPhases).phases[0].status, waiting(send)) == ("skipped", [])


@pytest.mark.parametrize(
    ("moves", "expected"),
    [("implement", "plan"), ("implement test", "plan"), ("research", "research")],
)
def test_the_answer_replan_goes_back_to_plan_from_any_state_after_it(send, moves, expected):
    send(Attach, scope="full-implementation")
    for state in moves.split():
        send(Transition, state=state)
    send(RecordTests, verdict="fail")
    send(Answer, id=send(RecordTests, verdict="fail").escalation.question, text="replan")
    assert send(Status).state == expected


def test_a_choice_that_is_refused_leaves_its_question_open(send):
    send(Replan), send(Replan)
    send(RecordTests, verdict="fail")
    question_id = send(RecordTests, verdict="fail").escalation.question
    with pytest.raises(LimitReached):
        send(Answer, id=question_id, text="replan")
    assert [each.subject for each in waiting(send)] == ["tests", "replan"]


def test_a_fatal_error_asks_once_and_the_answer_resolves_its_repeats(send):
    for message in (DISK_FULL, "SyntaxError: invalid syntax", DISK_FULL):
        send(LogError, message=message)
    (question,) = waiting(send)
    send(Answer, id=question.id, text="continue", owner="")
    assert [error.id for error in send(ListErrors, resolved=False).errors] == [2]


def test_a_fatal_error_that_is_resolved_withdraws_its_question(send):
    send(LogError, message=DISK_FULL)
    send(ResolveErrors, all=True)
    assert waiting(send) == []


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("continue", ("in_progress", "ready")),
        ("skip", ("in_progress", "skipped")),
        ("abort", ("failed", "failed")),
    ],
)
def test_the_choice_at_a_phase_s_fatal_error_is_carried_out(send, choice, expected):
    send(AddPhase, name="api")
    send(StartPhase, name="api")
    send(FailPhase, name="api", error=DISK_FULL)
    (question,) = waiting(send)
    send(Answer, id=question.id, text=choice, owner="")
    status = send(Status, workflow="work")
    assert (status.status, *status.phases, waiting(send)) == (*expected, [])


def test_the_inbox_lists_stuck_phases_with_commands_that_clear_them(served):
    with served.client() as client:
        client.start(kind="build")
        for name, ttl_s in (("api", None), ("ui", 1e-6)):
            client.call(AddPhase(name=name))
            client.call(StartPhase(name=name, ttl_s=ttl_s))
        client.call(FailPhase(name="api", error="assertion failed"))
        items = client.call(ListInbox()).items
        assert [item.kind for item in items] == ["interrupted", "blocker"]
        assert served.shell(" && ".join(item.command for item in items)).returncode == 0
        assert client.call(ListInbox()).items == []


def test_the_inbox_lists_a_killed_run_with_a_command_that_resumes_it(served):
    script = "waypost error log boom; read _"
    with served.popen([BIN / "waypost", "run", "job", "--", "sh", "-c", script]) as running:
        running.stdout.readline()
        running.kill()
        running.wait()
    until(lambda: served.ok("inbox"))
    (item,) = served.json("inbox")["items"]
    assert (item["kind"], "unresolved" in item["text"]) == ("interrupted", True)
    assert (served.shell(item["command"]).returncode, served.ok("inbox")) == (0, "")


def test_idle_work_is_interrupted_unless_it_waits_for_an_answer(send):
    send(Start, kind="plan", id="asking", owner="other")
    send(Ask, text="Go on?", owner="other")
    send.now += 2 * 86_400
    assert {item.workflow: item.kind for item in send(ListInbox).items} == {
        "work": "interrupted",
        "asking": "question",
    }


def test_answer_without_text_asks_at_the_terminal(served):
    with served.client() as client:
        client.start(kind="build")
        question = client.call(Ask(text="Which\x1b[2J?", choices=["sqlite", "postgres"]))
        assert "sqlite, postgres" in served.error("answer", question.id)["recovery"]
        with Terminal(served, [BIN / "waypost", "answer", question.id]) as terminal:
            terminal.expect("press Enter to stop")
            terminal.type("2\n")
            assert terminal.finish() == 0
        assert client.call(AwaitAnswer(id=question.id)).answer == "postgres"


def test_a_question_is_answered_after_an_export_and_an_import(direct, other):
    with direct.client() as client:
        client.start(kind="build")
        question = client.call(Ask(text="Go on?"))
    other.ok("import", "-", stdin=direct.ok("export"))
    assert other.json("answer", question.id, "yes")["answer"] == "yes"
