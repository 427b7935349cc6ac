"""Whether a large store slows anything down."""

import itertools
import json
import subprocess
from contextlib import closing
from pathlib import Path

from measure import Task, at_most, interleave, program, table
from scratch import WAYPOST, Scratch, waypost
from waypost.client import Client
from waypost.daemon.engine.transactions import Engine
from waypost.protocol.messages.state import Write
from waypost.protocol.messages.workflow import Finish, Start
from waypost.protocol.system.folder import Folder

_WORKFLOWS, _EVENTS_EACH = 10_000, 100


def fill(root: Path, workflows: int) -> None:
    """Add workflows of 100 changes each. Half of them stay unfinished."""
    waypost(root, "daemon", "stop")
    with closing(Engine(Folder(str(root)))) as engine:
        for number in range(workflows):
            name = f"old-{number}"
            writes = [Write({f"K{n % 10}": f"value {n}"}, workflow=name) for n in range(_EVENTS_EACH - 1)]
            ending = [Finish(workflow=name)] if number % 2 else []
            for outcome in engine.run([Start("old", id=name, owner=name), *writes, *ending]):
                if isinstance(outcome, Exception):
                    raise outcome
        while engine.back_up():  # Otherwise the daemon would back them all up while the first rows are timed.
            pass
    waypost(root, "daemon", "start")


def _tasks(root: Path) -> dict[str, Task]:
    owners = map(str, itertools.count())
    event = json.dumps({"session_id": "new", "cwd": str(root), "hook_event_name": "SessionStart"}).encode()
    return {
        "hook": lambda: subprocess.run(
            [WAYPOST, "hook"], input=event, cwd=root, check=True, capture_output=True
        ),
        "read": program(WAYPOST, "read", "A", cwd=root),
        "write": program(WAYPOST, "write", "A=2", cwd=root),
        "status": program(WAYPOST, "status", cwd=root),
        "start": lambda: program(WAYPOST, "start", "new", cwd=root, WAYPOST_SESSION=next(owners))(),
        "daemon start": program(WAYPOST, "daemon", "start", cwd=root),
    }


def growth(scratch: Scratch) -> None:
    table(f"With {_WORKFLOWS:,} workflows and {_WORKFLOWS * _EVENTS_EACH:,} history entries")
    empty, full = scratch.project("empty"), scratch.project("full")
    fill(full, _WORKFLOWS)
    small, large = _tasks(empty), _tasks(full)
    for work in small:
        pair = {"empty": small[work], "full": large[work]}
        if work == "daemon start":
            times = interleave(
                pair, 8, before=lambda: [waypost(root, "daemon", "stop") for root in (empty, full)]
            )
        else:
            times = interleave(pair, 100)
        at_most(f"`{work}`", times["full"], "an empty store", times["empty"], 1.2)

    waypost(empty, "daemon", "start")
    with Client(empty, owner="keys") as client:
        ids = {size: client.start("keys", vars={f"K{n}": n for n in range(size)}).id for size in (10, 10_000)}
        tasks = {
            str(size): lambda id=id: client.write(workflow=id, incr={"K5": 1}) for size, id in ids.items()
        }
        times = interleave(tasks, 1000)
    at_most("a write among 10,000 keys", times["10000"], "among 10", times["10"], 1.2)
