"""Finding and reading what `import` is given. Nothing in a file is ever run."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import msgspec

from waypost.client.commands.transfer.export_file import MAX_READ_BYTES, START_BYTES, Export, is_export
from waypost.protocol.bounds import MAX_REQUEST_BYTES, too_large
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.errors import UsageError, WaypostError
from waypost.protocol.formats.text import some
from waypost.protocol.manifest import hooks
from waypost.protocol.messages.transfer import ImportItem, Taken
from waypost.protocol.request import Request
from waypost.protocol.wire import encode

_MAX_ITEM_BYTES = MAX_REQUEST_BYTES * 95 // 100  # An item has to fit in one request.


class Source(msgspec.Struct):
    """What one file holds: an export, or else items.

    `message` is the drop-in's request that stores them, which has the fields `items` and `dry_run`.
    `left_out` has the numbers of the lines that could not be read.
    """

    name: str
    format: str
    message: type[Request[list[Taken]]] | None = None
    items: list[ImportItem] = []
    export: Export | None = None
    left_out: list[int] = []

    def warning(self) -> str:
        return f"{self.name}: left out what could not be read, at line {some(list(map(str, self.left_out)))}"


def _other_tools_file(cli: Invocation, name: str, path: str, content: bytes, modified_at: float) -> Source:
    for read in hooks("import_reads"):
        file: Source | None = read(cli, name, path, content, modified_at)
        if file:
            return file
    raise UsageError(
        "it is not a state file, a checkpoint, an error log or an export", hint="see `waypost import --help`"
    )


def _check_line_ends(content: bytes) -> None:
    if b"\r" in content[:-1] and b"\n" not in content:
        raise UsageError("its lines end in CR alone", hint="convert it: tr '\\r' '\\n'")


def _read(cli: Invocation, name: str, opened: ExitStack) -> Source:
    """Read one file. An export stays open, and `opened` closes it."""
    try:
        with ExitStack() as own:
            stream: IO[bytes]
            if name == "-":
                if sys.stdin is None:
                    raise UsageError("standard input is closed", hint="pipe the file in, or name it")
                path, stream, modified_at = name, sys.stdin.buffer, time.time()
            else:
                path = os.path.realpath(cli.path(name))
                stream, modified_at = own.enter_context(open(path, "rb")), os.path.getmtime(path)
            if is_export(content := stream.read(START_BYTES)):
                _check_line_ends(content)
                opened.push(own.pop_all())
                return Source(name, "export", export=Export(content, stream, opened))
            content += stream.read(MAX_READ_BYTES + 1 - len(content))
        if len(content) > MAX_READ_BYTES:
            raise too_large("a file that is no export", MAX_READ_BYTES)
        _check_line_ends(content)
        file = _other_tools_file(cli, name, path, content, modified_at)
        for item in file.items:
            item.check()
            if len(encode(item)) > _MAX_ITEM_BYTES:
                raise too_large("it", _MAX_ITEM_BYTES)
        return file
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}", hint="check the path") from None
    except UnicodeError:
        raise UsageError(f"the name {name!r} is not UTF-8", hint="rename the file") from None
    except WaypostError as error:
        error.args = (f"{name}: {error}",)
        raise


def _names_under(cli: Invocation, folder: str) -> Iterator[str]:
    top = cli.path(folder)
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {".git", ".waypost", "node_modules"})
        for path in (f"{parent}/{name}" for name in sorted(names)):
            if any(finds(path, top) for finds in hooks("import_finds")) and os.path.isfile(path):
                yield os.path.normpath(os.path.join(folder, os.path.relpath(path, top)))


def read_all(cli: Invocation, names: list[str], opened: ExitStack) -> tuple[list[Source], list[str]]:
    """The files, and warnings. A named file has to be readable; a bad one in a folder is passed over."""
    files, warnings = [], []
    for name in dict.fromkeys(names):
        if name == "-" or not os.path.isdir(cli.path(name)):
            files.append(_read(cli, name, opened))
            continue
        for found in _names_under(cli, name):
            try:
                files.append(_read(cli, found, opened))
            except UsageError as error:
                warnings.append(f"passed over {error}")
    if not files:
        raise UsageError(
            "\n".join(("there is nothing to import", *warnings)),
            hint="name the file: folders are searched for workflow_*.sh, checkpoints and errors.jsonl",
        )
    return files, warnings + [file.warning() for file in files if file.left_out]
