"""Waypost beside its peers, at equal durability, in one run. Prints Markdown."""

import argparse
import os
import platform
import sqlite3
import tempfile
from contextlib import ExitStack
from pathlib import Path

from calls import block, cold, dropins, steps
from client_targets import direct, warm, wrappers
from gate import gate
from growth import growth
from gsd import gsd
from maintenance import maintenance
from mcp_calls import mcp
from neighbours import large_requests, upkeep, watchers
from scratch import Scratch
from sizes import append, disk
from throughput import idle, memory, throughput
from wide import interfaces

_OUTSIDE_PREFIXES = (
    *("CLAUDE", "CODEX_", "CURSOR_", "GEMINI_", "OPENCODE", "SANDBOX_"),
    *("WAYPOST_", "GSD_", "SHIPYARD_", "XDG_", "GIT_", "TMPDIR", "PYTHON"),
)

SECTIONS = {
    section.__name__: section
    for section in (
        warm,
        direct,
        wrappers,
        cold,
        dropins,
        gsd,
        block,
        throughput,
        steps,
        gate,
        append,
        disk,
        idle,
        memory,
        growth,
        interfaces,
        maintenance,
        mcp,
        upkeep,
        large_requests,
        watchers,
    )
}


def _folder(text: str) -> Path:
    return Path(text).resolve(strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--uv-bin", type=_folder, help="the bin folder of an install by uv")
    parser.add_argument("--gsd", type=_folder, help="the folder of the npm package get-shit-done-cc")
    parser.add_argument("--gsd-core", type=_folder, help="the folder of the npm package @opengsd/gsd-core")
    parser.add_argument("--shipyard", type=_folder, help="a checkout of Shipyard")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}")

    print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, ", end="")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    for name in list(os.environ):
        if name.startswith(_OUTSIDE_PREFIXES):
            del os.environ[name]
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "bench", f"GIT_{role}_EMAIL": "bench@example.invalid"}
    # /var/tmp, because /tmp is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.environ |= {
            "HOME": folder,
            "CLAUDE_CODE_TMPDIR": folder,
            "WAYPOST_SOCKET_DIR": f"{folder}/sockets",
        }
        for name in options.sections or SECTIONS:
            with ExitStack() as exits:
                (place := Path(folder).resolve() / name).mkdir()
                SECTIONS[name](Scratch(place, options, exits))
                os.chdir("/")


if __name__ == "__main__":
    main()
