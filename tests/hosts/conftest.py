"""The fixture that runs the real agent hosts. rig/__init__.py shows how to use it."""

from contextlib import closing

import pytest

from hosts.install import FOLDER, is_installed
from hosts.rig.claude import Claude
from hosts.rig.codex import Codex
from hosts.rig.gemini import Gemini
from hosts.rig.machine import Machine
from hosts.rig.opencode import OpenCode
from support.harness import DEADLINE_S

HOSTS = {kind.name: kind for kind in (Claude, Codex, OpenCode, Gemini)}


@pytest.fixture(params=HOSTS)
def host(request):
    """Each host in turn, or those that the test's `@only(...)` names."""
    assert is_installed(), f"the pinned hosts are not in {FOLDER}: run `make hosts`, or set HOSTS_DIR"
    with closing(Machine()) as machine:
        host = HOSTS[request.param](machine)
        with closing(host.model):
            yield host


@pytest.fixture
def run(host):
    """Runs the host after `waypost setup`."""
    host.project.ok("setup", host.name, "--user")

    def run(*steps, env=(), **options):
        # On a busy machine, a hook's own deadline would make it silent.
        return host.run(
            *steps, args=host.trust_hooks, env={"WAYPOST_TIMEOUT": str(DEADLINE_S), **dict(env)}, **options
        )

    return run
