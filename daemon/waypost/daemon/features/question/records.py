"""Reading a workflow's questions, and the changes by which other features raise and withdraw them."""

import os
from typing import Any

from waypost.daemon.engine.call import Call
from waypost.protocol.formats.text import id_characters
from waypost.protocol.journal import COUNTERS, ERRORS, PHASES, QUESTIONS, Change, Workflow
from waypost.protocol.messages.error import LoggedError
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.question import Question

_KEY_CHARS = 5
_ERROR_CHARS = 400


def question_change(question: Question) -> Change:
    return Change("set", QUESTIONS, question.key, question)


def phase_status(call: Call, question: Question) -> str | None:
    phase: Phase | None = call.journal.entry(question.workflow, PHASES, question.phase or "", Phase)
    return phase.status if phase else None


def _unresolved(call: Call, question: Question) -> list[int]:
    errors = (
        call.journal.entry(question.workflow, ERRORS, str(each), LoggedError) for each in question.errors
    )
    return [error.id for error in errors if error and error.resolved_at is None]


def _has_cause(call: Call, question: Question) -> bool:
    if question.cause == "error":
        return bool(question.errors)
    if question.cause != "limit":
        return True
    if phase_status(call, question) in ("done", "skipped"):
        return False
    count: int = call.journal.entry(question.workflow, COUNTERS, question.subject, int, 0)
    # Test failures are counted on past their limit. Any other count only passes a limit that was raised.
    return count >= question.count if question.subject.startswith("tests") else count == question.count


def current(call: Call, workflow: Workflow, key: str, question: Question) -> Question:
    """Bring a stored question up to date, in place."""
    question.id, question.workflow = f"{workflow.id}.{key}", workflow.id  # A fork has its source's questions.
    if question.status == "open":
        question.errors = _unresolved(call, question)
        if workflow.status != "in_progress" or not _has_cause(call, question):
            question.status = "withdrawn"
    return question


def questions_of(call: Call, workflow: Workflow) -> list[Question]:
    """Return a workflow's questions, oldest first."""
    stored = call.journal.entries(workflow.id, QUESTIONS, Question)
    return [current(call, workflow, key, question) for key, question in stored.items()]


def open_questions(call: Call, workflow: Workflow) -> list[Question]:
    return [each for each in questions_of(call, workflow) if each.status == "open"]


def open_about(call: Call, workflow: Workflow, cause: str, subject: str) -> list[Question]:
    return [each for each in open_questions(call, workflow) if (each.cause, each.subject) == (cause, subject)]


def new_question(call: Call, workflow: Workflow, text: str, **fields: Any) -> Question:
    """Make a question with an unused id. One about a limit or an error gets its choices here."""
    from waypost.daemon.features.question.rules import effects_of  # Only asking needs it.

    while call.journal.raw(workflow.id, QUESTIONS, key := id_characters(os.urandom(_KEY_CHARS))):
        pass
    question = Question(
        id=f"{workflow.id}.{key}", workflow=workflow.id, at=call.now, asked_by=call.owner, text=text, **fields
    )
    if effects := effects_of(question, phase_status(call, question)):
        question.choices = list(effects)
        question.effects = {choice: effect.words for choice, effect in effects.items()}
    return question


def withdrawal(question: Question) -> Change:
    question.status = "withdrawn"
    return question_change(question)


def fatal_error_changes(call: Call, workflow: Workflow, error: LoggedError) -> list[Change]:
    """The changes that ask about a new error, if it is fatal. A repeat joins the question that is open."""
    if error.category != "fatal" or error.resolved_at is not None:
        return []
    for question in open_about(call, workflow, "error", error.type):
        if question.phase == error.phase:
            question.errors.append(error.id)
            return [question_change(question)]
    place = f" in {error.phase}" if error.phase else ""
    text = f"a fatal error{place}: {error.cause[:_ERROR_CHARS]}"
    fields = {"cause": "error", "subject": error.type, "phase": error.phase, "errors": [error.id]}
    return [question_change(new_question(call, workflow, text, **fields))]
