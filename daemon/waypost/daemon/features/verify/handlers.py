"""The handler of `verify.files`."""

import os
from contextlib import suppress

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.features.error.handlers import new_error, resolve_changes, unresolved
from waypost.protocol.errors import AmbiguousWorkflow, NoWorkflow, WorkflowFinished
from waypost.protocol.journal import Workflow
from waypost.protocol.messages.error import LogError
from waypost.protocol.messages.verify import NEEDS_CLIENT, Artifacts, Verify
from waypost.protocol.system.contents.artifacts import BadArtifact, complaint, inspect
from waypost.protocol.system.contents.inputs import ReadGuard

_SOURCE = "verify"


def _log(call: Call, workflow: Workflow, artifacts: Artifacts, cwd: str) -> None:
    """Resolve the errors whose files all pass now, and log a failure unless the same one is still open."""
    problems = {
        os.path.relpath(os.path.join(cwd, file.path), call.checkout): file.problem for file in artifacts.files
    }
    failed = [path for path, problem in problems.items() if problem]
    passed = problems.keys() - failed
    earlier = [
        each
        for each in unresolved(call, workflow)
        if each.source == _SOURCE and isinstance(each.context.get("files"), list)
    ]
    mended = (each for each in earlier if all(str(path) in passed for path in each.context["files"]))
    changes = resolve_changes(mended, now=call.now, recovered=True, note="the files passed")
    if failed and all(each.context["files"] != failed for each in earlier):
        report = LogError(
            complaint(artifacts), "permanent", BadArtifact.kind, source=_SOURCE, context={"files": failed}
        )
        changes += new_error(call, workflow, report)[0]
    if changes:
        call.record(workflow, changes)


@handles(Verify)
def verify(call: Call, request: Verify) -> Artifacts:
    cwd = os.path.normpath(os.path.join(call.checkout, request.cwd))
    artifacts = request.inspected or inspect(request.files, cwd, request.min_bytes, ReadGuard(call.checkout))
    if all(file.problem != NEEDS_CLIENT for file in artifacts.files):
        with suppress(NoWorkflow, AmbiguousWorkflow, WorkflowFinished):  # The answer needs no workflow.
            _log(call, call.find_unfinished(request), artifacts, cwd)
    return artifacts
