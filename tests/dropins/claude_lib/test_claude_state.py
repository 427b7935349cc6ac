"""setup claude-lib, and the switched functions of the state and machine libraries."""

import json
import os
import shutil

import pytest

from support.claude_libraries import LIBRARIES, PRELUDE, Commands, install
from support.damage import contents
from support.harness import Project

INIT = 'STATE_FILE=$(init_workflow_state "plan_${N:-1}")\n'
LATER = 'STATE_FILE=$(discover_latest_state_file plan); source "$STATE_FILE"\n'
MACHINE = INIT + "sm_init 'add login' /plan research-and-plan 3 '[\"a\"]' >/dev/null\n"
HOSTILE = "$(touch ran) `touch ran` $HOME $5 ` $( \"q\" 'q' \\ \\n !! é\r\nexport X=1\n"


def test_setup_can_be_rehearsed_repeated_and_undone(project):
    install(project)
    before = contents(project.root / ".claude")
    assert project.ok("setup", "claude-lib", "--dry-run").count("would update") == len(LIBRARIES)
    assert contents(project.root / ".claude") == before
    project.ok("setup", "claude-lib")
    assert project.ok("setup", "claude-lib") == "nothing to change"
    project.ok("setup", "claude-lib", "--undo")
    assert contents(project.root / ".claude") == before


def test_setup_without_libraries_says_where_it_looked(project):
    assert ".claude/lib" in project.error("setup", "claude-lib")["error"]


def test_setup_leaves_libraries_that_other_projects_may_share(project, tmp_path):
    install(project)
    (project.root / ".claude").rename(tmp_path / "shared")
    (project.root / ".claude").symlink_to(tmp_path / "shared")
    assert "outside the project" in project.error("setup", "claude-lib")["error"]
    assert not list(tmp_path.rglob("*.before-waypost"))


def test_constants_and_other_functions_keep_working(commands):
    script = INIT + 'append_words W a b; source "$STATE_FILE"; echo $STATE_PLAN $STATE_PERSISTENCE_VERSION $W'
    assert commands.ok(script) == "plan 1.6.0 a b"


def test_without_waypost_a_function_says_what_is_missing(commands):
    done = commands.run("PATH=/nowhere; append_workflow_state A 1")
    assert (done.returncode, "not on PATH" in done.stderr) == (1, True)


def test_eight_overlapping_instances_each_find_their_own_workflow(either):
    Commands(either)
    owners = [{"N": str(number), "CLAUDE_CODE_SESSION_ID": f"s{number}"} for number in range(8)]
    assert [each[0] for each in either.together(PRELUDE + MACHINE, owners)] == [0] * 8
    found = either.together(PRELUDE + LATER + "echo $WORKFLOW_ID", owners)
    assert [each[1] for each in found] == [f"plan_{number}\n" for number in range(8)]


def test_discovery_refuses_between_one_owners_instances_until_one_is_named(commands):
    assert "plan_1 is also yours" in commands.run(INIT + "N=2; " + INIT).stderr
    done = commands.run("discover_latest_state_file plan")
    assert (done.returncode, done.stdout) == (1, "")
    assert commands.ok(LATER + "echo $WORKFLOW_ID", WAYPOST_WORKFLOW="plan_1") == "plan_1"


def test_discovery_never_gives_another_owners_file(commands):
    commands.ok(INIT, WAYPOST_SESSION="other")
    commands.state_file("plan_2").write_text('export WORKFLOW_ID="plan_2"\n')
    done = commands.run("load_workflow_state plan_2; discover_latest_state_file plan")
    assert (done.returncode, done.stdout) == (1, "")


def test_discovery_tells_commands_apart(commands):
    script = INIT + "init_workflow_state lean_plan_2 >/dev/null\n" + LATER + "echo $WORKFLOW_ID"
    assert commands.ok(script) == "plan_1"


def test_a_run_that_has_ended_is_not_in_the_next_ones_way(commands):
    ending = "sm_transition research; sm_transition complete"
    assert commands.ok(f"{MACHINE}{ending}; N=2; {INIT}{LATER}echo $WORKFLOW_ID") == "plan_2"


def test_a_command_completes_with_failing_tests_as_upstream_does_but_on_the_record(commands):
    failed = "sm_transition research; waypost limit tests fail >/dev/null; sm_transition complete"
    assert commands.ok(f"{MACHINE}{failed}; N=2; {INIT}{LATER}echo $WORKFLOW_ID") == "plan_2"
    status = commands.project.json("status", "-w", "plan_1")
    assert (status["status"], status["forced"]) == ("completed", ["the tests are failing"])


def test_starts_that_share_a_commit_neither_end_nor_empty_each_other(served):
    starts = [("a", "plan_1"), ("a", "plan_2"), ("b", "plan_1")]
    batch = [
        {"jsonrpc": "2.0", "id": number, "method": "claudelib.call"}
        | {"params": {"function": "init_workflow_state", "args": [workflow_id], "owner": owner}}
        for number, (owner, workflow_id) in enumerate(starts)
    ]
    (replies,) = served.send(json.dumps(batch).encode())
    assert ["error" in reply for reply in replies] == [False, False, True]
    assert served.error("read", WAYPOST_SESSION="a")["kind"] == "ambiguous_workflow"


def test_an_id_that_another_owner_is_using_is_not_truncated(commands):
    commands.ok(INIT + "append_workflow_state A 1", WAYPOST_SESSION="other")
    assert commands.run(INIT).returncode == 1
    assert 'export A="1"' in commands.state_file().read_text()


def test_initializing_ones_own_id_again_empties_it(commands):
    script = MACHINE + "append_workflow_state A 1\n" + INIT + LATER + "echo ${A-gone}"
    assert commands.ok(script) == "gone"
    assert commands.project.json("status")["state"] is None


def test_values_come_back_as_text_and_never_run(commands):
    commands.ok(INIT + 'append_workflow_state V "$1"', HOSTILE)
    sourced = commands.project.shell('set -eu; source "$1"; printf %s "$V"', commands.state_file())
    assert sourced.stdout == HOSTILE
    assert not (commands.root / "ran").exists()


def test_append_keeps_the_libraries_refusals(commands):
    script = "append_workflow_state A 1 || echo unset\n" + INIT
    for args in ("A", "A ' [1]'", "'A;id' 1", "A_JSON '[1]'", "WORK_REMAINING '{}'"):
        script += f"append_workflow_state {args} && echo 0 || echo $?\n"
    assert commands.ok(script).split() == ["unset", "1", "1", "1", "0", "0"]


def test_bulk_append_names_the_lines_that_it_skips(commands):
    done = commands.run(INIT + "printf 'A=1=2\\n\\n# c\\nmore\\nB=[' | append_workflow_state_bulk")
    assert "line 4 is skipped" in done.stderr
    assert commands.project.json("read")["vars"].items() >= {"A": "1=2", "B": "["}.items()


def test_a_state_file_of_no_workflow_gets_safe_records(commands):
    script = 'STATE_FILE=$PWD/own.sh; append_workflow_state V "$1"; source own.sh; printf %s. "$V"'
    assert commands.ok(script, HOSTILE) == HOSTILE + "."


def test_load_has_the_libraries_statuses_and_succeeds_with_an_id_alone(commands):
    calls = ("plan_9", "plan_1 true", "plan_1", "plan_1 false WORKFLOW_ID", "plan_1 false ABSENT")
    script = "".join(f"load_workflow_state {args} && echo 0 || echo $?\n" for args in calls)
    assert commands.ok(script).split() == ["2", "1", "0", "0", "3"]


@pytest.mark.parametrize("damage", [': >"$STATE_FILE"', 'rm "$STATE_FILE"', 'truncate -s -25 "$STATE_FILE"'])
def test_a_damaged_file_is_made_again_from_the_store(commands, damage):
    commands.ok(f"{INIT}append_workflow_state A old; append_workflow_state A 'new value'; {damage}")
    assert commands.ok('load_workflow_state plan_1; echo "$A"') == "new value"


def test_any_command_keeps_the_file_current(commands):
    commands.ok(MACHINE + "append_workflow_state GONE 1")
    commands.project.ok("write", "A=1", "--unset", "GONE")
    commands.project.ok("transition", "research")
    script = 'source "$1"; echo $A ${GONE-gone} $CURRENT_STATE $COMPLETED_STATE_0'
    assert commands.project.shell(script, commands.state_file()).stdout == "1 gone research research\n"


def test_appended_lines_are_taken_in_and_made_safe(commands):
    commands.ok(INIT)
    with commands.state_file().open("a") as file:
        file.write('export A="$(touch ran)"\nB=two words\nTOPICS=(\n  "a b"\n  "c"\n)\ntouch ran')
    taken = commands.project.json("read")["vars"]
    assert taken.items() >= {"A": "$(touch ran)", "B": "two words", "TOPICS": ["a b", "c"]}.items()
    sourced = commands.project.shell('source "$1"; echo "$A|$B|${TOPICS[0]}"', commands.state_file())
    assert sourced.stdout == "$(touch ran)|two words|a b\n"
    assert not (commands.root / "ran").exists()
    assert "# not read: touch ran" in commands.state_file().read_text()


def test_the_later_of_an_appended_line_and_a_write_wins(commands):
    script = """echo A=line >>"$STATE_FILE"; append_workflow_state A write; waypost read A; waypost read A
    echo A=line >>"$STATE_FILE"; waypost read A"""
    assert commands.ok(INIT + script).split() == ["write", "write", "line"]


def test_hand_edits_are_seen(commands):
    commands.ok(INIT + "append_workflow_state A 1; append_workflow_state B 1")
    file = commands.state_file()
    file.write_text(file.read_text().replace('A="1"', 'A="2"').replace('export B="1"\n', ""))
    found = commands.project.json("read")["vars"]
    assert (found["A"], "B" in found) == ("2", False)


def test_a_file_that_stays_open_for_appending_loses_nothing(commands):
    script = '{ echo \'A="$x"\'; append_workflow_state B 2; echo C=3; } >>"$STATE_FILE"'
    commands.ok(INIT + script)
    assert commands.project.json("read")["vars"].items() >= {"A": "$x", "B": "2", "C": "3"}.items()


def test_appends_that_race_with_writes_are_all_kept(served):
    commands = Commands(served)
    commands.ok(INIT)
    script = """STATE_FILE=$(discover_latest_state_file plan); for i in {1..40}; do
      append_workflow_state "W${N}_$i" $i; echo "export L${N}_$i=\\"\\$$i\\"" >>"$STATE_FILE"
    done"""
    done = served.together(PRELUDE + script, [{"N": str(number)} for number in range(4)])
    assert [(status, stderr) for status, _, stderr in done] == [(0, "")] * 4
    wanted = {
        f"{k}{n}_{i}": f"{p}{i}" for k, p in (("W", ""), ("L", "$")) for n in range(4) for i in range(1, 41)
    }
    assert served.json("read")["vars"].items() >= wanted.items()
    exported = served.shell('source "$1"; env', commands.state_file()).stdout.splitlines()
    assert set(exported) >= {f"{key}={value}" for key, value in wanted.items()}


def test_a_workflow_from_before_the_switch_goes_on(commands):
    commands.state_file().parent.mkdir()
    commands.state_file().write_text('export D="$(touch ran)"\nexport CURRENT_STATE="research"\n')
    assert commands.ok('load_workflow_state plan_1; sm_transition plan; echo "$D"') == "$(touch ran)"
    assert commands.project.json("status", "-w", "plan_1")["state"] == "plan"


def test_a_copied_project_does_not_write_to_the_original(commands, tmp_path):
    commands.ok(INIT, WAYPOST_DIRECT="1")
    copy = shutil.copytree(commands.root, tmp_path.resolve() / "copy")
    assert Project(copy).shell(PRELUDE + LATER + "append_workflow_state A 1").returncode == 0
    assert Project(copy).ok("read", "A") == "1"
    assert "export A" not in commands.state_file().read_text()


def test_sm_init_sets_and_saves_the_machine_with_description_and_topics(commands):
    commands.ok(MACHINE)
    shown = (
        'echo "$WORKFLOW_SCOPE $TERMINAL_STATE $CURRENT_STATE $WORKFLOW_DESCRIPTION $RESEARCH_TOPICS_JSON"'
    )
    assert commands.ok(LATER + shown) == 'research-and-plan plan initialize add login ["a"]'


def test_sm_init_prints_the_complexity_and_refuses_bad_arguments(commands):
    script = INIT + "for c in 4.9 0 29 30 69 70 x; do sm_init d c debug-only $c '[]'; done\n"
    for args in ("nonsense 2 '[]'", "debug-only '' '[]'", "debug-only 2 '{}'"):
        script += f"sm_init d c {args} || echo refused\n"
    assert commands.ok(script).split() == [*"4112342", *["refused"] * 3]


@pytest.mark.parametrize("target", ["plan", "r.*"])
def test_a_forbidden_move_and_a_pattern_are_refused_and_logged(commands, target):
    assert commands.ok(MACHINE + 'sm_transition "$1" || echo $?; sm_current_state', target) == "1\ninitialize"
    entry = json.loads((commands.root / ".claude/data/logs/errors.jsonl").read_text())
    assert (entry["error_type"], entry["context"]["target_state"]) == ("state_error", target)


def test_history_and_reasons_last_across_blocks(commands):
    commands.ok(MACHINE + "sm_transition research 'the reason'; sm_transition research")
    script = (
        LATER + 'sm_transition plan; sm_is_terminal; echo "${COMPLETED_STATES[*]}"; sm_get_completed_count'
    )
    assert commands.ok(script) == "research plan\n2"
    assert "the reason" in commands.project.ok("history")


def test_a_transition_needs_a_workflow(commands):
    assert commands.ok("sm_transition research || echo $?") == "1"


def test_setting_current_state_outright_moves_the_machine(commands):
    script = MACHINE + "append_workflow_state CURRENT_STATE plan; sm_transition complete; sm_current_state"
    assert commands.ok(script) == "complete"


def test_a_saved_machine_loads_with_its_own_terminal_state(commands, tmp_path):
    outside = str(tmp_path / "machine.json")
    commands.ok(
        INIT + 'sm_init d /revise research-and-revise 2 []; sm_transition research; sm_save "$1"', outside
    )
    script = 'sm_load "$1"; echo $CURRENT_STATE $TERMINAL_STATE $COMMAND_NAME ${COMPLETED_STATES[*]}'
    assert commands.ok(script, outside) == "research plan /revise research"
    assert os.path.isfile(outside)


def test_common_options_end_at_the_functions_name(direct, tmp_path):
    call = ("claude-lib", "-C", str(direct.root), "save_json_checkpoint", "-C", "--json")
    direct.ok(*call, cwd=tmp_path)
    assert (direct.root / ".claude/tmp/-C.json").read_text() == "--json\n"


def test_a_json_checkpoints_name_cannot_lead_out_of_its_folder(direct, tmp_path):
    done = direct.run("claude-lib", "save_json_checkpoint", "../../../x", "{}")
    assert done.returncode == 1 and "'..'" in done.stderr
    assert list(tmp_path.rglob("x.json")) == []
