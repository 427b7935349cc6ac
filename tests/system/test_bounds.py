"""Stated limits, and memory that stays bounded whatever clients do."""

import json
import resource
import selectors
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support.harness import until
from waypost.protocol.bounds import (
    MAX_BATCH,
    MAX_CONNECTIONS,
    MAX_NESTING,
    MAX_REQUEST_BYTES,
    MAX_VALUE_BYTES,
)
from waypost.protocol.errors import TooLarge

MIB = 2**20
BOUND_MIB = 500
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


def line(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"


def peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


@pytest.fixture
def pid(project):
    project.ok("start", "plan", "--id", "w", "A=1")
    return project.start_daemon()


@pytest.fixture
def crowd(project, pid):
    """Opens that many connections, and closes them when the test ends."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 2 * MAX_CONNECTIONS:
        pytest.skip("this process may not open enough files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MAX_CONNECTIONS), hard))
    with ExitStack() as opened:
        yield lambda count: [opened.enter_context(project.connect()) for _ in range(count)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def wait_until_readable(socks):
    with selectors.DefaultSelector() as selector:
        for sock in socks:
            selector.register(sock, selectors.EVENT_READ)
        until(lambda: len(selector.select(0)) == len(socks))


def test_a_value_at_the_limit_is_kept_and_one_byte_more_changes_nothing(client):
    client.start(kind="plan", vars={"A": "x" * MAX_VALUE_BYTES})
    with pytest.raises(TooLarge):
        client.write(set={"A": "y" * (MAX_VALUE_BYTES + 1)})
    assert client.read().vars == {"A": "x" * MAX_VALUE_BYTES}


@pytest.mark.parametrize("too_deep", [MAX_NESTING + 1, 100_000])
def test_nesting_at_the_limit_is_kept_and_deeper_changes_nothing(project, pid, too_deep):
    def nested(depth):
        return "[" * depth + "0" + "]" * depth

    request = line("state.write", workflow="w", set={"A": "?"})
    assert "result" in project.send(request.replace(b'"?"', nested(MAX_NESTING).encode()))[0]
    (reply,) = project.send(request.replace(b'"?"', nested(too_deep).encode()))
    assert reply["error"]["data"]["kind"] == "too_large"
    assert project.ok("read", "A") == nested(MAX_NESTING)


def test_a_batch_at_the_limit_is_carried_out_and_one_request_more_changes_nothing(project, pid):
    request = line("state.write", workflow="w", incr={"N": 1}).strip()
    (replies,) = project.send(b"[%b]" % b",".join([request] * MAX_BATCH))
    (refusal,) = project.send(b"[%b]" % b",".join([request] * (MAX_BATCH + 1)))
    assert (len(replies), refusal["error"]["code"]) == (MAX_BATCH, -32600)
    assert project.ok("read", "N") == str(MAX_BATCH)


def test_an_endless_request_is_refused_before_it_ends(project, pid):
    with project.connect() as sock:
        with pytest.raises(ConnectionError):
            sock.sendall(b"x" * 2 * MAX_REQUEST_BYTES)
        assert json.loads(sock.recv(4096))["error"]["data"]["kind"] == "too_large"


def test_past_the_limit_of_connections_the_next_is_refused_until_some_close(project, crowd):
    *held, extra = crowd(MAX_CONNECTIONS + 1)
    assert json.loads(extra.recv(4096))["error"]["data"]["kind"] == "too_large"
    held[0].sendall(line("state.read", workflow="w"))
    assert json.loads(held[0].recv(4096))["result"]["vars"] == {"A": "1"}
    for sock in held:
        sock.close()
    until(lambda: project.run("read", "A").stdout == "1\n")


@on_linux
def test_memory_is_bounded_while_a_crowd_sends_large_unfinished_requests(project, pid, crowd):
    socks = crowd(MAX_CONNECTIONS - 10)
    for sock in socks:
        sock.sendall(b"x" * MIB)
    project.ok("write", "--stdin", "B", stdin="y" * (4 * MIB))
    assert peak_mib(pid) < BOUND_MIB
    assert json.loads(socks[0].recv(4096))["error"]["data"]["exitCode"] == 3


@on_linux
def test_memory_is_bounded_while_a_crowd_never_reads_large_replies(project, pid, crowd):
    project.ok("write", "--stdin", "B", stdin="y" * MIB)
    socks = crowd(MAX_CONNECTIONS - 10)
    for sock in socks:
        sock.sendall(line("state.read", workflow="w"))
    wait_until_readable(socks)
    assert len(project.ok("read", "B")) == MIB
    assert peak_mib(pid) < BOUND_MIB


@on_linux
def test_idle_connections_keep_nothing_of_their_last_request(pid, crowd):
    padded = line("state.read", workflow="w")[:-1] + b" " * (4 * MIB) + b"\n"
    for sock in crowd(150):
        sock.sendall(padded)
        assert b'"result"' in sock.recv(4096)
    assert peak_mib(pid) < BOUND_MIB


@on_linux
def test_a_batch_of_large_reads_is_answered_in_part(project, pid):
    project.ok("write", "--stdin", "B", stdin="y" * (2 * MIB))
    (replies,) = project.send(b"[%b]" % b",".join([line("state.read", workflow="w").strip()] * 300))
    assert {reply["error"]["data"]["kind"] for reply in replies if "error" in reply} == {"too_large"}
    assert (len(replies), sum("result" in reply for reply in replies)) == (300, 31)
    assert peak_mib(pid) < BOUND_MIB


def test_a_client_that_dies_in_mid_request_changes_nothing(project, pid):
    with project.connect() as sock:
        sock.sendall(line("state.write", workflow="w", set={"A": "2"})[:-3])
    assert (project.ok("read", "A"), project.start_daemon()) == ("1", pid)


def test_a_client_that_never_reads_holds_up_nobody(project, pid):
    with project.connect() as sock:
        sock.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                sock.send(line("rpc.discover") * 100)
        project.ok("write", "A=2")
        assert (project.ok("read", "A"), project.start_daemon()) == ("2", pid)
