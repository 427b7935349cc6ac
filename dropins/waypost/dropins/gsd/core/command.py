"""gsd core: one command line of GSD Core, as its switch passes it on."""

import os
from typing import Any

import msgspec
from msgspec import UNSET

from waypost.dropins.gsd.cli.output import current_timestamp
from waypost.dropins.gsd.cli.places import find_planning, locate, project_root
from waypost.dropins.gsd.cli.words import Words, read_words
from waypost.dropins.gsd.core import rules
from waypost.dropins.gsd.formats import javascript, yolo
from waypost.dropins.gsd.formats.values import coerce
from waypost.dropins.gsd.sessions import CORE_RULES
from waypost.protocol.cli.grammar import Command, Invocation, Output, argument
from waypost.protocol.errors import NoAnswer, UsageError, WaypostError
from waypost.protocol.formats import jsonedit
from waypost.protocol.messages.gsd import PLANNING, CoreFound, CoreGet, CoreSet

# The switch ends the call at status 0 or FAILED. At any other, a crash included, it lets GSD answer.
FAILED, LEFT_TO_GSD = 100, 101
ARGUMENT_COUNTS = {"config-get": (1,), "config-set": (2,), "current-timestamp": (0, 1)}

_VALUED_OPTIONS = ("--default", "--ws", "--cwd")
_OUTPUT_VARIABLES = ("GSD_JSON_ERRORS", "GSD_EXIT_CONTRACT")


def _leave_unless(is_certain: object) -> None:
    if not is_certain:
        raise UsageError("only GSD can answer this call exactly", hint="run it through GSD")


def _read_line(line: list[str]) -> Words:
    """Only plain lines are taken: each option is a known one, stands once, and has its value."""
    line = line[line[:1] == ["query"] :]
    for word, following in zip(line, [*line[1:], "-"], strict=False):
        if word.startswith("-"):
            has_value = word in _VALUED_OPTIONS and not following.startswith("-")
            _leave_unless(line.count(word) == 1 and (word == "--raw" or has_value))
    words = read_words(line)
    _leave_unless(not words.sdk and len(words.arguments) in ARGUMENT_COUNTS.get(words.command, ()))
    return words


def _root(cli: Invocation) -> str:
    _leave_unless(cli.rest and not any(map(cli.env.get, _OUTPUT_VARIABLES)))
    script, *line = cli.rest
    words = _read_line(line)
    start = cli.path(words.value("--cwd") or ".")
    # From any other folder, Core runs git and searches upward by rules that change between releases.
    _leave_unless(os.path.isdir(f"{start}/{PLANNING}"))
    # Core prints a warning when it runs from outside a project that has its own install.
    is_within = os.path.realpath(cli.path(script)).startswith(f"{cli.cwd}/")
    _leave_unless(is_within or not os.path.exists(f"{cli.cwd}/.claude/gsd-core"))
    cli.args.update(words=words, start=start, planning=find_planning(cli, words, start))
    return project_root(cli, cli.args["planning"])


def _rule(cli: Invocation, key: str) -> rules.Rule | None:
    try:
        known = rules.decode(cli.env.get(CORE_RULES, ""))
    except msgspec.DecodeError:
        raise UsageError(f"{CORE_RULES} is not valid", hint="run `waypost setup gsd` again") from None
    return rules.Rule() if f"{key}.".startswith(f"{yolo.KEY}.") else known.get(key)


def _build(cli: Invocation) -> CoreGet | CoreSet | Output:
    words: Words = cli.args["words"]
    place = locate(cli, words, cli.args["planning"])
    if words.command == "current-timestamp":
        return current_timestamp(words)
    key = words.arguments[0]
    rule = _rule(cli, key)
    # In JavaScript an array has a `length`.
    _leave_unless(not (rule and rule.secret) and not {"", "length"} & set(key.split(".")))
    cli.args.update(rule=rule, folder=place.folder)
    if words.command == "config-get":
        return cli.request(CoreGet, key=key, folder=place.folder, inherit_from=place.inherit_from)
    _leave_unless(rule and rule.surely_accepts(words.arguments[1]))
    return cli.request(CoreSet, key=key, value=words.arguments[1], folder=place.folder)


def _printed(words: Words, document: Any, raw: str) -> str:
    return raw if "--raw" in words.options else javascript.stringify(document)


def _show_set(words: Words, previous: Any) -> str:
    key, text = words.arguments
    before = {} if previous is UNSET else {"previousValue": previous}
    if text == "null":
        document = {"updated": bool(before), "unset": True, "key": key, "value": None, **before}
        return _printed(words, document, f"{key} unset")
    value = coerce(text)
    document = {"updated": True, "key": key, "value": value, **before}
    return _printed(words, document, f"{key}={javascript.text(value)}")


def _show(found: CoreFound, cli: Invocation) -> str | Output:
    words: Words = cli.args["words"]
    value = UNSET if found.value is UNSET else jsonedit.loads(bytes(found.value).decode())
    if words.command == "config-set":
        return _show_set(words, value)
    if value is UNSET and "--default" in words.options:
        value = words.options["--default"]
    if value is UNSET:
        _leave_unless(cli.args["rule"])  # A capability that was installed later may give it a default.
        value = cli.args["rule"].default
    if value is not UNSET:
        return _printed(words, value, javascript.text(value))
    if found.has_file:
        return _failed(f"Key not found: {words.arguments[0]}")
    below = os.path.relpath(f"{cli.checkout}/{cli.args['folder']}/config.json", cli.args["planning"])
    return _failed(f"No config.json found at {cli.args['start']}/{PLANNING}/{below}")


def _failed(message: str) -> Output:
    return Output(stderr=f"Error: {message}\n", exit_code=FAILED)


def _fail(error: WaypostError, cli: Invocation) -> Output:
    """An error means that nothing was changed, so GSD can try. Without a reply, a write may yet be made."""
    if isinstance(error, NoAnswer) and "config-set" in cli.rest:
        return _failed(f"{error}; {error.hint}")
    return Output(exit_code=LEFT_TO_GSD)


COMMAND = Command(
    name="gsd core",
    summary=f"""\
Answer one call for the scripts that `setup gsd` changes in GSD Core. It is not meant to be typed.

It exits {FAILED} where GSD would fail, and {LEFT_TO_GSD} to leave the call to GSD.""",
    example="waypost gsd core .claude/gsd-core/bin/gsd_run query config-get mode --raw",
    params=(argument("words", "WORD", "the script's path, then its arguments", many=True),),
    own_args=True,
    root=_root,
    build=_build,
    show=_show,
    fail=_fail,
)
