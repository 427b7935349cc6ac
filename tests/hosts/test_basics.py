"""Waypost's everyday commands under the real hosts."""

import json

import pytest

from hosts.rig import only

pytestmark = pytest.mark.hosts

START_WRITE_READ = ("waypost start build --id login", "waypost write TOPIC=auth", "waypost read TOPIC")


def test_a_conversation_starts_writes_and_reads(host):
    assert host.run(*START_WRITE_READ).outputs[-1] == "auth"
    assert host.has_daemon()
    assert host.project.ok("read", "-w", "login", "TOPIC") == "auth"


@only("claude", "codex")
def test_a_resumed_conversation_finds_its_own_workflow(host):
    first = host.run("waypost start build TOPIC=first")
    host.run("waypost start build TOPIC=second")
    assert host.run("waypost read TOPIC", resume=first).outputs == ["first"]


@only("claude", "codex")
def test_a_sandbox_falls_back_to_direct_mode(host):
    assert host.run(*START_WRITE_READ, sandbox=True).outputs[-1] == "auth"
    assert not host.has_daemon()
    assert host.project.ok("read", "-w", "login", "TOPIC") == "auth"


@only("claude", "codex")
@pytest.mark.parametrize("network", [False, True])
def test_a_sandbox_reaches_a_running_daemon_only_when_it_allows_sockets(host, network):
    host.project.ok("daemon", "start")
    run = host.run(*START_WRITE_READ, "waypost --json daemon status", sandbox=True, network=network)
    assert run.outputs[2] == "auth"
    assert json.loads(run.outputs[3]).get("kind") == (None if network else "unavailable")


@only("claude")
def test_the_briefing_reaches_the_model_after_setup(host):
    first = host.run("waypost start build --id add-login")
    assert "add-login" not in host.run().contexts[0]
    host.project.ok("setup", "claude")
    assert "add-login (kind build)" in host.run().contexts[0]
    assert "Unfinished workflows of this conversation" in host.run(resume=first).contexts[0]
