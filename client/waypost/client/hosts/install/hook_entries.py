"""Waypost's entries under `hooks`, which Claude Code, Codex and Gemini CLI lay out alike."""

from collections.abc import Iterator
from typing import Any

from waypost.client.hosts.install import settings
from waypost.client.hosts.rivals import is_ours
from waypost.protocol.formats import jsonedit

Groups = dict[str, dict[str, Any]]  # Our entry in each event's list.
_TIMEOUT_S = 10


def if_installed(command: str) -> str:
    """Return a command line that does nothing, and succeeds, for a teammate who lacks Waypost."""
    return f"command -v waypost >/dev/null || exit 0; {command}"


def group(command: str, event: str, matcher: str | None, units_per_s: int) -> dict[str, Any]:
    # Hosts give the end of a session a short time of their own.
    timeout = {} if event == "SessionEnd" else {"timeout": _TIMEOUT_S * units_per_s}
    hook = {"type": "command", "command": if_installed(command), **timeout}
    return {**({"matcher": matcher} if matcher else {}), "hooks": [hook]}


def _ours(text: str) -> Iterator[tuple[list[str], str]]:
    """Yield the path and the command of each hook that runs Waypost."""
    events = settings.at(text, "hooks")
    for event, listed in events.items() if isinstance(events, dict) else ():
        for group_index, group in enumerate(listed if isinstance(listed, list) else ()):
            hooks = jsonedit.lookup(group, ["hooks"])
            for index, hook in enumerate(hooks if isinstance(hooks, list) else ()):
                command = jsonedit.lookup(hook, ["command"])
                if isinstance(command, str) and is_ours(command):
                    yield ["hooks", event, str(group_index), "hooks", str(index)], command


def hooked_events(text: str) -> set[str]:
    return {path[1] for path, _ in _ours(text)}


def added(text: str, command: str, wanted: Groups) -> str:
    """Leave a hook at each wanted event and at no other. One that the user has adjusted stays as it is."""
    text = removed(text, command, keep=wanted)
    for path, found in list(_ours(text)):
        if found == command:  # As 0.1.0 wrote it.
            text = jsonedit.put(text, [*path, "command"], if_installed(command))
    for event, group in wanted.items():
        if event not in hooked_events(text):
            text = settings.append(text, ["hooks", event], group)
    return text


def removed(text: str, command: str, keep: Groups | None = None) -> str:
    for path, found in reversed(list(_ours(text))):
        if found in (command, if_installed(command)) and path[1] not in (keep or ()):
            is_alone = len(settings.at(text, *path[:4])) == 1
            text = settings.remove(text, path[:3] if is_alone else path)
    return text
