"""waypost.sh, in real bash and zsh."""

import os
import re
from contextlib import ExitStack

import pytest

from support.harness import BIN, DEADLINE_S, until
from waypost.client.thin import SENT_NAMES


@pytest.fixture(params=["bash", "zsh"])
def block(request, served, tmp_path):
    """Runs a strict block, and waits until its helper has cleaned up."""
    fifos = tmp_path / "fifos"
    fifos.mkdir()
    served.ok("start", "plan", "A=first")

    def run(script, *args, **env):
        preamble = "set -euo pipefail; source waypost.sh\n"
        done = served.shell(preamble + script, *args, shell=request.param, TMPDIR=str(fifos), **env)
        until(lambda: not list(fifos.iterdir()))
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("direct_mode", ["", "1"])
def test_calls_after_the_first_start_no_program(block, direct_mode):
    script = """
        waypost write B=1
        _waypost_command=/bin/false
        waypost write --incr B; waypost read -v got A; echo "$got $(waypost read B)"
    """
    assert block(script, WAYPOST_DIRECT=direct_mode) == "2\nfirst 2\n"


def test_only_a_call_that_does_have_to_wait_starts_a_program(block):
    script = """
        waypost write B=1
        _waypost_command=/bin/echo
        WAYPOST_SESSION=one waypost lock acquire git --ttl 9m --wait 1s
        WAYPOST_SESSION=two waypost lock acquire git --ttl 9m --wait 1s
    """
    assert block(script) == "1\nlock acquire git --ttl 9m --wait 1s\n"


@pytest.mark.parametrize(
    "value", ["", "two\nlines\n\n", "$(touch ran) `x` '\"\\ é🙂 %s", "-v", "é:\n" * 20_000], ids=len
)
def test_a_value_is_assigned_byte_for_byte(block, value):
    assert block('waypost write "V=$1"; waypost -k plan read V -v got; printf %s "$got"', value) == value


def test_a_long_output_is_printed_whole_while_its_reader_makes_calls(block):
    script = """
        waypost write "V=$1"
        _waypost_command=/bin/false
        waypost read V | { waypost read A; waypost read V >/dev/null; cat; }
    """
    value = "é:\n" * 30_000
    assert block(script, value) == f"first\n{value}\n"


def test_a_long_output_that_is_lost_is_an_error(block):
    script = """waypost write "V=$1"; PATH=/nonexistent; waypost read -v got V 2>&1 || echo "[$got]" """
    assert re.fullmatch(r"waypost: cat could not .*\nnext: .*\n\[\]\n", block(script, "x" * 5000))


def test_a_failure_returns_its_status_and_empties_the_variable(block):
    script = 'got=old; waypost read -v got NOPE 2>err || echo "$? [$got]"; cat err'
    assert block(script).startswith("1 []\nwaypost: NOPE is not set")


def test_only_a_plain_name_can_be_assigned(block, served):
    assert block("waypost read -v 'a[$(touch ran)]' A || echo $?") == "1\n"
    assert not (served.root / "ran").exists()


def test_background_jobs_and_pipelines_each_get_their_own_reply(block):
    script = """
        waypost write N:=0
        for job in 1 2 3 4 5 6; do
          for round in 1 2 3 4 5 6 7 8; do
            waypost write "J$job=$job.$round" --incr N | cat >/dev/null
            [ "$(waypost read "J$job")" = "$job.$round" ] || echo wrong
          done &
        done
        wait
        waypost read N
    """
    assert block(script) == "48\n"


def test_the_helper_leaves_the_last_job_and_the_options_alone(served):
    script = """
        before=$(set +o; shopt -p); true & job=$!
        source waypost.sh; waypost list
        [ "$!" = "$job" ] && [ "$before" = "$(set +o; shopt -p)" ]
    """
    assert served.shell(script).returncode == 0


def test_each_call_has_the_shells_own_folder_and_variables(block):
    script = """
        waypost read A
        WAYPOST_SESSION=other waypost start plan A=second >/dev/null
        WAYPOST_SESSION=other
        echo piped | waypost write --stdin B
        waypost read A; waypost read B
        unset WAYPOST_SESSION
        waypost read A
        git init -q inner; cd inner; waypost read A 2>/dev/null || echo none
    """
    assert block(script) == "first\nsecond\npiped\n\nfirst\nnone\n"


def test_the_helper_of_a_codex_subagent_outlives_a_change_of_variables(block):
    script = 'waypost start sub B=1 >/dev/null; eval "$(waypost env)"; waypost read B'
    assert block(script, CODEX_SESSION_ID="a", CODEX_THREAD_ID="b") == "1\n"


def test_a_daemon_that_stops_between_calls_costs_nothing(block):
    assert block("waypost write --incr N; waypost daemon stop; waypost write --incr N") == "1\n2\n"


def test_a_call_killed_half_way_does_not_block_the_next(block):
    assert block('waypost read A; read -r _ <"$_waypost_folder/turn"; waypost read A') == "first\nfirst\n"


def test_without_a_temporary_folder_the_command_itself_runs(served):
    served.ok("start", "plan", "A=first")
    done = served.shell("set -eu; source waypost.sh; waypost read -v a A; echo $a", TMPDIR="/nonexistent")
    assert (done.stdout, done.stderr) == ("first\n", "")


def test_shell_path_names_the_library_which_sends_what_the_launcher_sends(project):
    assert project.ok("shell-path") == str(BIN / "waypost.sh")
    text = (BIN / "waypost.sh").read_text()
    assert tuple(re.findall(r'\$\{(\w+)\+"\1=\$\1"\}', text)) == SENT_NAMES


def test_variables_with_a_dropins_prefix_are_sent_and_others_are_not(block):
    script = """GSD_A=1 SHIPYARD_B=2 OTHER_C=3; waypost read A
    _waypost_env=(); _waypost_add_own; printf '%s\\n' "${_waypost_env[@]}" | grep -v ^WAYPOST_ | sort"""
    assert block(script) == "first\nGSD_A=1\nSHIPYARD_B=2\n"


def test_the_callers_own_descriptors_are_kept(block):
    script = "exec 8>eight 9>nine; waypost read A >&9; echo 8 >&8; echo 9 >&9; cat eight nine"
    assert block(script) == "8\nfirst\n9\n"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_helper_that_dies_in_mid_call_gives_an_error_not_a_hang(project, tmp_path, shell):
    # The test plays a helper that takes the request and goes.
    for name in ("turn", "request", "reply"):
        os.mkfifo(tmp_path / name)
    with ExitStack() as helper:
        turn, request, _ = (
            helper.enter_context(open(tmp_path / name, "r+b", buffering=0))
            for name in ("turn", "request", "reply")
        )
        turn.write(b"\n")
        script = f"source waypost.sh; _waypost_folder={tmp_path}; waypost write A=1"
        process = project.popen([shell, "-c", script])
        assert request.read(1)
    assert "a change may have been made" in process.communicate(timeout=DEADLINE_S)[1]
    assert process.returncode == 3


def test_a_scripts_own_read_function_does_not_double_a_write(block):
    assert block("read() { :; }; waypost write --incr N; command waypost read N") == "1\n1\n"


def test_a_value_is_assigned_after_the_long_workflow_option(block, served):
    script = 'waypost --workflow "$1" read -v a A; waypost --workflow="$1" read -v b A; echo "$a $b"'
    assert block(script, served.json("status")["id"]) == "first first\n"
