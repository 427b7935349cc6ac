"""The commands that set up and maintain a project, and the others that `wide` cannot time."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import Task, program, row, summarize, table
from scratch import WAYPOST, Scratch, waypost

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.managers import StandIns

# The commands of a line run in order, so that each round finds the same state. Each is timed by itself.
_LINES = (
    "setup",
    *(f"setup {host}; setup {host} --undo" for host in ("claude", "codex", "gemini", "opencode")),
    "setup claude-lib; setup claude-lib --undo",
    "doctor",
    "recover --dry-run",
    "recover",
    "daemon stop; daemon start",
    "daemon status",
    "daemon list",
    "daemon logs",
    "daemon socket",
    *(f"completion {shell}" for shell in ("bash", "fish", "zsh")),
    "shell-path",
    "statusline",
    "watch -w over --from 1",
    "claude-lib classify_error timeout",
    "shipyard checkpoint round{n}",
    "service install --manager systemd; service status; service uninstall",
)
_LIBRARIES = ("state-persistence", "workflow-state-machine", "checkpoint-utils", "error-handling")
_ROUNDS = 5


def _project(scratch: Scratch) -> Path:
    root = scratch.project("maintained")
    for words in ("init", "commit --allow-empty -m start"):
        subprocess.run(["git", *words.split()], cwd=root, check=True, capture_output=True)
    waypost(root, "start", "over", "--id", "over")
    waypost(root, "finish", "-w", "over")
    (root / ".claude/lib").mkdir(parents=True)
    for name in _LIBRARIES:
        (root / f".claude/lib/{name}.sh").write_text("#!/usr/bin/env bash\n")
    return root


def _lines_for_peers(scratch: Scratch, root: Path) -> list[str]:
    """`setup` changes the tool's own files, so it gets a copy of each one that was given."""
    lines = []
    for name, source in (("gsd", scratch.options.gsd), ("shipyard", scratch.options.shipyard)):
        if source is None:
            row(f"`setup {name}`", "skipped: not found", "")
        else:
            shutil.copytree(source, root / name, ignore=shutil.ignore_patterns(".git", "node_modules"))
            lines.append(f"setup {name} {name}; setup {name} {name} --undo")
    return lines


def _seconds(task: Task) -> float:
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def _time(line: str, env: dict[str, str]) -> None:
    commands, floor = line.split("; "), program(sys.executable, "-c", "pass")
    rounds = []
    for number in range(_ROUNDS + 1):
        tasks = [program(WAYPOST, *shlex.split(each.format(n=number)), **env) for each in commands]
        rounds.append([_seconds(task) for task in (floor, *tasks)])
    floor_times, *times = map(summarize, zip(*rounds[1:], strict=True))  # The first round warms up.
    for command, taken in zip(commands, times, strict=True):
        row(f"`{command.format(n='')}`", taken, f"{taken.median_ms / floor_times.median_ms:.1f}")


def maintenance(scratch: Scratch) -> None:
    table("Set-up and maintenance", "Command", "Waypost", "/ `python -c pass`")
    os.chdir(root := _project(scratch))
    managers = StandIns(scratch.folder / "managers")  # So that no real service is installed.
    scratch.exits.callback(managers.stop)
    env = {"PATH": os.pathsep.join([str(managers.folder), str(WAYPOST.parent), os.environ["PATH"]])}
    for line in (*_lines_for_peers(scratch, root), *_LINES):
        _time(line, env)
