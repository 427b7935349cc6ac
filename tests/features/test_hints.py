"""A command that an error suggests acts on the workflow and the project that the failed call named."""

import re
import shlex

import pytest

from support.harness import Project
from waypost.client import WaypostError
from waypost.protocol.cli.grammar import all_commands
from waypost.protocol.formats.hints import ON_A_WORKFLOW, for_workflow
from waypost.protocol.messages.phase import AddPhase, ClaimPhase
from waypost.protocol.messages.state import Read


def start_counting(project, kind, name):
    project.ok("start", kind, "--id", name, "N=text")


def follow(project, *failing, prelude=""):
    """Run a command that fails, and then the one that it suggests, as printed."""
    printed = project.shell(f'{prelude}\nwaypost "$@"', *failing).stderr
    done = project.shell(re.search(r"next: .*?(waypost .*)", printed)[1])
    assert done.returncode == 0, (printed, done.stderr)


@pytest.mark.parametrize("prelude", ["", "source waypost.sh"])
def test_a_suggestion_changes_the_named_workflow_and_not_the_callers_own(either, prelude):
    start_counting(either.as_caller(WAYPOST_SESSION="ann"), "build", "theirs")
    start_counting(either, "build", "mine")
    follow(either, "write", "--incr", "N", "-w", "theirs", prelude=prelude)
    assert (either.ok("read", "N", "-w", "theirs"), either.ok("read", "N")) == ("0", "text")


def test_a_suggestion_keeps_the_kind(served):
    start_counting(served, "build", "outer")
    served.ok("start", "fix", "--nested", "N=text")
    follow(served, "write", "--incr", "N", "-k", "build")
    assert (served.ok("read", "N", "-w", "outer"), served.ok("read", "N")) == ("0", "text")


@pytest.fixture
def other(either, tmp_path):
    (root := tmp_path.resolve() / "it's other" / ".git/objects").mkdir(parents=True)
    return Project(root.parents[1], **either.env)


def test_a_suggestion_keeps_the_project(either, other):
    for project in (either, other):
        start_counting(project, "build", "work")
    follow(either, "write", "--incr", "N", "-C", "../it's other")
    assert (other.ok("read", "N"), either.ok("read", "N")) == ("0", "text")
    wrapped = either.run("check", "x", "-w", "nope", "-C", other.root, "--", "true")
    assert f"`waypost list --all -C {shlex.quote(str(other.root))}`" in wrapped.stderr


def test_a_call_that_named_nothing_or_only_its_own_project_gets_the_plain_hint(served):
    start_counting(served, "build", "work")
    for options in ((), ("-C", ".")):
        assert served.error("write", "--incr", "N", *options)["recovery"].endswith("waypost write N:=0")


def test_the_python_api_and_rpc_name_the_workflow(client, served):
    client.start("build", id="work")
    with pytest.raises(WaypostError) as raised:
        client.call(Read(keys=["N"], required=True, workflow="work"))
    assert raised.value.hint.endswith("`waypost read -w work`")
    reply = served.rpc("state.read", keys=["N"], required=True, workflow="work")
    assert reply["error"]["data"]["recovery"] == raised.value.hint


def test_the_error_at_the_end_of_a_wait_names_the_workflow(client):
    client.start("build", id="work")
    client.call(AddPhase("one"))
    client.call(AddPhase("two", after=["one"]))
    client.call(ClaimPhase())
    with pytest.raises(WaypostError) as raised:
        client.call(ClaimPhase(workflow="work", wait_s=0.01))
    assert re.search(r"`waypost phase claim --wait \w+ -w work`", raised.value.hint)


def test_notes_on_a_success_name_the_workflow(served):
    served.ok("start", "build", "--id", "work", "PATH=x")
    served.ok("phase", "add", "one")
    served.ok("phase", "claim")
    assert "`waypost read PATH -w work`" in served.run("env", "-w", "work").stderr
    assert "waypost phase release NAME -w work" in served.run("resume", "-w", "work").stderr


@pytest.mark.parametrize(
    "hint",
    [
        "try `waypost phase start a%s`, or `waypost phase skip a%s`",
        "make it one first: waypost write 'T:=[]'%s",
        "for example: waypost ask 'Is it (still) ready?'%s",
        "for example: waypost check tests%s -- pytest -q",
        "for example: phase=$(waypost phase claim --wait 10m%s)",
        "for example: make 2>&1 | waypost error classify%s | jq .",
        "finish some: waypost finish -w parent",
        "see `waypost list --all`, `waypost phase --help` or `waypost wait --answer a.b`",
        "the waypost status line is prose",
    ],
)
def test_the_workflow_goes_where_the_command_takes_it(hint):
    assert for_workflow(hint.replace("%s", ""), "work", None) == hint.replace("%s", " -w work")


@pytest.mark.parametrize("name", ["", "a; rm b", "x" * 200])
def test_what_cannot_be_an_id_stays_out_of_a_command(name):
    assert for_workflow("see `waypost read`", name, None) == "see `waypost read`"


def test_every_command_is_known_to_act_on_a_workflow_or_not():
    others = """
        adopt answer claude-lib completion daemon doctor export gsd hook import inbox list lock mcp prime
        prune recover retry run service setup shell-path shipyard start statusline step top
    """
    assert {name.split()[0] for name in all_commands()} - set(ON_A_WORKFLOW) == set(others.split())
