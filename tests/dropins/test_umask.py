"""Files that the daemon makes in a checkout follow the caller's umask, not that of whoever started it."""

import stat

import pytest

from support.claude_libraries import Commands

SHIPYARD = "waypost shipyard state-write --phase 1 --status planning --position x"
MADE_BY = {
    ".planning/config.json": "mkdir .planning; waypost gsd config-set project_code x",
    ".shipyard/STATE.md": f'mkdir .shipyard; source "$(command -v waypost.sh)"; {SHIPYARD}',
    ".guardkit/state.json": "waypost step s --input .claude --state-file .guardkit/state.json -- true",
    ".claude/tmp/workflow_plan_1.sh": "init_workflow_state plan_1",
}


@pytest.mark.parametrize(("daemons", "callers"), [(0o000, 0o077), (0o077, 0o022)])
def test_new_files_follow_the_callers_umask(project, daemons, callers):
    commands = Commands(project)
    assert project.shell(f"umask {daemons:o}; waypost daemon start").returncode == 0
    for name, line in MADE_BY.items():
        commands.ok(f"umask {callers:o}; {line}")
        made = project.root / name
        modes = [stat.S_IMODE(each.stat().st_mode) for each in (made, made.parent)]
        assert modes == [0o666 & ~callers, 0o777 & ~callers], name
