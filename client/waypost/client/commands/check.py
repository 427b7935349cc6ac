"""The `check` command."""

import os

from waypost.client import child
from waypost.client.by_name import BeginCheck, CheckedFiles, RecordCheck
from waypost.client.transport.content import Covered
from waypost.client.wrapper import Wrapper
from waypost.protocol.errors import UsageError, WaypostError
from waypost.protocol.system.contents.fingerprint import touched
from waypost.protocol.system.contents.inputs import Found


def run(wrapper: Wrapper) -> int:
    args, checkout = wrapper.args, wrapper.checkout
    name, phase, inputs = args["name"], args.get("phase"), tuple(args.get("input", ()))
    cwd = os.path.relpath(_enter(checkout, args["folder"]) if "folder" in args else wrapper.cwd, checkout)
    files = CheckedFiles(inputs=inputs, cwd=cwd)
    workflow = wrapper.send(BeginCheck(**args["target"], name=name, phase=phase, files=files))["id"]
    covered = Covered(wrapper.root, checkout, inputs, cwd)
    before, content = covered.stats_and_digest()
    ending = child.run(wrapper.command, {}, keep_output=True).never_success_if_stopped()
    if ending.stopped_by:
        wrapper.say(f"check {name} was stopped, so it is not recorded")
        return ending.pass_on()
    if change := None if ending.status else _change(covered, before):
        wrapper.say(f"check {name} does not count as passed: {change}")
    report = RecordCheck(
        workflow=workflow,
        kind=args["target"]["kind"],
        name=name,
        phase=phase,
        command=wrapper.command,
        files=files,
        content=content,
        exit_code=ending.status,
        error=_cause(ending.output) if ending.status else "",
        changed=change is not None,
    )
    try:
        wrapper.report = wrapper.send(report)
    except WaypostError as error:
        if not ending.status:
            raise
        wrapper.say(f"check {name} was not recorded: {error}")  # The command's own failure matters more.
        return ending.status
    if escalation := wrapper.report.get("escalation"):
        wrapper.say(_advice(escalation))
    return ending.status


def _enter(checkout: str, folder: str) -> str:
    try:
        os.chdir(os.path.join(checkout, folder))
    except OSError as error:
        from waypost.protocol.formats.text import printable

        raise UsageError(
            f"cannot run the check in {folder[:200]!r}: {error.strerror}",
            hint=f"give --in a folder of {printable(checkout)}",
        ) from None
    os.environ["PWD"] = os.getcwd()
    return os.environ["PWD"]


def _cause(output: str) -> str:
    """The rest of the output stays out of the record, since it may hold secrets."""
    from waypost.protocol.formats.classify import cause_line  # Only a failure pays for these.
    from waypost.protocol.formats.credentials import mask, secret_values

    return cause_line(mask(output, secret_values(os.environ)))


def _advice(escalation: object) -> str:
    import msgspec

    from waypost.protocol.messages.limit import Escalation, limit_reached

    limit = limit_reached(msgspec.convert(escalation, Escalation))
    return f"{limit}; {limit.hint}"


def _change(covered: Covered, before: Found) -> str | None:
    """Why the command may have seen other files than those of the digest."""
    try:
        written = touched(before, covered.stats())
    except WaypostError as error:
        return str(error)
    if not written:
        return None

    from waypost.protocol.formats.text import printable, some

    names = some([printable(os.path.relpath(path, covered.checkout), 200) for path in written])
    return (
        f"{names} changed while it ran; run it again, "
        "and if it writes them each time, have git ignore them or name its files with --input"
    )
