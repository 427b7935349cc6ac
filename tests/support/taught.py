"""The commands that the skill and the example command teach."""

import re

from support.harness import CHECKOUT
from support.pages import bash_blocks

SKILL = CHECKOUT / "client/waypost/client/hosts/skill.md"


def _blocks(path):
    return [block.removesuffix("\n") for block in bash_blocks(path.read_text())]


def example_blocks(name):
    """The example command's blocks, with a name in each place that the model fills in."""
    return [re.sub("<.*?>", name, block) for block in _blocks(CHECKOUT / "examples/commands/feature.md")]


def skill_commands():
    return [line.partition("  #")[0].strip() for block in _blocks(SKILL) for line in block.splitlines()]


def readme_example():
    """Return the README's first commands, and the briefing that it shows for them."""
    readme = (CHECKOUT / "README.md").read_text()
    return re.search(r"```bash\n(waypost start.*?)```.*?```text\n(.*?)```", readme, re.S).groups()
