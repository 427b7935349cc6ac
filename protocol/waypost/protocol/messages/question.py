"""Questions for a person, and their answers."""

from collections.abc import Mapping
from typing import Final, Literal, Self

import msgspec

from waypost.protocol.bounds import Seconds, check_label
from waypost.protocol.errors import Conflict, Refused, TimedOut, UsageError, exclusive
from waypost.protocol.identity import is_under_host
from waypost.protocol.request import Digests, R, Request, Targeted

APPROVAL: Final = "approval"  # The name of the requirement that a person meets.
YES, NO = "yes", "no"
MAX_CHOICES = 20
MAX_CHOICE_CHARS = 100


class UnknownQuestion(UsageError):
    kind = "unknown_question"


class AlreadyAnswered(Conflict):
    kind = "already_answered"


class Withdrawn(Refused):
    kind = "withdrawn"


class Unanswered(TimedOut):
    needs_client = True  # The daemon only checks once; the client does the waiting.


class Question(msgspec.Struct, kw_only=True):
    """`id` is the workflow's id, a dot and a random key, so it names one question in the whole project.

    With no `choices`, any text is an answer. `effects` says what Waypost itself does for each choice.
    A question is `withdrawn` when its cause has gone, or its workflow has ended, before any answer.
    """

    id: str
    workflow: str
    at: float
    asked_by: str
    text: str
    choices: list[str] = []
    effects: dict[str, str] = {}
    cause: Literal["asked", "limit", "error", "approval"] = "asked"
    subject: str = ""  # The limit's counter, or the errors' type.
    phase: str | None = None
    count: int = 0  # Where the limit's counter stood.
    errors: list[int] = []  # The ids of the fatal error and its repeats.
    content: str = ""  # The digest of the files that an approval is about.
    status: Literal["open", "answered", "withdrawn"] = "open"
    answer: str | None = None
    answered_by: str | None = None
    answered_at: float | None = None
    relayed: bool = False  # The answer came through an agent, and not straight from a person.

    @property
    def key(self) -> str:
        return self.id.rpartition(".")[2]


def workflow_of(question_id: str) -> str:
    return question_id.rpartition(".")[0]


def answer_command(question: Question) -> str:
    """The command that asks a person at a terminal. With an answer after it, it works anywhere."""
    return f"waypost answer {question.id}"


class Ask(Targeted[Question]):
    """Put a question to a person. Each call makes a new one, with a new id.

    With `approval`, it asks for the approval of the workflow, or of one `phase`, on the caller's files as
    they are now. If that very request is open already, it is returned.
    """

    method = "question.ask"

    text: str
    choices: list[str] = []
    approval: bool = False
    phase: str | None = None
    contents: Digests = {}

    def check(self) -> None:
        if self.approval and self.choices:
            raise exclusive("--approval", "--choices")
        if self.phase is not None and not self.approval:
            raise UsageError(
                "only an approval is asked for one phase", hint="add --approval, or drop --phase"
            )
        if not self.text.strip():
            raise UsageError("the question is empty", hint="for example: waypost ask 'Which database?'")
        check_label("question", self.text)
        distinct = {each.strip().casefold() for each in self.choices} - {""}
        if self.choices and not (
            2 <= len(distinct) == len(self.choices) <= MAX_CHOICES
            and all(len(each) <= MAX_CHOICE_CHARS and each.isprintable() for each in self.choices)
        ):
            raise UsageError(
                f"a question takes 2 to {MAX_CHOICES} different choices, "
                f"each one line of 1 to {MAX_CHOICE_CHARS} characters",
                hint="for example: waypost ask 'Which database?' --choices sqlite,postgres",
            )


class ById(Request[R]):
    """A request about one question, in whichever workflow it was asked."""

    id: str

    @property
    def workflow(self) -> str:
        return workflow_of(self.id)


class Answer(ById[Question]):
    """Answer a question, once, and carry out the choice if it has an effect.

    `at_terminal` says that a person typed it, which is all that tells two anonymous callers apart.
    `under_host` says that an agent host ran the caller, whatever its owner is. Our clients set it themselves.
    """

    method = "question.answer"

    text: str
    at_terminal: bool = False
    under_host: bool = False

    def as_sent_from(self, env: Mapping[str, str]) -> Self:
        """Every client passes its environment here before it sends, so none can leave `under_host` out."""
        return msgspec.structs.replace(self, under_host=self.under_host or is_under_host(env))

    def check(self) -> None:
        if not self.text.strip():
            raise UsageError("the answer is empty", hint="put it after the id; see `waypost inbox`")
        check_label("answer", self.text)


class AwaitAnswer(ById[Question]):
    """Return a question once it has an answer. Raises TimedOut after `wait_s`, or Withdrawn."""

    method = "question.wait"
    read_only = True

    wait_s: Seconds = 0.0


class ShowQuestion(ById[Question]):
    """One question, whatever its status."""

    method = "question.show"
    read_only = True


class Questions(msgspec.Struct):
    questions: list[Question]


class ListQuestions(Targeted[Questions]):
    """All of a workflow's questions, oldest first."""

    method = "question.list"
    read_only = True
