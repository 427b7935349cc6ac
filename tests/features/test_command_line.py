"""Help, mistakes and common options."""

import os

import pytest

from waypost.protocol import VERSION
from waypost.protocol.cli import pipeline
from waypost.protocol.cli.grammar import Invocation, all_commands
from waypost.protocol.cli.help import TASKS


@pytest.mark.parametrize("name", all_commands())
def test_every_command_has_help_with_an_example_of_itself(name):
    output = pipeline.parse(Invocation(cwd="/", env={}, idempotency_key="k"), [*name.split(), "--help"])
    assert name in output.stdout.partition("Example:")[2]


def test_the_overview_names_every_command_in_at_most_45_lines():
    text = pipeline.parse(Invocation(cwd="/", env={}, idempotency_key="k"), ["--help"]).stdout
    lines = text.splitlines()
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 120
    assert "eval" not in text
    listed = [word for families in TASKS.values() for family in families for word in family.split(", ")]
    from_drop_ins = next(line for line in lines if line.startswith("In place of")).split(": ")[1].split(", ")
    assert {"claude-lib", "gsd", "shipyard"} == set(from_drop_ins)
    assert sorted(listed + from_drop_ins) == sorted({name.split()[0] for name in all_commands()})
    assert set(listed + from_drop_ins) <= set(text.replace(",", " ").split())


def test_mistakes_exit_1_and_name_the_next_step(either):
    for args, expected in [
        ("wrte A=1", "did you mean write?"),
        ("set A=1", "did you mean write?"),
        ("get A", "did you mean read?"),
        ("daemon stat", "did you mean sta"),
        ("daemon", "needs a command"),
        ("write --unste A", "did you mean --unset?"),
        ("--all list", "has no option '--all'"),
        ("write A", "not an assignment"),
        ("write A:={", "not JSON"),
        ("write A=1 --if-revision x", "whole number"),
        ("read A --default", "needs a value"),
        ("read A B", "unexpected argument"),
        ("start", "KIND is missing"),
        ("start plan -k build", "different kinds"),
        ("list -w plan", "takes no -w"),
        ("finish --failed --abandon", "exclude each other"),
        ("-C nowhere list", "does not exist"),
    ]:
        done = either.run(*args.split())
        assert (done.returncode, done.stdout) == (1, ""), args
        assert expected in done.stderr
        assert "\nnext: " in done.stderr


def test_a_json_error_has_its_five_fields_wherever_the_option_stands(served):
    done = served.run("read", "--nope", "--json")
    assert done.stdout.startswith('{"error":')
    assert list(served.error("nope")) == ["error", "kind", "details", "exitCode", "recovery"]


def test_common_options_go_before_or_after_the_command(served):
    plan = served.ok("start", "plan", "A=1", WAYPOST_SESSION="other")
    assert served.ok("-w", plan, "read", "A") == served.ok("read", "A", f"-w{plan}") == "1"


def test_the_workflow_and_the_kind_have_long_options(either):
    plan, build = either.ok("start", "plan", "A=1"), either.ok("-k", "build", "start", "build", "A=2")
    assert either.ok("read", "A", "--workflow", plan) == either.ok("read", "A", "--kind", "plan") == "1"
    assert either.ok("--kind=build", "list").split()[0] == build


def test_the_version_is_printed_as_text_or_json(project):
    assert project.ok("--version") == f"waypost {VERSION}"
    assert project.json("--version") == {"version": VERSION}


def test_a_reader_that_leaves_early_gets_no_traceback(either):
    either.ok("start", "plan")
    either.ok("write", "--stdin", "BIG", stdin="x\n" * 500_000)
    done = either.shell("waypost read BIG | head -1")
    assert (done.stdout, done.stderr) == ("x\n", "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is always full")
def test_output_that_cannot_be_written_is_exit_3_with_no_traceback(either):
    either.ok("start", "plan", "A=1")
    for options in ("", "--json"):
        done = either.shell(f"waypost read A {options} >/dev/full")
        assert (done.returncode, done.stderr.count("\n")) == (3, 2), done.stderr
        assert "No space left" in done.stderr
