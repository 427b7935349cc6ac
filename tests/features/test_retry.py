import os
import socket
import subprocess

import pytest

from support.harness import BIN, DEADLINE_S
from waypost.client.child.stdout import MAX_HELD_BYTES
from waypost.client.commands.retry.retry_after import stated_wait_s
from waypost.client.commands.retry.rules import Plan
from waypost.protocol.messages.verify import Verify


def failing(message, until_attempt=99):
    outcome = f'[ $WAYPOST_ATTEMPT -ge {until_attempt} ] || {{ echo "$0" >&2; exit 7; }}'
    script = f"echo $WAYPOST_ATTEMPT | tee -a attempts; {outcome}"
    return ["--delay", "0", "--", "sh", "-c", script, message]


def attempts_made(project):
    """The numbers of the attempts of `failing` since the last look."""
    log = project.root / "attempts"
    numbers = log.read_text().split()
    log.unlink()
    return "".join(numbers)


def errors(project, *options):
    return project.json("error", "list", *options)["errors"]


def test_the_delay_doubles_and_the_timeout_grows_by_half():
    plan = Plan(timeout_s=120)
    assert [plan.pause_after(attempt) for attempt in (1, 2, 3)] == [0.5, 1, 2]
    assert [plan.timeout_of(attempt) for attempt in (1, 2, 3)] == [120, 180, 270]
    assert plan.pause_after(1000) == plan.timeout_of(1001) == 86_400


@pytest.mark.parametrize(
    ("policy", "message", "attempts"),
    [
        ("resilient", "connection timed out", 3),
        ("resilient", "SyntaxError", 3),
        ("resilient", "No space left on device", 1),
        ("fail-fast", "connection timed out", 2),
        ("fail-fast", "SyntaxError", 1),
        ("fail-fast", "blocked", 1),
    ],
)
def test_the_policy_and_the_error_decide_the_attempts(direct, policy, message, attempts):
    done = direct.run("retry", "--policy", policy, *failing(message))
    assert (done.returncode, len(attempts_made(direct))) == (7, attempts)
    assert done.stderr.count(f"{message}\n") == attempts


def test_without_a_workflow_it_leaves_nothing_behind(project):
    assert project.ok("retry", *failing("busy", until_attempt=2)) == "2"
    assert not (project.root / ".waypost").exists()


def test_there_is_no_pause_after_the_last_attempt(direct):
    assert direct.run("retry", "--attempts", "1", "--delay", "1h", "--", "false").returncode == 1


def test_leading_zeros_do_not_hide_too_many_attempts(direct):
    assert "from 1 to 1000" in direct.run("retry", "--attempts", "0000000019999", "--", "true").stderr


def test_a_missing_program_is_fatal(direct):
    assert direct.run("retry", "--", "no-such-program").stderr.count("command not found") == 1


def test_a_timeout_is_transient(direct):
    script = "[ $WAYPOST_ATTEMPT = 2 ] || sleep 600"
    assert direct.run("retry", "--policy=fail-fast", "--timeout=1", "--", "sh", "-c", script).returncode == 0


def test_a_missing_or_empty_expected_file_fails_the_attempt(direct):
    script = "case $WAYPOST_ATTEMPT in 2) : > out;; 3) echo x > out;; esac"
    assert direct.json("retry", "--delay=0", "--expect", "out", "--", "sh", "-c", script)["attempts"] == 3
    assert direct.run("retry", "--attempts=1", "--expect", "other", "--", "true").returncode == 5


def test_an_expected_file_that_the_attempt_did_not_write_fails_it(direct):
    (direct.root / "out").write_text("from yesterday")
    script = "case $WAYPOST_ATTEMPT in 2) echo half >out; exit 1;; 4) echo all >out; touch -r / out;; esac"
    done = direct.run("retry", "--delay=0", "--attempts=5", "--expect", "out", "--", "sh", "-c", script)
    assert (done.returncode, done.stderr.count("'out' was there before")) == (0, 2)
    assert (direct.root / "out").read_text() == "all\n"


def test_the_fallback_runs_last_and_has_to_meet_the_expectation(direct):
    assert direct.ok("retry", "--fallback", "echo plan b", *failing("busy")) == "plan b"
    assert attempts_made(direct) == "123"
    assert direct.run("retry", "--fallback", "true", "--expect", "out", *failing("busy")).returncode == 5


def test_the_workflows_policy_applies_unless_the_call_has_its_own(served):
    served.ok("start", "k", "--policy", "fail-fast")
    assert served.run("retry", "--fallback", "echo b", *failing("busy")).stdout == "2\n"
    assert served.run("retry", "--policy", "resilient", *failing("busy")).stdout == "3\n"


def test_attempts_join_the_error_history_as_recovered(either):
    either.ok("start", "k")
    either.ok("retry", *failing("a.py:3: Connection refused", until_attempt=3))
    logged = [
        (each["type"], each["location"], each["retry_count"], each["recovered"]) for each in errors(either)
    ]
    assert logged == [("network", "a.py:3", 0, True), ("network", "a.py:3", 1, True)]


def test_a_lasting_failure_stays_unresolved_and_keeps_no_argument(served):
    served.ok("start", "k")
    served.run("retry", "--attempts", "1", "--", "false", "secret")
    (error,) = errors(served)
    assert error["resolved_at"] is None
    assert "secret" not in str(error)


def test_with_two_workflows_it_refuses_before_running(served):
    served.ok("start", "k")
    served.ok("start", "k")
    assert served.error("retry", "--", "echo", "ran")["kind"] == "ambiguous_workflow"


def test_a_stopped_command_is_neither_retried_nor_replaced(direct):
    argv = [BIN / "waypost", "retry", "--fallback", "echo b", "--", "sh", "-c", "echo >&2; exec sleep 600"]
    with direct.popen(argv) as process:
        process.stderr.readline()
        process.terminate()
        assert (process.communicate(timeout=DEADLINE_S)[0], process.returncode) == ("", 143)


@pytest.mark.parametrize("feed", ["echo data > in; waypost retry < in", "echo data | waypost retry --stdin"])
def test_every_attempt_gets_the_same_input(direct, feed):
    assert direct.shell(f"{feed} --delay 0 -- sh -c 'cat; false' 2>&1").stdout.count("data\n") == 3


@pytest.mark.parametrize("producer", ["echo data", "sleep 0.5; echo data", "yes data"])
def test_used_up_input_is_not_mistaken_for_empty_input(direct, producer):
    script = "head -1; sleep 0.1; [ $WAYPOST_ATTEMPT = 2 ]"
    done = direct.shell(f"({producer}) | waypost retry --delay 0 -- sh -c '{script}'")
    assert (done.returncode, done.stdout) == (1, "data\n")
    assert "--stdin" in done.stderr


def test_input_that_the_command_ignores_is_left_for_the_caller(direct):
    loop = 'seq 2 | while read -r n; do waypost retry --delay 0 -- sh -c "echo $n >> log; false"; done'
    assert direct.shell(f"{loop}; cat log").stdout == "1\n1\n1\n2\n2\n2\n"


@pytest.mark.parametrize(
    "option", ["--attempts=0", "--delay=-1", "--timeout=nan", "--fallback=", "--policy=x"]
)
def test_a_bad_option_runs_nothing(served, option):
    assert served.error("retry", option, "--", "echo", "ran")["kind"] == "usage"


def test_verify_names_every_file_that_fails(either):
    for name, size in {"enough": 500, "short": 499, "empty": 0}.items():
        (either.root / name).write_bytes(b"x" * size)
    report = either.error("verify", "enough", "short", "empty", "absent", ".git")
    assert report["exitCode"] == 5
    assert [file["problem"] for file in report["details"]["files"]] == [
        None,
        "has 499 bytes, fewer than 500",
        "is empty",
        "is missing",
        "is not a file",
    ]
    either.ok("verify", "enough", "short", "--min-bytes", "499")


def test_a_file_outside_the_project_is_verified_by_the_caller_not_the_daemon(served, tmp_path):
    (tmp_path / "report").write_bytes(b"x" * 500)
    (served.root / "link").symlink_to(tmp_path / "report")
    assert served.json("verify", "link", "../report")["ok"]
    with served.client() as client:
        assert [file.size_bytes for file in client.call(Verify(["link", "../report"])).files] == [None, None]


def over_a_socket(project, sent, *options):
    """As Node runs a child: its input is a socket, whose sending half is shut down after the data."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(sent)
        ours.shutdown(socket.SHUT_WR)
        argv = [
            BIN / "waypost",
            "retry",
            "--delay=0",
            *options,
            "--",
            "sh",
            "-c",
            "cat; [ $WAYPOST_ATTEMPT = 2 ]",
        ]
        env = os.environ | project.env
        done = subprocess.run(argv, stdin=theirs, capture_output=True, cwd=project.root, env=env)
    return done.returncode, done.stdout


def test_a_socket_is_input_like_a_pipe(direct):
    assert over_a_socket(direct, b"data") == (1, b"data")
    assert over_a_socket(direct, b"data", "--stdin") == (0, b"data")
    assert over_a_socket(direct, b"") == (0, b"")


def test_input_that_comes_late_on_a_pipe_that_stays_open_is_noticed(direct):
    script = "[ $WAYPOST_ATTEMPT = 2 ] || { echo >&2; read -r _; false; }"
    with direct.popen([BIN / "waypost", "retry", "--delay=0", "--", "sh", "-c", script]) as process:
        process.stderr.readline()
        print("data", file=process.stdin, flush=True)
        assert process.wait(DEADLINE_S) == 1


def test_the_pause_is_capped_but_never_shorter_than_the_output_asks():
    plan = Plan(attempts=9, delay_s=10, max_delay_s=25)
    assert [plan.pause_after(attempt) for attempt in (1, 2, 3)] == [10, 20, 25]
    assert [plan.pause_after(2, stated_s) for stated_s in (5, 22)] == [20, 22]
    assert plan.reason_to_stop(1, "transient", 25) is None
    assert "--max-delay 26" in plan.reason_to_stop(1, "transient", 25.5)


def test_a_stated_wait_is_kept_and_a_long_one_ends_the_attempts(direct):
    assert "next in 0.02s" in direct.run("retry", *failing("Rate limit hit. Try again in 20ms.")).stderr
    done = direct.run("retry", *failing("Rate limit hit. Try again in 3 hours."))
    assert done.stdout == "1\n" and "--max-delay 10800" in done.stderr
    assert direct.run("retry", "--max-delay=0", *failing("busy; retry after 1s")).stdout == "1\n"


@pytest.mark.parametrize(
    ("output", "wait_s"),
    [
        ("< HTTP/2 429\r\n< retry-after: 17\r\n", 17),
        ("Retry-After: Thu, 01 Jan 2026 12:01:00 GMT", 60),
        ("Retry-After: Thu, 01 Jan 2026 11:00:00 GMT", 0),
        ("Retry-After: Thu, 41 Jan 2026 11:00:00 GMT", None),
        ('{"retry_after": 1.5}', 1.5),
        ('{\\"retryDelay\\": \\"41s\\"}', 41),
        ("try again in 9s, no: try again\n  in 1m2.5s.", 62.5),
        ("Try again in 2 days 1 hour and 3 minutes", 176_580),
        ("retry after 250 milliseconds", 0.25),
        ("usage limit reached|1767272400", 3600),
        ("limit reached, resets 2:30pm (Europe/Berlin)", 5459),
        ("limit reached, resets 12am (UTC)", 43_259),
        ("limit reached, resets 3pm (No/Where)", None),
        ("Retrying in 4 seconds", None),
        ("try again in 3 different ways", None),
    ],
)
def test_the_ways_to_state_a_wait(output, wait_s):
    noon_utc = 1_767_268_800
    assert stated_wait_s(output, now=noon_utc) == wait_s


@pytest.mark.parametrize("capture", ["| cat", "> file; cat file"])
def test_only_the_last_attempts_output_is_captured(direct, capture):
    done = direct.shell(f'waypost retry "$@" {capture}', *failing("busy", until_attempt=2))
    assert done.stdout == "2\n" and "1" in done.stderr.splitlines()


def test_output_that_is_too_long_to_hold_back_is_not_followed_by_more(direct):
    size = MAX_HELD_BYTES + 1
    done = direct.shell(
        f"waypost retry --fallback 'echo b' -- sh -c 'head -c {size} /dev/zero; false' | wc -c"
    )
    assert int(done.stdout) == size and "too long to hold back" in done.stderr


def test_a_later_success_resolves_the_errors_of_the_same_command_only(direct):
    direct.ok("start", "build")
    for name in ("a", "b"):
        direct.run("retry", "--attempts=1", "--", "cat", name)
    (direct.root / "a").touch()
    direct.ok("retry", "--", "cat", "a")
    assert [each["recovered"] for each in errors(direct)] == [True, False]


@pytest.mark.parametrize("name", ["report", "../report"])
def test_a_failed_verify_is_logged_once_and_a_pass_resolves_it(served, name):
    served.ok("start", "build")
    assert [served.run("verify", name).returncode for _ in range(2)] == [5, 5]
    assert [each["message"] for each in errors(served, "--unresolved")] == [f"'{name}' is missing"]
    (served.root / name).write_bytes(b"x" * 500)
    served.ok("verify", name)
    assert errors(served, "--unresolved") == []
