"""`start --keep-going`, and the Stop hook."""

import json

import pytest

from support.clocked import started
from support.harness import DEADLINE_S
from waypost.protocol.messages.check import RecordCheck
from waypost.protocol.messages.limit import RecordTests
from waypost.protocol.messages.next import AboutToStop
from waypost.protocol.messages.note import AddNote
from waypost.protocol.messages.question import Answer, Ask
from waypost.protocol.messages.state import Write
from waypost.protocol.messages.workflow import Adopt, Finish, Start


@pytest.fixture
def send(project):
    with started(project, keep_going=True) as send:
        yield send


def holds(send, owner="tester"):
    return send(AboutToStop, owner=owner).advice is not None


def test_it_lets_go_after_two_stops_with_no_progress_and_holds_again_after_some(send):
    assert [holds(send) for _ in range(4)] == [True, True, False, False]
    send(Write, set={"ITEM": 2})
    assert holds(send)


def test_notes_and_going_in_a_circle_are_not_progress(send):
    held = []
    for turn in range(4):
        send(Write, set={"SIDE": turn % 2})
        send(AddNote, text=f"turn {turn}")
        held.append(holds(send))
    assert held == [True, True, True, False]


def test_it_lets_go_at_a_question_until_that_is_answered(send):
    question = send(Ask, text="Which one?")
    assert not holds(send)
    send(Answer, id=question.id, text="this", owner="person")
    assert holds(send)


def test_it_lets_go_at_a_limit(send):
    send(RecordTests, verdict="fail")
    assert holds(send)
    send(RecordTests, verdict="fail")
    assert not holds(send)


def test_it_lets_go_at_the_end(send):
    send(Finish)
    assert not holds(send)


def test_it_holds_only_the_owner_and_follows_a_takeover(send):
    send(Start, kind="plain", owner="other")
    before = send.events()
    assert not holds(send, "other") and send.events() == before
    send(Adopt, id="work", owner="other")
    assert (holds(send), holds(send, "other")) == (False, True)


def test_an_unfinished_child_comes_first(send):
    send(Start, kind="part", id="part", nested=True)
    assert send(AboutToStop).advice.command == "waypost finish -w part"


def stop(project, *args, **fields):
    given = json.dumps({"hook_event_name": "Stop", "session_id": "a", "cwd": str(project.root), **fields})
    return json.loads(project.ok("hook", *args, stdin=given, WAYPOST_TIMEOUT=str(DEADLINE_S)) or "{}")


def test_the_hook_blocks_the_owning_conversation_alone(either):
    either.ok("start", "build", "--id", "w", "--keep-going", CLAUDE_CODE_SESSION_ID="a")
    assert stop(either, session_id="b") == stop(either, agent_id="child") == stop(either, session_id="") == {}
    assert stop(either, "--host", "codex") == {}
    reply = stop(either)
    assert reply["decision"] == "block" and "\nwaypost finish -w w  # " in reply["reason"]


def test_it_holds_without_waiting_for_the_files_to_be_compared(send):
    send(Start, kind="gated", id="gated", requires=["lint", "types"], keep_going=True, owner="other")
    for name in ("lint", "types"):  # Each pass is progress, although the advice stays the same.
        send(RecordCheck, name=name, exit_code=0, content="x", workflow="gated", owner="other")
        assert [send(AboutToStop, owner="other").advice.command for _ in range(2)] == [
            "waypost next -w gated"
        ] * 2


@pytest.mark.parametrize("env", [{}, {"WAYPOST_SESSION": "team"}], ids=["anonymous", "named"])
def test_an_owner_that_conversations_may_share_is_never_held(served, env):
    caller = served.as_caller(**env)
    assert "--keep-going holds only" in caller.run("start", "build", "--keep-going").stderr
    assert stop(caller) == {}
