"""Other hooks that may rewrite shell commands. Of two rewrites a host keeps one, so ours gives way.

The launcher loads this before it marks a command, so it imports only what is cheap.
"""

import os

from waypost.client.hosts import MARK_HOOKS
from waypost.client.thin import decode_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

OVERRIDE = "WAYPOST_MARK"  # With 1, the user vouches that the other hooks rewrite nothing.
_CLAUDE_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


def rivals(host: str, project: str, env: "Mapping[str, str]") -> list[tuple[str, str]]:
    """Return the file and the command of each rival, for `claude` or `gemini` in a project's folder."""
    if env.get(OVERRIDE) == "1":
        return []
    return [(path, command) for path, command in _shell_hooks(host, project, env) if not is_ours(command)]


def is_listed(host: str, project: str, env: "Mapping[str, str]") -> bool:
    """Whether the host's settings have the hook that marks commands."""
    return any(is_ours(command) for _, command in _shell_hooks(host, project, env))


def is_ours(command: str) -> bool:
    """Whether a hook's command runs `waypost hook`, even by a full path or with quotes or options."""
    return "waypost hook" in " ".join(command.replace('"', "").replace("'", "").split())


def _shell_hooks(host: str, project: str, env: "Mapping[str, str]") -> list[tuple[str, str]]:
    """The hooks that run before a shell command, and whose answer the host waits for."""
    event, tool = MARK_HOOKS[host]
    files = _claude_files if host == "claude" else _gemini_files
    return [
        (path, command)
        for path, settings in files(project, env)
        for group in _at(settings, list, "hooks", event)
        if _matches(_at(group, str, "matcher"), tool)
        for hook in _at(group, list, "hooks")
        if (command := _at(hook, str, "command") or _at(hook, str, "url")) and not _at(hook, bool, "async")
    ]


def why_unmarked(found: list[tuple[str, str]]) -> str:
    path, command = found[0]
    return (
        f"commands are not marked with their caller, because the hook {command[:80]!r} in {path} may rewrite "
        f"them too, and one of the two rewrites would be lost; if it rewrites none, set {OVERRIDE}=1 in the "
        "host's environment and run `waypost setup` for it again"
    )


def _claude_files(project: str, env: "Mapping[str, str]") -> "Iterator[tuple[str, Any]]":
    user = env.get("CLAUDE_CONFIG_DIR") or f"{env.get('HOME')}/.claude"
    enabled: dict[str, Any] = {}
    for path in (
        f"{user}/settings.json",
        f"{project}/.claude/settings.json",
        f"{project}/.claude/settings.local.json",
        *(f"{folder}/managed-settings.json" for folder in _CLAUDE_MANAGED),
    ):
        yield path, (settings := _read_json(path))
        enabled |= _at(settings, dict, "enabledPlugins")
    installed = _read_json(f"{user}/plugins/installed_plugins.json") if enabled else None
    for name in filter(enabled.get, enabled):
        for plugin in _at(installed, list, "plugins", name):
            for file in ("hooks/hooks.json", ".claude-plugin/plugin.json"):
                yield (path := f"{_at(plugin, str, 'installPath')}/{file}"), _read_json(path)


def _gemini_files(project: str, env: "Mapping[str, str]") -> "Iterator[tuple[str, Any]]":
    user = f"{env.get('GEMINI_CLI_HOME') or env.get('HOME')}/.gemini"
    extensions = os.listdir(f"{user}/extensions") if os.path.isdir(f"{user}/extensions") else []
    for path in (
        f"{user}/settings.json",
        f"{project}/.gemini/settings.json",
        "/etc/gemini-cli/settings.json",
        *(f"{user}/extensions/{name}/hooks/hooks.json" for name in extensions),
    ):
        yield path, _read_json(path)


def _read_json(path: str) -> "Any":
    """Return None for a file that is missing or is not JSON. Lines that are `//` comments are skipped."""
    try:
        with open(path, encoding="utf-8") as file:
            lines = file.read().removeprefix("\ufeff").split("\n")
        return decode_json(
            "\n".join(each for each in lines if not each.lstrip().startswith("//")).strip().encode()
        )
    except Exception:  # Without `json` loaded, the scanner's errors have no one type.
        return None


def _at(value: "Any", shape: type, *path: str) -> "Any":
    """Return the value at a path of keys, or an empty one if it is missing or has another type."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, shape) else shape()


def _matches(matcher: str, tool: str) -> bool:
    names = [name.strip() for name in matcher.replace(",", "|").split("|")]
    if matcher in ("", "*") or tool in names:
        return True
    if all(map(str.isidentifier, names)):
        return False
    import re  # Few matchers are patterns.

    try:
        return re.search(matcher, tool) is not None
    except re.error:
        return True  # The host's dialect may accept it.
