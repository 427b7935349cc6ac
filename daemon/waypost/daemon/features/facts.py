"""What a workflow holds, for the commands that look at all of it, such as `next` and `finish`."""

from functools import cached_property
from typing import TYPE_CHECKING

from waypost.daemon.engine.call import Call
from waypost.daemon.engine.workflow_setup import machine_of
from waypost.daemon.store.tenures import Tenure
from waypost.protocol.journal import CHECKPOINTS, ERRORS, HANDOFFS, PHASES, QUESTIONS, TESTS, Workflow
from waypost.protocol.messages.machine import Machine

if TYPE_CHECKING:
    from waypost.protocol.messages.error import LoggedError
    from waypost.protocol.messages.limit import Verdict
    from waypost.protocol.messages.note import Handoff
    from waypost.protocol.messages.phase import Phase
    from waypost.protocol.messages.question import Question


class Facts:
    """Reads each part once, when it is first asked for. After a change to the workflow, make a new one.

    Most workflows use few features. One whose space is empty costs no query, and in direct mode no import.
    """

    def __init__(self, call: Call, workflow: Workflow) -> None:
        self.call, self.workflow = call, workflow
        self.spaces = call.journal.spaces(workflow.id)

    @cached_property
    def machine(self) -> Machine | None:
        return machine_of(self.call, self.workflow)

    @cached_property
    def children(self) -> list[Tenure]:
        return self.call.journal.tenures.children(self.workflow.id)

    @cached_property
    def phases(self) -> "list[Phase]":
        if PHASES not in self.spaces:
            return []
        from waypost.daemon.features.phase.handlers import phases_of

        return phases_of(self.call, self.workflow)

    @cached_property
    def questions(self) -> "list[Question]":
        if QUESTIONS not in self.spaces:
            return []
        from waypost.daemon.features.question.records import questions_of

        return questions_of(self.call, self.workflow)

    @property
    def open_questions(self) -> "list[Question]":
        return [question for question in self.questions if question.status == "open"]

    @cached_property
    def errors(self) -> "list[LoggedError]":
        if ERRORS not in self.spaces:
            return []
        from waypost.daemon.features.error.handlers import errors_of

        return errors_of(self.call, self.workflow)

    @property
    def unresolved(self) -> "list[LoggedError]":
        return [error for error in self.errors if error.resolved_at is None]

    @cached_property
    def verdicts(self) -> "dict[str, Verdict]":
        if TESTS not in self.spaces:
            return {}
        from waypost.daemon.features.limit.handlers import verdicts_of

        return verdicts_of(self.call, self.workflow)

    @cached_property
    def handoff(self) -> "Handoff | None":
        if HANDOFFS not in self.spaces:
            return None
        from waypost.daemon.features.note.records import handoff_of

        return handoff_of(self.call, self.workflow)

    @cached_property
    def last_checkpoint(self) -> str | None:
        if CHECKPOINTS not in self.spaces:
            return None
        from waypost.protocol.messages.checkpoint import Checkpoint

        saved: dict[str, Checkpoint] = self.call.journal.entries(self.workflow.id, CHECKPOINTS, Checkpoint)
        return list(saved.values())[-1].name
