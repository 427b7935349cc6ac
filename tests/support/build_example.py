"""The example that goes from research to documentation: its blocks, and a project to run them in."""

import shutil

from support.harness import CHECKOUT
from support.pages import bash_blocks
from support.repositories import commit_once, git

_COMMAND = (CHECKOUT / "examples/commands/build.md").read_text().replace("$ARGUMENTS", "add login")
START, PLAN, WORKTREES, _BEGIN, _END, MERGE, ASK, FINISH = bash_blocks(_COMMAND)
PHASES = ("backend", "frontend")
DOCUMENT = "echo 'How to log in.' > README.md && git add README.md && git commit -qm Document"


def install(project):
    """Commit the workflow file, and tests that fail while a `.txt` file says `broken`."""
    commit_once(project)
    (project.root / ".claude").mkdir(exist_ok=True)
    shutil.copy(CHECKOUT / "examples/build.toml", project.root / ".claude")
    (project.root / "Makefile").write_text("test:\n\t@! grep -qs broken *.txt\n")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Add the workflow")


def phase_steps(phase, code="sound"):
    """What a subagent runs: the first block, its work, and the second block."""
    work = f'echo {code} > ".worktrees/$(waypost read ID)-{phase}/{phase}.txt"'
    return [_BEGIN.replace("PHASE_NAME", phase), work, _END.replace("PHASE_NAME", phase)]
