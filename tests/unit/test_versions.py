"""Good versions of users' files read back whole, and those of a large file share their rows."""

from contextlib import closing

import pytest

from waypost.daemon.store import versions
from waypost.daemon.store.database import empty_database


@pytest.fixture
def db():
    with closing(empty_database()) as db:
        yield db


def state(position, entries):
    log = "".join(f"- entry {number}\n" for number in range(entries))
    return f"# State\n{position}\n## History\n{log}".encode()


def stored_bytes(db):
    return db.execute("SELECT sum(length(content)) FROM versions").fetchone()[0]


@pytest.mark.parametrize("size", [0, 1, 2**15, 2**15 + 1, 2**16, 2**17 + 5])
@pytest.mark.parametrize("pattern", [b"\0", b"\n# a heading\n", b"12 34 \xff"])
def test_a_version_reads_back_and_is_stored_once(db, size, pattern):
    versions.keep(db, "file", content := (pattern * size)[:size], 0)
    changes = db.total_changes
    versions.keep(db, "file", content, 1)
    assert (versions.newest(db, "file"), versions.paths(db), db.total_changes) == (content, ["file"], changes)


def test_changes_at_both_ends_of_a_large_file_store_little(db):
    for number in range(12):
        versions.keep(db, "file", content := state("x" * number, 80_000 + number), 0)
        assert versions.newest(db, "file") == content
    assert stored_bytes(db) < 1.2 * len(content)


def test_pieces_go_with_the_last_version_that_has_them(db):
    versions.keep(db, "file", state("large", 10_000), 0)
    for number in range(5):
        versions.keep(db, "file", b"%d" % number, 0)
    assert stored_bytes(db) == 5


@pytest.mark.parametrize("damage", ["UPDATE versions SET content = x'00'", "DELETE FROM versions"])
def test_a_version_with_a_damaged_piece_is_passed_over(db, damage):
    for position in ("older", "newer"):
        versions.keep(db, "file", state(position, 10_000), 0)
    db.execute(f"{damage} WHERE instr(content, CAST('newer' AS BLOB))")
    assert versions.newest(db, "file") == state("older", 10_000)


def test_a_damaged_piece_does_not_spoil_the_versions_that_follow(db):
    versions.keep(db, "file", state("older", 10_000), 0)
    db.execute(
        "UPDATE versions SET content = zeroblob(length(content)) WHERE instr(content, ?)", (b"entry 77",)
    )
    versions.keep(db, "file", state("newer", 10_000), 0)
    assert versions.newest(db, "file") == state("newer", 10_000)
