"""Durable writes a second over sockets, and the daemon's memory under them."""

import importlib.util
import json
import select
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from measure import row, skipped, summarize, table, verdict
from scratch import Scratch, daemon_pid, waypost
from waypost.protocol.address import socket_path

Rate = tuple[float, float]  # Writes a second, and the p99 of one in ms.
_ROUND_S = 1.0
_START = b'{"jsonrpc":"2.0","id":1,"method":"workflow.start","params":{"kind":"load","owner":"%x-%d"}}\n'
_WRITE = (
    b'{"jsonrpc":"2.0","id":1,"method":"state.write","params":'
    b'{"workflow":"%b","owner":"%x-%d","set":{"K%d":"value %08d"},"idempotency_key":"%x%016d"}}\n'
)
_HSET = b"*4\r\n$4\r\nHSET\r\n$8\r\nload%04d\r\n$2\r\nK%d\r\n$14\r\nvalue %08d\r\n"


def _connected(exits: ExitStack, path: str, clients: int) -> list[socket.socket]:
    sockets = [exits.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(clients)]
    for sock in sockets:
        sock.connect(path)
    return sockets


def _drive(
    sockets: list[socket.socket], request: Callable[[int, int], bytes], success: bytes, writes: int | None
) -> Rate:
    """The load on either server. Each client has one `request(client, number)` under way.

    Without a number of `writes`, it goes on for one round.
    """
    poller, clients = select.poll(), {sock.fileno(): client for client, sock in enumerate(sockets)}
    for sock in sockets:
        poller.register(sock, select.POLLIN)
    began, sent, ready, sent_at, taken = time.perf_counter(), 0, list(clients.values()), {}, []
    while (goes_on := sent < writes if writes else time.perf_counter() < began + _ROUND_S) or len(
        taken
    ) < sent:
        for client in ready if goes_on else ():
            sent_at[client] = time.perf_counter()
            sockets[client].send(request(client, sent))
            sent += 1
        ready = [clients[descriptor] for descriptor, _ in poller.poll()]
        for client in ready:
            if not (reply := sockets[client].recv(4096)).startswith(success):
                raise RuntimeError(reply)
            taken.append(time.perf_counter() - sent_at[client])
    return sent / (time.perf_counter() - began), summarize(taken).p99_ms


def load(root: Path, clients: int, writes: int | None = None) -> Rate:
    """Each client has its own workflow, and each write an idempotency key, as real ones have."""
    with ExitStack() as exits:
        sockets, ids, run = _connected(exits, socket_path(str(root)), clients), [], time.time_ns()
        for client, sock in enumerate(sockets):
            sock.sendall(_START % (run, client))
            ids.append(json.loads(sock.recv(4096))["result"]["id"].encode())
        success = b'{"jsonrpc":"2.0","id":1,"result"'
        return _drive(
            sockets, lambda client, n: _WRITE % (ids[client], run, client, n % 7, n, run, n), success, writes
        )


def _redis(path: str, clients: int) -> Rate:
    """Each client has its own hash."""
    with ExitStack() as exits:
        sockets = _connected(exits, path, clients)
        return _drive(sockets, lambda client, n: _HSET % (client, n % 7, n), b":", None)


def _library(name: str, folder: Path) -> Rate:
    argv = [sys.executable, Path(__file__).with_name("libraries.py"), name, folder / f"{time.time_ns()}.db"]
    taken = json.loads(subprocess.run(argv, check=True, capture_output=True).stdout.splitlines()[-1])
    return len(taken) / sum(taken), summarize(taken).p99_ms


def _shown(rate: Rate) -> str:
    return f"{rate[0]:,.0f}/s (p99 {rate[1]:.1f} ms)"


def throughput(scratch: Scratch) -> None:
    table("Durable writes a second")
    root, redis = scratch.project("throughput"), scratch.redis
    tasks: dict[str, Callable[[], Rate]] = {
        "64 clients": lambda: load(root, 64),
        "1 client": lambda: load(root, 1),
    }
    if redis:
        tasks["Redis, 64 clients"] = lambda: _redis(redis, 64)
        tasks["Redis, 1 client"] = lambda: _redis(redis, 1)
    if importlib.util.find_spec("langgraph"):
        tasks["LangGraph SqliteSaver"] = lambda: _library("langgraph", scratch.folder)
    if importlib.util.find_spec("dbos"):
        tasks["DBOS steps"] = lambda: _library("dbos", scratch.folder)
    rounds = [{name: task() for name, task in tasks.items()} for _ in range(5)]
    rates = {name: statistics.median_low(each[name] for each in rounds) for name in tasks}
    for ours, peer, factor in (
        ("64 clients", "LangGraph SqliteSaver", 4),
        ("64 clients", "DBOS steps", 30),
        ("64 clients", "Redis, 64 clients", 0.4),
        ("1 client", "Redis, 1 client", 0.7),
    ):
        if peer not in rates:
            skipped(f"{ours}: {_shown(rates[ours])}", peer)
            continue
        ratio = rates[ours][0] / rates[peer][0]
        target = verdict(f"{factor} x", ratio >= factor)
        row(ours, _shown(rates[ours]), peer, _shown(rates[peer]), f"{ratio:.2f} x the speed", target)


def _status_mb(pid: int, field: str) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[field].split()[0]) / 1024


def _cpu_s(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def _daemon_to_measure(scratch: Scratch, title: str) -> Path | None:
    table(title, "Measure", "Waypost", "Target")
    if sys.platform == "linux":
        return scratch.project("memory")
    row("all", "skipped: needs /proc", "")
    return None


def idle(scratch: Scratch) -> None:
    if not (root := _daemon_to_measure(scratch, "An idle daemon")):
        return
    waypost(root, "write", "A=2")
    pid = daemon_pid(root)
    time.sleep(2)  # Past the first backup.
    before_s = _cpu_s(pid)
    time.sleep(20)
    idle_mb, used_s = _status_mb(pid, "VmRSS"), _cpu_s(pid) - before_s
    row("memory", f"{idle_mb:.1f} MB", verdict("under 30 MB", idle_mb < 30))
    row("CPU over 20 seconds", f"{used_s * 1000:.0f} ms", verdict("at most 0.1%", used_s <= 0.02))


def memory(scratch: Scratch) -> None:
    if not (root := _daemon_to_measure(scratch, "Memory under load")):
        return
    pid, sizes = daemon_pid(root), []
    for _ in range(10):
        load(root, 64, 100_000)
        sizes.append(_status_mb(pid, "VmRSS"))
    peak_mb = _status_mb(pid, "VmHWM")
    row("peak under 64 clients", f"{peak_mb:.0f} MB", verdict("under 150 MB", peak_mb < 150))
    flat = verdict("flat, within 10%", sizes[-1] <= sizes[0] * 1.1)
    row("after 100,000 and 1,000,000 writes", f"{sizes[0]:.0f} and {sizes[-1]:.0f} MB", flat)
