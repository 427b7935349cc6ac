"""What the drop-ins add to `status`, `top`, `inbox` and the briefing."""

import json
import os

import pytest

from support.repositories import add_worktree
from waypost.protocol.messages.briefing import Brief
from waypost.protocol.messages.inbox import ListInbox

BLOCKED = b'{"schema": 3, "phase": 3, "position": "Plan 2", "status": "blocked", "blocker": "no key"}'
FAILED = b'{"workflow": {"yolo": {"active": false, "failed_phase": "2", "failure_reason": "gaps found"}}}'
SHIPYARD, GSD = ".shipyard/STATE.json", ".planning/config.json"


def put(project, name, content):
    (path := project.root / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def summaries(client):
    return [each.summary for each in client.call(Brief()).positions]


def test_a_blocked_shipyard_project_shows_everywhere(either):
    (either.root / ".shipyard").mkdir()
    state = ("--phase", "3", "--position", "Plan 2", "--status", "blocked", "--blocker", "no key")
    either.ok("shipyard", "state-write", *state)
    top = either.ok("top")
    assert "Nothing is under way" not in top
    alone = either.run("status")
    assert alone.returncode == 1
    assert either.error("status")["details"]["positions"][0]["blocker"] == "no key"
    either.ok("start", "plan")
    for shown in (top, either.ok("inbox"), alone.stderr, either.ok("status")):
        assert "phase 3, Plan 2; blocked: no key" in shown
    hook = either.ok("hook", stdin='{"hook_event_name": "SessionStart", "session_id": "a"}')
    briefing = json.loads(hook)["hookSpecificOutput"]["additionalContext"]
    assert 'shipyard is at "phase 3, Plan 2" and is blocked on "no key"' in briefing


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (SHIPYARD, BLOCKED),
        (SHIPYARD, BLOCKED[:50]),
        (GSD, FAILED),
        (GSD, b'{"mode": "yolo",}'),
        (".planning/workstreams/api/config.json", FAILED),
        (GSD, b'{"workflow": {"yolo": {"active": true, "start_phase": 1, "timestamp": "2020-01-01"}}}'),
    ],
)
def test_the_command_of_a_blocker_clears_it(direct, client, name, content):
    put(direct, name, content)
    (item,) = client.call(ListInbox()).items
    done = direct.execute(["bash", "-c", item.command])
    assert (item.kind, done.returncode) == ("blocker", 0), done.stderr
    assert item.text not in [each.text for each in client.call(ListInbox()).items]


def test_the_command_of_a_failed_run_keeps_its_phase_and_spares_the_active_workstream(direct, client):
    put(direct, GSD, FAILED)
    put(direct, ".planning/active-workstream", b"api")
    other = put(direct, ".planning/workstreams/api/config.json", b"{}")
    (item,) = client.call(ListInbox()).items
    direct.shell(item.command)
    assert (summaries(client), other.read_bytes()) == (["YOLO run at phase 2, active"], b"{}")


def test_a_position_without_a_blocker_needs_nobody(direct, client):
    put(direct, SHIPYARD, b'\xef\xbb\xbf{"phase": 3,\r\n"status": "Building", "blocker": "None"}')
    assert (summaries(client), client.call(ListInbox()).items) == (["phase 3, building"], [])
    put(direct, SHIPYARD, b'{"phase": 3, "status": "shipped"}')
    assert summaries(client) == []
    assert not (direct.root / ".waypost").exists()


def test_each_worktree_has_its_own_position_and_copies_count_once(direct, client):
    side = add_worktree(direct, "../side")
    for each in (direct, side):
        put(each, SHIPYARD, BLOCKED)
    put(side, GSD, FAILED)
    _, in_side = client.call(ListInbox()).items
    assert summaries(client) == ["phase 3, Plan 2; blocked: no key"]
    assert direct.execute(["bash", "-c", in_side.command]).returncode == 0
    assert len(client.call(ListInbox()).items) == 1


@pytest.mark.parametrize("name", [SHIPYARD, ".shipyard/STATE.md", GSD])
def test_no_file_breaks_the_briefing(direct, client, name, tmp_path):
    for content in (b"", b"\xff\x00" * 99, b"[" * 60_000, b'{"phase": [], "workflow": {"yolo": 1}}'):
        path = put(direct, name, content)
        assert all("damaged" in each or each == "phase []" for each in summaries(client))
    os.truncate(path, 2**33)  # Sparse, and too large to read whole.
    assert len("".join(summaries(client))) < 100
    path.unlink()
    os.mkfifo(path)
    assert summaries(client) == []
    path.unlink()
    (tmp_path / "outside").write_bytes(BLOCKED)
    path.symlink_to(tmp_path / "outside")
    assert summaries(client) == []


def test_half_a_surrogate_pair_in_a_reason_is_replaced(direct, client):
    put(direct, GSD, FAILED.replace(b"gaps found", rb"cut \ud83d"))
    assert summaries(client) == ["YOLO run at phase 2, failed; blocked: cut ?"]


def test_the_start_of_an_outsized_state_file_is_still_read(direct, client):
    put(direct, SHIPYARD, BLOCKED[:-1] + b', "log": "' + b"x" * 100_000 + b'"}')
    assert summaries(client) == ["phase 3, Plan 2; blocked: no key"]
