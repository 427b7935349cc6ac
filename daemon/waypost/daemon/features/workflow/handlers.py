"""The handlers of the `workflow.*` methods."""

import os
from itertools import islice

from msgspec import to_builtins
from msgspec.structs import replace

from waypost.daemon.engine.call import Call, check_unfinished, handles
from waypost.daemon.engine.lookup import MAX_DEPTH
from waypost.daemon.store.database import Vanished
from waypost.daemon.store.tenures import ABANDON, Scope
from waypost.protocol.errors import NoWorkflow, TooLarge, WorkflowExists
from waypost.protocol.formats.text import id_characters, still_running, who
from waypost.protocol.identity import check_not_empty, is_under, pinned_id
from waypost.protocol.journal import HANDOFFS, VARS, Change, Workflow, head_changes, head_updates
from waypost.protocol.messages.machine import KEEP_GOING, MAX_PARALLEL, POLICY, REQUIRES, SETUP
from waypost.protocol.messages.note import NEWEST
from waypost.protocol.messages.workflow import (
    AbandonStale,
    Adopt,
    Finish,
    List,
    Listing,
    Standing,
    Start,
    Started,
    Status,
    StillRunning,
)

_ID_CHARS = 6
_OVERLAPS_NAMED = 5


def _abandon(call: Call, workflow: Workflow, reason: str) -> list[str]:
    """Abandon it, with the children that its owner or its subagents hold, and return their ids.

    One that has finished keeps its outcome, and only its overlaps are lifted.
    """
    running = workflow.status == "in_progress"
    call.record(workflow, head_changes(status="abandoned") if running else [], reason, ABANDON)
    ids = [workflow.id]
    children = call.journal.tenures.children(workflow.id, unfinished=True) if running else ()
    for child in call.described(each.workflow for each in children):
        if child.owner == workflow.owner or is_under(child.owner, workflow.owner):
            ids += _abandon(call, child, reason)
    return ids


def _unused_id(call: Call, kind: str, chosen: str | None) -> str:
    prefix = f"{kind[:64]}-"
    while call.journal.workflow(workflow_id := chosen or prefix + id_characters(os.urandom(_ID_CHARS))):
        if chosen:
            raise WorkflowExists(
                f"the workflow {chosen} exists already",
                hint=f"go on with it by `waypost adopt {chosen}`, or choose another id",
                workflow=chosen,
            )
    return workflow_id


def _own_scope(call: Call) -> Scope:
    """The caller's workflows that a new one may overlap, finish or replace."""
    return Scope(call.owner, pin=call.pin) if call.enclosing_run() else call.lookup.here


def started(call: Call, workflow: Workflow) -> Started:
    """The result for a workflow that has just become the caller's."""
    result = Started(workflow.id, workflow.kind, workflow.revision, parent=workflow.parent)
    result.follows_vanished = bool((lost := call.vanished()) and lost.owners)
    if workflow.holder is None or workflow.pin is not None:
        scope, lookup = _own_scope(call), call.lookup
        chain = {workflow.id, *(each.id for each in lookup.ancestors(workflow))}
        # Those of the same kind come first: they decide whether -k is enough.
        held = dict.fromkeys(
            each.workflow
            for kind in (workflow.kind, None)
            for each in call.journal.tenures.held_in(scope._replace(kind=kind), len(chain) + _OVERLAPS_NAMED)
        )
        others = call.described(each for each in held if each not in chain)
        result.overlaps = [
            other for other in others if all(each.id != workflow.id for each in lookup.ancestors(other))
        ][:_OVERLAPS_NAMED]
    return result


def _sure_parent(call: Call, chain: list[Workflow]) -> int:
    """Of a workflow and its ancestors, return the index of the one that the caller is certainly inside.

    An unfinished child may be a parallel caller's. Nested in it, a new workflow would get that caller's
    commands; beside it, the two overlap and are refused.
    """
    ids = [each.id for each in chain]
    if call.pin and pinned_id(call.pin) in ids:
        place = ids.index(pinned_id(call.pin))
        if chain[place].status == "in_progress":
            return place
    own = (
        place for place, each in enumerate(chain) if (each.owner, each.status) == (call.owner, "in_progress")
    )
    return max(own, default=0)


def _ancestors_of_new(call: Call, request: Start) -> list[Workflow]:
    """Return the ancestors that a new workflow will have, its parent first."""
    if not request.nested:
        return []
    present = call.own(None) if request.parent is None else call.named(request.parent)
    chain = [check_unfinished(present), *call.lookup.ancestors(present)]
    if request.parent is None:
        chain = chain[_sure_parent(call, chain) :]
    if len(chain) >= MAX_DEPTH:
        raise TooLarge(
            f"workflows nest at most {MAX_DEPTH} deep", hint=f"finish some: waypost finish -w {chain[0].id}"
        )
    return chain


def _complete_closing(call: Call, workflow: Workflow) -> bool:
    """Complete a workflow in its last state, unless a phase or a failure has come up since it got there.

    Its files were compared then. Edits since are taken to belong to the next workflow.
    """
    from waypost.daemon.features.check.gate import admit_workflow  # Few starts need it.
    from waypost.protocol.messages.check import NotDone

    try:
        # A drop-in's commands end their workflows by their own rules, and have no way to force.
        forced, note = admit_workflow(call, workflow, None, force=workflow.state_file, command="finish")
    except NotDone:
        return False
    call.record(workflow, head_changes(status="completed") + forced, note, Finish.method)
    return True


def _end_predecessors(call: Call, request: Start, spared: set[str]) -> tuple[list[str], list[str]]:
    """End the workflows that a new one follows. Returns the ids of the completed and of the abandoned."""
    tenures, scope = call.journal.tenures, _own_scope(call)._replace(kind=request.kind)
    closing = call.described(each for each in tenures.closing(scope) if each not in spared)
    completed = [earlier.id for earlier in closing if _complete_closing(call, earlier)]
    abandoned: list[str] = []
    for tenure in tenures.held_in(scope) if request.replace else ():
        if tenure.workflow not in spared and tenure.workflow not in abandoned:
            abandoned += _abandon(call, call.named(tenure.workflow), "replaced")
    return completed, abandoned


def origin_changes(call: Call, workflow: Workflow, **given: str | None) -> list[Change]:
    """The changes to the head that say where, and inside what, the caller starts a workflow."""
    here = call.checkout_name
    place = {"checkout": here, "branch": call.branch, "taken_in": call.taken_in(here)}
    inside = {"parent": None, "pin": call.pin, "holder": call.enclosing_run()}
    return head_updates(workflow, place | inside | given)


def begin(call: Call, request: Start, changes: list[Change], note: str = "") -> Started:
    """Make a workflow for the caller, whose first revision also holds `changes`."""
    workflow = Workflow(_unused_id(call, request.kind, request.id))
    head = head_changes(kind=request.kind, owner=call.owner, description=request.description)
    completed: list[str] = []
    abandoned: list[str] = []
    if request.holder is None:
        ancestors = _ancestors_of_new(call, request)
        completed, abandoned = _end_predecessors(call, request, {each.id for each in ancestors})
        head += origin_changes(call, workflow, parent=ancestors[0].id if ancestors else None)
    else:
        from waypost.protocol.holder import check_alive  # Only a run needs this import.

        check_alive(call.root, request.holder)
        head += origin_changes(call, workflow, holder=request.holder, pin=None)
    variables = [Change("set", VARS, key, value) for key, value in request.vars.items()]
    call.record(workflow, head + variables + changes, note)
    return replace(started(call, workflow), finished=completed + abandoned, abandoned=abandoned)


@handles(Start)
def start(call: Call, request: Start) -> Started:
    required = list(dict.fromkeys(request.requires))
    given = {POLICY: request.policy, REQUIRES: required, MAX_PARALLEL: request.max_parallel}
    setup = {key: value for key, value in {**given, KEEP_GOING: request.keep_going}.items() if value}
    changes = [Change("set", SETUP, key, value) for key, value in setup.items()]
    if request.scope is not None or request.machine is not None:
        # In direct mode every call pays for what it imports.
        from waypost.daemon.features.machine.handlers import attach_changes
        from waypost.daemon.features.machine.rules import chosen

        changes += attach_changes(chosen(request.scope, request.machine), setup, {})
    return begin(call, request, changes)


@handles(Finish)
def finish(call: Call, request: Finish) -> Workflow:
    workflow = call.find_own(request, "finish")
    if request.holder not in (None, workflow.holder):
        raise NoWorkflow(
            f"{workflow.id} was taken over from this run by {who(workflow.owner)}",
            hint=f"see `waypost status -w {workflow.id}`",
            candidates=[],
            taken_by=workflow.owner,
        )
    call.check_not_displaced(workflow)
    if request.handoff is None and not call.journal.raw(workflow.id, HANDOFFS, NEWEST):
        _end(call, workflow, request)
        return workflow
    from waypost.daemon.features.note import records  # Most workflows end without a handoff.

    if request.handoff is not None:
        records.record_handoff(call, workflow, request.handoff, request.next)
    handoff = records.parting_handoff(call, workflow) if workflow.status == "in_progress" else None
    _end(call, workflow, request)
    if handoff:
        records.leave(call, handoff)
    return workflow


def _end(call: Call, workflow: Workflow, request: Finish) -> None:
    if workflow.status == request.status:
        return
    if request.status == "abandoned":
        _abandon(call, workflow, request.reason)
        return
    # A command that finishes its run's workflow and then fails has not succeeded.
    if not (request.holder and workflow.status == "completed"):
        check_unfinished(workflow)
    changes, note = head_changes(status=request.status), request.reason
    if request.status == "completed":
        from waypost.daemon.features.check.gate import admit_workflow  # `start` and `list` do without it.

        forced, note = admit_workflow(
            call, workflow, request.contents, force=request.force, command="finish", reason=note
        )
        changes += forced
    call.record(workflow, changes, note)


@handles(AbandonStale)
def abandon_stale(call: Call, request: AbandonStale) -> Listing:
    check_not_empty(None, request.kind)
    unfinished = call.described(reversed(call.journal.tenures.unfinished()))
    # A parent is idle for as long as its child works.
    in_use = {parent.id for each in unfinished if not each.stale for parent in call.lookup.ancestors(each)}
    forgotten = [
        each
        for each in unfinished
        if each.stale and each.id not in in_use and request.kind in (None, each.kind)
    ]
    for workflow in () if request.dry_run else forgotten:
        call.record(workflow, head_changes(status="abandoned"), request.reason or "stale", ABANDON)
    return Listing(forgotten, call.now)


@handles(Adopt)
def adopt(call: Call, request: Adopt) -> Started:
    # In direct mode every call pays for what it imports.
    from waypost.daemon.features.workflow.takeover import former_owner, is_running_elsewhere, takeover_changes

    workflow = check_unfinished(call.named(request.id))
    if is_running_elsewhere(call, workflow) and not request.force:
        raise StillRunning(
            f"{workflow.id} is not free: {still_running(workflow)}",
            hint=f"wait for it to end, or take it regardless with `waypost adopt --force {workflow.id}`",
            workflow=workflow.id,
        )
    former = former_owner(call, workflow)
    if changes := takeover_changes(call, workflow):
        call.record(workflow, changes)
    return replace(started(call, workflow), former=former)


@handles(List)
def list_workflows(call: Call, request: List) -> Listing:
    check_not_empty(None, request.kind)
    tenures = call.journal.tenures
    if request.all:
        newest_first = call.journal.workflows()
    else:
        ids = tenures.held(call.owner, request.kind) if request.mine else tenures.unfinished()
        newest_first = (call.named(workflow_id) for workflow_id in ids)
    matching = (
        each
        for each in newest_first
        if request.kind in (None, each.kind) and (not request.mine or each.owner == call.owner)
    )
    listed = list(islice(matching, request.limit))
    if not listed and (lost := call.vanished()) and lost.concerns(call.owner):
        raise Vanished(call.root)
    return Listing(call.filled_in(listed[::-1]), call.now)


@handles(Status)
def status(call: Call, request: Status) -> Standing:
    from waypost.daemon.features.facts import Facts
    from waypost.daemon.features.position.collect import positions_here
    from waypost.daemon.features.workflow.standing import standing_of

    positions = positions_here(call)
    try:
        (workflow,) = call.filled_in([call.find(request)])
        return replace(standing_of(Facts(call, workflow)), positions=positions)
    except NoWorkflow as error:
        if positions:  # Work may be under way here all the same, in another tool.
            error.args = ("\n".join([str(error), *(f"{each.tool}: {each.summary!r}" for each in positions)]),)
            error.details["positions"] = to_builtins(positions)
        raise
