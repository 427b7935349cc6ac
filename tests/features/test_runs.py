"""`waypost run`, `client.workflow()`, and taking a workflow over."""

import shutil
import signal
import sys

import anyio
import pytest

from support.harness import BIN, until
from waypost.client import AsyncClient
from waypost.protocol.errors import NoWorkflow
from waypost.protocol.messages.phase import AddPhase, ClaimPhase, ListPhases
from waypost.protocol.messages.prune import Prune
from waypost.protocol.messages.resume import Resume, UnsafeToResume
from waypost.protocol.messages.workflow import StillRunning


def statuses(client):
    return ["interrupted" if each.interrupted else each.status for each in client.list(all=True).workflows]


@pytest.mark.parametrize(("code", "status"), [(0, "completed"), (7, "failed")])
def test_a_run_ends_by_its_commands_status_beside_other_work(either, code, status):
    either.ok("start", "job", "N=outside")
    done = either.run(
        "run", "job", "N=inside", "--id", "night", "--", "sh", "-c", f"waypost read N; exit {code}"
    )
    assert (done.returncode, done.stdout, done.stderr) == (code, "inside\n", "")
    assert either.json("status", "-w", "night")["status"] == status
    assert either.ok("read", "N") == "outside"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_is_interrupted_blocks_no_later_one_and_can_be_resumed(served, number):
    command = [BIN / "waypost", "run", "job", "N=1", "--id", "first", "--", "sh", "-c", "echo up; read _"]
    with served.popen(command) as running:
        assert running.stdout.readline() == "up\n"
        assert "still running" in served.error("resume", "-w", "first")["error"]
        running.send_signal(number)
        running.wait()
    until(lambda: "interrupted" in served.ok("list"))
    assert served.ok("run", "job", "N=2", "--", "waypost", "read", "N") == "2"
    served.ok("resume", "-w", "first")
    assert served.ok("read", "N") == "1"


def test_what_a_run_starts_is_its_own_and_hidden_from_other_callers(client):
    outside = client.start("part").id
    with client.workflow("job") as job:
        child = job.start("part", nested=True, replace=True)
        assert (child.parent, child.overlaps, child.abandoned) == (job.id, [], [])
        assert (job.read().workflow, client.read().workflow) == (child.id, outside)
        job.finish()
        assert job.read().workflow == job.id
    assert statuses(client) == ["in_progress", "completed", "completed"]


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError("secret"), "failed"),
        (SystemExit(0), "completed"),
        (SystemExit(2), "failed"),
        (KeyboardInterrupt(), "interrupted"),
    ],
)
def test_a_block_ends_its_workflow_by_what_it_raises(client, error, status):
    with pytest.raises(type(error)), client.workflow("job", vars={"N": 1}) as job:
        raise error
    assert statuses(client) == [status]
    assert "secret" not in str(client.history(workflow=job.id))


def test_a_wrapped_command_inherits_the_blocks_workflow(client):
    with client.workflow("job") as job:
        assert job.lock_run("x", [sys.executable, "-m", "waypost.client", "write", "N=1"]) == 0
        assert job.read().vars == {"N": "1"}


@pytest.mark.anyio
async def test_async_blocks_run_side_by_side_and_cancellation_interrupts(direct, client):
    async def count(number):
        async with waypost.workflow("job") as job:
            await job.write(set={"N": number})
            assert (await job.read()).vars == {"N": number}

    async with AsyncClient(direct.root, direct=True) as waypost:
        async with anyio.create_task_group() as tasks:
            for number in range(3):
                tasks.start_soon(count, number)
        with anyio.CancelScope() as scope:
            async with waypost.workflow("job"):
                scope.cancel()
                await anyio.sleep_forever()
    assert statuses(client) == ["completed"] * 3 + ["interrupted"]


def test_an_interrupted_run_does_not_keep_later_ones_from_being_pruned(client):
    with pytest.raises(KeyboardInterrupt), client.workflow("job"):
        raise KeyboardInterrupt
    with client.workflow("job") as later:
        pass
    assert [each.id for each in client.call(Prune(older_than_s=0)).removed] == [later.id]
    assert client.recover(dry_run=True).findings == []


def test_a_live_run_is_taken_only_by_force_and_then_finishes_nothing(client):
    with pytest.raises(NoWorkflow, match="taken over from this run by two"), client.workflow("job") as job:
        assert job.call(Resume()).overridden == []
        with pytest.raises(UnsafeToResume, match="tester is still running it"):
            client.call(Resume(workflow=job.id, owner="two"))
        with pytest.raises(StillRunning):
            client.adopt(job.id, owner="two")
        client.adopt(job.id, force=True, owner="two")
        with pytest.raises(NoWorkflow, match="two has it now"):
            job.write(set={"LATE": 1})
    assert client.status(owner="two").status == "in_progress"


@pytest.mark.parametrize("taking", [["adopt", "plan"], ["resume", "-w", "plan"]])
def test_both_sides_of_a_takeover_are_told_and_the_claims_are_freed(served, taking):
    with served.client(owner="one") as first:
        first.start("plan", id="plan")
        first.call(AddPhase(name="design"))
        first.call(ClaimPhase())
        assert "one had it, and it last changed" in served.run(*taking, WAYPOST_SESSION="two").stderr
        assert [each.status for each in first.call(ListPhases(workflow="plan")).phases] == ["interrupted"]
        with pytest.raises(NoWorkflow, match="two has it now") as refusal:
            first.read()
        assert "waypost adopt plan" in refusal.value.hint
        assert "two has it now" in served.run("write", "A=1", "-w", "plan", WAYPOST_SESSION="one").stderr
        assert served.run("read", "-w", "plan", WAYPOST_SESSION="bystander").stderr == ""
        first.adopt("plan")
        assert first.read().workflow == "plan"


def test_another_conversation_is_told_who_was_on_it_and_not_that_it_is_safe(served):
    served.ok("start", "plan", WAYPOST_SESSION="one")
    text = served.ok("prime", WAYPOST_SESSION="two")
    assert '"one" was on it' in text and "safe to resume" not in text


def test_nesting_pins_and_runs_survive_an_export(direct, client, other):
    with client.workflow("job", id="job") as job:
        job.start("part", id="part", nested=True)
    other.ok("import", "-", stdin=direct.ok("export"))
    part = other.json("status", "-w", "part")
    assert (part["parent"], part["interrupted"]) == ("job", True)


def test_a_run_that_fails_after_finishing_its_workflow_is_recorded_as_failed(client):
    with pytest.raises(ValueError), client.workflow("job") as job:
        job.finish()
        raise ValueError
    assert statuses(client) == ["failed"]


def test_a_recovered_child_stays_with_its_own_parent(direct):
    direct.ok("start", "release", "--id", "top")
    direct.ok("start", "part", "--id", "part", "--nested")
    shutil.rmtree(direct.root / ".waypost")
    direct.ok("start", "release", "--id", "top", WAYPOST_SESSION="two")
    direct.ok("recover")
    assert direct.json("status")["parent"] == "top.recovered"
