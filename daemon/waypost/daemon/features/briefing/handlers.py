"""The handler of `briefing.get`. As in `Facts`, a feature is imported only for a workflow that uses it."""

from contextlib import suppress
from itertools import islice

from msgspec.structs import asdict

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.facts import Facts
from waypost.daemon.features.position.collect import positions_here
from waypost.daemon.features.resume.records import known_reasons, own_before_clear
from waypost.daemon.features.workflow.standing import standing_of
from waypost.protocol.errors import AmbiguousWorkflow, NoWorkflow
from waypost.protocol.identity import parent_of
from waypost.protocol.journal import NOTES, Workflow
from waypost.protocol.messages.briefing import Brief, Briefing, HandoffNow, Summary
from waypost.protocol.messages.note import Handoff, Note
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.question import Question
from waypost.protocol.system.checkouts import belongs, branch_of, checkout_path

_MAX_NOTES, _MAX_PHASES, _MAX_QUESTIONS, _MAX_LEFT = 3, 6, 3, 3


def _as_now(call: Call, handoff: Handoff) -> HandoffNow:
    from waypost.protocol.system.commits import commit_of  # Only a handoff needs it.

    compared = HandoffNow(**asdict(handoff), age_s=call.now - handoff.at)
    checkout = checkout_path(call.root, handoff.checkout)
    if handoff.checkout and not belongs(call.root, checkout):
        compared.is_gone = True
    else:
        compared.branch_now, compared.commit_now = branch_of(checkout), commit_of(checkout)
    return compared


def _notes(facts: Facts) -> list[Note]:
    if NOTES not in facts.spaces:
        return []
    from waypost.daemon.features.note.records import newest_notes

    return list(islice(newest_notes(facts.call, facts.workflow), _MAX_NOTES))[::-1]


def _under_way(phases: list[Phase]) -> list[Phase]:
    if not phases:
        return []
    from waypost.daemon.features.phase.rules import under_way

    return under_way(phases)[:_MAX_PHASES]


def _left(call: Call) -> list[HandoffNow]:
    from waypost.daemon.features.note.records import left_handoffs

    left = sorted(left_handoffs(call), key=lambda each: each.checkout != call.checkout_name)
    return [_as_now(call, each) for each in left[:_MAX_LEFT]]


def _questions(facts: Facts) -> list[Question]:
    answered = sorted(
        (each for each in facts.questions if each.answer), key=lambda each: each.answered_at or 0
    )
    return answered[-1:] + facts.open_questions[:_MAX_QUESTIONS]


def _summary(call: Call, workflow: Workflow, check_resume: bool) -> Summary:
    facts = Facts(call, workflow)
    unsafe, plan_unchecked = known_reasons(facts) if check_resume else (None, False)
    return Summary(
        **asdict(standing_of(facts)),
        last_error=max(facts.errors, key=lambda error: (error.resolved_at is None, error.id), default=None),
        unsafe=unsafe,
        plan_unchecked=plan_unchecked,
        handoff=_as_now(call, facts.handoff) if facts.handoff else None,
        notes=_notes(facts),
        under_way=_under_way(facts.phases),
        questions=_questions(facts),
    )


def _of_parents(call: Call, request: Brief) -> list[str]:
    ids: list[str] = []
    owner = parent_of(call.owner)
    while owner and not (ids := call.journal.tenures.held(owner, request.kind, request.yours)):
        owner = parent_of(owner)
    return ids


@handles(Brief)
def brief(call: Call, request: Brief) -> Briefing:
    positions = positions_here(call) if request.others else []
    found = None
    with suppress(NoWorkflow, AmbiguousWorkflow):
        found = call.find(request)
    if found and (request.workflow is not None or request.pin):
        call.filled_in([found])
        return Briefing(
            found.id, [_summary(call, found, request.check_resume)], 1, [], 0, positions=positions
        )
    cleared = own_before_clear(call, request) if request.others and not found else None

    def summed_up(max_count: int, *, others: bool) -> tuple[list[Summary], int]:
        if others and not max_count:
            return [], 0
        tenures = call.journal.tenures
        ids = tenures.last_changed(call.owner, request.kind, max_count, others=others)
        if others and cleared:
            ids = list(dict.fromkeys([cleared.id, *ids]))[:max_count]
        summaries = [_summary(call, workflow, request.check_resume) for workflow in call.described(ids)]
        is_all = len(ids) < max_count
        return summaries, len(ids) if is_all else tenures.count(call.owner, request.kind, others=others)

    yours, others = summed_up(request.yours, others=False), summed_up(request.others, others=True)
    vanished_count = len(lost.workflows) if (lost := call.vanished()) else 0
    return Briefing(
        found.id if found else None,
        *yours,
        *others,
        vanished_count,
        before_clear=cleared.id if cleared else None,
        parents=[] if yours[1] else _of_parents(call, request),
        positions=positions,
        left=_left(call) if request.others and not yours[1] else [],
    )
