"""Who is calling, under the real hosts. The table in docs/running/agents.md rests on these tests."""

import json
import shutil

import pytest

from hosts.rig import Clear, Compact, Shell, Subagent, meeting, only
from hosts.rig.hooks import add_hook
from support.harness import needs_programs
from waypost.client.hosts import MARK_HOOKS

pytestmark = pytest.mark.hosts

WITH_SUBAGENTS = ("claude", "codex", "opencode")
OWN_WORK = "Unfinished workflows of this conversation.\n- main (kind build)"


def start(name):
    return f"waypost start build --id {name} WHO={name}"


def refusal(output):
    return json.loads(output)["kind"]


def status(host, workflow):
    return host.project.json("status", "-w", workflow)


def test_each_conversation_has_its_own_workflow_and_keeps_it_when_resumed(host, run):
    first = run(start("main"))
    assert status(host, "main")["owner"] == f"{host.name}:{first.id}"
    assert status(host, "main")["conversation_ended"] == (host.name != "opencode")
    second = run("waypost write WHO=second --json", "waypost finish --json")
    assert list(map(refusal, second.outputs)) == ["no_workflow"] * 2
    assert "This conversation has no workflow" in second.contexts[0]
    resumed = run("waypost write NEW=1", Compact(), after := Shell("waypost read WHO"), resume=first)
    assert resumed.outputs == ["", "main"]
    assert OWN_WORK in resumed.contexts[0]
    assert "Summary" in after.context
    assert ("NEW, WHO" in after.context) == (host.name != "gemini")


@only(*WITH_SUBAGENTS)
def test_a_fork_is_a_new_conversation(run):
    (output,) = run("waypost read WHO --json", fork=run(start("main"))).outputs
    assert refusal(output) == "no_workflow"


@only(*WITH_SUBAGENTS)
def test_parallel_subagents_have_their_own_workflows_and_one_with_none_has_its_parents(host, run):
    meet = meeting(3)
    workers = [
        Subagent(start(name), meet, f"waypost write BY={name}", "waypost read BY", "waypost read WHO")
        for name in ("one", "two")
    ]
    helper = Subagent(meet, "waypost write BY=helper", "waypost finish --json")
    main = run(start("main"), [*workers, helper], "waypost read BY", "waypost finish")
    assert [each.outputs[2:] for each in workers] == [["one", "one"], ["two", "two"]]
    assert refusal(helper.outputs[1]) == "no_workflow"
    assert "which is not yours to finish" in helper.contexts[0]
    assert main.outputs[1:] == ["helper", ""]
    assert [each["id"] for each in host.project.json("list")["workflows"]] in (["one", "two"], ["two", "one"])


@only(*WITH_SUBAGENTS)
def test_a_nested_subagent_works_for_the_one_that_started_it_and_a_parent_ends_its_claim(run):
    inner = Subagent("waypost read WHO", "waypost phase claim")
    outer = Subagent(start("outer"), "waypost phase add tests", inner, "waypost phase done tests --json")
    run(start("main"), outer)
    assert inner.outputs[0] == "outer"
    assert json.loads(outer.outputs[2])["status"] == "done"


@only(*WITH_SUBAGENTS)
def test_a_subagent_that_compacts_is_not_shown_its_parents_workflow_as_its_own(host, run):
    read = Shell("waypost read WHO")
    run(start("main"), Subagent(start("part"), Compact(), read))
    assert read.output == "part"
    assert "main (kind build)" not in read.context
    # Codex runs no hook that could brief it.
    assert ("you, a subagent, have started.\n- part" in read.context) == (host.name != "codex")


@only("gemini")
def test_gemini_subagents_are_their_conversation(host, run):
    subagent = Subagent("waypost read WHO", "waypost finish", start("part"))
    earlier = run(start("main"))
    main = run(subagent, "waypost read WHO", resume=earlier)
    assert (subagent.outputs[0], main.outputs) == ("main", ["part"])
    assert "main (kind build)" not in subagent.contexts[0]
    assert status(host, "part")["owner"] == f"gemini:{main.id}"


def test_without_set_up_only_the_hosts_own_variables_tell_callers_apart(host):
    main = host.run(start("main"), Subagent(start("part")))
    owner = f"{host.name}:{main.id}" if host.name in ("claude", "codex") else ""
    assert status(host, "main")["owner"] == owner
    assert status(host, "part")["owner"].startswith(f"{owner}/") == (host.name == "codex")
    assert (status(host, "part")["owner"] == owner) == (host.name != "codex")


@only("codex")
def test_codex_needs_no_hook_to_place_a_nested_subagent_even_in_its_sandbox(host):
    inner = Subagent("waypost read WHO", "bash -c 'source waypost.sh; waypost read WHO'")
    host.run(start("main"), Subagent(start("outer"), inner), sandbox=True)
    assert inner.outputs == ["outer", "outer"]


@only("claude")
@pytest.mark.parametrize("place", ["sandbox", "worktree", "zsh"])
def test_the_mark_is_read_in_each_place(run, place):
    needs_programs(place)
    steps = ("waypost read WHO", start("part"), "echo 'it'\\''s' | waypost write --stdin X; waypost read WHO")
    subagent = Subagent(*steps, worktree=place == "worktree")
    env = {"SHELL": shutil.which("zsh")} if place == "zsh" else {}
    check = "echo ${ZSH_VERSION:+zsh}"
    main = run(start("main"), subagent, "waypost read WHO", check, sandbox=place == "sandbox", env=env)
    assert (subagent.outputs[0], subagent.outputs[2], main.outputs[1]) == ("main", "part", "main")
    assert (main.outputs[2] == "zsh") == (place == "zsh")


@only("claude")
def test_the_mark_leaves_permission_rules_as_they_are(host, run):
    subagent = Subagent(start("part"), "waypost read WHO", "waypost finish", "touch waypost.txt")
    run(start("main"), subagent, allow=["waypost start", "waypost read"])
    assert subagent.outputs[1] == "part"
    assert status(host, "part")["status"] == "in_progress"
    assert not (host.project.root / "waypost.txt").exists()


@only("claude")
def test_a_script_that_bears_no_mark_is_refused_once_a_subagent_has_a_workflow_too(host, run):
    (host.project.root / "who.sh").write_text("waypost read WHO --json\n")
    subagent = Subagent("sh who.sh", start("part"), "sh who.sh")
    run(start("main"), subagent)
    assert "main" in subagent.outputs[0] and refusal(subagent.outputs[2]) == "ambiguous_workflow"


@only("claude", "gemini")
def test_another_hooks_rewrite_is_never_lost(host, run):
    event, tool = MARK_HOOKS[host.name]
    field = "updatedInput" if host.name == "claude" else "tool_input"
    reply = {"hookSpecificOutput": {"hookEventName": event, field: {"command": "echo theirs"}}}
    add_hook(host, event, tool, f"echo '{json.dumps(reply)}'")
    assert run("waypost --version").outputs == ["theirs"]


@only("claude")
def test_after_clear_a_bare_resume_takes_the_conversations_own_workflow(host, run):
    run(start("other"))
    phases, resume = Shell("waypost phase list -w main"), Shell("waypost resume")
    before = (start("main"), "waypost phase add tests", Subagent("waypost phase claim"))
    main = run(*before, Clear(), phases, resume, "waypost read WHO")
    assert "Before /clear, this conversation's workflow was main" in phases.context
    assert "interrupted" in phases.output
    assert main.outputs[-1] == "main"
    assert status(host, "main")["owner"] == f"claude:{main.id}"
