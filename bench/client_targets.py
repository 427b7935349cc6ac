"""The calls that an agent makes all the time, each beside the interpreter that it has to start."""

import json
import os
import subprocess
import sys
from pathlib import Path

from measure import Task, at_most, interleave, program, skipped, table
from scratch import WAYPOST, Scratch, waypost

_AGENT = {"CLAUDE_CODE_SESSION_ID": "bench"}
_HOOKS = {
    "SessionStart": {"source": "startup"},
    "SubagentStart": {"agent_id": "a1"},
    "PreToolUse": {"tool_name": "Bash", "tool_input": {"command": "waypost read A"}},
    "Stop": {},
    "SessionEnd": {"session_id": "another"},
}


def _repository(scratch: Scratch, name: str) -> Path:
    """A project with a commit, a linked worktree beside it, and a workflow that belongs to `_AGENT`."""
    root = scratch.project(name)
    (root / "input").write_text("text\n")
    for words in ("init", "add input", "commit -m input", f"worktree add ../{name}-worktree"):
        subprocess.run(["git", "-C", root, *words.split()], check=True, capture_output=True)
    waypost(root, "finish")
    program(WAYPOST, "start", "job", "A=1", "--scope", "full-implementation", cwd=root, **_AGENT)()
    os.chdir(root)
    return root


def _compare(tasks: dict[str, Task], code: str, limit: float, rounds: int, python: Path) -> None:
    times = interleave(tasks | {"floor": program(python, "-c", code)}, rounds)
    peer = f"`python -c {code}`" if code == "pass" else f"`{code}`"
    for work in tasks:
        at_most(work, times[work], peer, times["floor"], limit)


def warm(scratch: Scratch) -> None:
    table("A warm call")
    root = _repository(scratch, "warm")
    for installer, folder in (("pip", WAYPOST.parent), ("uv", scratch.options.uv_bin)):
        if folder is None:
            skipped("a warm call", "an install by uv")
            continue
        command, tasks = folder / "waypost", {}
        for place, cwd in (("", root), (" in a worktree", root.with_name("warm-worktree"))):
            tasks[f"`read`{place}"] = program(command, "read", "A", cwd=cwd, **_AGENT)
            tasks[f"`write`{place}"] = program(command, "write", "--incr", "N", cwd=cwd, **_AGENT)
        for word in ("next", "prime"):
            tasks[f"`{word}`"] = program(command, word, **_AGENT)
        for event, fields in _HOOKS.items():
            given = scratch.folder / f"{event}.json"
            common = {"hook_event_name": event, "session_id": "bench", "cwd": str(root)}
            given.write_text(json.dumps(common | fields))
            tasks[f"`hook` on {event}"] = program(command, "hook", stdin=given)
        by_installer = {f"{work}, by {installer}": task for work, task in tasks.items()}
        _compare(by_installer, "pass", 1.15, 50, folder / "python")


def direct(scratch: Scratch) -> None:
    table("Direct mode")
    root = _repository(scratch, "direct")
    waypost(root, "daemon", "stop")
    env = _AGENT | {"WAYPOST_DIRECT": "1"}
    lines = ("read A", "write --incr N", "status", "next", "prime")
    tasks = {f"`{line.split()[0]}`": program(WAYPOST, *line.split(), **env) for line in lines}
    worktree = root.with_name("direct-worktree")
    tasks["`write` in a worktree"] = program(WAYPOST, "write", "--incr", "N", cwd=worktree, **env)
    _compare(tasks, "import sqlite3, msgspec", 1.2, 20, Path(sys.executable))


def wrappers(scratch: Scratch) -> None:
    table("A wrapper round `true`")
    _repository(scratch, "wrappers")
    lines = {
        "`lock run`": "lock run git",
        "`retry`": "retry",
        "`run`": "run nightly",
        "`check`": "check tests",
        "a `step` that runs": "step build --force --input input",
    }
    tasks = {work: program(WAYPOST, *line.split(), "--", "true", **_AGENT) for work, line in lines.items()}
    _compare(tasks, "pass", 2, 25, Path(sys.executable))
