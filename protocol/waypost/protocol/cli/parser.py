"""From words to a command and its arguments."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from waypost.protocol.cli.grammar import COMMON, Command, Invocation, Param, all_commands, find_command
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import did_you_mean

_MAX_NAME_WORDS = 3
_COMMON = {param.name: param for param in COMMON}
_COMMON |= {"-h": _COMMON["--help"], "--workflow": _COMMON["-w"], "--kind": _COMMON["-k"]}
_SYNONYMS = {"set": "write", "get": "read"}  # Too far apart in spelling for `did_you_mean`.

# What `read_words` gives, in place of an option, for a word that belongs to none.
ARGUMENT = Param("argument", None, None, "")
AFTER_DASHES = Param("after dashes", None, None, "")
UNKNOWN_OPTION = Param("unknown option", None, None, "")


def _is_option(word: str) -> bool:
    """Negative numbers and sentences that begin with a dash are values."""
    return len(word) > 1 and word[0] == "-" and not word[1].isdigit() and " " not in word.partition("=")[0]


def _split_option(word: str) -> tuple[str, str | None]:
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return name, value if equals else None
    return word[:2], word[2:] or None


def _take_text(param: Param, attached: str | None, words: list[str]) -> str | None:
    """The text given for an option: what was attached to it, else the next of `words`, which is reversed."""
    takes_next = attached is None and param.value is not None and words and words[-1] != "--"
    return words.pop() if takes_next else attached


def _option_value(param: Param, text: str | None, hint: str) -> Any:
    if param.value is None:
        if text is not None:
            raise UsageError(f"{param.name} takes no value", hint=hint)
        return True
    if text is None:
        raise UsageError(f"{param.name} needs a value: {param.value}", hint=hint)
    return _convert(param, text, hint)


def _convert(param: Param, text: str, hint: str) -> Any:
    try:
        if param.choices and text not in param.choices:
            raise ValueError(f"one of {', '.join(param.choices)}")
        return param.parse(text)
    except ValueError as error:
        raise UsageError(
            f"{param.name or param.value} must be {error}, not {text[:100]!r}", hint=hint
        ) from None


def _take_common(cli: Invocation, words: list[str], hint: str) -> bool:
    """Take a common option from the end of the reversed `words`. Returns False if none is there."""
    name, attached = _split_option(words[-1])
    if name not in _COMMON:
        return False
    words.pop()
    _set_common(cli, _COMMON[name], _take_text(_COMMON[name], attached, words), hint)
    return True


def _set_common(cli: Invocation, param: Param, text: str | None, hint: str) -> None:
    value, earlier = _option_value(param, text, hint), getattr(cli, param.field)
    if param.value and earlier not in (None, value):
        raise UsageError(
            f"{param.name} is given twice: {earlier[:100]!r} and {value[:100]!r}",
            hint="run the command once for each",
        )
    setattr(cli, param.field, value)


def parse_name(cli: Invocation, argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Set `cli.command`. Returns the words that were read as its name, and those that follow."""
    words = list(reversed(argv))
    name: list[str] = []
    while words:
        if _is_option(words[-1]):
            if not _take_common(cli, words, "see `waypost --help`"):
                break
            continue
        ahead = list(takewhile(lambda word: not _is_option(word), words[: -_MAX_NAME_WORDS - 1 : -1]))
        if command := find_command((name + ahead)[:_MAX_NAME_WORDS]):
            cli.command = command
            del words[len(words) - (command.name.count(" ") + 1 - len(name)) :]
            return command.name.split(), words[::-1]
        name.append(words.pop())
        if not commands_under(name):
            break
    return name, words[::-1]


def commands_under(name: Sequence[str]) -> list[Command]:
    return [each for each in all_commands().values() if each.name.split()[: len(name)] == list(name)]


def unknown_command(name: Sequence[str]) -> UsageError:
    group = " ".join(["waypost", *name[:-1]])
    known = {each.name.split()[len(name) - 1] for each in commands_under(name[:-1])}
    return UsageError(
        f"`{group}` has no command {name[-1][:100]!r}",
        hint=f"{did_you_mean(_SYNONYMS.get(name[-1], name[-1]), known)}see `{group} --help`",
    )


def _own_words(cli: Invocation, command: Command, argv: Sequence[str]) -> list[str]:
    """Take out the common options, and return the rest. Those among the command's own values stay."""
    # A value in brackets may be left out.
    valued = {param.name for param in command.params if param.value and param.value[0] != "["}
    is_open_ended = any(param.many and param.name is None for param in command.params)
    words, own = list(reversed(argv)), []
    while words and (_is_option(words[-1]) or not is_open_ended):
        if words[-1] in ("-w", "-k", "-C", "--json"):
            _take_common(cli, words, f"see `waypost {command.name} --help`")
            continue
        own.append(words.pop())
        if own[-1] in valued and words:
            own.append(words.pop())
    return own + words[::-1]


def read_words(params: Sequence[Param], argv: Sequence[str]) -> Iterator[tuple[Param, str | None]]:
    """Pair each option with its text, and say what each other word is. This refuses nothing."""
    options = _COMMON | {param.name: param for param in params if param.name}
    words = list(reversed(argv))
    while words and (word := words.pop()) != "--":
        name, attached = _split_option(word)
        if not _is_option(word):
            yield ARGUMENT, word
        elif param := options.get(name):
            yield param, _take_text(param, attached, words)
            while param.greedy and words and not _is_option(words[-1]):
                yield param, words.pop()
        else:
            yield UNKNOWN_OPTION, word
    yield from ((AFTER_DASHES, word) for word in reversed(words))


def parse_params(cli: Invocation, command: Command, argv: Sequence[str]) -> None:
    """Fill `cli.args` and `cli.rest`. Raises UsageError."""
    if command.own_args:
        cli.rest = _own_words(cli, command, argv)
        return
    hint = f"see `waypost {command.name} --help`"
    arguments: list[str] = []
    for param, text in read_words(command.params, argv):
        word = text or ""
        if param is UNKNOWN_OPTION:
            known = [each.name for each in command.params if each.name]
            raise UsageError(
                f"`waypost {command.name}` has no option {word.partition('=')[0][:100]!r}",
                hint=did_you_mean(_split_option(word)[0], [*known, "--json", "--help"]) + hint,
            )
        if param.name is None:
            (cli.rest if param is AFTER_DASHES and command.child else arguments).append(word)
        elif param is _COMMON.get(param.name):
            _set_common(cli, param, text, hint)
        else:
            _store(cli, param, _option_value(param, text, hint))
    if not cli.help:
        _assign_arguments(cli, command, arguments, hint)


def _assign_arguments(cli: Invocation, command: Command, arguments: list[str], hint: str) -> None:
    for param in command.params:
        if param.name is None:
            count = len(arguments) if param.many else 1
            for word in arguments[:count]:
                _store(cli, param, _convert(param, word, hint))
            del arguments[:count]
        if param.required and param.field not in cli.args:
            raise UsageError(
                f"{param.name or param.value} is missing", hint=f"for example: {command.example}"
            )
    if command.child and not cli.rest:
        raise UsageError("the command to run is missing after --", hint=f"for example: {command.example}")
    if arguments:
        raise UsageError(f"unexpected argument {arguments[0][:100]!r}", hint=hint)


def _store(cli: Invocation, param: Param, value: Any) -> None:
    if param.many or param.greedy:
        cli.args.setdefault(param.field, []).extend(value if isinstance(value, list) else [value])
    else:
        cli.args[param.field] = value
