"""The handlers of the `state.*` methods."""

from typing import Any

from msgspec import UNSET, UnsetType

from waypost.daemon.engine.call import Call, check_unfinished, handles
from waypost.protocol.errors import RevisionMismatch, UnknownKey, UsageError, WrongType
from waypost.protocol.formats.text import did_you_mean
from waypost.protocol.journal import VARS, Change, Workflow
from waypost.protocol.manifest import hooks
from waypost.protocol.messages.state import Read, Recover, Recovery, Variables, Write, Written


def _count(key: str, value: Any) -> int:
    """Read a whole number. It may be text, as after `N=0`, but not like `007`, whose zeros would be lost."""
    if type(value) is int:
        return value
    digits = value.removeprefix("-") if isinstance(value, str) else ""
    if digits.isascii() and digits.isdigit() and len(digits) < 100 and str(int(value)) == value:
        return int(value)
    raise WrongType(
        f"{key} is not a whole number", hint=f"make it one first: waypost write {key}:=0", key=key
    )


def _taken_by(call: Call, workflow: Workflow) -> str | UnsetType:
    lost = workflow.owner != call.owner and call.journal.tenures.lost(workflow.id, call.owner)
    return workflow.owner if lost and lost.goes_on else UNSET


@handles(Write)
def write(call: Call, request: Write) -> Written:
    workflow = check_unfinished(call.find(request))  # A displaced owner may still hand in its results.
    if request.if_revision is not None and request.if_revision != workflow.revision:
        raise RevisionMismatch(
            f"{workflow.id} is at revision {workflow.revision}, not {request.if_revision}",
            hint="read it again with `waypost read --json`, then repeat the write",
            revision=workflow.revision,
        )
    changes = [Change("set", VARS, key, value) for key, value in request.set.items()]
    counts = {}
    for key, amount in request.incr.items():
        counts[key] = _count(key, call.journal.entry(workflow.id, VARS, key, default=0)) + amount
        changes.append(Change("set", VARS, key, counts[key]))
    for key, items in request.append.items():
        changes.append(Change("append", VARS, key, items))
    for key in request.unset:
        changes.append(Change("unset", VARS, key))
    call.record(workflow, changes)
    return Written(workflow.id, workflow.revision, counts, _taken_by(call, workflow))


def check_revision(workflow: Workflow, revision: int) -> int:
    if not 1 <= revision <= workflow.revision:
        raise UsageError(
            f"{workflow.id} has revisions 1 to {workflow.revision}, not {revision}",
            hint=f"see `waypost history -w {workflow.id}`",
        )
    return revision


@handles(Read)
def read(call: Call, request: Read) -> Variables:
    workflow, journal = call.find(request), call.journal
    revision = workflow.revision if request.at is None else check_revision(workflow, request.at)
    if revision != workflow.revision:
        found = journal.snapshot(workflow.id, revision).get(VARS, {})
    elif request.keys is None:
        found = journal.entries(workflow.id, VARS)
    else:
        found = {key: journal.entry(workflow.id, VARS, key, default=UNSET) for key in request.keys}
    if request.keys is not None:
        found = {key: found[key] for key in request.keys if found.get(key, UNSET) is not UNSET}
        if request.required and (missing := [key for key in request.keys if key not in found]):
            known = set(journal.keys(workflow.id, VARS)) - set(missing)
            raise UnknownKey(
                f"{missing[0]} is not set in {workflow.id} at revision {revision}",
                hint=f"{did_you_mean(missing[0], known)}pass --default VALUE, or see `waypost read`",
                key=missing[0],
            )
    return Variables(workflow.id, revision, found, _taken_by(call, workflow))


@handles(Recover)
def recover(call: Call, request: Recover) -> Recovery:
    in_files = [finding for mend in hooks("recover") for finding in mend(call, request.dry_run)]
    return Recovery(request.dry_run, [*call.findings, *in_files])
