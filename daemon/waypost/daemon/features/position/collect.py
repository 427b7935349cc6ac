"""Asking the drop-ins for their positions. Hooks wait for this, so no file may make it slow or fail."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from waypost.daemon.engine.call import Call
from waypost.protocol.errors import WaypostError
from waypost.protocol.manifest import manifests
from waypost.protocol.messages.position import ToolPosition
from waypost.protocol.system.checkouts import checkout_name, has_own_store, worktrees

_MAX_READ_BYTES = 64 * 1024
_MAX_TEXT_CHARS = 300


class FileStart(NamedTuple):
    """The first bytes of a file. Unless the file is very large, they are all of it."""

    data: bytes
    is_whole: bool
    changed_at: float


def read_start(checkout: str, path: str, max_bytes: int = _MAX_READ_BYTES) -> FileStart | None:
    """Return None unless the path is a plain file that can be read, inside the checkout."""
    from waypost.daemon.store.files import inside  # Only a checkout that has a drop-in's folder needs it.

    with suppress(OSError, WaypostError):
        if os.path.isfile(real := inside(checkout, path)):
            with open(real, "rb") as file:
                status = os.fstat(file.fileno())
                return FileStart(file.read(max_bytes), status.st_size <= max_bytes, status.st_mtime)
    return None


def _short(text: str) -> str:
    """Make one short line that can be encoded. JSON can spell half a surrogate pair."""
    return " ".join(text.split())[:_MAX_TEXT_CHARS].encode(errors="replace").decode()


def _positions_in(call: Call, checkout: str) -> Iterator[ToolPosition]:
    for dropin in manifests():
        if "positions" in dropin.hooks and os.path.isdir(f"{checkout}/{dropin.tool_folder}"):
            with suppress(OSError, WaypostError):
                for position in dropin.load(dropin.hooks["positions"])(call, checkout):
                    position.text, position.blocker = _short(position.text), _short(position.blocker)
                    position.checkout = checkout_name(call.root, checkout)
                    if position.checkout and position.command:
                        position.command += f" -C {shlex.quote(checkout)}"
                    yield position


def positions_here(call: Call) -> list[ToolPosition]:
    """List the positions in the caller's checkout."""
    return list(_positions_in(call, call.checkout))


def positions_everywhere(call: Call) -> list[ToolPosition]:
    """List the positions in each checkout that uses this store.

    Git copies a tracked file into every worktree, so a position that is the same in several is given once.
    """
    found: dict[tuple[str, str], ToolPosition] = {}
    for checkout in (call.root, *worktrees(call.root, lambda each: not has_own_store(each))):
        for position in _positions_in(call, checkout):
            found.setdefault((position.tool, position.summary), position)
    return list(found.values())
