"""Drives the real agent hosts against a scripted model, each test on a machine of its own.

    pytestmark = pytest.mark.hosts

    @only("claude", "codex")
    def test_a_subagent_can_be_told_the_workflow(host):
        start = Shell("waypost start build X=1")
        child = Subagent(lambda: f"waypost read -w {start.output} X")
        first = host.run(start, child, sandbox=True)
        assert child.outputs == host.run("waypost read X", resume=first).outputs == ["1"]

steps.py lists the steps, and `Options` in host.py the keyword arguments of `run`.
`host.project` runs commands as the user would in a terminal, and `host.home` is that user's home.
"""

import pytest

from hosts.rig.steps import Clear, Compact, Mcp, Say, Shell, Subagent, Tool, meeting

__all__ = ["Clear", "Compact", "Mcp", "Say", "Shell", "Subagent", "Tool", "meeting", "only"]


def only(*names):
    """Run a test under these hosts alone: claude, codex, opencode or gemini."""
    return pytest.mark.parametrize("host", names, indirect=True)
