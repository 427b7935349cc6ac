"""The `error` commands."""

from typing import get_args

from waypost.protocol.cli.assignments import parse_assignment
from waypost.protocol.cli.grammar import (
    Command,
    Invocation,
    argument,
    define,
    flag,
    option,
    seconds,
    sends,
    whole_number,
)
from waypost.protocol.errors import exclusive
from waypost.protocol.formats.diagnosis import Category, Diagnosis
from waypost.protocol.formats.text import printable, rows, timestamp
from waypost.protocol.messages.error import Classify, Errors, ListErrors, LogError, ResolveErrors


def tool_output(word: str) -> str:
    """Replace bytes that are not UTF-8, so that a failure with such output can still be logged."""
    return word.encode(errors="surrogateescape").decode(errors="replace")


_TEXT = argument(
    "text",
    "TEXT",
    "a message or a tool's output (default: standard input)",
    required=False,
    parse=tool_output,
)
_CATEGORIES = get_args(Category)


def _text(cli: Invocation) -> str:
    text: str = cli.args.get("text", "-")
    return cli.read_stdin(errors="replace") if text == "-" else text


def _log(cli: Invocation) -> LogError:
    fields = cli.args | {"message": _text(cli), "context": dict(cli.args.get("context", ()))}
    fields.pop("text", None)
    return cli.request(LogError, **fields)


def _list(cli: Invocation) -> ListErrors:
    fields = dict(cli.args)
    if fields.pop("unresolved", False):
        if "resolved" in fields:
            raise exclusive("--resolved", "--unresolved")
        fields["resolved"] = False
    return cli.request(ListErrors, **fields)


def _show_diagnosis(diagnosis: Diagnosis, cli: Invocation) -> str:
    return rows([(diagnosis.category, diagnosis.type, diagnosis.location, diagnosis.advice)])


def _show_errors(found: Errors, cli: Invocation) -> str:
    return rows(
        (
            *((error.workflow,) if cli.args.get("project") else ()),
            error.id,
            timestamp(error.at),
            "unresolved" if error.resolved_at is None else "recovered" if error.recovered else "resolved",
            error.category,
            error.type,
            error.phase,
            error.retry_count,
            error.location,
            printable(error.cause, 200),
        )
        for error in found.errors
    )


define(
    __name__,
    Command(
        name="error classify",
        summary="Judge an error: transient, permanent or fatal; its type; file:line; advice.",
        example="make 2>&1 | waypost error classify",
        params=(_TEXT,),
        build=lambda cli: cli.request(Classify, text=_text(cli)),
        show=_show_diagnosis,
    ),
    Command(
        name="error log",
        summary="Log an error and print its id. Until it is resolved, resuming is unsafe.",
        example="waypost error log 'connection timed out' --phase research --context TOPIC=oauth",
        params=(
            _TEXT,
            option("--category", "CATEGORY", "default: as classified", choices=_CATEGORIES),
            option("--type", "TYPE", "default: as classified"),
            option("--location", "FILE:LINE", "default: as found in the text"),
            option("--phase", "NAME", "the phase that it happened in"),
            option("--source", "TEXT", "the command or agent that failed"),
            option("--context", "KEY=VALUE", "more about it", many=True, parse=parse_assignment),
            option("--retry-count", "N", "how many retries came before", parse=whole_number),
            flag("--recovered", "a later attempt succeeded, so it is resolved already"),
        ),
        build=_log,
        show=lambda error, cli: f"{error.id}\n",
    ),
    Command(
        name="error list",
        summary="List errors: id, time, status, category, type, phase, retries, location, message.",
        example="waypost error list --unresolved --since 2h",
        params=(
            flag("--unresolved", "only those that are open"),
            flag("--resolved", "only those that are not"),
            option("--category", "CATEGORY", "only this category", choices=_CATEGORIES),
            option("--type", "TYPE", "only this type"),
            option("--phase", "NAME", "only this phase"),
            option("--source", "TEXT", "only this source"),
            option("--since", "AGE", "only from the last 10m, 2h, 7d...", field="within_s", parse=seconds),
            option("--limit", "N", "only the newest N", parse=whole_number),
            flag("--project", "of all workflows, each line led by its workflow"),
        ),
        build=_list,
        show=_show_errors,
    ),
    Command(
        name="error resolve",
        summary="Mark errors as dealt with.",
        example="waypost error resolve 1 --note 'pinned the version'",
        params=(
            argument("ids", "ID", "from `waypost error list`", required=False, many=True, parse=whole_number),
            flag("--all", "every unresolved one"),
            flag("--recovered", "a later attempt succeeded"),
            option("--note", "TEXT", "what was done"),
        ),
        build=sends(ResolveErrors),
    ),
)
