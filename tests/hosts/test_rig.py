"""The rig does what its steps and options say, under each pinned host."""

import sys
from pathlib import Path

import psutil
import pytest

from hosts.rig import Clear, Compact, Mcp, Say, Shell, Subagent, Tool, meeting, only
from hosts.rig.hooks import add_hook

pytestmark = pytest.mark.hosts


def test_calls_return_their_outputs(host):
    first = Shell("echo one; echo two")
    run = host.run(
        first,
        lambda: f"echo {first.output.split()[1]}",
        ["true", "ls /missing"],
        Mcp("rig", "echo", text="hello"),
        mcp={"rig": [sys.executable, Path(__file__).parent / "rig/echo_server.py"]},
    )
    missing = "ls: cannot access '/missing': No such file or directory"
    assert run.outputs == ["one\ntwo", "two", "", missing, "hello"]
    assert "one\ntwo" not in first.context and "one\ntwo" in run.contexts[-1]


def test_subagents_run_at_once(host):
    meet = meeting(2)
    left, right = Subagent(meet, "echo left"), Subagent(meet, "echo right")
    run = host.run([left, right], "echo parent")
    assert (run.outputs, left.outputs, right.outputs) == (["parent"], ["left"], ["right"])


@only("claude", "codex", "opencode")
def test_subagents_nest_and_compact(host):
    inner = Subagent("echo inner")
    outer = Subagent("echo forget-this", Compact(), inner)
    host.run(outer)
    assert inner.outputs == ["inner"] and "forget-this" not in inner.context


def test_a_conversation_is_resumed_compacted_and_forked(host):
    first = host.run("echo remember-this")
    if host.name != "gemini":
        forked = host.run(fork=first)
        assert forked.id != first.id and "remember-this" in forked.contexts[0]
    resumed = host.run(Compact(), resume=first)
    assert resumed.id == first.id
    assert "remember-this" in resumed.contexts[0] and "remember-this" not in resumed.contexts[-1]


@only("claude", "codex")
def test_the_model_goes_on_when_a_stop_hook_blocks(host):
    block = """grep -q '"stop_hook_active": *true' || { echo not-yet >&2; exit 2; }"""
    add_hook(host, "Stop", None, block)
    more = Shell("echo more")
    host.run(Say(), more, args=host.trust_hooks)
    assert "not-yet" in more.context


@only("opencode")
def test_opencode_loads_a_plugin_with_no_network(host):
    plugin = host.project.root / ".opencode/plugins/id.js"
    plugin.parent.mkdir(parents=True)
    plugin.write_text(
        'export const Id = async () => ({"shell.env": async (call, out) => { out.env.ID = call.sessionID }})'
    )
    run = host.run("printenv ID")
    assert run.outputs == [run.id]


@only("claude", "opencode", "gemini")
def test_only_allowed_commands_run(host):
    host.run("mkdir allowed", "touch denied", allow=["mkdir"])
    assert (host.project.root / "allowed").exists() and not (host.project.root / "denied").exists()


@only("claude")
def test_with_no_rules_given_the_settings_file_decides(host):
    folder = host.project.root / "sub"
    (folder / ".claude").mkdir(parents=True)
    (folder / ".claude/settings.json").write_text('{"permissions": {"allow": ["Bash(mkdir *)"]}}')
    run = host.run("mkdir allowed", Tool("Bash", command="touch denied"), allow=[], cwd=folder)
    assert (folder / "allowed").exists() and not (folder / "denied").exists(), run.outputs


@only("claude")
def test_clear_starts_a_new_conversation(host):
    ask = "printenv CLAUDE_CODE_SESSION_ID"
    run = host.run(ask, Clear(), ask)
    assert run.outputs[0] != run.outputs[1] == run.id


@only("claude")
def test_a_subagent_gets_a_worktree(host):
    child = Subagent("pwd", worktree=True)
    host.run(child)
    assert Path(child.outputs[0]).parent == host.project.root / ".claude/worktrees"


@only("claude", "codex")
def test_the_sandbox_guards_the_home_folder(host):
    host.run(f"touch inside {host.home}/outside", sandbox=True)
    assert (host.project.root / "inside").exists() and not (host.home / "outside").exists()


@only("claude")
def test_a_script_that_is_cut_short_fails_the_test(host):
    with pytest.raises(AssertionError, match="exited with 0"):
        host.run(Say(), "echo never")
    with pytest.raises(ZeroDivisionError):
        host.run(lambda: 1 / 0)


@only("claude")
def test_a_machine_has_only_loopback_and_leaves_no_process(host, monkeypatch):
    monkeypatch.setenv("FROM_OUTSIDE", "1")
    run = host.run(
        "printenv FROM_OUTSIDE GIVEN", "ip -brief link", "waypost daemon start", env={"GIVEN": "2"}
    )
    assert run.outputs[0] == "2" and [line.split()[0] for line in run.outputs[1].splitlines()] == ["lo"]
    started = psutil.Process().children(recursive=True)
    assert any("waypost.daemon" in " ".join(process.cmdline()) for process in started)
    host.machine.halt()
    assert not any(process.is_running() for process in started)
