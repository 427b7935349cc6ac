import itertools
import json
import math
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from types import SimpleNamespace

import pytest

from support.clocked import started
from support.harness import BIN, DEADLINE_S, until
from waypost.client.transport.route import Route
from waypost.daemon.engine.call import NotYet
from waypost.protocol.errors import Refused, TimedOut, UsageError
from waypost.protocol.messages.machine import Transition
from waypost.protocol.messages.next import Next
from waypost.protocol.messages.phase import AddPhase, ClaimPhase
from waypost.protocol.messages.state import Write
from waypost.protocol.messages.watch import Wait, Watch
from waypost.protocol.messages.workflow import Finish, Start


@pytest.fixture
def send(project):
    with started(project, scope="full-implementation") as send:
        yield send


@contextmanager
def running(project, *args):
    with project.popen([BIN / "waypost", *args]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_watch_ends_with_its_workflow(either):
    either.ok("start", "build")
    with running(either, "watch", "--from", "1") as watcher:
        first = watcher.stdout.readline()
        either.ok("write", "A=1")
        either.ok("finish")
        events = [json.loads(line) for line in (first, *watcher.stdout)]
        assert watcher.wait(DEADLINE_S) == 0
    assert [event["action"] for event in events] == ["workflow.start", "state.write", "workflow.finish"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_watch_has_no_gap_or_repeat_across_restarts(served, number):
    served.ok("start", "build")
    with running(served, "watch", "--from", "1") as watcher:
        lines = [watcher.stdout.readline()]
        for _ in range(2):
            served.kill_daemon(number)
            served.ok("write", "--incr", "N", WAYPOST_DIRECT="1")
            served.ok("write", "--incr", "N")
        served.ok("finish")
        lines += watcher.stdout
    assert [json.loads(line)["revision"] for line in lines] == [1, 2, 3, 4, 5, 6]


def test_watch_stays_with_its_workflow_when_the_owner_starts_another(served):
    served.ok("start", "build", "--id", "work")
    with running(served, "watch", "--from", "1") as watcher:
        lines = [watcher.stdout.readline()]
        served.ok("start", "build", "--replace")
        lines += watcher.stdout
    assert [json.loads(line)["workflow"] for line in lines] == ["work", "work"]


@pytest.mark.parametrize("umask", [None, 0o022])
@pytest.mark.parametrize(
    "waiter",
    [partial(Watch, after=4), partial(Wait, key="GO", value="yes"), ClaimPhase, Next],
    ids=["watch", "wait", "claim", "next"],
)
def test_a_waiting_request_stays_with_its_workflow(project, waiter, umask):
    with started(project) as send:
        send(AddPhase, name="first")
        send(AddPhase, name="second", after=["first"])
        send(ClaimPhase, workflow="work", owner="other")
        request = waiter(owner="tester", wait_s=60, umask=umask)
        assert isinstance(send.engine.run([request])[0], NotYet)
        send(Start, kind="build", id="newer", replace=True, vars={"GO": "yes"})
        send(AddPhase, name="unrelated")
        (outcome,) = send.engine.run([request])
    assert "work" in repr(outcome) and "newer" not in repr(outcome)


@pytest.mark.parametrize("waiter", [partial(Watch, after=1), partial(Wait, key="GO", value="yes")])
def test_a_waiting_request_keeps_nothing_of_a_commit_that_is_run_again(send, waiter):
    fails_half_way = Write(set={"A": "1"}, append={"TEXT": ["y"]})
    start, waiting, refusal = send.engine.run([Start("plan", vars={"TEXT": "x"}), waiter(), fails_half_way])
    assert isinstance(waiting, NotYet)
    assert (waiting.workflow, refusal.kind) == (start.id, "wrong_type")


def test_watch_ends_when_its_reader_does(served):
    served.ok("start", "build")
    assert json.loads(served.shell("waypost watch --from 1 | head -n 1").stdout)["revision"] == 1


def test_watch_ends_when_the_reader_of_its_socket_does(served):
    served.ok("start", "build")
    ours, theirs = socket.socketpair()
    argv = [BIN / "waypost", "watch", "--from", "1"]
    with theirs, subprocess.Popen(argv, stdout=theirs, cwd=served.root) as process:
        with ours:
            assert ours.recv(4096)
        assert process.wait(DEADLINE_S) == 141


def test_a_long_backlog_comes_in_pages_without_a_gap(send):
    send.engine.run([Write(workflow="work", incr={"N": 1}) for _ in range(1500)])
    send(Finish)
    first = send(Watch, workflow="work", after=0)
    second = send(Watch, workflow="work", after=first.cursor)
    assert (first.finished, second.finished) == (False, True)
    assert [event.revision for event in first.events + second.events] == list(range(1, 1503))


def test_watching_the_project_covers_every_workflow(send):
    cursor = send(Watch, project=True).cursor
    send(Start, kind="review", id="other")
    send(Write, workflow="work", set={"A": "1"})
    assert [event.workflow for event in send(Watch, project=True, after=cursor).events] == ["other", "work"]


def test_a_cursor_from_the_future_is_refused(send):
    with pytest.raises(UsageError, match="only reached 1"):
        send(Watch, after=5)


def test_a_waiting_request_sees_a_value_that_comes_and_goes_in_one_commit(served):
    served.ok("start", "build")
    calls = [
        ("watch.wait", {"key": "GO", "value": "yes", "wait_s": 60}),
        ("state.write", {"set": {"GO": "yes"}}),
        ("state.write", {"set": {"GO": "no"}}),
    ]
    batch = [
        {"jsonrpc": "2.0", "id": n, "method": name, "params": params}
        for n, (name, params) in enumerate(calls)
    ]
    (replies,) = served.send(json.dumps(batch).encode())
    assert replies[0]["result"]["revision"] == 2


def test_wait_sees_a_value_that_came_and_went_while_the_daemon_was_down(served):
    served.ok("start", "build")
    own = itertools.count()

    def requests_of_others():
        return served.rpc("daemon.status")["result"]["requests"] - next(own)

    before = requests_of_others()
    with running(served, "wait", "GO=yes") as waiter:
        # The launcher's request, a hello, the one that fixes the place, and the one that waits.
        until(lambda: requests_of_others() - before >= 4)
        waiter.send_signal(signal.SIGSTOP)
        served.kill_daemon()
        served.ok("write", "GO=yes", WAYPOST_DIRECT="1")
        served.ok("write", "GO=no", WAYPOST_DIRECT="1")
        waiter.send_signal(signal.SIGCONT)
        assert waiter.wait(DEADLINE_S) == 0


def test_a_state_that_was_passed_through_counts_only_after_the_cursor(send):
    send(Transition, state="research")
    send(Transition, state="plan")
    assert send(Wait, state="research", after=1).revision == 2
    with pytest.raises(TimedOut):
        send(Wait, state="research")


def test_a_list_that_was_reached_by_appending_counts(send):
    for item in ("a", "b", "c"):
        send(Write, append={"L": [item]})
    assert send(Wait, key="L", value=["a", "b"], after=1).revision == 3


@pytest.mark.parametrize(("stored", "wanted"), [(3, "3"), (3, 3), (None, None), ("", ""), (True, "true")])
def test_a_wait_is_met_by_an_equal_value_or_its_text(send, stored, wanted):
    written = send(Write, set={"V": stored})
    assert send(Wait, key="V", value=wanted).revision == written.revision


@pytest.mark.parametrize(
    ("key", "wanted"), [("ONE", True), ("TEXT", 7), ("TEXT", "7"), ("UNSET", None), ("UNSET", "")]
)
def test_a_wait_is_not_met_by_a_similar_or_missing_value(send, key, wanted):
    send(Write, set={"ONE": 1, "TEXT": "007"})
    with pytest.raises(TimedOut):
        send(Wait, key=key, value=wanted)


def test_waiting_for_a_state_that_the_machine_lacks_is_refused_at_once(send):
    with pytest.raises(UsageError, match="no state 'done'"):
        send(Wait, state="done")


def test_waiting_ends_when_the_workflow_does(send):
    send(Finish)
    with pytest.raises(Refused, match="without reaching"):
        send(Wait, workflow="work", key="GO", value="yes")


def test_a_wait_that_times_out_exits_4_and_has_not_polled(served):
    served.ok("start", "build")
    before = served.json("daemon", "status")["requests"]
    assert served.error("wait", "GO=yes", "--timeout", "1")["exitCode"] == 4
    assert served.json("daemon", "status")["requests"] - before < 10


def test_a_wait_that_is_sent_again_has_only_the_time_that_is_left(served, monkeypatch):
    with served.client() as client, closing(Route(str(served.root))) as route:
        workflow = client.start("build").id
        steps = route.call(Wait(workflow=workflow, key="GO", value="yes", wait_s=3600))
        while next(steps).seconds < 3600:
            pass
        served.kill_daemon()
        monkeypatch.setattr(
            "waypost.client.transport.route.time", SimpleNamespace(monotonic=lambda: math.inf)
        )
        with pytest.raises(TimedOut):
            for pause in steps:
                assert pause.sock, "direct mode has begun the wait anew"
