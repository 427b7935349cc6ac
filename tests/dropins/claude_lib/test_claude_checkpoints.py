"""The switched checkpoint, resume and error-log functions."""

import json
import os
import time
from pathlib import Path

import pytest

from support.claude_libraries import PRELUDE, Commands
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import timestamp
from waypost.protocol.messages.claudelib import CallFunction

FOLDER = ".claude/data/checkpoints"
LOG = ".claude/data/logs/errors.jsonl"


@pytest.fixture
def call(client):
    return lambda function, *args: client.call(CallFunction(function=function, args=list(map(str, args))))


@pytest.fixture
def save(call):
    def saved(project="auth", **state):
        return Path(call("save_checkpoint", "implement", project, json.dumps(state)).stdout.strip())

    return saved


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def entries(project, log=LOG):
    return [json.loads(line) for line in (project.root / log).read_text().splitlines()]


def test_a_checkpoint_goes_round_through_the_shell_functions(commands):
    script = """file=$(echo '{"current_phase":3,"x":[1]}' | save_checkpoint implement auth)
    validate_checkpoint "$file"; check_safe_resume_conditions "$file"
    checkpoint_set_field "$file" .workflow_state.y 7; restore_checkpoint implement auth"""
    saved = json.loads(commands.ok(script))
    assert (saved["schema_version"], saved["current_phase"], saved["state_machine"]) == ("2.1", 3, None)
    assert saved["workflow_state"] == {"current_phase": 3, "x": [1], "y": "7"}


def test_a_save_is_also_a_checkpoint_of_the_blocks_workflow(commands):
    commands.ok("init_workflow_state plan_1; save_checkpoint plan auth '{\"tests_passing\":false}'")
    assert commands.project.json("checkpoint", "show")["tests"] == "fail"


def test_without_a_project_another_owners_checkpoint_is_not_restored(commands):
    for number, owner in enumerate("ab"):
        script = f"init_workflow_state plan_{number}; save_checkpoint plan of_{owner} '{{}}'"
        commands.ok(script, WAYPOST_SESSION=owner)
    assert json.loads(commands.ok("restore_checkpoint plan", WAYPOST_SESSION="a"))["project_name"] == "of_a"
    refused = commands.run("restore_checkpoint plan", WAYPOST_SESSION="c")
    assert refused.returncode == 1 and "waypost adopt plan_1" in refused.stderr


def test_failing_tests_are_saved_as_failing(call, save):
    file = save(tests_passing=False)
    assert json.loads(file.read_text())["tests_passing"] is False
    assert call("check_safe_resume_conditions", file).status == 1


def test_saves_within_a_second_are_all_kept_and_the_last_is_restored(call, save):
    assert len({save(current_phase=number) for number in range(12)}) == 12
    assert json.loads(call("restore_checkpoint", "implement", "auth").stdout)["current_phase"] == 11


def test_a_project_is_not_mistaken_for_one_with_a_longer_name(call, save):
    own, other = save("auth"), save("auth_v2")
    assert json.loads(call("restore_checkpoint", "implement", "auth").stdout)["project_name"] == "auth"
    call("checkpoint_delete", "implement", "auth")
    assert (own.exists(), other.exists()) == (False, True)


def test_invalid_json_is_refused_and_leaves_no_file(commands):
    assert commands.ok("file=$(save_checkpoint implement auth '{oops') || echo $?") == "1"
    assert not (commands.root / FOLDER).exists()


def test_a_file_that_cannot_be_read_is_neither_restored_nor_overwritten(call, save):
    (file := save()).write_text("")
    for args in (("restore_checkpoint", "implement", "auth"), ("checkpoint_set_field", file, ".a", "1")):
        with pytest.raises(UsageError, match="invalid JSON"):
            call(*args)
    assert file.read_text() == ""


def test_an_old_checkpoint_is_migrated_in_place_with_a_backup(call, project):
    old = {"workflow_type": "fix", "project_name": "a", "workflow_description": "Research X and plan it"}
    old |= {"current_phase": 2, "completed_phases": [1], "mine": 1, "workflow_state": {"topic_number": "007"}}
    file = project.root / FOLDER / "fix_a_20251001_120000.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(old))
    new = json.loads(call("restore_checkpoint", "fix").stdout)
    machine = new["state_machine"]
    assert (new["schema_version"], new["mine"], new["topic_number"], new["replan_history"]) == (
        "2.1",
        1,
        "007",
        [],
    )
    assert (machine["current_state"], machine["completed_states"]) == ("plan", ["research"])
    assert machine["classification"]["workflow_type"] == "research-and-plan"
    assert machine["transition_table"]["initialize"] == "research,implement"
    assert json.loads(file.read_text()) == new
    assert json.loads(Path(f"{file}.backup").read_text()) == old


def test_setting_a_field_keeps_the_rest_of_the_file(call, project):
    file = project.root / "c.json"
    file.write_bytes(b'{\r\n\t"z": 1.10,\r\n\t"updated_at": "",\r\n\t"a": 1\r\n}')
    call("checkpoint_set_field", file, ".a", "2")
    assert file.read_bytes().startswith(b'{\r\n\t"z": 1.10,\r\n')
    assert file.read_bytes().endswith(b'\r\n\t"a": "2"\r\n}')


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "All conditions met"),
        ({"created_at": ""}, "All conditions met"),
        ({"age_s": 608_000}, "All conditions met"),
        ({"tests_passing": "false", "last_error": "x"}, "Tests failing"),
        ({"workflow_state": {"tests_passing": False}}, "Tests failing"),
        ({"last_error": "x"}, "errors"),
        ({"status": "paused"}, "status: paused"),
        ({"age_s": 609_000}, "7 days old"),
        ({"created_at": "soon"}, "days old"),
    ],
)
def test_the_conditions_of_a_safe_resume(call, save, fields, reason):
    edit(file := save(), **{"created_at": timestamp(time.time() - fields.get("age_s", 0))} | fields)
    assert reason in call("get_skip_reason", file).stdout
    assert call("check_safe_resume_conditions", file).status == (reason != "All conditions met")


@pytest.mark.parametrize("change", ["time", "content", "deletion"])
def test_a_plan_that_has_changed_is_not_safe(call, save, project, change):
    (plan := project.root / "plan.md").write_text("one")
    os.utime(plan, (100, 100))
    file = save(plan_path="plan.md")
    assert call("check_safe_resume_conditions", file).status == 0
    plan.write_text("two" if change == "content" else "one")
    os.utime(plan, (100, 200 if change == "time" else 100))
    if change == "deletion":
        plan.unlink()
    assert "modified" in call("get_skip_reason", file).stdout


def test_a_plan_outside_the_project_is_checked_by_the_caller(either, tmp_path):
    (plan := tmp_path / "plan.md").write_text("one")
    script = (
        'file=$(save_checkpoint a b "$1"); get_skip_reason "$file"; echo 2 >"$2"; get_skip_reason "$file"'
    )
    reasons = Commands(either).ok(script, json.dumps({"plan_path": str(plan)}), plan)
    assert reasons == "All conditions met\nPlan file modified since checkpoint"


def test_simultaneous_replans_are_all_counted_up_to_the_limit(commands):
    file = commands.ok("save_checkpoint implement auth {}")
    script = PRELUDE + 'checkpoint_increment_replan "$F" $P why'
    done = commands.project.together(script, [{"F": file, "P": phase} for phase in "11122"])
    assert sorted(each[0] for each in done) == [0, 0, 0, 0, 1]
    saved = json.loads(Path(file).read_text())
    assert saved["replan_phase_counts"] == {"phase_1": 2, "phase_2": 2}
    assert (saved["replanning_count"], len(saved["replan_history"])) == (4, 4)


def test_a_logged_error_has_the_libraries_fields_and_joins_its_workflows_history(commands):
    script = """step() { log_command_error /plan plan_1 x file_error gone b1 '{oops'; }
    init_workflow_state plan_1; step"""
    commands.ok(script)
    (entry,) = entries(commands.project)
    assert list(entry)[:5] == ["timestamp", "environment", "command", "workflow_id", "user_args"]
    assert (entry["status"], entry["stack"][0].split()[1]) == ("ERROR", "step")
    assert list(entry["context"]) == ["home", "claude_project_dir"]
    (error,) = commands.project.json("error", "list")["errors"]
    assert (error["message"], error["type"]) == ("gone", "file_error")


def test_logging_needs_six_arguments(commands):
    assert commands.ok("log_command_error a b c d e || echo $?") == "1"


def test_only_test_mode_and_not_an_id_sends_errors_to_the_test_log(commands):
    commands.ok(
        "log_command_error /test test_1 '' t real s; CLAUDE_TEST_MODE=1 log_command_error c i '' t mock s"
    )
    assert [each["error_message"] for each in entries(commands.project)] == ["real"]
    assert entries(commands.project, ".claude/tests/logs/test-errors.jsonl")[0]["environment"] == "test"


def test_the_users_words_never_run_in_a_trap(commands):
    words = "$(touch ran) \"; touch ran; '"
    commands.run('WORKFLOW_ID=test_1; setup_bash_error_trap /test test_1 "$1"; false', words)
    assert entries(commands.project)[0]["user_args"] == words
    assert not (commands.root / "ran").exists()


def test_an_early_error_is_one_line(commands):
    commands.ok("log_early_error boom '{\"a\":1}'")
    assert entries(commands.project)[0]["context"] == {"a": 1}


def test_indented_and_unreadable_records_survive_queries_and_updates(call, project):
    (log := project.root / LOG).parent.mkdir(parents=True)
    log.write_text(json.dumps({"command": "/a", "context": {"n": 1}}, indent=2) + '\n{"torn')
    call("log_command_error", "/b", "w_1", "", "t", "m", "s")
    found = call("query_errors", "--status", "ERROR")
    assert (len(found.stdout.splitlines()), "passed over: 1" in found.stderr) == (2, True)
    assert call("mark_errors_fix_planned", "p.md", "--command", "/a").stdout == "1\n"
    assert call("mark_errors_resolved_for_plan", "p.md").stdout == "1\n"
    assert json.loads(call("query_errors", "--status", "RESOLVED").stdout)["context"] == {"n": 1}
    assert '\n{"torn\n' in log.read_text()


def test_resolving_an_entry_resolves_the_workflows_error(call, direct):
    call("init_workflow_state", "plan_1")
    call("log_command_error", "/b", "plan_1", "", "t", "m", "s")
    call("update_error_status", "plan_1", entries(direct)[0]["timestamp"], "RESOLVED")
    assert direct.json("error", "list", "-w", "plan_1")["errors"][0]["resolved_at"]


def test_status_updates_lose_no_simultaneous_entry(commands):
    script = "for i in {1..10}; do log_command_error c w '' t $N.$i s; mark_errors_fix_planned p.md; done"
    commands.project.together(PRELUDE + script, [{"N": str(number)} for number in range(4)])
    logged = entries(commands.project)
    assert len({each["error_message"] for each in logged if each["status"] == "FIX_PLANNED"}) == 40


def test_a_full_log_is_rotated(call, project):
    (log := project.root / LOG).parent.mkdir(parents=True)
    log.write_bytes(b"\n" * 10 * 2**20)
    Path(f"{log}.1").write_text("older")
    call("log_command_error", "/b", "w_1", "", "t", "m", "s")
    assert (len(entries(project)), Path(f"{log}.2").read_text()) == (1, "older")


def test_real_messages_are_classified_rightly(commands):
    script = """classify_error 'connection timed out'; classify_error 'No space left on device'
    classify_error blocked; detect_error_type ModuleNotFoundError; detect_error_type 'disk full'"""
    assert commands.ok(script).split() == ["transient", "fatal", "permanent", "import_error", "unknown"]


def test_with_no_project_named_the_library_and_waypost_agree_on_the_log(commands):
    script = """git init -q; mkdir sub; cd sub; source ../.claude/lib/core/error-handling.sh
    log_command_error /plan plan_1 '' file_error gone b1; grep -c gone "$ERROR_LOG_FILE" """
    assert commands.project.shell(script).stdout == "1\n"
