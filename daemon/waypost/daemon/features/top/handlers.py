"""The handler of `top.overview`."""

from collections import Counter

from waypost.daemon.engine.call import Call, handler_for, handles
from waypost.daemon.features.error.handlers import unresolved
from waypost.daemon.features.inbox.handlers import inbox_of
from waypost.daemon.features.phase.handlers import phases_of
from waypost.daemon.features.phase.rules import under_way
from waypost.daemon.features.position.collect import positions_everywhere
from waypost.protocol.journal import Workflow
from waypost.protocol.messages import lock, step
from waypost.protocol.messages.top import Overview, ShowOverview, Work
from waypost.protocol.messages.workflow import List

_MESSAGE_CHARS = 400


def _work(call: Call, workflow: Workflow) -> Work:
    phases, errors = phases_of(call, workflow), unresolved(call, workflow)
    for error in errors:
        error.message, error.context = " ".join(error.message.split())[:_MESSAGE_CHARS], {}
    return Work(workflow, Counter(phase.status for phase in phases), under_way(phases), errors)


@handles(ShowOverview)
def overview(call: Call, request: ShowOverview) -> Overview:
    listing, held, runs = (
        handler_for(each)(call, each)
        for each in (List(kind=request.kind), lock.List(), step.List(everywhere=True))
    )
    recent = sorted(listing.workflows, key=lambda workflow: workflow.updated_at, reverse=True)
    positions = [] if request.kind else positions_everywhere(call)
    return Overview(
        seq=call.journal.last_seq(),
        now=call.now,
        unfinished=len(recent),
        work=[_work(call, workflow) for workflow in recent[: request.limit]],
        locks=held.locks,
        steps={name: run for name, run in runs.steps.items() if run.status == "running"},
        inbox=inbox_of(call, recent, positions),
        positions=positions,
    )
