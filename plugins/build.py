"""Write the Claude Code plugin and its marketplace file, from what `waypost setup claude` installs."""

import json
from pathlib import Path

from waypost.client.hosts.install.base import SKILL_FILE, skill
from waypost.client.hosts.install.claude import Claude
from waypost.protocol import VERSION

_FOLDER = "plugins/claude"
_ABOUT = {
    "name": "waypost",
    "description": "Hooks and a skill for Waypost, which keeps workflow state. Needs the waypost command.",
}
_MAKER = {"name": "Waypost"}


def plugin_files() -> dict[str, bytes]:
    """Return each file by its path in the repository."""
    groups = Claude.hook_groups()
    documents = {
        ".claude-plugin/marketplace.json": {
            **_ABOUT,
            "owner": _MAKER,
            "plugins": [{**_ABOUT, "source": f"./{_FOLDER}"}],
        },
        f"{_FOLDER}/.claude-plugin/plugin.json": {**_ABOUT, "version": VERSION, "author": _MAKER},
        f"{_FOLDER}/hooks/hooks.json": {"hooks": {event: [group] for event, group in groups.items()}},
    }
    files = {path: f"{json.dumps(document, indent=2)}\n".encode() for path, document in documents.items()}
    return files | {f"{_FOLDER}/{SKILL_FILE}": skill()}


if __name__ == "__main__":
    for name, content in plugin_files().items():
        path = Path(__file__).parent.parent / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
