"""Finding the script lines whose look-up may give them another instance's workflow."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Literal, NamedTuple

from waypost.client.setup import is_stand_in
from waypost.dropins.claude_lib.formats.slash_commands import is_mended

Habit = Literal["shared_id_file", "newest_file", "discover_function"]
PROBLEMS: dict[Habit, str] = {
    "shared_id_file": "uses an id file that all instances share",
    "newest_file": "takes the newest state file, which may be another instance's",
    "discover_function": "uses discover_latest_state_file, which may give another instance's state",
}

_SHELL_SUFFIXES = ("", ".sh", ".bash", ".zsh")
_PROMPT_SUFFIXES = (".md", ".mdc", ".toml")  # Gemini CLI's commands are TOML.
_PROMPT_FOLDERS = frozenset(
    ("agent", "agents", "command", "commands", "prompts", "rules", "skills", "workflows")
)
_PROMPT_FILES = ("agents.md", "claude.md", "gemini.md")
_SKIPPED_FOLDERS = frozenset((".git", ".waypost", "node_modules", "__pycache__", "site-packages", "target"))
_MAX_FILE_BYTES = 2**21
_MAX_LINE_CHARS = 1000
_DISCOVER = "discover_latest_state_file"

_WORTH_READING = re.compile(rb"state_id\.txt|discover_latest_state_file|ls +-|%T@")
_ID_FILE = re.compile(r"state_id\.txt\b")
_OWN_PATH = re.compile(r"\$\$|SESSION_ID|THREAD_ID|CONVERSATION_ID")
_BY_TIME = re.compile(r"\bls(?: +-\w+)* +-[A-Za-z1]*t|%T@")
_TAKES_ONE = re.compile(r"\| *(?:head|tail)\b")
_STATE_FILES = re.compile(r"workflow_|(?<![a-z])state(?![a-z])|checkpoint", re.IGNORECASE)


class Use(NamedTuple):
    path: str
    line: int
    habit: Habit


def _habit_in(line: str) -> Habit | None:
    if line.lstrip().startswith("#") or is_mended(line):
        return None
    if _ID_FILE.search(line) and not _OWN_PATH.search(line):
        return "shared_id_file"
    if _BY_TIME.search(line) and _TAKES_ONE.search(line) and _STATE_FILES.search(line):
        return "newest_file"
    return "discover_function" if _DISCOVER in line else None


def _code_lines(text: str, *, is_markdown: bool) -> Iterator[tuple[int, str]]:
    """Commands with their continuations joined, by first line. In Markdown, prose is passed over."""
    in_code, start, joined = not is_markdown, 0, ""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        if is_markdown and line.lstrip().startswith(("```", "~~~")):
            # A fence that names a language always opens, so a nested block cannot put us out of step.
            in_code, joined = bool(line.strip("`~ \t")) or not in_code, ""
        elif in_code or "!`" in line:  # A slash command runs !`...` where it stands.
            start, joined = start if joined else number, (joined + line)[:_MAX_LINE_CHARS]
            if not line.rstrip().endswith(("\\", "|")):
                yield start, joined
                joined = ""
            else:
                joined = joined.rstrip().removesuffix("\\") + " "


def _may_run(relative_path: str) -> bool:
    """Tell whether the file is a shell script or an agent's prompt. Notes and manuals only quote code."""
    *folders, name = relative_path.lower().split("/")
    suffix = os.path.splitext(name)[1]
    if suffix not in _PROMPT_SUFFIXES:
        return suffix in _SHELL_SUFFIXES
    return name in _PROMPT_FILES or ("docs" not in folders and not _PROMPT_FOLDERS.isdisjoint(folders))


def scripts_in(root: str, under: tuple[str, ...] = ()) -> Iterator[tuple[str, bytes]]:
    """Each script's path from the root, and its beginning. `under` limits the search to those folders."""
    tops = [f"{root}/{name}" for name in under] or [root]
    for folder, subfolders, names in chain.from_iterable(map(os.walk, tops)):
        # A folder with a `.git` is a project of its own, but `.claude` is often a submodule.
        if folder != root and ".git" in (*subfolders, *names) and os.path.basename(folder) != ".claude":
            subfolders.clear()
            continue
        subfolders[:] = sorted(set(subfolders) - _SKIPPED_FOLDERS)
        for path in (os.path.join(folder, name) for name in sorted(names)):
            relative_path = path.removeprefix(root).lstrip("/")
            if _may_run(relative_path) and os.path.isfile(path):
                with suppress(OSError), open(path, "rb") as file:
                    if os.path.splitext(path)[1] or file.peek(2).startswith(b"#!"):
                        yield relative_path, file.read(_MAX_FILE_BYTES)


def uses_in(path: str, content: bytes) -> Iterator[Use]:
    if _WORTH_READING.search(content):
        is_markdown = path.lower().endswith((".md", ".mdc"))
        for number, line in _code_lines(content.decode("utf-8-sig", "replace"), is_markdown=is_markdown):
            if habit := _habit_in(line):
                yield Use(path, number, habit)


def racy_uses(root: str) -> list[Use]:
    uses, is_discovery_ours = list[Use](), False
    for path, content in scripts_in(root):
        if is_stand_in(content):
            is_discovery_ours |= os.path.basename(path) == "state-persistence.sh"
        else:
            uses += uses_in(path, content)
    return [use for use in uses if not (is_discovery_ours and use.habit == "discover_function")]
