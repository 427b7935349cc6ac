"""Long work lets other requests through, and a failure spoils none of them."""

import asyncio
import threading
from contextlib import closing

import anyio
import pytest

from support.damage import rot, store
from waypost.daemon.engine.transactions import Engine
from waypost.daemon.recovery import audit
from waypost.daemon.server.scheduler import Scheduler
from waypost.daemon.store import checksum
from waypost.protocol.messages.history import History
from waypost.protocol.messages.lock import Acquire
from waypost.protocol.messages.prune import Prune
from waypost.protocol.messages.state import Read, Recover, Write
from waypost.protocol.messages.watch import Watch
from waypost.protocol.messages.workflow import Finish, Start
from waypost.protocol.system.folder import Folder

pytestmark = pytest.mark.anyio


@pytest.fixture
def engine(project, monkeypatch):
    """Its store counts as too large to be checked whenever it is opened."""
    monkeypatch.setattr(checksum, "_MAX_BYTES", 0)
    with closing(Engine(Folder.create(str(project.root)))) as engine:
        writes = [Write({"A": f"value {n}."}, workflow="old", idempotency_key=str(n)) for n in range(1200)]
        engine.run([Start("plan", id="old"), *writes, Finish(workflow="old"), Start("plan", id="w")])
    with closing(Engine(Folder(str(project.root)))) as engine:
        yield engine


@pytest.fixture
async def sender(engine):
    """A function that sends a request, and the list of (request, outcome) in order of answer."""
    answered = []

    async def send(request, wait_s=0.0):
        outcome = asyncio.get_running_loop().create_future()
        scheduler.submit(request, wait_s, lambda: False, outcome.set_result)
        answered.append((request, await outcome))
        return outcome.result()

    async with anyio.create_task_group() as tasks:
        scheduler = Scheduler(engine, tasks)
        yield send, answered


async def test_a_write_is_made_during_a_full_check_and_a_prune_waits_for_it(sender, monkeypatch):
    real, checks, has_written = audit._check_content, [], threading.Event()

    def check(db):
        checks.append(has_written.wait(10))
        real(db)

    monkeypatch.setattr(audit, "_check_content", check)
    send, answered = sender
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send, Recover())
        tasks.start_soon(send, Prune(older_than_s=0))
        await anyio.wait_all_tasks_blocked()
        await send(Write({"B": 1}))
        has_written.set()
    (_, written), (_, recovery), (_, pruned) = answered
    assert (checks, written.revision, recovery.findings, len(pruned.removed)) == ([True], 2, [], 1)


async def test_a_check_beside_other_requests_finds_rot(project, sender):
    rot(store(project), 8 * store(project).read_bytes().index(b"value 7."))
    send, _ = sender
    assert (await send(Read(workflow="w"))).vars == {}
    (finding,) = (await send(Recover())).findings
    assert "nothing is lost" in finding.action


async def test_a_crowd_of_watchers_lets_a_write_go_first_and_none_is_left_out(sender):
    send, answered = sender
    async with anyio.create_task_group() as tasks:
        for _ in range(100):
            tasks.start_soon(send, Watch(workflow="w", after=0), 10)
        tasks.start_soon(send, write := Write({"B": 1}))
    assert [request for request, _ in answered].index(write) < 99
    assert all(news.events[0].revision == 1 for request, news in answered if request != write)


async def test_prune_erases_more_replies_than_one_share_holds(project, sender):
    send, _ = sender
    cursor = 0
    while cursor is not None:
        cursor = (await send(Prune(older_than_s=0, after=cursor))).cursor
    assert b'"old","revision"' not in store(project).read_bytes()


@pytest.mark.parametrize("before", [[], [Write(incr={"N": 1})], [Write(incr={"N": 1}), Read()]])
async def test_a_write_that_fails_half_way_spoils_no_other_in_its_commit(engine, before):
    half_way = Write({"HALF": 1}, append={"TEXT": [1]})
    engine.run([Write({"TEXT": "no list", "N": 0})])
    *_, failure, _, read = engine.run([*before, half_way, Write(incr={"N": 10}), Read()])
    assert failure.kind == "wrong_type"
    assert read.vars == {"TEXT": "no list", "N": 11 if before else 10}


async def test_requests_that_are_run_again_keep_their_order_and_their_tickets(engine):
    engine.run([Write({"TEXT": "no list"}), Acquire(name="x", owner="ann", ttl_s=60)])
    keyed = Write(incr={"N": 1}, idempotency_key="once")
    waiter = Acquire(name="x", owner="bob", ttl_s=60, wait_s=5, idempotency_key="waits")
    half_way = Write({"HALF": 1}, append={"TEXT": [1]})
    first, waiting, _, resent, _, page = engine.run(
        [keyed, waiter, half_way, keyed, half_way, History(project=True, limit=2)]
    )
    with waiting.ticket:
        assert not waiting.ticket.closed
    assert first == resent and first.counts == {"N": 1}
    assert page.events[1].seq == page.events[0].seq + 1


async def test_a_full_check_in_direct_mode_leaves_the_write_lock_free(direct, engine, monkeypatch):
    written = []
    monkeypatch.setattr(audit, "_check_content", lambda db: written.extend(engine.run([Write({"B": 1})])))
    with direct.client() as client:
        assert client.recover().findings == []
    assert [each.revision for each in written] == [2]
