"""JSON-RPC 2.0 on the socket."""

import json
import os
import re
import select
import signal
import socket

import pytest

from support.harness import CHECKOUT, until
from support.pages import bash_blocks


def request(method, params=None, **more):
    return {"jsonrpc": "2.0", "method": method, **({} if params is None else {"params": params}), **more}


def send(project, *messages):
    return project.send(b"".join(json.dumps(message).encode() + b"\n" for message in messages))


def test_bad_messages_get_their_reserved_codes(served):
    cases = [
        (b'{"jsonrpc":"2.0","method":', -32700, None),
        (b'{"jsonrpc":"2.0","method":1,"params":', -32700, None),
        (b'[{"jsonrpc":"2.0","method":"daemon.hello","id":1},{"jsonrpc"', -32700, None),
        (b'{"jsonrpc":"2.0","method":"\xff","id":1}', -32700, None),
        (b"[]", -32600, None),
        (b"7", -32600, None),
        (b'{"jsonrpc":"2.0","method":1,"params":"bar"}', -32600, None),
        (b'{"method":"daemon.hello"}', -32600, None),
        (b'{"jsonrpc":"2.0","method":"daemon.hello","params":null}', -32600, None),
        (b'{"jsonrpc":"2.0","method":"daemon.hello","id":true}', -32600, None),
        (b'{"jsonrpc":"2.0","method":"nope","id":"a"}', -32601, "a"),
        (b'{"jsonrpc":"2.0","method":"workflow.start","id":1.5}', -32602, 1.5),
        (b'{"jsonrpc":"2.0","method":"workflow.start","params":["plan"],"id":0}', -32602, 0),
        (b'{"jsonrpc":"2.0","method":"state.read","params":{"workfow":"x"},"id":2}', -32602, 2),
    ]
    replies = served.send(b"\r\n\n".join(line for line, _, _ in cases))
    assert [(reply["error"]["code"], reply["id"]) for reply in replies] == [case[1:] for case in cases]


def test_a_null_id_is_answered_and_a_notification_is_not(served):
    replies = send(
        served,
        request("workflow.start", {"kind": "plan", "vars": {"A": 1}}),
        request("nope"),
        [request("daemon.hello"), request("nope")],
        request("state.read", id=None),
    )
    assert [(reply["id"], reply["result"]["vars"]) for reply in replies] == [(None, {"A": 1})]


NOTIFICATION = json.dumps(request("state.write", {"incr": {"N": 1}})).encode() + b"\n"


@pytest.mark.parametrize(
    ("last", "count"),
    [(NOTIFICATION, 1), (NOTIFICATION + b" " * 2**16 + NOTIFICATION, 2), (b"\n", 0), (b'{"jsonrpc', 0)],
    ids=["notification", "two_reads", "blank", "cut_short"],
)
def test_a_client_that_leaves_a_reply_unread_is_read_to_its_end_and_closed(project, last, count):
    pid = project.start_daemon()
    project.ok("start", "plan", "N:=0")
    with project.connect() as sock:
        sock.sendall(json.dumps(request("daemon.hello", id=1)).encode() + b"\n")
        select.select([sock], [], [])
        os.kill(pid, signal.SIGSTOP)  # So that it learns of the last bytes and of the close at once.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**18)
        sock.sendall(last)
    os.kill(pid, signal.SIGCONT)
    until(lambda: project.rpc("daemon.status")["result"]["connections"] == 1)
    assert project.rpc("state.read")["result"]["vars"] == {"N": count}


def test_one_failing_member_of_a_batch_does_not_fail_its_neighbours(served):
    served.ok("start", "plan", "TEXT=x")
    (replies,) = send(
        served,
        [
            request("state.write", {"set": {"A": 1}}, id=1),
            request("state.write", {"set": {"B": 1}, "append": {"TEXT": [1]}}, id=2),
            1,
            request("state.write", {"set": {"C": 1}}),
        ],
    )
    assert [(reply["id"], reply.get("error", {}).get("code")) for reply in replies] == [
        (1, None),
        (2, 1),
        (None, -32600),
    ]
    assert served.json("read")["vars"] == {"TEXT": "x", "A": 1, "C": 1}


def test_an_error_carries_the_same_report_as_the_command(served):
    served.ok("start", "plan")
    error = served.rpc("state.write", set={"A": "1"}, if_revision=9)["error"]
    assert error["code"] == 4
    assert error["data"] == served.error("write", "A=1", "--if-revision", "9")


def test_discover_describes_every_method_with_references_that_resolve(served):
    document = served.rpc("rpc.discover")["result"]
    methods = {method["name"]: method for method in document["methods"]}
    assert {"state.read", "state.write", "state.recover", "daemon.stop"} <= methods.keys()
    assert [param["name"] for param in methods["workflow.start"]["params"] if param["required"]] == ["kind"]
    references = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)))
    assert "Written" in references
    assert references <= document["components"]["schemas"].keys()


def test_discover_marks_the_methods_that_are_read_only_or_internal(served):
    methods = served.rpc("rpc.discover")["result"]["methods"]
    marks = {each["name"]: (each["x-read-only"], each["x-internal"]) for each in methods}
    assert marks["state.read"] == (True, False)
    assert marks["state.write"] == (False, False)
    assert marks["cli.run"] == (False, True)


def test_no_read_only_method_adds_to_history(served):
    workflow = served.rpc("workflow.start", kind="plan", scope="research-only")["result"]["id"]
    before = served.rpc("history.list", project=True)["result"]
    answered = set()
    for method in served.rpc("rpc.discover")["result"]["methods"]:
        names = {param["name"] for param in method["params"]}
        params = {"workflow": workflow} if "workflow" in names else {}
        if method["x-read-only"] and "result" in served.rpc(method["name"], **params):
            answered.add(method["name"])
    assert {"state.read", "workflow.status", "briefing.get", "top.overview"} <= answered
    assert served.rpc("history.list", project=True)["result"] == before


def test_the_socat_call_in_the_docs(project):
    (script,) = bash_blocks((CHECKOUT / "docs/programming/protocol.md").read_text())
    done = project.shell(f"set -euo pipefail\n{script}")
    assert json.loads(done.stdout)["result"]["vars"] == {"FEATURE": "add login"}


@pytest.mark.parametrize(
    "params", [{"kind": "../x"}, *({"kind": "a", "id": each} for each in ("../x", "a/b", "@project", ""))]
)
def test_names_that_could_be_paths_are_refused(served, params):
    assert served.rpc("workflow.start", **params)["error"]["data"]["kind"] == "usage"


@pytest.mark.parametrize(("params", "is_accepted"), [(b"[]", True), (b"[ \t ]", True), (b"[ 1 ]", False)])
def test_an_empty_array_stands_for_no_params(served, params, is_accepted):
    (reply,) = served.send(b'{"jsonrpc":"2.0","id":1,"method":"daemon.hello","params":%b}' % params)
    assert ("result" in reply) == is_accepted
