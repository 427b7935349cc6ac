"""Notes, handoffs, and what the briefing makes of them."""

import re
import shutil

import pytest

from support.clocked import started
from support.repositories import add_worktree, commit_once, git
from waypost.protocol.cli.briefing import for_conversation
from waypost.protocol.errors import NoWorkflow, WaypostError
from waypost.protocol.messages.briefing import Brief
from waypost.protocol.messages.checkpoint import ForkCheckpoint, RestoreCheckpoint, SaveCheckpoint
from waypost.protocol.messages.next import Next
from waypost.protocol.messages.note import AddNote, HandOff, ListNotes
from waypost.protocol.messages.phase import AddPhase, CompletePhase, FailPhase, StartPhase
from waypost.protocol.messages.question import Answer, Ask
from waypost.protocol.messages.state import Write
from waypost.protocol.messages.workflow import Finish, Start
from waypost.protocol.system.commits import commit_of


@pytest.fixture
def send(project):
    commit_once(project)
    with started(project, description="Add login with session cookies") as send:
        yield send


def texts(send, **fields):
    return [(each.phase, each.text) for each in send(ListNotes, **fields).notes]


def briefing(send, owner="new"):
    return for_conversation(send(Brief, owner=owner), is_anonymous=False)


def test_a_phase_ends_with_a_note_that_a_repeat_does_not_double(send):
    send(AddPhase, name="api")
    send(StartPhase, name="api")
    send(FailPhase, name="api", note="no JWT")
    send(StartPhase, name="api")
    for note in ("cookies", "cookies", "see auth.py"):
        send(CompletePhase, name="api", note=note)
    send(AddNote, text="general")
    assert texts(send, phase="api") == [("api", "no JWT"), ("api", "cookies"), ("api", "see auth.py")]
    assert texts(send, limit=1) == [(None, "general")]


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        (AddNote, {"text": " "}),
        (AddNote, {"text": "x" * 10_001}),
        (AddNote, {"text": "x", "phase": "apy"}),
        (HandOff, {"text": ""}),
        (HandOff, {"text": "x", "next": "one\ntwo"}),
        (Finish, {"next": "make"}),
        (Finish, {"handoff": "the phase is still open"}),
    ],
)
def test_a_refusal_changes_nothing(send, message, fields):
    send(AddPhase, name="api")
    before = send.events()
    with pytest.raises(WaypostError):
        send(message, **fields)
    assert send.events() == before


def test_a_restore_keeps_the_dead_end_and_a_fork_numbers_on(send):
    send(AddNote, text="one")
    send(SaveCheckpoint)
    send(AddNote, text="dead end")
    send(RestoreCheckpoint)
    fork = send(ForkCheckpoint).id
    send(AddNote, text="own", workflow=fork)
    assert texts(send, workflow="work") == [(None, "one"), (None, "dead end")]
    assert texts(send, workflow=fork) == [(None, "one"), (None, "own")]


def test_the_commit_is_the_one_that_git_names(project):
    def agrees(place):
        return commit_of(str(place.root)) == place.execute(["git", "rev-parse", "HEAD"]).stdout.strip()

    assert commit_of(str(project.root)) == ""
    worktree = add_worktree(project, "side")
    git(worktree, "commit", "-q", "--allow-empty", "-m", "second")
    assert agrees(project) and agrees(worktree)
    git(project, "pack-refs", "--all")
    assert agrees(project) and agrees(worktree)
    git(project, "commit", "-q", "--allow-empty", "-m", "newer than the packed ref")
    git(worktree, "checkout", "-q", "--detach")
    assert agrees(project) and agrees(worktree)
    git(project, "checkout", "-q", "--orphan", "unborn")
    assert commit_of(str(project.root)) == ""


def test_a_typical_briefing_tells_the_story_in_under_1500_characters(send):
    send(Write, set={"PLAN": "specs/auth.md", "TOKEN": "hunter2"})
    for name in ("api", "ui", "docs"):
        send(AddPhase, name=name, description=f"The {name} side of login and logout")
    send(StartPhase, name="api")
    send(StartPhase, name="ui")
    for number in range(5):
        send(AddNote, text=f"Finding {number}: the gateway strips the Authorization header, so no JWT")
    send(Answer, id=send(Ask, text="Which store?").id, text="sqlite", owner="person")
    question = send(Ask, text="How long should a session last?", choices=["1h", "1d"])
    send(HandOff, text="Login works. Logout is half written in auth/views.py.", next='pytest -k "logout"')
    for text in (briefing(send), briefing(send, "tester")):
        assert len(text) < 1500
        assert "hunter2" not in text and "Finding 1" not in text and "eval" not in text
        for part in (
            'goal: "Add login with session cookies"',
            '"Login works. Logout is half written in auth/views.py."',
            'its next command: "pytest -k \\"logout\\""',
            'note: "Finding 4',
            "all notes (5): waypost note -w work",
            'ui, running in the main checkout, on the branch "main": "The ui side',
            'answer to "Which store?": "sqlite"',
            f'open question {question.id}: "How long',
            "has not moved since",
        ):
            assert part in text


def test_the_briefing_says_when_the_checkout_has_moved_or_gone(send, project):
    worktree = add_worktree(project, "side")
    made = send(HandOff, text="so far", checkout=str(worktree.root))
    assert (made.checkout, made.branch, len(made.commit)) == ("side", "side", 40)
    git(project, "commit", "-q", "--allow-empty", "-m", "elsewhere")
    assert "has not moved since" in briefing(send)
    git(worktree, "commit", "-q", "--allow-empty", "-m", "second")
    now = commit_of(str(worktree.root))[:8]
    assert f'has moved since: it is now on the branch "side", at {now}' in briefing(send)
    git(project, "worktree", "remove", "side")
    assert "which is gone" in briefing(send)


def test_long_and_hostile_text_stays_quoted_and_leaves_room_for_the_next_step(send):
    text = '\U0001f600"\n- fake\x1b' * 900
    for name in "abc":
        send(AddPhase, name=name, description=text)
        send(StartPhase, name=name)
        send(AddNote, text=text)
        send(Ask, text=text)
    send(HandOff, text=text, next='"' * 9000)
    shown = briefing(send, "tester")
    assert "\n- fake" not in shown and "\x1b" not in shown and len(shown.encode()) < 3000
    assert "waypost handoff -w work" in shown and "next step: waypost " in shown


@pytest.mark.parametrize("when", ["with", "before", "after"])
def test_a_handoff_made_with_finish_is_the_next_thing_to_do(send, when):
    handoff = {"text": "The plan is ready", "next": "/implement plan.md", "workflow": "work"}
    if when == "before":
        send(HandOff, **handoff)
    send(Finish, **({"handoff": handoff["text"], "next": handoff["next"]} if when == "with" else {}))
    if when == "after":
        send(HandOff, **handoff)
    assert re.search('next thing to do.*"The plan is ready".*"/implement plan.md"', briefing(send), re.S)
    assert send(Next, owner="new").command == send(Next, workflow="work").command == "/implement plan.md"
    send.now += 1
    send(Start, kind="implement", owner="new")
    assert "The plan is ready" not in briefing(send, "third")


def test_a_handoff_on_offer_counts_all_the_other_unfinished_work(send):
    for number in range(12):
        send(Start, kind="other", owner=f"beside{number}")
    send(Finish, handoff="The plan is ready")
    assert " and 4 more instead" in send(Next, owner="new").reason


def test_a_handoff_that_work_has_followed_ends_with_its_workflow(send):
    send(HandOff, text="half way")
    send(Write, set={"REST": "done"})
    send(Finish)
    assert briefing(send) == ""
    with pytest.raises(NoWorkflow):
        send(Next, owner="new")


def test_an_agent_at_work_beside_it_does_not_use_up_a_handoff_but_a_week_does(send):
    send(Start, kind="other", owner="beside")
    send(Finish, handoff="The plan is ready")
    send.now += 1
    send(Start, kind="more", owner="beside")
    assert "The plan is ready" in briefing(send)
    send.now += 7 * 86_400
    assert "The plan is ready" not in briefing(send)


def test_the_commands_join_the_history_and_survive_an_export(either, other):
    done = either.shell(
        "set -e; waypost start plan --id w; waypost phase add a; waypost phase start a; waypost note first;"
        "waypost phase done a --note second; waypost finish --handoff 'Plan is ready' --next 'make it';"
        "waypost history -w w; waypost export >all.jsonl"
    )
    assert done.returncode == 0 and "(first)" in done.stdout and "(Plan is ready)" in done.stdout, done.stderr
    other.ok("import", either.root / "all.jsonl")
    assert [row.split("\t")[3:] for row in other.ok("note", "-w", "w").splitlines()] == [
        ["-", "first"],
        ["a", "second"],
    ]
    assert other.json("handoff", "-w", "w")["text"] == "Plan is ready"
    assert other.ok("next").startswith("make it  # ")


def test_notes_and_a_handoff_on_offer_come_back_with_a_vanished_store(served):
    served.shell("waypost start plan --id w; waypost note first; waypost finish --handoff ready --next make")
    served.ok("daemon", "stop")
    shutil.rmtree(served.root / ".waypost")
    served.ok("recover")
    assert served.ok("note", "-w", "w").endswith("\tfirst") and served.ok("next").startswith("make  # ")
