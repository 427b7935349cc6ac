"""The commands `gsd` and `setup gsd`."""

import math
from collections.abc import Callable
from typing import Any

from waypost.dropins.gsd.cli.output import current_timestamp, failure, printed, raw_form
from waypost.dropins.gsd.cli.places import find_planning, locate, project_root
from waypost.dropins.gsd.cli.words import Misuse, Words, read_words
from waypost.dropins.gsd.core import command as core
from waypost.protocol.cli.grammar import (
    SETUP,
    Command,
    Invocation,
    Output,
    argument,
    define,
    filled,
    flag,
    option,
)
from waypost.protocol.formats import jsonedit
from waypost.protocol.messages.gsd import (
    ConfigDelete,
    ConfigGet,
    ConfigSet,
    ConfigUpdated,
    ConfigValue,
    OnConfig,
    YoloClear,
    YoloFail,
    YoloOverride,
    YoloRead,
    YoloStatus,
    YoloWrite,
)
from waypost.protocol.wire import encode

MessageAndFields = tuple[type[OnConfig[Any]], dict[str, Any]]


def _config_get(words: Words) -> MessageAndFields:
    default = words.options.get("--default")
    lacks_default = "--default" in words.options and default is None
    if not any(words.arguments[:1]) or (lacks_default and words.sdk):
        raise Misuse("Usage: config-get <key.path> [--default <value>]")
    return ConfigGet, {"key": words.arguments[0], "default": "" if lacks_default else default}


def _config_set(words: Words) -> MessageAndFields:
    if len(words.arguments) < 2 or not words.arguments[0]:
        raise Misuse("Usage: config-set <key.path> <value>")
    force = len(words.arguments) > 2 and "--force" in words.arguments  # As the second of two, it is a value.
    if force:
        words.arguments.remove("--force")
    _refuse_extra_words(words, 2)
    key, value = words.arguments
    return ConfigSet, {"key": key, "value": value, "make_folder": not words.sdk, "force": force}


def _config_delete(words: Words) -> MessageAndFields:
    if not any(words.arguments[:1]):
        raise Misuse("Usage: config-delete <key.path>")
    _refuse_extra_words(words, 1)
    return ConfigDelete, {"key": words.arguments[0]}


def _refuse_extra_words(words: Words, count: int) -> None:
    """GSD drops extra words, which cuts an unquoted value short. They are not quoted: they may be secret."""
    if len(words.arguments) > count:
        raise Misuse(f"Too many arguments for {words.command}. Quote a value that has spaces in it.")


def _yolo_write(words: Words) -> MessageAndFields:
    phase, active = words.options.get("--start-phase"), words.options.get("--active")
    if not phase:
        raise Misuse("Usage: yolo-state write --start-phase <phase>")
    if active not in (None, "true", "false"):
        raise Misuse(f"Invalid --active '{active}'. Must be a boolean (true or false).")
    timestamp = words.value("--timestamp")
    return YoloWrite, {"start_phase": phase, "active": active != "false", "timestamp": timestamp}


def _yolo_fail(words: Words) -> MessageAndFields:
    if not words.options.get("--phase"):
        raise Misuse("Usage: yolo-state fail --phase <phase> --reason <reason>")
    return YoloFail, {"phase": words.options["--phase"], "reason": words.options.get("--reason") or ""}


def _yolo_status(words: Words) -> MessageAndFields:
    text = words.value("--stale-hours")
    try:
        hours = None if text is None else float(text)
    except ValueError:
        hours = math.nan
    if hours is not None and not 0 <= hours < math.inf:
        raise Misuse(f"Invalid --stale-hours '{text}'. Must be a number of hours.")
    return YoloStatus, {"stale_after_hours": hours}


def _yolo_state(words: Words) -> MessageAndFields:
    verb, *rest = words.arguments or [""]
    if verb == "override":
        return YoloOverride, {"arguments": rest}
    if verb not in _YOLO_VERBS:
        raise Misuse(f"Unknown yolo-state subcommand. Available: {', '.join(_YOLO_VERBS)}, override")
    message = _YOLO_VERBS[verb](words)
    _refuse_extra_words(words, 1)
    return message


_YOLO_VERBS: dict[str, Callable[[Words], MessageAndFields]] = {
    "read": lambda words: (YoloRead, {}),
    "write": _yolo_write,
    "fail": _yolo_fail,
    "clear": lambda words: (YoloClear, {}),
    "status": _yolo_status,
}
_ON_CONFIG = {
    "config-get": _config_get,
    "config-set": _config_set,
    "config-delete": _config_delete,
    "yolo-state": _yolo_state,
}
COMMANDS = (*_ON_CONFIG, "current-timestamp")


def _root(cli: Invocation) -> str:
    words = read_words(cli.rest)
    cli.json |= "--json" in words.options
    cli.args["planning"] = find_planning(cli, words, cli.path(words.value("--cwd") or cli.project or "."))
    return project_root(cli, cli.args["planning"])


def _build(cli: Invocation) -> OnConfig[Any] | Output:
    words = read_words(cli.rest)
    if "--help" in words.options:
        from waypost.protocol.cli.help import command_help

        return Output(command_help(_GSD))
    if "--version" in words.options:
        raise Misuse("Unknown flag: --version. For Waypost's version, run `waypost --version`.")
    words.value("--pick")  # Checked now, so that a mistake in it stops the write.
    if words.command == "current-timestamp":
        return current_timestamp(words)
    if not words.command:
        raise Misuse(f"Usage: waypost gsd <command> [args]. Commands: {', '.join(COMMANDS)}")
    if words.command not in _ON_CONFIG:
        raise Misuse(f"Unknown command: {words.command}. Available: {', '.join(COMMANDS)}")
    message, fields = _ON_CONFIG[words.command](words)
    place = locate(cli, words, cli.args["planning"])
    if message is ConfigGet:
        fields["inherit_from"] = place.inherit_from
    return cli.request(message, folder=place.folder, **fields)


def _show(result: Any, cli: Invocation) -> str:
    words = read_words(cli.rest)
    if isinstance(result, ConfigValue):
        value = jsonedit.loads(encode(result.value).decode())
        return printed(words, value, raw_form(value))
    document = jsonedit.loads(encode(result).decode())
    if isinstance(result, ConfigUpdated):
        if words.sdk:
            document.pop("masked", None)
        return printed(words, document, f"{result.key}={raw_form(document['value'])}")
    return printed(words, document, raw_form(document))


_GSD = Command(
    name="gsd",
    summary="""\
GSD's config commands, on .planning/config.json.

  config-get KEY [--default VALUE]
  config-set KEY VALUE [--force]
  config-delete KEY
  current-timestamp [full|date|filename]
  yolo-state read | clear
  yolo-state write --start-phase PHASE [--active true|false] [--timestamp TIME]
  yolo-state fail --phase PHASE [--reason TEXT]
  yolo-state status [--stale-hours HOURS]
  yolo-state override [ARGUMENTS...]    clear the run, unless ARGUMENTS has --auto

They print as gsd-tools does. With `query` before the command, they print as `gsd-sdk query` does.""",
    example="waypost gsd config-set workflow.research false\nwaypost gsd config-get workflow.research --raw",
    params=(
        argument("command", "COMMAND", "one of the above, with its own arguments", many=True),
        flag("--force", "set a new key although it is a near miss of a known one"),
        flag("--raw", "print text without quotes, and objects on one line"),
        option("--pick", "FIELD", "print one field of the result, such as a.b[0]"),
        option("--cwd", "DIR", "look for .planning from here (also --project-dir)"),
        option("--ws", "NAME", "the workstream (default: GSD_WORKSTREAM, else GSD's active one)"),
        flag("--json-errors", "print an error as one line of JSON (also GSD_JSON_ERRORS=1)"),
    ),
    own_args=True,
    root=_root,
    build=_build,
    show=_show,
    fail=failure,
)

define(
    __name__,
    _GSD,
    core.COMMAND,
    Command(
        name="setup gsd",
        summary="Route an installed GSD's config, timestamp and yolo-state commands to Waypost.",
        example="waypost setup gsd ~/.claude --dry-run",
        params=(
            argument(
                "folder",
                "DIR",
                "a project or a home folder with GSD in it, or a folder such as ~/.claude",
                parse=filled,
            ),
            *SETUP,
        ),
    ),
)
