"""Waiters get a lock in the order in which they came, whatever their route."""

import os
import signal
from contextlib import ExitStack, closing, contextmanager

import pytest

from support.clocked import started
from support.harness import BIN, until
from waypost.protocol.messages.lock import Acquire, LockHeld, Release
from waypost.protocol.messages.state import Write
from waypost.protocol.system.folder import Folder, try_lock


def tickets(project):
    return sorted(project.root.glob(".waypost/waiters/*"))


@contextmanager
def waiter(project, name, direct="1"):
    """It has joined the queue, and prints its token once it has the lock."""
    before = len(tickets(project))
    line = [BIN / "waypost", "lock", "run", name, "--wait", "100", "--", "printenv", "WAYPOST_LOCK_TOKEN"]
    with project.popen(line, WAYPOST_DIRECT=direct) as process:
        try:
            until(lambda: len(tickets(project)) > before)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("routes", [["1"] * 4, ["1", "", "1", ""]], ids=["direct", "mixed"])
def test_waiters_are_served_in_order_and_the_last_holder_goes_behind_them(project, client, routes):
    client.call(Acquire("x", ttl_s=100))
    with ExitStack() as running:
        waiters = [running.enter_context(waiter(project, "x", route)) for route in routes]
        client.call(Release("x"))
        assert client.call(Acquire("x", ttl_s=100, wait_s=100)).token == 6
        assert [each.stdout.read() for each in waiters] == ["2\n", "3\n", "4\n", "5\n"]
    assert tickets(project) == []


@pytest.mark.parametrize("direct", ["1", ""], ids=["direct", "served"])
def test_a_killed_waiter_holds_nobody_up(project, direct):
    project.ok("lock", "acquire", "x", "--ttl", "100", WAYPOST_DIRECT="1")
    with waiter(project, "x", direct) as killed:
        killed.kill()
    project.ok("lock", "release", "x", WAYPOST_DIRECT=direct)
    assert project.ok("lock", "acquire", "x", "--ttl", "100", WAYPOST_DIRECT=direct) == "2"


def test_a_wait_that_has_run_out_holds_nobody_up(either):
    with either.client() as client:
        client.call(Acquire("x", ttl_s=100))
        with pytest.raises(LockHeld):
            client.call(Acquire("x", ttl_s=100, wait_s=0.1))
        client.call(Release("x"))
        assert client.call(Acquire("x", ttl_s=100)).token == 2


def test_nobody_jumps_the_queue_until_its_head_has_been_suspended_for_a_while(served):
    with served.client() as client:
        client.call(Acquire("x", ttl_s=100))
        with waiter(served, "x") as first:
            with holding_write_lock(served):
                first.send_signal(signal.SIGSTOP)
                os.waitpid(first.pid, os.WUNTRACED)
            client.call(Release("x"))
            os.utime(tickets(served)[0])
            with pytest.raises(LockHeld, match="waiting"):
                client.call(Acquire("x", ttl_s=100))
            assert client.call(Acquire("other", ttl_s=100)).token == 1
            os.utime(tickets(served)[0], (0, 0))
            assert client.call(Acquire("x", ttl_s=100)).token == 2


@contextmanager
def holding_write_lock(project):
    """So that a process is not stopped while it has that lock."""
    with closing(Folder(str(project.root))) as folder:
        until(lambda: try_lock(folder.descriptor))
        yield


def test_a_waiter_with_a_umask_and_no_key_has_one_place_in_the_queue(project):
    with started(project) as send:
        send(Acquire, name="git", ttl_s=5)
        waiter = Acquire(name="git", ttl_s=5, wait_s=60, umask=0o022)
        (first,) = send.engine.run([waiter])
        with first.ticket:
            send.now += 6
            assert send.engine.run([waiter])[0].token == 2


def test_a_waiter_keeps_its_place_when_its_commit_is_run_again(project):
    with started(project, vars={"TEXT": "x"}) as send:
        send(Acquire, name="git", ttl_s=5)
        waiters = [Acquire(name="git", ttl_s=5, wait_s=60, idempotency_key=key) for key in "ab"]
        first, second = send.engine.run(waiters)
        with first.ticket, second.ticket:
            send.now += 6
            fails_half_way = Write(workflow="work", set={"A": "1"}, append={"TEXT": ["y"]})
            grant, refusal = send.engine.run([waiters[0], fails_half_way])
    assert (grant.token, refusal.kind) == (2, "wrong_type")
