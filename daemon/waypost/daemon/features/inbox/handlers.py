"""The handler of `inbox.list`."""

from collections.abc import Iterator

from waypost.daemon.engine.call import Call, handler_for, handles
from waypost.daemon.features.facts import Facts
from waypost.daemon.features.position.collect import positions_everywhere
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.inbox import Inbox, InboxItem, ItemKind, ListInbox
from waypost.protocol.messages.position import ToolPosition
from waypost.protocol.messages.question import Question, answer_command
from waypost.protocol.messages.workflow import List

_KINDS: dict[str, ItemKind] = {"limit": "limit", "error": "blocker"}  # By a question's cause.


def _question_item(question: Question) -> InboxItem:
    kind = _KINDS.get(question.cause, "question")
    return InboxItem(kind, question.workflow, question.at, question.text, answer_command(question), question)


def _resume_item(facts: Facts, text: str) -> InboxItem:
    """Suggest resuming. If that is unsafe, the text says why, and the command overrides the refusal."""
    from waypost.daemon.features.resume.records import known_reasons  # Few workflows are left idle.

    workflow, unsafe = facts.workflow, known_reasons(facts)[0]
    if unsafe:
        text += f"; before you resume: {'; '.join(reason.problem for reason in unsafe)}"
    command = f"waypost resume {'--force ' if unsafe else ''}-w {workflow.id}"
    return InboxItem("interrupted", workflow.id, workflow.updated_at, text, command)


def _items_of(call: Call, workflow: Workflow) -> Iterator[InboxItem]:
    """Yield what needs a person in an unfinished workflow, whose `stale` and `interrupted` are filled in."""
    facts = Facts(call, workflow)
    questions = facts.open_questions
    yield from map(_question_item, questions)
    if workflow.interrupted:
        yield _resume_item(facts, "its run has died")
        return  # A resume frees its phases too.
    # A workflow is rightly idle while it waits for an answer, or for a child.
    if workflow.stale and not (questions or any(each.is_held for each in facts.children)):
        yield _resume_item(facts, "it has gone stale")
    asked_about = {each.phase for each in questions}
    for phase in facts.phases:
        release = f"waypost phase release {phase.name} -w {workflow.id}"
        if phase.name in asked_about:
            continue
        if phase.status == "interrupted":
            text = f"the phase {phase.name} was interrupted"
            yield InboxItem(
                "interrupted", workflow.id, phase.expires_at or workflow.updated_at, text, release
            )
        elif phase.status == "failed":
            text = f"the phase {phase.name} failed: {phase.error}"
            yield InboxItem("blocker", workflow.id, phase.ended_at or workflow.updated_at, text, release)


def inbox_of(call: Call, workflows: list[Workflow], positions: list[ToolPosition]) -> list[InboxItem]:
    items = [item for workflow in workflows for item in _items_of(call, workflow)]
    blocked = (each for each in positions if each.blocker)
    items += (
        InboxItem("blocker", None, each.at, f"{each.tool}: {each.summary}", each.command) for each in blocked
    )
    return sorted(items, key=lambda item: item.at)


@handles(ListInbox)
def list_inbox(call: Call, request: ListInbox) -> Inbox:
    only = None if request.workflow is None else call.named(request.workflow).id
    listing = List(kind=request.kind)
    workflows = [each for each in handler_for(listing)(call, listing).workflows if only in (None, each.id)]
    positions = [] if only or request.kind else positions_everywhere(call)
    return Inbox(call.now, inbox_of(call, workflows, positions))
