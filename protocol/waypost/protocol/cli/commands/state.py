"""The `write`, `read`, `env` and `recover` commands."""

from collections import Counter
from typing import Any

from waypost.protocol.cli.assignments import parse_assignment
from waypost.protocol.cli.grammar import (
    Command,
    Handover,
    Invocation,
    Output,
    argument,
    define,
    flag,
    notes,
    option,
    sends,
    whole_number,
)
from waypost.protocol.cli.pipeline import error_output
from waypost.protocol.errors import Corrupt, UsageError, WaypostError
from waypost.protocol.formats.text import bare, printable, printable_lines, who
from waypost.protocol.identity import named_by_hand, pinning
from waypost.protocol.messages.state import Read, Recover, Recovery, Variables, Write, Written


def _write(cli: Invocation) -> Write:
    values = dict(cli.args.get("set", ()))
    if len(cli.args.get("stdin", ())) > 1:
        raise UsageError("standard input can fill only one key", hint="make it two writes")
    for key in cli.args.get("stdin", ()):
        if key in values:
            raise UsageError(f"{key} is changed in two ways at once", hint="leave out one of them")
        values[key] = cli.read_stdin()
    append: dict[str, list[Any]] = {}
    for key, item in cli.args.get("append", ()):
        append.setdefault(key, []).append(item)
    return cli.request(
        Write,
        set=values,
        unset=cli.args.get("unset", []),
        append=append,
        incr=dict(Counter(cli.args.get("incr", ()))),
        if_revision=cli.args.get("if_revision"),
    )


def _takeover_note(result: Written | Variables) -> str:
    if not isinstance(result.taken_by, str):
        return ""
    return notes(
        f"{result.workflow} was taken over from you, and {who(result.taken_by)} has it now; "
        f"to take it back: waypost adopt {result.workflow}"
    )


def _show_written(written: Written, cli: Invocation) -> Output:
    return Output("".join(f"{count}\n" for count in written.counts.values()), _takeover_note(written))


def _read(cli: Invocation) -> Read:
    if "key" not in cli.args:
        if "default" in cli.args:
            raise UsageError("--default needs a key", hint="for example: waypost read PLAN --default none")
        return cli.request(Read, at=cli.args.get("at"))
    return cli.request(
        Read, keys=[cli.args["key"]], at=cli.args.get("at"), required="default" not in cli.args
    )


def _show_read(found: Variables, cli: Invocation) -> Output:
    if "key" in cli.args:
        value = found.vars.get(cli.args["key"], cli.args.get("default"))
        return Output(bare(value) + "\n", _takeover_note(found), data=value)
    return Output(
        "".join(
            f"{key}{'=' if isinstance(value, str) else ':='}{printable(bare(value))}\n"
            for key, value in found.vars.items()
        ),
        _takeover_note(found),
    )


def _show_env(found: Variables, cli: Invocation) -> Output:
    from waypost.protocol.formats.shell import exports, quote

    lines, left_out = exports(found.vars)
    if left_out:
        from waypost.protocol.formats.hints import for_workflow

        left_out = [for_workflow(each, cli.named, cli.kind) for each in left_out]
    # An id that the user set stays a named one, not a pin.
    is_named = named_by_hand(cli.env) == found.workflow
    own = {"WAYPOST_WORKFLOW": found.workflow} if is_named else pinning(found.workflow)
    lines += "".join(f"export {name}={quote(value)}\n" for name, value in own.items())
    return Output(lines, notes(*left_out) + _takeover_note(found))


def _fail_env(error: WaypostError, cli: Invocation) -> Output:
    output = error_output(error)
    if not cli.tty:
        # `eval` of nothing succeeds, and the block would go on without its variables.
        output.stdout = f"(exit {error.exit_code})\n"
    return output


def _recover(cli: Invocation) -> Recover:
    if cli.served:
        raise Handover  # A large store takes longer than a caller waits for the daemon.
    return cli.request(Recover, **cli.args)


def _show_recovery(recovery: Recovery, cli: Invocation) -> Output:
    lines = []
    for finding in recovery.findings:
        lines += [f"{finding.path}: {finding.problem}", f"  {finding.action}"]
        if finding.kept:
            lines.append(f"  the damaged data is kept in {finding.kept}")
    if cli.args.get("forget"):
        lines.append("any earlier store at this path is forgotten")
    elif not lines:
        lines.append("nothing is damaged")
    elif recovery.dry_run:
        lines.append("nothing was changed; run `waypost recover` to do this")
    is_usable = recovery.dry_run or all(finding.mendable for finding in recovery.findings)
    return Output(printable_lines(lines), exit_code=0 if is_usable else Corrupt.exit_code)


define(
    __name__,
    Command(
        name="write",
        summary="Change variables, all or none.",
        example='waypost write PLAN=specs/auth.md \'TOPICS:=["oauth","jwt"]\' --incr ROUND',
        params=(
            argument(
                "set",
                "KEY=VALUE",
                "KEY=text is always text; KEY:=json is typed",
                required=False,
                many=True,
                parse=parse_assignment,
            ),
            option("--stdin", "KEY", "set KEY to standard input, byte for byte", many=True),
            option("--unset", "KEY", "remove KEY", many=True),
            option("--append", "KEY=VALUE", "add an item to a list", many=True, parse=parse_assignment),
            option("--incr", "KEY", "add 1 to a whole number, and print it", many=True),
            option("--if-revision", "N", "only if the revision is still N; else exit 4", parse=whole_number),
        ),
        build=_write,
        show=_show_written,
    ),
    Command(
        name="read",
        summary="Print one variable, or all.",
        example="plan=$(waypost read PLAN)",
        params=(
            argument("key", "KEY", "text comes out bare, other values as JSON", required=False),
            option("--default", "VALUE", "print this when KEY is not set"),
            option("--at", "REVISION", "read an earlier revision", parse=whole_number),
        ),
        build=_read,
        show=_show_read,
    ),
    Command(
        name="env",
        summary="Print the variables as exports for bash and zsh.",
        example='eval "$(waypost env)"',
        build=sends(Read),
        show=_show_env,
        fail=_fail_env,
    ),
    Command(
        name="recover",
        summary="Check for damage, set it aside and restore what can be.",
        example="waypost recover --dry-run",
        params=(
            flag("--dry-run", "say what would be done, and change nothing"),
            flag("--forget", "this is a new project: go on without the store that was at this path"),
        ),
        build=_recover,
        show=_show_recovery,
    ),
)
