"""A gate that compares a check with 100,000 files, beside `git status`."""

import subprocess
import time

from measure import at_most, interleave, program, table
from scratch import WAYPOST, Scratch, waypost

_ROUNDS = 5


def gate(scratch: Scratch) -> None:
    table("A gate on 100,000 files")
    root = scratch.project("gate")
    for number in range(100_000):
        path = root / f"package{number // 2500}/module{number // 50}/file{number}.py"
        if number % 50 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"value = {number % 100}\n")  # Few distinct contents keep `git add` short.
    time.sleep(1)  # Git reads a file again for as long as it is no older than the index.
    for words in (("init", "-q"), ("add", "-A"), ("-c", "gc.auto=0", "commit", "-qm", "files")):
        subprocess.run(["git", "-C", root, *words], check=True)

    waiting: list[str] = []

    def finish() -> None:
        waypost(root, "finish", "-w", waiting.pop())

    for state, edited in (("all committed", 0), ("50 of them edited before the check", 50)):
        for number in range(edited):
            (root / f"package0/module0/file{number}.py").write_text("edited\n")
        checked = waypost(root, "start", "job", "--requires", "tests").strip()
        program(WAYPOST, "check", "tests", "-w", checked, "--", "true", cwd=root)()
        waypost(root, "checkpoint", "save", "-w", checked)
        waiting += (waypost(root, "checkpoint", "fork", "-w", checked).strip() for _ in range(_ROUNDS + 1))
        times = interleave({"gate": finish, "git": program("git", "status", cwd=root)}, _ROUNDS)
        at_most(f"`finish`, {state}", times["gate"], "git status", times["git"], 2)
