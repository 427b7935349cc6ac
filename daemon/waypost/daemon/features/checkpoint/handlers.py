"""The handlers of the `checkpoint.*` methods."""

import os

import msgspec
from msgspec import UNSET
from msgspec.structs import asdict

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.checkpoint.rules import automatic
from waypost.daemon.features.limit.handlers import verdict_changes, verdicts_of
from waypost.daemon.features.limit.rules import overall
from waypost.daemon.features.phase.handlers import phase_change
from waypost.daemon.features.phase.rules import HELD, revoked, with_current_status
from waypost.daemon.features.workflow.handlers import begin
from waypost.daemon.store.files import inside
from waypost.protocol.errors import Unavailable, UsageError
from waypost.protocol.formats.text import did_you_mean
from waypost.protocol.journal import (
    CHECKPOINTS,
    COUNTERS,
    ERRORS,
    HEAD,
    NOTES,
    PHASES,
    PLANS,
    QUESTIONS,
    SERIALS,
    VARS,
    Change,
    Snapshot,
    Workflow,
    head_changes,
)
from waypost.protocol.messages.checkpoint import (
    CURRENT,
    Checkpoint,
    Checkpoints,
    Contents,
    ForkCheckpoint,
    ListCheckpoints,
    PlanFile,
    PlanOutside,
    RestoreCheckpoint,
    Restored,
    SaveCheckpoint,
    Saved,
    ShowCheckpoint,
    UnknownCheckpoint,
)
from waypost.protocol.messages.error import LoggedError
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.workflow import Start, Started
from waypost.protocol.system.checkouts import checkout_holding
from waypost.protocol.wire import encode


def checkpoints_of(call: Call, workflow: Workflow) -> list[Checkpoint]:
    return list(call.journal.entries(workflow.id, CHECKPOINTS, Checkpoint).values())


def plan_of(call: Call, workflow: Workflow) -> PlanFile | None:
    plan: PlanFile | None = call.journal.entry(workflow.id, PLANS, CURRENT, PlanFile)
    return plan


def digest_now(call: Call, path: str, from_caller: str | None, saved: str = "") -> str:
    """Return the plan's present hash, which is empty when there is no such file. Raises PlanOutside."""
    from waypost.protocol.system.plans import plan_digest  # Most workflows have no plan.

    located = os.path.normpath(os.path.join(call.root, path))
    try:
        real = inside(checkout_holding(call.root, located, call.checkout), located)
    except Unavailable:
        if from_caller is not None:
            return from_caller
        raise PlanOutside(
            f"the plan {path} is outside the project, where the daemon reads nothing",
            hint="pass the SHA-256 of its content as plan_sha256",
            path=located,
            saved=saved,
        ) from None
    return plan_digest(real, saved)


def plan_path(call: Call, named: str) -> str:
    """Return a plan's path for storing: relative to the root if possible, so it moves with the project."""
    top = call.root if call.checkout_name else call.checkout
    return os.path.normpath(os.path.join(call.checkout, named)).removeprefix(top.rstrip("/") + "/")


def _plan(call: Call, named: str, from_caller: str | None) -> PlanFile:
    path = plan_path(call, named)
    if not (sha256 := digest_now(call, path, from_caller)):
        raise UsageError(f"the plan {path} is not a file", hint="check the path")
    return PlanFile(path, sha256)


def checkpoint_named(call: Call, workflow: Workflow, name: str | None) -> Checkpoint:
    """The newest checkpoint of that name or revision. With no name, the newest that was saved."""
    saved, listing = checkpoints_of(call, workflow), f"`waypost checkpoint list --all -w {workflow.id}`"
    for checkpoint in reversed(saved):
        if name in (None, checkpoint.name, f"@{checkpoint.revision}"):
            return checkpoint
    if name is None:
        raise UnknownCheckpoint(
            f"{workflow.id} has no checkpoint that was saved",
            hint=f"save one with `waypost checkpoint save`, or name one from {listing}",
        )
    others = list(automatic(call.journal.events(workflow.id)))
    for checkpoint in reversed(others):
        if name in (checkpoint.name, f"@{checkpoint.revision}"):
            return checkpoint
    meant = [each.name for each in others if each.name.partition(":")[2] == name]
    guess = (
        f"did you mean {meant[-1]}? Otherwise "
        if meant
        else did_you_mean(name, (each.name for each in saved + others))
    )
    raise UnknownCheckpoint(f"{workflow.id} has no checkpoint {name[:128]!r}", hint=f"{guess}see {listing}")


@handles(SaveCheckpoint)
def save(call: Call, request: SaveCheckpoint) -> Saved:
    workflow = call.find_unfinished(request)
    changes: list[Change] = []
    escalation = None
    if request.tests is not None:
        changes, counter = verdict_changes(call, workflow, request.tests, None)
        escalation = counter.escalation
    if request.plan is None:
        plan = plan_of(call, workflow)  # Reading it again would accept an edit that nobody has looked at.
    else:
        plan = _plan(call, request.plan, request.plan_sha256)
        changes.append(Change("set", PLANS, CURRENT, plan))
    revision = workflow.revision + 1
    tests = request.tests or overall(verdicts_of(call, workflow))
    checkpoint = Checkpoint(request.name or f"@{revision}", revision, call.now, workflow.state, tests, plan)
    call.record(
        workflow, [Change("set", CHECKPOINTS, f"@{revision}", checkpoint), *changes], request.name or ""
    )
    if escalation is not None:
        escalation.problem += f" (the checkpoint {checkpoint.name} is saved)"
    return Saved(**asdict(checkpoint), escalation=escalation)


@handles(ListCheckpoints)
def list_checkpoints(call: Call, request: ListCheckpoints) -> Checkpoints:
    workflow = call.find(request)
    others = automatic(call.journal.events(workflow.id)) if request.all else ()
    listed = sorted([*checkpoints_of(call, workflow), *others], key=lambda each: each.revision)
    return Checkpoints(workflow.id, listed)


def _phases(snapshot: Snapshot) -> dict[str, Phase]:
    return msgspec.convert(snapshot.get(PHASES, {}), dict[str, Phase])


@handles(ShowCheckpoint)
def show(call: Call, request: ShowCheckpoint) -> Contents:
    workflow = call.find(request)
    checkpoint = checkpoint_named(call, workflow, request.name)
    snapshot = call.journal.snapshot(workflow.id, checkpoint.revision)
    return Contents(
        **asdict(checkpoint),
        workflow=workflow.id,
        vars=snapshot.get(VARS, {}),
        phases=with_current_status(_phases(snapshot), checkpoint.at),
        errors=msgspec.convert(list(snapshot.get(ERRORS, {}).values()), list[LoggedError]),
        counters=snapshot.get(COUNTERS, {}),
    )


def _position(snapshot: Snapshot) -> list[Change]:
    return head_changes(state=snapshot[HEAD].get("state"), closing=snapshot[HEAD].get("closing", False))


def _differences(call: Call, workflow: Workflow, snapshot: Snapshot, revision: int) -> list[Change]:
    """The changes that bring the entries back to a snapshot."""
    touched = dict.fromkeys(
        (change.space, change.key)
        for event in call.journal.events(workflow.id, after=revision)
        for change in event.changes
        if change.space not in (HEAD, NOTES, QUESTIONS, CHECKPOINTS, SERIALS)
    )
    changes = []
    for space, key in touched:
        then = snapshot.get(space, {}).get(key, UNSET)
        if call.journal.raw(workflow.id, space, key) != (None if then is UNSET else encode(then)):
            changes.append(Change("unset", space, key) if then is UNSET else Change("set", space, key, then))
    return changes


@handles(RestoreCheckpoint)
def restore(call: Call, request: RestoreCheckpoint) -> Restored:
    workflow = call.find_unfinished(request)
    checkpoint = checkpoint_named(call, workflow, request.name)
    snapshot = call.journal.snapshot(workflow.id, checkpoint.revision)
    counts = call.journal.entries(workflow.id, COUNTERS, int)
    phases_now, phases_then = call.journal.entries(workflow.id, PHASES, Phase), _phases(snapshot)
    changes = _position(snapshot) if workflow.state != snapshot[HEAD].get("state") else []
    kept, lost_claims = {}, []
    for change in _differences(call, workflow, snapshot, checkpoint.revision):
        if change.space == COUNTERS and not request.reset_limits:
            # Otherwise a loop that rolls back each attempt would never reach its limit.
            if counts.get(change.key, 0) > (change.value or 0):
                kept[change.key] = counts[change.key]
                continue
        elif change.space == PHASES:
            present, then = phases_now.get(change.key), phases_then.get(change.key)
            if present is not None and present.status in HELD:
                if then is not None and then.token == present.token:
                    continue  # The same claim is still out, with its lease as it is now.
                lost_claims.append(change.key)
            if then is not None and then.status in HELD:
                change = phase_change(revoked(then))  # That claim has ended since; nobody is working on it.
        changes.append(change)
    call.record(workflow, changes, checkpoint.name + (", resetting limits" if request.reset_limits else ""))
    return Restored(workflow.id, workflow.revision, checkpoint, kept, lost_claims)


@handles(ForkCheckpoint)
def fork(call: Call, request: ForkCheckpoint) -> Started:
    source = call.find(request)
    checkpoint = checkpoint_named(call, source, request.name)
    description = source.description if request.description is None else request.description
    start = Start(kind=source.kind, id=request.id, description=description)
    start.check()
    snapshot = call.journal.snapshot(source.id, checkpoint.revision)
    snapshot[PHASES] = {
        name: revoked(phase) if phase.status in HELD else phase for name, phase in _phases(snapshot).items()
    }
    entries = [
        Change("set", space, key, value)
        for space in snapshot
        if space not in (HEAD, CHECKPOINTS)
        for key, value in snapshot[space].items()
    ]
    return begin(call, start, _position(snapshot) + entries, f"from {checkpoint.name} of {source.id}")
