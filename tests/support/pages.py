"""Running a page of the manual block by block, each block in a new process."""

import re
import sys

from support.harness import CHECKOUT

BLOCK = re.compile(r"^```(bash|python)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.M | re.S)
INTERPRETERS = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}


def bash_blocks(text):
    return [code for language, code, _ in BLOCK.findall(text) if language == "bash"]


def follow(project, page, between=lambda: None):
    blocks = BLOCK.findall((CHECKOUT / "docs" / page).read_text())
    assert blocks
    for language, code, shown in blocks:
        done = project.execute([*INTERPRETERS[language], code])
        assert done.returncode == 0, (code, done.stderr)
        if shown:
            assert done.stdout.endswith(shown), (code, done.stdout, done.stderr)
        between()
