"""The text of one workflow's entry in a briefing."""

from collections.abc import Callable, Iterable, Iterator

from waypost.protocol.formats.text import age, bare, printable, quoted, some, standing, tally, who
from waypost.protocol.identity import IMPORTED
from waypost.protocol.messages.briefing import HandoffNow, Summary

_MAX_LINE_CHARS = 800
_MAX_ENTRY_BYTES = 2_200
_TEXT_CHARS = (200, 100, 30)  # Stored texts are cut to the first of these at which the entry fits.
_COMMIT_CHARS = 8


def _place(checkout: str, branch: str, commit: str = "") -> str:
    place = f"the worktree {quoted(checkout)}" if checkout else "the main checkout"
    return place + _position(branch, commit)


def _position(branch: str, commit: str) -> str:
    on_branch = f", on the branch {quoted(branch)}" if branch else ""
    return on_branch + (f", at {commit[:_COMMIT_CHARS]}" if commit else "")


def _handoff(handoff: HandoffNow, chars: int) -> Iterator[str]:
    yield f"handoff, {age(handoff.age_s)} ago: {quoted(handoff.text, 3 * chars)}"
    if handoff.next:
        # Other quoting would change the command's own quotes, and so its meaning.
        yield f"  its next command: {bare([printable(handoff.next, 3 * chars)])[1:-1]}"
    if max(len(handoff.text), len(handoff.next)) > 3 * chars:
        yield f"  all of it: waypost handoff -w {handoff.workflow}"
    if handoff.is_gone:
        since = "which is gone"
    elif (handoff.branch_now, handoff.commit_now) != (handoff.branch, handoff.commit):
        since = f"which has moved since: it is now{_position(handoff.branch_now, handoff.commit_now)[1:]}"
    else:
        since = "which has not moved since" if handoff.commit else ""
    if since or handoff.checkout or handoff.branch:
        yield f"  made in {_place(handoff.checkout, handoff.branch, handoff.commit)}{since and f', {since}'}"


def _story(workflow: Summary, chars: int) -> Iterator[str]:
    """Yield the lines on a workflow's status, description, handoff, notes and questions."""
    state = f", at state {workflow.state}" if workflow.state else ""
    idle = age(workflow.now - workflow.updated_at)
    yield f"{workflow.id} (kind {workflow.kind}): {standing(workflow)}{state}, last changed {idle} ago"
    if workflow.description:
        yield f"goal: {quoted(workflow.description, 2 * chars)}"
    if workflow.handoff:
        yield from _handoff(workflow.handoff, chars)
    for note in workflow.notes:
        yield f"note{f' on {note.phase}' if note.phase else ''}: {quoted(note.text, chars)}"
    count = workflow.notes[-1].id if workflow.notes else 0
    if count > len(workflow.notes) or any(len(note.text) > chars for note in workflow.notes):
        yield f"all notes ({count}): waypost note -w {workflow.id}"
    for question in workflow.questions:
        if question.answer is None:
            choices = f", choices {quoted(', '.join(question.choices), chars)}" if question.choices else ""
            yield f"open question {question.id}: {quoted(question.text, chars)}{choices}"
        else:
            how = "relayed answer" if question.relayed else "answer"
            yield f"{how} to {quoted(question.text, chars)}: {quoted(question.answer, chars)}"


def _facts(workflow: Summary, chars: int) -> Iterator[str]:
    if workflow.phases:
        yield f"phases: {tally(workflow.phases)}"
    for phase in workflow.under_way:
        place = f" in {_place(phase.checkout, phase.branch)}" if phase.checkout or phase.branch else ""
        described = f": {quoted(phase.description, chars)}" if phase.description else ""
        yield f"  {phase.name}, {phase.status}{place}{described}"
    if workflow.parent:
        yield f"child of {workflow.parent}"
    if workflow.children:
        yield f"children: {some(workflow.children)}"
    if workflow.checkout or workflow.branch:
        yield f"started in {_place(workflow.checkout, workflow.branch)}"
    if workflow.keys:
        yield f"variables: {some(workflow.keys)}"
    if workflow.checkpoint:
        yield f"last checkpoint: {workflow.checkpoint}"
    if error := workflow.last_error:
        outcome = "unresolved" if error.resolved_at is None else "resolved"
        yield f"last error ({error.category}, {outcome}): {quoted(error.cause, chars)}"


def _safety(workflow: Summary, is_yours: bool) -> Iterator[str]:
    has_gone = workflow.interrupted or workflow.conversation_ended or workflow.owner == IMPORTED
    may_be_in_use = not (is_yours or has_gone)
    if may_be_in_use:
        idle = age(workflow.now - workflow.updated_at)
        yield f"{quoted(workflow.owner) if workflow.owner else who(workflow.owner)} was on it {idle} ago"
    if workflow.unsafe:
        yield "not safe to resume:"
        yield from (f"  {reason.problem}; {reason.remedy}" for reason in workflow.unsafe)
    elif workflow.plan_unchecked:
        yield f"its plan could not be read, so `waypost resume --check -w {workflow.id}` has the verdict"
    elif workflow.unsafe is not None and not may_be_in_use:
        yield "safe to resume"


def _ways_on(workflow: Summary, is_yours: bool) -> Iterator[str]:
    own = f"-w {workflow.id}"
    if is_yours:
        if workflow.keys:
            yield f"to read its variables: waypost read {own}"
        is_whole = len(workflow.next) < _MAX_LINE_CHARS // 2  # A command that is cut would not run.
        yield f"next step: {workflow.next if is_whole else f'waypost next {own}'}"
    elif not workflow.unsafe:
        yield f"to take it over: waypost resume {own}"
    elif not workflow.closing:
        yield f"to take it over regardless: waypost resume --force {own}"


def _fitted(lines_with: Callable[[int], Iterable[str]]) -> str:
    for chars in _TEXT_CHARS:
        text = "- " + "\n  ".join(printable(printable(line), _MAX_LINE_CHARS) for line in lines_with(chars))
        if len(text.encode()) <= _MAX_ENTRY_BYTES:
            break
    return f"{text}\n"


def entry(workflow: Summary, is_yours: bool) -> str:
    ending = (*_safety(workflow, is_yours), *_ways_on(workflow, is_yours))
    return _fitted(lambda chars: (*_story(workflow, chars), *_facts(workflow, chars), *ending))


def left_entry(handoff: HandoffNow) -> str:
    return _fitted(lambda chars: (f"{handoff.workflow} has finished", *_handoff(handoff, chars)))
