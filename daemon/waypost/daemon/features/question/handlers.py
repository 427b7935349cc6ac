"""The handlers of the `question.*` methods."""

from waypost.daemon.engine.call import Call, NotYet, handler_for, handles
from waypost.daemon.engine.contents import content_now
from waypost.daemon.features.question.records import (
    current,
    new_question,
    open_about,
    phase_status,
    question_change,
    questions_of,
    withdrawal,
)
from waypost.daemon.features.question.rules import accepted, effects_of, is_relayed
from waypost.protocol.formats.text import printable, who
from waypost.protocol.journal import PHASES, QUESTIONS, Workflow
from waypost.protocol.messages.phase import unknown_phase
from waypost.protocol.messages.question import (
    APPROVAL,
    NO,
    YES,
    AlreadyAnswered,
    Answer,
    Ask,
    AwaitAnswer,
    ListQuestions,
    Question,
    Questions,
    ShowQuestion,
    Unanswered,
    UnknownQuestion,
    Withdrawn,
    answer_command,
)

_QUOTED_CHARS = 200


def _named(call: Call, question_id: str) -> tuple[Workflow, Question]:
    workflow_id, _, key = question_id.rpartition(".")
    stored = call.journal.entry(workflow_id, QUESTIONS, key, Question)
    if stored is None:
        raise UnknownQuestion(
            f"there is no question {question_id[:150]!r} in {call.root}", hint="see `waypost inbox`"
        )
    workflow = call.named(workflow_id)
    return workflow, current(call, workflow, key, stored)


def _check_not_withdrawn(workflow: Workflow, question: Question) -> None:
    if question.status == "withdrawn":
        why = "its cause has gone" if workflow.status == "in_progress" else f"{workflow.id} has finished"
        raise Withdrawn(
            f"the question {question.id} was withdrawn, since {why}",
            hint=f"see `waypost status -w {workflow.id}`",
        )


@handles(Ask)
def ask(call: Call, request: Ask) -> Question:
    workflow = call.find_unfinished(request)
    question = new_question(call, workflow, request.text, choices=request.choices, phase=request.phase)
    outdated = []
    if request.approval:
        if request.phase is not None and phase_status(call, question) is None:
            raise unknown_phase(request.phase, call.journal.keys(workflow.id, PHASES))
        question.cause, question.choices = APPROVAL, [YES, NO]
        question.content = content_now(request.contents)
        for earlier in open_about(call, workflow, APPROVAL, ""):
            if (earlier.phase, earlier.content) == (question.phase, question.content):
                return earlier
            if earlier.phase == question.phase:
                outdated.append(withdrawal(earlier))
    call.record(workflow, [*outdated, question_change(question)], printable(question.text, _QUOTED_CHARS))
    return question


def _carry_out(call: Call, question: Question, choice: str) -> None:
    """Send the requests that a choice stands for. Each has its own line in the history."""
    effect = effects_of(question, phase_status(call, question)).get(choice)
    for request in effect.requests if effect else ():
        request.workflow, call.method = question.workflow, request.method
        handler_for(request)(call, request)


@handles(Answer)
def answer(call: Call, request: Answer) -> Question:
    workflow, question = _named(call, request.id)
    _check_not_withdrawn(workflow, question)
    if question.answer is not None:
        raise AlreadyAnswered(
            f"{question.id} was answered already, by {who(question.answered_by or '')}: "
            f"{question.answer[:_QUOTED_CHARS]!r}",
            hint=f"an answer stands; see `waypost status -w {workflow.id}`",
            answer=question.answer,
        )
    question.status, question.answer = "answered", accepted(question, request.text)
    question.answered_by, question.answered_at = call.owner, call.now
    question.relayed = request.under_host or is_relayed(
        call.owner, question.asked_by, workflow.owner, at_terminal=request.at_terminal
    )
    note = ("relayed: " if question.relayed else "") + printable(question.answer, _QUOTED_CHARS)
    call.record(workflow, [question_change(question)], note)
    _carry_out(call, question, question.answer)
    return question


@handles(AwaitAnswer)
def wait(call: Call, request: AwaitAnswer) -> Question:
    workflow, question = _named(call, request.id)
    _check_not_withdrawn(workflow, question)
    if question.status == "open":
        timed_out = Unanswered(
            f"{question.id} has no answer yet",
            hint=f"have a person run `{answer_command(question)}`, and wait again",
        )
        raise NotYet(timed_out, workflow=workflow.id)
    return question


@handles(ShowQuestion)
def show(call: Call, request: ShowQuestion) -> Question:
    return _named(call, request.id)[1]


@handles(ListQuestions)
def list_questions(call: Call, request: ListQuestions) -> Questions:
    return Questions(questions_of(call, call.find(request)))
