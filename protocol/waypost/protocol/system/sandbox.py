"""Knowing that this process is in an agent host's sandbox, and saying so when that is why a write failed."""

import errno
import os
import shlex
from contextlib import suppress

from waypost.protocol.errors import Unavailable, WaypostError
from waypost.protocol.system.durable import temporary_name
from waypost.protocol.system.folder import folder_path

_TITLES = {"claude": "Claude Code", "codex": "Codex"}
# Bubblewrap refuses a write with the first, and macOS with the second. EACCES means a file's own permissions.
_BY_SANDBOX = (errno.EROFS, errno.EPERM)


def sandboxing_host() -> str | None:
    """Return the host whose sandbox this process is in, if any."""
    if os.environ.get("CODEX_SANDBOX") or os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        return "codex"
    if os.environ.get("SANDBOX_RUNTIME"):
        return "claude"
    if os.environ.get("CODEX_THREAD_ID"):
        # With `network_access` Codex sets no variable, but its sandbox is still each call's first process.
        with suppress(OSError), open("/proc/1/cmdline", "rb") as file:
            if file.read(4096).partition(b"\0")[0].endswith(b"codex-linux-sandbox"):
                return "codex"
    return None


def check_daemon_may_start(root: str) -> None:
    """Refuse in a sandbox, where a daemon would die with the call, or serve everyone under its limits."""
    if host := sandboxing_host():
        raise Unavailable(
            f"no daemon is started inside {_TITLES[host]}'s sandbox",
            hint="go on without one: every command works in direct mode. "
            f"Or, outside the sandbox, run `waypost daemon start -C {shlex.quote(root)}`",
            sandbox=host,
        )


def _write_error(folder: str) -> int | None:
    """Try a write, since `os.access` does not take Landlock into account."""
    probe = f"{folder}/{temporary_name()}"
    try:
        os.mkdir(probe)
        os.rmdir(probe)
    except OSError as error:
        return error.errno
    return None


def _store_write_error(root: str) -> int | None:
    return _write_error(folder if os.path.isdir(folder := folder_path(root)) else root)


def may_write_store(root: str) -> bool:
    return _store_write_error(root) not in (*_BY_SANDBOX, errno.EACCES)


def store_refusal(root: str, need: str) -> Unavailable:
    """The error for a caller that may not write the store. `need` says why it has to."""
    folder, host = folder_path(root), sandboxing_host()
    if host is None:
        return Unavailable(
            f"{need}, but {folder} cannot be written from here",
            hint=f"outside the sandbox, run `waypost daemon start -C {shlex.quote(root)}`; then let the "
            f"sandbox write that folder, as with `codex --add-dir {shlex.quote(folder)}`",
            path=folder,
        )
    mend = f"`waypost setup {host} --allow -C {shlex.quote(root)}`"
    mode = " with `--sandbox workspace-write`" if host == "codex" else ""  # Its other sandbox is read-only.
    return Unavailable(
        f"{need}, but {_TITLES[host]}'s sandbox forbids writing {folder}",
        hint=f"ask the user to run {mend} outside the sandbox, and to start {_TITLES[host]} again{mode}",
        path=folder,
        sandbox=host,
    )


def explained(error: WaypostError, root: str) -> WaypostError:
    """If a sandbox caused the error, return one that says so and names the remedy. Otherwise return it."""
    if not (error.details.get("errno") in _BY_SANDBOX or "sqlite" in error.details):
        return error
    if (host := sandboxing_host()) is None:
        return error
    path = error.details.get("path", "")
    # The store's own files are opened by their bare names.
    is_in_store = path.startswith(folder_path(root)) or "/" not in path
    if root and is_in_store and _store_write_error(root) in _BY_SANDBOX:
        return store_refusal(root, "this command changes the store")
    if "sqlite" in error.details:
        return error
    return Unavailable(
        f"{_TITLES[host]}'s sandbox refused this: {error}",
        hint="use a path that the sandbox may write, or ask the user to run the command outside it",
        sandbox=host,
    )
