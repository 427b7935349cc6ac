"""What every `waypost setup` shares: it names the files that it wants, and `carry_out` writes them."""

import os
from contextlib import ExitStack

import msgspec

from waypost.protocol.cli.grammar import Invocation, Output
from waypost.protocol.errors import Unavailable, UsageError
from waypost.protocol.formats.text import rows
from waypost.protocol.system import durable

ORIGINAL_SUFFIX = ".before-waypost"
STAND_IN_MARK = "Written by `waypost setup`"  # Every stand-in has it in a comment.


class File(msgspec.Struct):
    """A file keeps its mode; `mode` is for a new one."""

    content: bytes
    mode: int | None = None


Wanted = dict[str, File | None]  # By absolute path, in the order of writing. None: it should not exist.


def read_file(path: str) -> File | None:
    try:
        with open(path, "rb") as file:
            return File(file.read(), os.fstat(file.fileno()).st_mode & 0o7777)
    except FileNotFoundError:
        return None


def differs(one: File | None, other: File | None) -> bool:
    return (one and one.content) != (other and other.content)


def is_stand_in(content: bytes) -> bool:
    return STAND_IN_MARK.encode() in content


def original_of(path: str) -> bytes:
    """Return a script as its own tool wrote it. Raises Unavailable for a stand-in whose original is gone."""
    file = read_file(path)
    if file and is_stand_in(file.content):
        file = read_file(path := path + ORIGINAL_SUFFIX)
    if file is None:
        raise Unavailable(f"{path} is missing", hint="restore it from git, or install that tool again")
    return file.content


def check_within(folder: str, path: str) -> None:
    """Raises UsageError for a file that a link places elsewhere, where other installs may use it."""
    real = os.path.realpath(path)
    if not real.startswith(os.path.realpath(folder).rstrip("/") + "/"):
        raise UsageError(
            f"{path} leads outside {folder}, to {real}",
            hint="to change that copy, run `setup` on its own folder",
        )


def stand_in(path: str, content: bytes, *, undo: bool) -> Wanted:
    """Put our file in the place of another tool's, which is kept beside it; or put that one back."""
    current, kept = read_file(path), path + ORIGINAL_SUFFIX
    is_ours = current is not None and is_stand_in(current.content)
    if undo:
        # If the tool's own upgrade has replaced ours, its newer file stays.
        return {path: read_file(kept), kept: None} if is_ours else {}
    return {**({} if is_ours or current is None else {kept: current}), path: File(content)}


def _put(path: str, file: File | None) -> None:
    if file is None:
        os.unlink(path)
    else:
        durable.replace(os.path.realpath(path), file.content, file.mode)


def carry_out(wanted: Wanted, cli: Invocation) -> Output:
    """Write or remove each file that is not as wanted, unless `--dry-run` is given."""
    dry_run, done = cli.args.get("dry_run", False), []
    with ExitStack() as undo:
        for path, file in wanted.items():
            current = read_file(path)
            if not differs(file, current):
                continue
            action = "remove" if file is None else "update" if current else "create"
            done.append({"action": action, "path": path})
            if not dry_run:
                _put(path, file)
                undo.callback(_put, path, current)
        undo.pop_all()  # They are put back only if one fails.
    table = rows((("would " if dry_run else "") + each["action"], each["path"]) for each in done)
    return Output(table or "nothing to change\n", data={"dry_run": dry_run, "changes": done})
