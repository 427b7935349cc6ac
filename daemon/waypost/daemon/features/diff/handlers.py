"""The handler of `diff.compare`."""

from msgspec import UNSET, to_builtins
from msgspec.json import Encoder

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.checkpoint.handlers import checkpoint_named, checkpoints_of
from waypost.daemon.features.state.handlers import check_revision
from waypost.protocol.cli.grammar import whole_number
from waypost.protocol.errors import UsageError
from waypost.protocol.journal import CHECKPOINTS, HEAD, SERIALS, VARS, Snapshot, Workflow, replay
from waypost.protocol.messages.diff import Compare, Difference, Differences

_HEAD_FIELDS = ("status", "state", "owner", "description")
_canonical = Encoder(order="sorted").encode  # To Python, 1, 1.0 and true are equal.


def _revision(call: Call, workflow: Workflow, point: int | str) -> int:
    if isinstance(point, int):
        return check_revision(workflow, point)
    try:
        revision = whole_number(point.removeprefix("@"))
    except ValueError:
        return checkpoint_named(call, workflow, point).revision
    saved = {each.name: each.revision for each in checkpoints_of(call, workflow)}.get(point)
    if saved is not None and saved != revision and 1 <= revision <= workflow.revision:
        raise UsageError(
            f"{point} is both a revision and the name of a checkpoint",
            hint=f"write @{revision} for the revision, or @{saved} for the checkpoint",
        )
    return check_revision(workflow, saved or revision)


def _snapshots(call: Call, workflow: Workflow, first: int, second: int) -> tuple[Snapshot, Snapshot]:
    """Return the workflow at two revisions. The later one is replayed from the earlier."""
    if first > second:
        return _snapshots(call, workflow, second, first)[::-1]
    earlier = call.journal.snapshot(workflow.id, first)
    later: Snapshot = to_builtins(earlier)  # A deep copy, since a replay appends to lists in place.
    for event in call.journal.events(workflow.id, after=first):
        if event.revision > second:
            break
        replay(later, event.changes)
    return earlier, later


def _compared(snapshot: Snapshot) -> Snapshot:
    head = {"status": "in_progress"} | snapshot.get(HEAD, {})
    return snapshot | {HEAD: {name: head[name] for name in _HEAD_FIELDS if head.get(name) is not None}}


@handles(Compare)
def compare(call: Call, request: Compare) -> Differences:
    workflow = call.find(request)
    first = _revision(call, workflow, request.a)
    second = workflow.revision if request.b is None else _revision(call, workflow, request.b)
    then, now = map(_compared, _snapshots(call, workflow, first, second))
    differences = []
    for space in (HEAD, VARS, *sorted({*then, *now} - {HEAD, VARS, CHECKPOINTS, SERIALS})):
        before, after = then.get(space, {}), now.get(space, {})
        differences += [
            Difference(space, key, before.get(key, UNSET), after.get(key, UNSET))
            for key in sorted({*before, *after})
            if key not in before or key not in after or _canonical(before[key]) != _canonical(after[key])
        ]
    return Differences(workflow.id, first, second, differences)
