"""Which answers a question takes, what each choice does, and when an answer counts as relayed."""

import shlex
from typing import Any, NamedTuple

from waypost.protocol.errors import UsageError
from waypost.protocol.identity import ANONYMOUS, HOST_IDS
from waypost.protocol.messages.error import ResolveErrors
from waypost.protocol.messages.limit import Replan, ResetCounter
from waypost.protocol.messages.machine import ReturnToPlan
from waypost.protocol.messages.phase import ReleasePhase, SkipPhase
from waypost.protocol.messages.question import Question, answer_command
from waypost.protocol.messages.workflow import Finish
from waypost.protocol.request import Targeted


class Effect(NamedTuple):
    words: str
    requests: list[Targeted[Any]]


def effects_of(question: Question, phase_status: str | None) -> dict[str, Effect]:
    """What each choice does at a limit or a fatal error. `phase_status` is None if there is no such phase."""
    reason, phase = f"the answer to {question.id}", question.phase or ""
    # Whoever answers does not hold the phase, so its claim has to end before it can be skipped.
    release: list[Targeted[Any]] = [ReleasePhase(name=phase)]
    effects, resolve = {}, []
    if question.cause == "limit":
        if question.subject.partition(":")[0] == "tests":
            effects["replan"] = Effect(
                "count a replan, and go back to `plan` if the machine leads there",
                [Replan(phase=question.phase, reason=reason), ReturnToPlan(reason=reason)],
            )
        effects["continue"] = Effect(
            "set the count back to zero", [ResetCounter(name=question.subject, reason=reason)]
        )
    elif question.cause == "error":
        resolve = [ResolveErrors(ids=question.errors, note=reason)]
        effects["continue"] = Effect(
            "mark the error as mended", [*resolve, *(release if phase_status == "failed" else ())]
        )
    else:
        return {}
    if phase_status not in (None, "done"):
        effects["skip"] = Effect(
            f"skip the phase {phase}", [*resolve, *release, SkipPhase(name=phase, reason=reason)]
        )
    effects["abort"] = Effect("end the workflow as failed", [Finish(status="failed", reason=reason)])
    return effects


def accepted(question: Question, text: str) -> str:
    """Return the answer to store, which is a choice as the question spells it. Raises UsageError."""
    if not question.choices:
        return text
    for choice in question.choices:
        if choice.strip().casefold() == text.strip().casefold():
            return choice
    commands = "".join(f"\n  {answer_command(question)} {_as_argument(each)}" for each in question.choices)
    raise UsageError(
        f"{text[:100]!r} is not one of the choices", hint=f"run one of:{commands}", choices=question.choices
    )


def _as_argument(text: str) -> str:
    return ("-- " if text.startswith("-") else "") + shlex.quote(text)


def is_relayed(answerer: str, asker: str, owner: str, *, at_terminal: bool) -> bool:
    """Whether an answer came through an agent: the asker, the workflow's `owner`, or any under a host."""
    if answerer == ANONYMOUS:
        return ANONYMOUS in (asker, owner) and not at_terminal
    return answerer in (asker, owner) or answerer.partition(":")[0] in HOST_IDS
