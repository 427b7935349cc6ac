"""One flipped bit gives the right answer or a refusal, and `recover` then gives the right answer."""

import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from support.damage import PAGE, contents, drop_backups, overwrite, rot, store
from waypost.daemon.engine.transactions import Engine
from waypost.daemon.store import checksum
from waypost.daemon.store.database import empty_database
from waypost.protocol.errors import Corrupt, NewerFormat, UsageError
from waypost.protocol.messages.state import Write
from waypost.protocol.system.folder import Folder

each_size = pytest.mark.parametrize("flips", [30, pytest.param(1500, marks=pytest.mark.soak)])
OWNERS = ("ann", "bob", "cy", "nobody")
FORMAT_NUMBER = range(60 * 8, 64 * 8)


def fill(client):
    for owner in ("ann", "bob", "cy", "cy"):  # The last two overlap.
        started = client.start(kind="plan", owner=owner, vars={"WHO": owner})
        for n in range(8):
            client.write(workflow=started.id, set={f"K{n}": f"{owner} {n}"}, incr={"N": 1})
    client.finish(workflow=started.id)
    client.write(owner="ann", incr={"N": 1}, idempotency_key="once")


def answers(project, *, resend=True):
    def ask(method, **fields):
        try:
            return method(**fields)
        except UsageError as error:
            return error.kind

    with project.client() as client:
        found = [[each.id for each in client.list().workflows]]
        for owner in OWNERS:
            found.append(ask(client.read, owner=owner))
            found.append(ask(client.read, owner=owner, kind="plan", keys=[f"K{n}" for n in range(8)]))
            found.append(ask(client.read, owner=owner, at=3))
            found.append(ask(client.history, owner=owner))
        if resend:
            found.append(ask(client.write, owner="ann", incr={"N": 1}, idempotency_key="once"))
    return found


def present(found):
    """The answers that do not depend on history: the listing, and each owner's two reads."""
    return sorted(found[0]), [getattr(each, "vars", each) for each in found[1::4] + found[2::4]]


def outcome(project, right):
    try:
        assert answers(project) == right
    except Corrupt:
        with project.client() as client:
            (finding,) = client.recover().findings
        if "lacks revision" in finding.action:
            assert present(answers(project, resend=False)) == present(right[:-1])
            return "refused, then recovered but for some history"
        assert answers(project, resend=False) == right[:-1]  # A reply has no second copy.
        return "refused, then recovered"
    return "harmless"


def put_back(project, files):
    folder = project.root.parent
    drop_backups(project)
    shutil.rmtree(folder / "project/.waypost/damaged", ignore_errors=True)
    for path in [*folder.rglob("*")]:
        if path.is_file():
            path.unlink()
    for name, content in files.items():
        (folder / name).parent.mkdir(0o700, parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def bit_in_use(content, chance):
    """Most of a small store is unused space, where a flip proves little."""
    while True:
        byte = chance.randrange(len(content))
        if any(content[max(byte - 2, 0) : byte + 3]):
            return byte * 8 + chance.randrange(8)


@each_size
def test_rot_in_the_store_that_leaves_no_other_trace(direct, tmp_path, flips):
    with direct.client() as client:
        fill(client)
    right, files = answers(direct), contents(tmp_path)
    chance, outcomes = random.Random(1), Counter()
    for _ in range(flips):
        put_back(direct, files)
        assert answers(direct) == right  # The mark now vouches for this copy.
        bit = bit_in_use(store(direct).read_bytes(), chance)
        rot(store(direct), bit)
        try:
            outcomes[outcome(direct, right)] += 1
        except NewerFormat:
            assert bit in FORMAT_NUMBER
            outcomes["taken for a newer format"] += 1
    print(dict(outcomes))
    assert outcomes["refused, then recovered"] > flips // 4


@each_size
def test_rot_in_the_wal_after_a_crash(project, direct, tmp_path, flips):
    with direct.client() as client:
        fill(client)
    project.start_daemon()
    with project.client() as client:
        for n in range(20):  # Too few for a checkpoint, so all of the WAL counts.
            client.write(owner="bob", set={f"K{n}": "in the WAL"})
    project.kill_daemon()
    files = contents(tmp_path)
    files = {name: content for name, content in files.items() if name.startswith("project")}  # No backup.
    right = answers(direct)
    chance, outcomes = random.Random(2), Counter()
    for _ in range(flips // 3):
        put_back(direct, files)
        wal = store(direct, "-wal")
        rot(wal, bit_in_use(wal.read_bytes(), chance))
        outcomes[outcome(direct, right)] += 1
    print(dict(outcomes))
    assert outcomes["refused, then recovered"] > flips // 6


@pytest.mark.parametrize("place", [18, 19])
@pytest.mark.parametrize("byte", [b"\x00", b"\x01", b"\x03"])
def test_a_header_that_no_longer_says_wal_blocks_no_write_for_good(direct, place, byte):
    with direct.client() as client:
        client.start(kind="plan")
    overwrite(store(direct), place, byte)
    with direct.client() as client:
        client.recover()
        assert client.write(incr={"N": 1}).counts == {"N": 1}


@pytest.fixture
def large(direct, monkeypatch):
    """A project whose store counts as too large to be checked whenever it is opened."""
    monkeypatch.setattr(checksum, "_MAX_BYTES", 0)
    with direct.client() as client:
        fill(client)
    return direct


def first_pages(project, condition):
    with closing(sqlite3.connect(f"file:{store(project)}?immutable=1", uri=True)) as db:
        return dict(db.execute(f"SELECT name, rootpage FROM sqlite_master WHERE {condition}"))


def is_refused(project, right, bit):
    """Fails on a wrong answer. Only reads are made, so that the flip can be taken back."""
    mark = project.root / ".waypost/state.mark"
    vouching = mark.read_bytes()
    rot(store(project), bit)
    try:
        assert answers(project, resend=False) == right, bit
        return False
    except Corrupt:
        return True
    finally:
        rot(store(project), bit)
        mark.write_bytes(vouching)


@pytest.mark.parametrize("flips", [6, pytest.param(500, marks=pytest.mark.soak)])
def test_rot_in_a_large_stores_indexes_and_tenures_hides_nothing(large, flips):
    right, content, chance = answers(large, resend=False), store(large).read_bytes(), random.Random(3)
    refusals = Counter()
    for name, number in first_pages(large, "type = 'index' OR name IN ('tenures', 'workflows')").items():
        start = (number - 1) * PAGE
        count_of_cells = range((start + 4) * 8, (start + 4) * 8 + 4)
        others = [start * 8 + bit_in_use(content[start : start + PAGE], chance) for _ in range(flips)]
        refusals[name] = sum(is_refused(large, right, bit) for bit in (*count_of_cells, *others))
    assert all(refusals[name] for name in ("entries_by_key", "history_by_workflow", "tenures", "workflows"))


def test_a_key_that_an_index_hides_is_refused_and_comes_back_with_recover(large):
    start = (first_pages(large, "type = 'index'")["entries_by_key"] - 1) * PAGE
    with large.client() as client:
        ann = client.read(owner="ann").workflow
    key = store(large).read_bytes().index(f"{ann}varK3".encode(), start) + len(f"{ann}varK")
    rot(store(large), key * 8 + 6)
    with large.client() as client:
        with pytest.raises(Corrupt):
            client.read(workflow=ann, keys=["K3"])
        client.recover()
        assert client.read(workflow=ann, keys=["K3"]).vars == {"K3": "ann 3"}


@pytest.mark.parametrize("after", [0, None])
def test_changes_that_a_page_of_history_hides_are_not_passed_over(large, after):
    content, root = store(large).read_bytes(), first_pages(large, "type = 'table'")["history"]
    cell = int.from_bytes(content[(root - 1) * PAGE + 12 :][:2])
    count_at = (int.from_bytes(content[(root - 1) * PAGE + cell :][:4]) - 1) * PAGE + 4  # In its first leaf.
    rot(store(large), count_at * 8 + content[count_at].bit_length() - 1)
    with large.client() as client:
        with pytest.raises(Corrupt, match="hides a change"):
            client.history(project=True, after=after, limit=100)
        client.recover()
        seqs = [event.seq for event in client.history(project=True, limit=100).events]
    assert seqs == list(range(1, 40))


@pytest.mark.parametrize("before", [0, 10])
def test_a_resend_whose_key_an_index_hides_applies_once(large, before):
    start = (first_pages(large, "type = 'index'")["sqlite_autoindex_replies_1"] - 1) * PAGE
    rot(store(large), store(large).read_bytes().index(b"once", start) * 8 + 1)
    others = [Write({"A": n}, owner="ann", idempotency_key=f"z{n}") for n in range(before)]
    with closing(Engine(Folder(str(large.root)))) as engine:
        *_, resent = engine.run([*others, Write(owner="ann", incr={"N": 1}, idempotency_key="once")])
    assert resent.counts == {"N": 9}


def test_a_lasting_connection_would_search_for_a_key_that_another_process_stored(large):
    root = str(large.root)
    with closing(Engine(Folder(root))) as engine, closing(Engine(Folder(root))) as other:
        engine.run([Write({"A": n}, owner="ann", idempotency_key=f"z{n}") for n in range(10)])
        for key in ("first", "second"):
            other.run([Write({"A": key}, owner="ann", idempotency_key=key)])
            engine.run([Write({"A": 0}, owner="ann")])
        would_search = engine._store.replies._may_be_among_newest
        assert list(map(would_search, ("first", "second", "never"))) == [True, True, False]


def test_the_definitions_of_the_tables_fit_on_the_first_page(tmp_path):
    """`recover` replaces that one page when they are lost."""
    empty_database(str(tmp_path / "empty.db")).close()
    leaf_of_a_table = 13
    assert (tmp_path / "empty.db").read_bytes()[100] == leaf_of_a_table
