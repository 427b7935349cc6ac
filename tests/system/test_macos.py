"""What Waypost does differently on macOS, with stand-ins for the system's answers."""

import errno
import fcntl
import os
import sys
from pathlib import Path

import pytest

from waypost.client.transport.managers.launchd import Launchd
from waypost.daemon.store import live
from waypost.protocol.system import durable


@pytest.fixture
def synced(monkeypatch):
    """The descriptors that were given to fsync."""
    descriptors = []
    monkeypatch.setattr(os, "fsync", descriptors.append)
    return descriptors


def fail_full_sync(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", refuse)


@pytest.mark.parametrize("number", [errno.ENOTSUP, errno.EINVAL, errno.ENOTTY])
def test_a_disk_without_a_full_sync_gets_a_plain_one(monkeypatch, synced, number):
    fail_full_sync(monkeypatch, number)
    durable.sync(7)
    assert synced == [7]


def test_a_failing_disk_is_not_taken_for_one_without_a_full_sync(monkeypatch, synced):
    fail_full_sync(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"):
        durable.sync(7)
    assert synced == []


@pytest.mark.parametrize(("source_id", "is_flushed"), [("1b37aapl", True), ("1b37a0f1", False)])
def test_a_commit_by_apples_sqlite_is_followed_by_a_full_sync(client, monkeypatch, source_id, is_flushed):
    def connect(*args):
        db = real_connect(*args)
        db.create_function("sqlite_source_id", 0, lambda: source_id)
        return db

    real_connect, flushed = live.connect, []
    monkeypatch.setattr(live, "connect", connect)
    client.start("k")
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(durable, "sync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))
    client.write(set={"A": 1})
    assert (Path(client.root, ".waypost/state.mark").stat().st_ino in flushed) == is_flushed


def test_launchd_is_known_to_be_kept_out_of_the_guarded_folders():
    home = Path.home().resolve()
    assert "Full Disk Access" in Launchd(f"{home}/Documents/project").access_warning
    assert Launchd(f"{home}/Documents-old/project").access_warning is None
