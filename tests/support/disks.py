"""A project on a small file system of its own, which a test can fill."""

import os

import pytest

from support.sandbox import needs_mounts

OWN_MOUNTS = ["unshare", "--mount"] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--mount"]
PRELUDE = """
mount -t tmpfs -o size=6m tmpfs "$PWD" && cd "$PWD" && mkdir .git .shipyard || exit 77
trap 'WAYPOST_DIRECT= waypost daemon stop 2>/dev/null' EXIT
try() { "$@" 2>>"$HOME/errors"; echo "exit $?"; }
fill() { cat /dev/zero >>filler 2>/dev/null; }
"""


def on_own_disk(project, script, direct):
    """Run a script in a project that is a small file system of its own. Returns its lines of output."""
    needs_mounts(OWN_MOUNTS)
    done = project.execute([*OWN_MOUNTS, "bash", "-c", PRELUDE + script], WAYPOST_DIRECT=direct)
    if done.returncode == 77:
        pytest.skip("cannot mount a tmpfs")
    assert done.stderr == ""
    return done.stdout.splitlines()
