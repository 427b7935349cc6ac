"""import and export."""

import json
import os
import time

import pytest

from support.harness import Project
from waypost.client.commands.transfer.export_file import export_lines
from waypost.protocol.errors import NoWorkflow, UsageError
from waypost.protocol.formats.text import timestamp
from waypost.protocol.journal import Change, Event, head_changes
from waypost.protocol.messages.state import Read, Write
from waypost.protocol.messages.transfer import Replay
from waypost.protocol.messages.workflow import Start

STATE = 'export WORKFLOW_ID="plan_17"\nexport D="old"\nexport D="$(touch ran) \\"q\\"\nend"\n'
STATE += 'export WORKFLOW_SCOPE="research-and-plan"\nexport CURRENT_STATE="research"\n'
ERROR = {"timestamp": "2025-12-01T09:00:00Z", "workflow_id": "plan_17", "error_type": "state_error"}


def put(project, name, content):
    (path := project.root / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return name


def checkpoint(project, **fields):
    required = {"checkpoint_id": "c1", "workflow_type": "implement", "project_name": "auth"}
    given = required | {"created_at": timestamp(time.time()), "status": "in_progress"} | fields
    return put(project, ".claude/data/checkpoints/c1.json", given)


def reasons(project):
    report = project.error("resume", "--check", "-w", "c1")
    return [reason["condition"] for reason in report["details"]["reasons"]]


def test_a_state_file_is_parsed_and_never_run(direct):
    done = direct.run("import", put(direct, "workflow_plan_17.sh", STATE + "touch ran\n"))
    assert (done.stdout.split()[:2], "line 7" in done.stderr) == (["plan_17", "imported"], True)
    assert direct.ok("read", "D", "-w", "plan_17") == '$(touch ran) "q"\nend'
    assert direct.json("status", "-w", "plan_17")["allowed"] == ["plan", "complete"]
    assert not (direct.root / "ran").exists()


def test_an_imported_workflow_is_nobodys_until_it_is_adopted(direct):
    direct.ok("import", put(direct, "workflow_plan_17.sh", STATE))
    assert direct.error("read", "D")["kind"] == "no_workflow"
    direct.ok("adopt", "plan_17")
    assert direct.ok("read", "WORKFLOW_ID") == "plan_17"


def test_importing_a_folder_twice_changes_nothing(either):
    put(either, ".claude/tmp/workflow_plan_17.sh", STATE)
    checkpoint(either, last_error="boom")
    put(either, ".claude/data/logs/errors.jsonl", f"{json.dumps(ERROR)}\n" * 2)
    assert either.ok("import", ".claude").count("imported") == 3
    either.ok("write", "-w", "plan_17", "D=newer")
    before = either.ok("export")
    assert either.ok("import", ".claude").count("unchanged") == 3
    assert either.ok("export") == before


def test_a_file_that_has_grown_comes_in_again_unless_that_would_undo_work(direct):
    direct.ok("import", put(direct, "workflow_plan_17.sh", STATE))
    direct.ok("import", put(direct, "workflow_plan_17.sh", STATE + "A=1\n"))
    direct.ok("write", "-w", "plan_17", "--incr", "A")
    assert (
        direct.error("import", put(direct, "workflow_plan_17.sh", STATE + "A=1\nB=1\n"))["kind"] == "diverged"
    )
    assert direct.ok("read", "A", "-w", "plan_17") == "2"


def test_a_dry_run_creates_nothing(direct):
    assert "would import" in direct.ok("import", "--dry-run", put(direct, "workflow_plan_17.sh", STATE))
    assert not (direct.root / ".waypost").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", "{oops"),
        ("a.json", {"name": "x"}),
        ("a.txt", "words"),
        ("a.jsonl", ""),
        ("workflow_a.sh", 'A="1"\rB="2"\r'),
        ("a.json", {"schema_version": "9.0"}),
    ],
)
def test_one_bad_file_stops_the_whole_import(direct, name, content):
    report = direct.error("import", put(direct, "workflow_plan_17.sh", STATE), put(direct, name, content))
    assert name in report["error"]
    assert direct.ok("list", "--all") == ""


@pytest.mark.parametrize("version", [None, "1.1", "1.2", "1.3", "1.4", "2.0", "2.1"])
def test_a_checkpoint_of_any_version_can_be_resumed_at_its_phase(direct, version):
    fields = {"total_phases": 3, "current_phase": 2, "completed_phases": [1.0], "workflow_state": {"n": [1]}}
    direct.ok("import", checkpoint(direct, **fields, **({"schema_version": version} if version else {})))
    direct.ok("resume", "-w", "c1")
    assert (direct.ok("phase", "claim"), direct.ok("read", "n")) == ("2", "[1]")


def test_waves_become_phases_that_follow_each_other(direct):
    results = {"1": {"status": "completed", "duration_ms": 185000}, "2": {"status": "in_progress"}}
    waves = {"wave_structure": {"1": [1], "2": [2, 3], "3": [4]}, "wave_results": results}
    direct.ok("import", checkpoint(direct, schema_version="1.4", wave_execution=waves))
    found = direct.json("phase", "summary", "-w", "c1")
    assert [wave["phases"] for wave in found["waves"]] == [["1"], ["2", "3"], ["4"]]
    assert (round(found["waves"][0]["duration_s"]), found["interrupted"]) == (185, ["2", "3"])


def test_what_made_a_checkpoint_unsafe_still_does(direct):
    os.utime(direct.root / put(direct, "plan.md", "x"), (200, 200))
    state = {"plan_path": "plan.md", "tests_passing": False}
    fields = {"tests_passing": True, "last_error": "boom", "status": "failed", "plan_modification_time": 100}
    direct.ok("import", checkpoint(direct, workflow_state=state, created_at="2025-01-01T00:00:00Z", **fields))
    assert reasons(direct) == ["tests", "errors", "status", "age", "plan"]


def test_replans_that_were_spent_stay_spent(direct):
    direct.ok("import", checkpoint(direct, replan_phase_counts={"phase_2": 2}))
    assert direct.error("limit", "replan", "2", "-w", "c1")["kind"] == "limit_reached"


def test_errors_go_to_their_workflow_or_to_one_for_the_rest(direct):
    stray = ERROR | {"workflow_id": "gone_1", "error_message": "two", "status": "RESOLVED"}
    log = f"{json.dumps(ERROR | {'error_message': 'one'})}\n{{torn\n{json.dumps(stray, indent=2)}\n"
    done = direct.run("import", put(direct, "errors.jsonl", log), put(direct, "workflow_plan_17.sh", STATE))
    assert "line 2" in done.stderr
    errors = direct.json("error", "list", "--project")["errors"]
    assert {(each["workflow"], each["message"], bool(each["resolved_at"])) for each in errors} == {
        ("plan_17", "one", False),
        ("imported-errors", "two", True),
    }


def test_errors_that_the_switched_library_logged_are_not_imported_again(direct):
    direct.ok("claude-lib", "init_workflow_state", "plan_1")
    direct.ok("claude-lib", "log_command_error", "/plan", "plan_1", "", "t", "boom", "s")
    assert "imported" not in direct.ok("import", ".claude")


def test_an_export_round_trips_everything(direct, other):
    script = """set -e; source waypost.sh
    waypost start plan --id a --scope debug-only T:='[1.5,null]' >/dev/null; waypost transition research
    waypost phase add x; waypost checkpoint save c; waypost error log boom; waypost write --append T=é
    waypost step s --input .git -- true; waypost lock acquire l --ttl 600
    WAYPOST_SESSION=s waypost start fix --id b; waypost finish -w b --failed"""
    put(direct, ".git/HEAD", "x")
    assert direct.shell(script).returncode == 0
    exported = direct.ok("export")
    other.ok("import", "-", stdin=exported)
    assert other.ok("export") == exported
    assert other.json("read") == direct.json("read")
    assert "imported" not in other.ok("import", "-", stdin=exported)


def test_a_later_export_adds_what_is_new_and_a_diverged_one_is_refused(direct, other):
    direct.ok("start", "plan", "--id", "a", "N=1")
    other.ok("import", "-", stdin=direct.ok("export"))
    direct.ok("write", "N=2")
    other.ok("import", "-", stdin=direct.ok("export", "-w", "a"))
    assert other.ok("read", "N") == "2"
    other.ok("write", "N=here")
    direct.ok("write", "N=there")
    assert other.error("import", "-", stdin=direct.ok("export"))["exitCode"] == 4


def test_an_import_does_not_disturb_the_look_ups_of_an_owner_who_has_work_here(direct, other):
    direct.ok("start", "plan", "N=imported")
    other.ok("start", "plan", "N=own")
    other.ok("import", "-", stdin=direct.ok("export"))
    assert other.ok("read", "N") == "own"
    other.ok("finish")
    assert other.error("read", "N")["kind"] == "no_workflow"


def test_an_overlap_is_still_refused_after_a_round_trip(direct, other):
    direct.ok("start", "plan", "--id", "a")
    direct.ok("start", "plan", "--id", "b")
    direct.ok("finish", "-w", "a")
    other.ok("import", "-", stdin=direct.ok("export"))
    assert other.error("read")["kind"] == "ambiguous_workflow"


def test_an_import_takes_no_lock_from_its_holder(direct, other):
    direct.ok("lock", "acquire", "l", "--ttl", "600", WAYPOST_SESSION="there")
    other.ok("lock", "acquire", "l", "--ttl", "600", WAYPOST_SESSION="here")
    assert "lock l" in other.run("import", "-", stdin=direct.ok("export")).stderr
    assert other.json("lock", "list")["locks"]["l"]["owner"] == "here"


def test_a_record_of_pruning_removes_nothing_here(direct, other):
    direct.ok("start", "plan", "--id", "a")
    direct.ok("finish")
    direct.ok("prune", "--older-than", "0")
    other.ok("start", "plan", "--id", "a", "N=1")
    other.ok("import", "-", stdin=direct.ok("export"))
    assert other.ok("read", "N") == "1"


def test_an_export_past_the_request_limit_goes_through_a_daemon(direct, client, other):
    workflow = client.call(Start(kind="plan")).id
    for number in range(6):
        client.call(Write(set={f"V{number}": "x" * 3 * 2**20}))
    direct.ok("export", "--output", "all.jsonl")
    served = Project(other.root)
    served.start_daemon()
    served.ok("import", str(direct.root / "all.jsonl"))
    assert len(served.ok("read", "V5", "-w", workflow)) == 3 * 2**20


def test_an_export_that_is_cut_short_is_refused(direct, other):
    direct.ok("start", "plan")
    cut = direct.ok("export").rpartition("\n")[0]
    assert "cut short" in other.error("import", "-", stdin=cut)["error"]


def test_a_history_with_the_gaps_of_a_recovery_comes_in(direct, other):
    direct.ok("start", "plan", "--id", "a")
    for number in range(3):
        direct.ok("write", f"N={number}")
    header, _, second, _, fourth, _ = direct.ok("export").splitlines()
    other.ok("import", "-", stdin="\n".join((header, second, fourth, '{"events":2}')))
    assert other.ok("read", "N", "-w", "a") == "2"
    assert other.error("read")["kind"] == "no_workflow"


def first_event(*changes, workflow="a"):
    return Event(1, workflow, 1, 0.0, "", "test", [*head_changes(kind="plan", owner="tester"), *changes])


def test_no_look_up_finds_a_workflow_whose_import_is_unfinished(client):
    client.call(Replay(events=[first_event()], mark="m", last=False))
    with pytest.raises(NoWorkflow):
        client.call(Read())
    client.call(Replay(events=[first_event()], mark="m"))
    assert client.call(Read()).workflow == "a"


@pytest.mark.parametrize(
    "event",
    [
        first_event(workflow="../a"),
        first_event(workflow="@project"),
        first_event(*head_changes(id="b")),
        first_event(*head_changes(status="odd")),
        first_event(*head_changes(owner=7)),
        first_event(Change("set", "var", "A;id", "x")),
        first_event(Change("append", "var", "A", "x")),
        first_event(Change("set", "phase", "p", {"name": "p", "after": ["q"]})),
        first_event(Change("set", "setup", "machine", {"initial": "a", "transitions": {}})),
        first_event(Change("set", "checkpoint", "@1", "x")),
        Event(1, "@project", 1, 0.0, "", "test", [Change("set", "pruned", "a", 1)]),
        Event(1, "@project", 1, 0.0, "", "test", [Change("set", "lock", "l", "x")]),
        Event(2, "good", 2, 0.0, "", "test", head_changes(kind="other")),
    ],
)
def test_an_event_that_no_command_could_have_made_is_refused(client, direct, event):
    with pytest.raises(UsageError):
        client.call(Replay(events=[first_event(workflow="good"), event]))
    assert not (direct.root / ".waypost").exists()


def test_files_that_contradict_each_other_stop_a_large_import_before_it_begins(direct):
    for number in range(120):
        put(direct, f"a/workflow_plan_{number}.sh", 'export A="1"\n')
    put(direct, "b/workflow_plan_0.sh", 'export A="2"\n')
    for options in (["--dry-run"], []):
        assert direct.error("import", "a", "b", *options)["kind"] == "diverged"
    assert not (direct.root / ".waypost").exists()


def test_an_export_whose_last_event_does_not_fit_changes_nothing(direct):
    changes = [head_changes(kind="plan", owner="a"), *[[Change("set", "var", "A", 1)]] * 600]
    events = [
        Event(seq=number, workflow="w", revision=number, at=1.0, owner="a", action="x", changes=each)
        for number, each in enumerate([*changes, head_changes(kind="other")], 1)
    ]
    put(direct, "all.jsonl", b"".join(export_lines(events)).decode())
    assert "changes its kind" in direct.error("import", "all.jsonl")["error"]
    assert not (direct.root / ".waypost").exists()


@pytest.mark.parametrize("start", ["", """echo '{"waypost_export":1}';"""])
@pytest.mark.parametrize("endless", ["yes", "cat /dev/zero"])
def test_endless_input_is_refused_within_a_memory_cap(direct, start, endless):
    done = direct.shell(f"ulimit -v 600000; {{ {start} {endless}; }} | waypost import -")
    assert (done.returncode, "Traceback" in done.stderr, "next:" in done.stderr) == (1, False, True)


def test_an_export_is_never_held_in_memory_whole(direct, client, other):
    client.start(kind="plan", id="big")
    for number in range(32):
        client.write(set={"V": str(number % 10) * 2**20})
    script = 'ulimit -d 64000; waypost export --output all.jsonl && cat all.jsonl | waypost -C "$1" import -'
    done = direct.shell(script, other.root)
    assert done.returncode == 0, done.stderr
    assert other.ok("read", "V", "-w", "big") == "1" * 2**20
