import signal

import pytest

from support.harness import BIN, until
from waypost.daemon.features.lock import rules as locks
from waypost.protocol.errors import UsageError
from waypost.protocol.holder import Holder
from waypost.protocol.messages.lock import Acquire, Lock, LockHeld, LockNotHeld, Release, TokenNeeded


def hold(project, script="echo held; read -r _"):
    process = project.popen([BIN / "waypost", "lock", "run", "x", "--", "bash", "-c", script])
    assert process.stdout.readline() == "held\n"
    return process


def lease(lock, owner, now):
    return locks.acquire(lock, owner, now=now, ttl_s=10, holder=None)[0]


def test_a_lease_ends_at_its_time():
    lock = lease(Lock(), "a", now=0)
    assert locks.live_grant(lock, now=9.9, is_alive=None)
    assert not locks.live_grant(lock, now=10, is_alive=None)


def test_a_lease_that_ran_out_cannot_be_renewed():
    with pytest.raises(LockNotHeld):
        locks.own_lease("x", lease(Lock(), "a", now=0), "a", 1, now=11)


def test_a_late_subagent_cannot_release_its_siblings_lease():
    lock = lease(lease(Lock(), "a", now=0), "a", now=20)
    with pytest.raises(LockNotHeld):
        locks.own_lease("x", lock, "a", 1, now=21)
    with pytest.raises(TokenNeeded):
        locks.own_lease("x", lock, "a", None, now=21)
    assert locks.own_lease("x", lock, "a", 2, now=21).token == 2


def test_a_lease_spans_blocks_and_tokens_grow(either):
    mine, other = either.as_caller(WAYPOST_SESSION="a"), either.as_caller(WAYPOST_SESSION="b")
    assert mine.ok("lock", "acquire", "x", "--ttl", "1h") == "1"
    assert other.error("lock", "acquire", "x", "--ttl", "1h")["exitCode"] == 4
    assert other.error("lock", "release", "x")["kind"] == "lock_not_held"
    assert mine.json("lock", "renew", "x", "--ttl", "2h")["ttl_s"] == 7200
    assert mine.ok("lock", "list").startswith("x\t1\ta\t")
    mine.ok("lock", "release", "x")
    assert other.ok("lock", "acquire", "x", "--ttl", "1h") == "2"


def test_an_owner_cannot_take_its_own_lock_twice(client):
    client.call(Acquire("x", ttl_s=60))
    with pytest.raises(LockHeld):
        client.call(Acquire("x", ttl_s=60))


def test_a_waiter_gets_a_lease_that_runs_out(either):
    either.ok("lock", "acquire", "x", "--ttl", "0.3")
    assert either.ok("lock", "acquire", "x", "--ttl", "60", "--wait", "60") == "2"


def test_a_wait_gives_up_with_status_4(served):
    served.ok("lock", "acquire", "x", "--ttl", "1h")
    done = served.run("lock", "run", "x", "--wait", "0.1", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (4, "")


def test_force_ends_a_lease_but_not_a_running_command(client):
    client.call(Acquire("lease", ttl_s=60, owner="other"))
    assert client.call(Release("lease", force=True)).owner == "other"
    with Holder(client.root) as holder:
        client.call(Acquire("x", holder=holder.id))
        with pytest.raises(LockHeld):
            client.call(Release("x", force=True))


@pytest.mark.parametrize("fields", [{}, {"ttl_s": 0}, {"holder": "dead"}, {"holder": "../state.db"}])
def test_a_lock_that_would_not_hold_is_refused(client, fields):
    with pytest.raises(UsageError):
        client.call(Acquire("x", **fields))


def test_run_passes_on_the_token_and_the_status_and_joins_history(either):
    done = either.run("lock", "run", "x", "--", "sh", "-c", "echo $WAYPOST_LOCK_TOKEN; exit 7")
    assert (done.returncode, done.stdout, done.stderr) == (7, "1\n", "")
    events = either.json("history", "--project")["events"]
    assert [event["action"] for event in events] == ["lock.acquire", "lock.release"]


def test_served_and_direct_callers_exclude_each_other(served):
    (served.root / "count").write_text("0")
    script = "waypost lock run x --wait 100 -- sh -c 'n=$(cat count); sleep 0.02; echo $((n + 1)) > count'"
    served.together(script, [{"WAYPOST_DIRECT": str(number % 2)} for number in range(8)])
    assert (served.root / "count").read_text() == "8\n"


def test_a_held_lock_outlasts_the_daemon(served):
    with hold(served) as holder:
        served.kill_daemon()
        assert served.error("lock", "run", "x", "--", "true")["kind"] == "lock_held"
        holder.communicate("\n")
    assert (holder.returncode, served.ok("lock", "list")) == (0, "")


def test_a_killed_holder_frees_the_lock_only_with_its_command_gone(either):
    with hold(either, "trap 'sleep 0.2; touch ended; exit' TERM; echo held; read -r _") as holder:
        holder.send_signal(signal.SIGKILL)
        assert either.ok("lock", "run", "x", "--wait", "60", "--", "ls", "ended") == "ended"


def test_a_background_job_does_not_keep_the_lock(served):
    with hold(served, "exec 9<&0; (read -r _ <&9; touch ended) & echo held") as holder:
        assert holder.wait() == 0
        assert served.ok("lock", "list") == ""
    until((served.root / "ended").exists)


def test_a_grant_is_the_same_when_asked_for_again_with_less_time_left(client):
    grants = [
        client.call(Acquire("git", ttl_s=60, wait_s=left_s, idempotency_key="k")) for left_s in (9, 4, 0)
    ]
    assert [grant.token for grant in grants] == [1, 1, 1]
