"""The handlers of the `error.*` methods."""

from collections.abc import Iterable
from typing import Any

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.question.records import fatal_error_changes
from waypost.protocol.bounds import MAX_LABEL_CHARS
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.credentials import mask, mask_json
from waypost.protocol.formats.diagnosis import Diagnosis
from waypost.protocol.journal import ERRORS, SERIALS, Change, Workflow
from waypost.protocol.messages.error import Classify, Errors, ListErrors, LogError, LoggedError, ResolveErrors

_FILTERS = ("category", "type", "phase", "source")
# Well over what is classified or kept, so a credential that this cuts in two is not stored.
_MASKED_CHARS = 2**17


def _diagnose(text: str) -> Diagnosis:
    from waypost.protocol.formats.classify import classify  # Listing errors need not load it.

    return classify(text)


def _headline(text: str) -> str:
    from waypost.protocol.formats.classify import cause_line

    return cause_line(text) if "\n" in text.strip() else ""


def _both_ends(text: str, max_chars: int) -> str:
    text, half = text.strip(), max_chars // 2
    return text if len(text) <= max_chars else f"{text[:half]}\n[...]\n{text[-half:]}"


def errors_of(call: Call, workflow: Workflow) -> list[LoggedError]:
    errors: list[LoggedError] = list(call.journal.entries(workflow.id, ERRORS, LoggedError).values())
    for error in errors:
        error.workflow = workflow.id  # A fork's errors were logged in its source.
    return sorted(errors, key=lambda error: error.id)


def unresolved(call: Call, workflow: Workflow) -> list[LoggedError]:
    return [error for error in errors_of(call, workflow) if error.resolved_at is None]


def new_error(call: Call, workflow: Workflow, request: LogError) -> tuple[list[Change], LoggedError]:
    """The changes that log an error."""
    error_id = call.journal.entry(workflow.id, SERIALS, ERRORS, int, 0) + 1
    while call.journal.raw(workflow.id, ERRORS, str(error_id)):  # Imported errors come with their ids.
        error_id += 1
    message = mask(_both_ends(request.message, _MASKED_CHARS))
    diagnosis = _diagnose(message)
    error = LoggedError(
        id=error_id,
        workflow=workflow.id,
        at=call.now,
        message=_both_ends(message, MAX_LABEL_CHARS),
        headline=_headline(message),
        category=request.category or diagnosis.category,
        type=request.type or diagnosis.type,
        location=mask(request.location) if request.location else diagnosis.location,
        source=mask(request.source),
        state=workflow.state,
        phase=request.phase,
        context=mask_json(request.context),
        retry_count=request.retry_count,
        recovered=request.recovered,
        resolved_at=call.now if request.recovered else None,
    )
    return [Change("set", ERRORS, str(error_id), error), Change("set", SERIALS, ERRORS, error_id)], error


def failure_report(output: str, subject: str, **fields: Any) -> LogError:
    """Describe a failure by its output. With none, `subject` stands in for it, and is not classified."""
    if output.strip():
        return LogError(output.strip(), **fields)
    return LogError(subject, "permanent", "unknown", **fields)


def resolve_changes(errors: Iterable[LoggedError], *, now: float, recovered: bool, note: str) -> list[Change]:
    """The changes that resolve those that are not resolved yet, which are also changed in place."""
    changes = []
    for error in errors:
        if error.resolved_at is None:
            error.resolved_at, error.recovered, error.resolution = now, recovered, note
            changes.append(Change("set", ERRORS, str(error.id), error))
    return changes


@handles(Classify)
def classify_text(call: Call, request: Classify) -> Diagnosis:
    return _diagnose(request.text)


@handles(LogError)
def log(call: Call, request: LogError) -> LoggedError:
    workflow = call.find_unfinished(request)
    changes, error = new_error(call, workflow, request)
    call.record(workflow, changes + fatal_error_changes(call, workflow, error))
    return error


def _matches(error: LoggedError, request: ListErrors, now: float) -> bool:
    return (
        request.resolved in (None, error.resolved_at is not None)
        and (request.within_s is None or now - error.at <= request.within_s)
        and all(getattr(request, field) in (None, getattr(error, field)) for field in _FILTERS)
    )


@handles(ListErrors)
def list_errors(call: Call, request: ListErrors) -> Errors:
    if request.project:
        workflows = [each for each in call.journal.workflows() if request.kind in (None, each.kind)]
    else:
        workflows = [call.find(request)]
    found = [
        error for each in workflows for error in errors_of(call, each) if _matches(error, request, call.now)
    ]
    found.sort(key=lambda error: error.at)
    return Errors(found if request.limit is None else found[max(len(found) - request.limit, 0) :])


def _named(call: Call, workflow: Workflow, error_id: int) -> LoggedError:
    error: LoggedError | None = call.journal.entry(workflow.id, ERRORS, str(error_id), LoggedError)
    if error is None:
        raise UsageError(f"{workflow.id} has no error {error_id}", hint="see `waypost error list`")
    error.workflow = workflow.id
    return error


@handles(ResolveErrors)
def resolve(call: Call, request: ResolveErrors) -> Errors:
    workflow = call.find(request)  # An error may be mended after its workflow has ended.
    if request.all:
        errors = unresolved(call, workflow)
    else:
        errors = [_named(call, workflow, error_id) for error_id in dict.fromkeys(request.ids)]
    if changes := resolve_changes(errors, now=call.now, recovered=request.recovered, note=request.note):
        call.record(workflow, changes, request.note)
    return Errors(errors)
