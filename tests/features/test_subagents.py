"""Subagents' identities, the marks that carry them, and conversations that end."""

import json
import shutil
import sys

import pytest

from support.harness import BIN, DEADLINE_S
from support.memory_store import Store
from support.repositories import add_worktree
from waypost.client.hosts.rivals import rivals
from waypost.protocol.errors import AmbiguousWorkflow, NoWorkflow
from waypost.protocol.identity import owner_of, parent_of
from waypost.protocol.messages.check import ListObstacles
from waypost.protocol.messages.conversation import BeginConversation, EndConversation
from waypost.protocol.messages.phase import (
    AddPhase,
    ClaimPhase,
    CompletePhase,
    ListPhases,
    PhaseTaken,
    StartPhase,
)
from waypost.protocol.messages.resume import Resume
from waypost.protocol.messages.state import Read
from waypost.protocol.messages.workflow import Adopt, Finish, List, Start
from waypost.protocol.system.lineage import claude_lineage

MAIN, ONE, TWO, NEXT = "claude:s", "claude:s/one", "claude:s/two", "claude:next"


@pytest.fixture
def store():
    with Store() as store:
        store.call(Start("build", id="main", owner=MAIN, marked=True))
        yield store


def found(store, owner, marked=True):
    return store.call(Read(owner=owner, marked=marked)).workflow


def claimed(store, owner, name="tests"):
    store.call(AddPhase(name, workflow="main", owner=MAIN))
    return store.call(ClaimPhase(workflow="main", owner=owner))


def phase_status(store, owner=""):
    return [each.status for each in store.call(ListPhases(workflow="main", owner=owner)).phases]


@pytest.mark.parametrize(
    ("env", "owner"),
    [
        ({"CLAUDE_CODE_SESSION_ID": "s", "WAYPOST_CLAUDE_ID": "s/a/b"}, "claude:s/a/b"),
        ({"CLAUDE_CODE_SESSION_ID": "s", "WAYPOST_CLAUDE_ID": "outer/a"}, "claude:s"),
        ({"CODEX_SESSION_ID": "s", "CODEX_THREAD_ID": "s", "WAYPOST_CODEX_ID": "outer/a"}, "codex:s"),
        ({"CODEX_SESSION_ID": "s", "CODEX_THREAD_ID": "b", "WAYPOST_CODEX_ID": "s/a"}, "codex:s/b"),
        (
            {"CLAUDE_CODE_SESSION_ID": "s", "WAYPOST_CLAUDE_ID": "s/a", "CODEX_THREAD_ID": "t"},
            "claude:s+codex:t",
        ),
        ({"CLAUDE_CODE_SESSION_ID": "s", "WAYPOST_OPENCODE_ID": "o/a"}, "claude:s+opencode:a"),
    ],
)
def test_a_lineage_that_was_inherited_from_an_outer_agent_does_not_count(env, owner):
    assert owner_of(env) == owner


def test_a_chosen_name_with_a_slash_is_no_subagent():
    assert parent_of("feature/login") is None


@pytest.mark.parametrize("message", [Finish, Resume])
@pytest.mark.parametrize("pin", [None, "main@1"])
def test_a_subagent_ends_or_takes_its_parents_workflow_only_by_name(store, message, pin):
    with pytest.raises(NoWorkflow, match="belongs to the agent that started you"):
        store.call(message(owner=ONE, pin=pin))
    assert store.call(message(owner=ONE, workflow="main")).id == "main"


def test_a_late_block_of_a_subagents_finished_workflow_does_not_reach_its_parents(store):
    store.call(Start("review", owner=ONE))
    store.call(Finish(owner=ONE))
    with pytest.raises(NoWorkflow):
        found(store, ONE)


def test_parallel_subagents_nest_in_their_parents_workflow_and_return_to_it(store):
    for owner, name in ((ONE, "a"), (TWO, "b")):
        started = store.call(Start("review", id=name, owner=owner, nested=True))
        assert (started.parent, started.overlaps) == ("main", [])
    assert [found(store, each) for each in (MAIN, ONE, TWO)] == ["main", "a", "b"]
    store.call(Finish(owner=ONE))
    assert found(store, ONE) == "main"
    with pytest.raises(AmbiguousWorkflow):
        found(store, MAIN, marked=False)


def test_a_subagent_may_not_change_a_workflow_that_was_taken_from_its_parent(store):
    store.call(Adopt("main", owner=NEXT))
    with pytest.raises(NoWorkflow, match="taken over"):
        store.call(Finish(owner=ONE, workflow="main"))


def test_a_codex_subagent_keeps_the_workflow_that_is_stored_under_its_thread(store):
    store.call(Start("build", owner="codex:root"))
    store.call(Start("review", id="old", owner="codex:thread"))
    assert store.call(Finish(owner="codex:root/thread")).id == "old"


@pytest.mark.parametrize(("claimant", "other"), [(ONE, MAIN), (MAIN, ONE)])
def test_a_parent_and_its_subagent_act_on_each_others_claims(store, claimant, other):
    claimed(store, claimant)
    assert store.call(CompletePhase("tests", owner=other)).status == "done"


def test_a_sibling_cannot_end_a_claim(store):
    claimed(store, ONE)
    with pytest.raises(PhaseTaken):
        store.call(CompletePhase("tests", owner=TWO))


def test_a_takeover_ends_the_claims_of_the_former_owners_subagents(store):
    claimed(store, ONE)
    store.call(Adopt("main", owner=NEXT))
    assert phase_status(store) == ["interrupted"]


def test_an_ended_conversations_work_shows_as_such_until_it_is_resumed(store):
    def ended():
        return [each.conversation_ended for each in store.call(List()).workflows]

    store.call(Start("review", owner=ONE))
    store.call(Start("review", owner=NEXT))
    claimed(store, ONE)
    store.call(EndConversation(owner=MAIN))
    assert (ended(), phase_status(store)) == ([True, True, False], ["interrupted"])
    store.call(BeginConversation(owner=MAIN))
    assert (ended(), phase_status(store)) == ([False] * 3, ["claimed"])


def test_a_claim_on_anothers_workflow_is_free_once_its_conversation_has_ended(store):
    claimed(store, f"{NEXT}/one")
    store.call(EndConversation(owner=NEXT))
    assert store.call(StartPhase("tests", owner=MAIN)).owner == MAIN


def test_finish_calls_a_phase_interrupted_once_its_claimants_conversation_has_ended(store):
    def obstacle():
        (found,) = store.call(ListObstacles(owner=MAIN, marked=True)).obstacles
        return found.problem, found.command

    claimed(store, NEXT)
    assert obstacle() == ("the phase tests is claimed", "waypost phase claim --wait 10m -w main")
    store.call(EndConversation(owner=NEXT))
    assert obstacle() == ("the phase tests is interrupted", "waypost phase start tests -w main")


def test_a_conversation_that_leaves_no_work_leaves_no_record(store):
    before = store.journal.last_seq()
    store.call(BeginConversation(owner=NEXT))
    store.call(EndConversation(owner=NEXT))
    assert store.journal.last_seq() == before


@pytest.mark.parametrize(
    ("process", "delay_s", "has_twin", "is_linked"),
    [("7", 1, False, True), ("8", 1, False, False), ("7", 600, False, False), ("7", 1, True, False)],
)
def test_clear_links_two_conversations_only_when_that_is_certain(
    store, process, delay_s, has_twin, is_linked
):
    store.call(Start("build", id="other", owner="claude:other"))
    store.call(EndConversation(owner="claude:other", cleared_in="7" if has_twin else None))
    store.call(EndConversation(owner=MAIN, cleared_in="7"))
    briefing = store.call(BeginConversation(owner=NEXT, cleared_in=process), now=delay_s)
    assert briefing.before_clear == ("main" if is_linked else None)
    if is_linked:
        assert store.call(Resume(owner=NEXT), now=delay_s).id == "main"
    else:
        with pytest.raises(NoWorkflow):
            store.call(Resume(owner=NEXT), now=delay_s)


def hook(project, event, **given):
    stdin = json.dumps({"hook_event_name": event, "session_id": "s", "cwd": str(project.root), **given})
    return project.ok("hook", stdin=stdin, WAYPOST_TIMEOUT=str(DEADLINE_S))


def test_an_ending_survives_export_and_import(direct, other):
    direct.ok("start", "build", "--id", "main", CLAUDE_CODE_SESSION_ID="s")
    hook(direct, "SessionEnd")
    other.ok("import", "-", stdin=direct.ok("export"))
    assert "conversation_ended" in other.ok("list")


def test_an_unmarked_call_finds_a_subagents_workflow_in_its_worktrees_own_store(direct, tmp_path):
    conversation = direct.as_caller(CLAUDE_CODE_SESSION_ID="s")
    side = add_worktree(conversation, "../side")
    (alone := tmp_path / "alone").mkdir()
    conversation.ok("-C", alone, "start", "build", "WHO=subagent", WAYPOST_CLAUDE_ID="s/one")
    shutil.copytree(alone / ".waypost", side.root / ".waypost")
    conversation.ok("start", "build", "WHO=main")
    assert (side.ok("read", "WHO"), side.ok("read", "WHO", WAYPOST_CLAUDE_ID="s")) == ("subagent", "main")


@pytest.mark.parametrize("in_own_store", ["s", "s/one"])
def test_a_subagents_look_up_spans_a_worktrees_own_store_and_the_repositorys(direct, tmp_path, in_own_store):
    conversation = direct.as_caller(CLAUDE_CODE_SESSION_ID="s")
    side = add_worktree(conversation, "../side")
    (alone := tmp_path / "alone").mkdir()
    for agent in ("s", "s/one"):
        folder = alone if agent == in_own_store else side.root
        conversation.ok("-C", folder, "start", "build", f"WHO={agent}", WAYPOST_CLAUDE_ID=agent)
    shutil.copytree(alone / ".waypost", side.root / ".waypost")
    found = [side.ok("read", "WHO", WAYPOST_CLAUDE_ID=agent) for agent in ("s/two", "s/one/inner")]
    assert found == ["s", "s/one"]
    side.ok("finish", WAYPOST_CLAUDE_ID="s/one")
    for agent in ("s/one", "s/one/inner", "s//unplaced"):
        assert side.error("write", "LATE=1", WAYPOST_CLAUDE_ID=agent)["kind"] == "no_workflow"


@pytest.mark.parametrize("in_own_store", ["s", "s/one"])
def test_a_child_is_started_in_the_store_that_has_its_parent(direct, tmp_path, in_own_store):
    conversation = direct.as_caller(CLAUDE_CODE_SESSION_ID="s")
    side = add_worktree(conversation, "../side")
    (alone := tmp_path / "alone").mkdir()
    for agent, name in (("s", "top"), ("s/one", "middle")):
        folder = alone if agent == in_own_store else side.root
        conversation.ok("-C", folder, "start", "build", "--id", name, WAYPOST_CLAUDE_ID=agent)
    shutil.copytree(alone / ".waypost", side.root / ".waypost")
    assert side.json("start", "part", "--nested", WAYPOST_CLAUDE_ID="s/one/inner")["parent"] == "middle"
    for name in ("top", "middle"):
        with side.client(owner=f"outside-{name}") as client:
            assert client.start(kind="part", nested=True, parent=name).parent == name


def test_a_subagent_of_unknown_parent_is_refused_once_it_could_have_another(direct):
    def agent(thread):
        return direct.as_caller(CODEX_SESSION_ID="s", CODEX_THREAD_ID=thread)

    agent("s").ok("start", "build", "WHO=main")
    assert agent("inner").ok("read", "WHO") == "main"
    agent("outer").ok("start", "build", "WHO=outer")
    assert "no record of which agent started you" in agent("inner").error("write", "A=1")["error"]
    assert agent("outer").ok("read", "WHO") == "outer"


@pytest.mark.parametrize(
    ("record", "lineage"),
    [('{"agentType":"x"}', "s/a"), ('{"parentAgentId":"b"}', "s//b/a"), ('{"agentTy', "s//a"), ("", "s//a")],
)
def test_only_a_whole_record_says_that_the_main_agent_is_the_parent(tmp_path, record, lineage):
    (tmp_path / "s/subagents").mkdir(parents=True)
    (tmp_path / "s/subagents/agent-a.meta.json").write_text(record)
    assert claude_lineage("s", "a", f"{tmp_path}/s.jsonl") == lineage


def test_a_first_briefing_does_not_guess_the_parent(direct):
    for agent, name in (("s", "main"), ("s/outer", "outer")):
        direct.ok("start", "build", "--id", name, CLAUDE_CODE_SESSION_ID="s", WAYPOST_CLAUDE_ID=agent)
    briefing = hook(direct, "SubagentStart", agent_id="inner")
    assert "`waypost status` names it" in briefing and "main" not in briefing


def test_a_name_that_the_user_chose_outlasts_a_conversation(direct):
    named = direct.as_caller(WAYPOST_SESSION="mine")
    named.ok("start", "build")
    hook(named, "SessionEnd")
    assert "in_progress" in direct.ok("list")


def test_a_mark_changes_only_the_command_and_decides_nothing(project):
    tool_input = {"command": "waypost write 'A=é\U0001f600\"'", "timeout": 5, "run_in_background": False}
    reply = json.loads(hook(project, "PreToolUse", tool_name="Bash", tool_input=tool_input, agent_id="a1"))
    marked = tool_input | {"command": f"# waypost-agent=/a1\n{tool_input['command']}"}
    assert reply == {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": marked}}


@pytest.mark.parametrize(
    "given",
    [
        {"tool_input": {"command": "ls"}},
        {"tool_input": {"command": "waypost list"}, "agent_id": "a\nb"},
        {"tool_input": {"command": "waypost list"}, "tool_name": "Other"},
        {"tool_input": ["waypost"]},
    ],
)
def test_other_calls_get_no_mark(project, given):
    assert hook(project, "PreToolUse", **{"tool_name": "Bash"} | given) == ""


@pytest.mark.parametrize("command", ["ls", "waypost list"])
def test_marking_needs_neither_the_full_client_nor_a_daemon(direct, command):
    direct.ok("start", "build")
    given = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
    argv = [sys.executable, "-X", "importtime", BIN / "waypost", "hook"]
    imported = direct.execute(argv, stdin=json.dumps(given | {"cwd": str(direct.root)})).stderr
    assert "waypost.client.hosts.hooks" in imported and "msgspec" not in imported


def hooks_file(path, matcher="Bash", **hook):
    path.parent.mkdir(parents=True, exist_ok=True)
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": "rewrite", **hook}]}
    text = json.dumps({"hooks": {"PreToolUse": [group]}}, indent=2)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


@pytest.mark.parametrize(
    ("given", "is_rival"),
    [
        *(({"matcher": each}, True) for each in ("Bash", "", "*", "Edit|Bash", "B.*", "(")),
        *(({"matcher": each}, False) for each in ("Edit|Write", "mcp__.*")),
        ({"async": True}, False),
        ({"command": '"/opt/bin/waypost" hook'}, False),
    ],
)
def test_a_hook_is_a_rival_if_it_may_rewrite_a_shell_command(tmp_path, given, is_rival):
    hooks_file(tmp_path / ".claude/settings.local.json", **given)
    assert bool(rivals("claude", str(tmp_path), {"HOME": "/nowhere"})) == is_rival


@pytest.mark.parametrize("is_enabled", [True, False])
def test_an_enabled_plugins_hook_is_a_rival(tmp_path, is_enabled):
    hooks_file(tmp_path / "plugins/tidy/hooks/hooks.json")
    installed = {"plugins": {"tidy@shop": [{"installPath": str(tmp_path / "plugins/tidy")}]}}
    (tmp_path / "plugins/installed_plugins.json").write_text(json.dumps(installed))
    (tmp_path / "settings.json").write_text(json.dumps({"enabledPlugins": {"tidy@shop": is_enabled}}))
    assert bool(rivals("claude", "/nowhere", {"CLAUDE_CONFIG_DIR": str(tmp_path)})) == is_enabled


def test_beside_a_rival_nothing_is_marked_unless_the_user_vouches_for_it(project):
    hooks_file(project.root / ".claude/settings.json")
    given = {"tool_name": "Bash", "tool_input": {"command": "waypost list"}}
    assert hook(project, "PreToolUse", **given) == ""
    assert "waypost-agent=main" in hook(project.as_caller(WAYPOST_MARK="1"), "PreToolUse", **given)
