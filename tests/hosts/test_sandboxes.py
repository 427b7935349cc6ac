"""Waypost inside Claude Code's and Codex's real sandboxes."""

import json
import re
import shlex

import pytest

from hosts.rig import only
from support.harness import until

pytestmark = [pytest.mark.hosts, only("claude", "codex")]

LOCK = "waypost lock acquire merge --ttl 1h"


def with_hooks(host):
    """Set up the user's hooks, and return the options with which the host runs them."""
    host.project.ok("setup", host.name, "--user")
    return {"args": host.trust_hooks}


def mend(host, output):
    """Check that a refusal names the sandbox, and run its mend as printed."""
    refusal = json.loads(output)
    assert (refusal["exitCode"], refusal["details"]["sandbox"]) == (3, host.name)
    assert "sandbox forbids writing" in refusal["error"]
    host.project.ok(*shlex.split(re.search("`waypost (.*?)`", refusal["recovery"])[1]))


def worktree(host):
    assert host.project.shell("git worktree add -q ../side").returncode == 0
    return host.project.root.parent / "side"


def backed_up_at_home(host, text):
    return any(text in log.read_text() for log in host.home.glob(".local/state/waypost/backups/*/0*"))


@pytest.mark.parametrize("has_store", [False, True])
def test_a_refusal_in_a_subfolder_names_the_sandbox_and_a_mend_that_works(host, has_store):
    (folder := host.project.root / "src").mkdir()
    if has_store:
        host.project.ok("start", "plan", WAYPOST_DIRECT="1")
    start, export = "waypost start build --id login", "waypost export --output ~/all.jsonl"
    refused = host.run(f"{start} --json", "waypost run job -- true", sandbox=True, cwd=folder)
    assert "sandbox forbids writing" in refused.outputs[1]
    mend(host, refused.outputs[0])
    run = host.run(start, export, sandbox=True, cwd=folder)
    assert run.outputs[0] == "login"
    assert "sandbox refused this" in run.outputs[1]


def test_a_worktree_runs_its_own_workflows_and_gets_locks_after_the_mend(host):
    side = worktree(host)
    steps = ("waypost start build A=1", "waypost write A=2", "waypost read A", f"{LOCK} --json")
    first = host.run(*steps, sandbox=True, cwd=side)
    assert first.outputs[2] == "2"
    assert not (host.project.root / ".waypost").exists()
    mend(host, first.outputs[3])
    second = host.run(f"{LOCK}; echo $?", "waypost read A", sandbox=True, cwd=side, resume=first)
    assert [output[-1] for output in second.outputs] == ["0", "2"]
    assert host.project.run(*LOCK.split()[1:]).returncode == 4


@pytest.mark.parametrize("network", [False, True])
def test_no_daemon_starts_in_a_sandbox(host, network):
    steps = ("waypost start build", "waypost daemon start --json", "waypost daemon run --json")
    run = host.run(*steps, sandbox=True, network=network)
    assert [json.loads(output)["details"] for output in run.outputs[1:]] == [{"sandbox": host.name}] * 2
    assert not (host.project.root / ".waypost/startup.log").exists()  # Each start of a daemon makes it.


@pytest.mark.parametrize("checkout", ["main", "linked"])
@pytest.mark.parametrize("recovered", ["outside", "within"])
def test_work_done_only_in_the_sandbox_is_recovered_after_git_clean(host, recovered, checkout):
    cwd = worktree(host) if checkout == "linked" else host.project.root
    first = host.run("waypost start build --id login", "waypost write A=kept", sandbox=True, cwd=cwd)
    assert host.project.shell("git clean -xfd", cwd=cwd).returncode == 0
    assert not (cwd / ".waypost").exists()
    if recovered == "within":
        steps = ("waypost read A --json", "waypost recover", "waypost read A")
        run = host.run(*steps, sandbox=True, cwd=cwd, resume=first)
        assert (json.loads(run.outputs[0])["exitCode"], run.outputs[2]) == (2, "kept")
    else:
        host.project.ok("recover", cwd=cwd)
        assert host.project.ok("read", "-w", "login", "A", cwd=cwd) == "kept"


@pytest.mark.parametrize("in_worktree", [False, True])
def test_hooks_copy_the_sandboxs_work_to_the_backup_at_home(host, in_worktree):
    cwd = worktree(host) if in_worktree else host.project.root
    host.run("waypost start build A=first-value", sandbox=True, cwd=cwd)
    assert not backed_up_at_home(host, "first-value")
    options = with_hooks(host)
    for value in ("second-value", "third-value"):  # By the second of these runs a daemon answers the hooks.
        host.run(f"waypost start build A={value}", "waypost finish", sandbox=True, cwd=cwd, **options)
        until(lambda: backed_up_at_home(host, value))  # noqa: B023
    assert backed_up_at_home(host, "first-value")


def test_a_hook_starts_the_daemon_that_a_sandbox_with_sockets_then_uses(host):
    options = with_hooks(host)
    host.project.ok("start", "plan", WAYPOST_DIRECT="1")
    (folder := host.project.root / "src").mkdir()
    assert not host.has_daemon()
    steps = ("waypost daemon status --json", "waypost start build --id login")
    run = host.run(*steps, sandbox=True, network=True, cwd=folder, **options)
    assert json.loads(run.outputs[0])["pid"] == host.project.json("daemon", "status")["pid"]
    assert run.outputs[1] == "login"  # From a subfolder, only the daemon can write the store.
