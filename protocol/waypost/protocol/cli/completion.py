"""Where in the grammar a half-typed command line ends."""

import shlex
from contextlib import suppress

import msgspec

from waypost.protocol.cli.grammar import COMMON, Invocation, Param
from waypost.protocol.cli.parser import AFTER_DASHES, ARGUMENT, parse_name, read_words
from waypost.protocol.errors import UsageError


class Cursor(msgspec.Struct):
    """`prefix` is the word being typed, and `param` what it would fill."""

    prefix: str
    cli: Invocation  # It has the line's command and common options.
    name: list[str] = []
    param: Param | None = None
    arguments: int = 0  # How many stand before the cursor.
    words_after_dashes: int = 0  # This counts the word being typed.

    @property
    def params(self) -> tuple[Param, ...]:
        command = self.cli.command
        return (*(command.params if command else ()), *(() if command and command.own_args else COMMON))


def _words(line: str) -> list[str]:
    """Split a line into words. The last is being typed, so it may be empty or lack its closing quote."""
    for quote in ("", "'", '"'):
        with suppress(ValueError):
            *before, typed = shlex.split(f"{line}_{quote}")
            return [*before, typed[:-1]]
    return [""]


def locate(line: str) -> Cursor:
    """Parse `line`, which runs from the program's name to the cursor, with a placeholder as its last word."""
    *before, prefix = _words(line)
    placeholder = "--\0" if prefix.startswith("-") else "\0"  # No real word has a NUL.
    cli = Invocation(cwd="/", env={}, idempotency_key="")
    cursor = Cursor(prefix, cli)
    try:
        name, words = parse_name(cli, [*before[1:], placeholder])
    except UsageError:
        return Cursor(prefix, cli, [placeholder])  # No command has this name, so none is offered.
    cursor.name = [word for word in name if word != placeholder]
    for param, text in read_words(cursor.params, words):
        if param in COMMON:
            setattr(cli, param.field, text)
        if param is AFTER_DASHES:
            cursor.words_after_dashes += 1
        elif text != placeholder:
            cursor.arguments += param is ARGUMENT
        elif param is ARGUMENT:
            places = enumerate(each for each in cursor.params if each.name is None)
            cursor.param = next((each for at, each in places if each.many or at == cursor.arguments), None)
        elif param.name:
            cursor.param = param
    for param in COMMON:
        if getattr(cli, param.field) == placeholder:
            cursor.param = param
            setattr(cli, param.field, None)
    return cursor
