"""The functions of state-persistence.sh."""

import os
import re

from waypost.daemon.engine.call import Call, NotYet, check_unfinished
from waypost.daemon.features.workflow.handlers import begin, origin_changes
from waypost.daemon.store.files import inside
from waypost.dropins.claude_lib import view
from waypost.dropins.claude_lib.formats.state_file import (
    FOLDER,
    Value,
    assignments,
    id_in,
    kind_of,
    path_of,
    shell_value,
)
from waypost.dropins.claude_lib.functions.block import Block, library_function, line, required
from waypost.protocol.bounds import check_key, check_name
from waypost.protocol.cli.grammar import notes
from waypost.protocol.errors import AmbiguousWorkflow, NoWorkflow, UsageError, WorkflowExists
from waypost.protocol.formats.text import printable
from waypost.protocol.identity import IMPORTED, pinned_id
from waypost.protocol.journal import HEAD, VARS, Change, Workflow, head_changes
from waypost.protocol.messages.claudelib import ForeignWorkflow, Returned
from waypost.protocol.messages.workflow import Start

_JSON_KEYS = ("WORK_REMAINING", "ERROR_FILTERS")  # Besides those that end in _JSON.
_NAME_YOURS = "name yours in WAYPOST_WORKFLOW; if nobody is running one: `waypost finish --abandon -w ID`"


def _state_file(block: Block, workflow_id: str) -> str:
    return f"{block.project_dir}/{path_of(workflow_id)}"


def _id_and_paths(block: Block, workflow_id: str) -> dict[str, Value]:
    return {
        "CLAUDE_PROJECT_DIR": block.project_dir,
        "WORKFLOW_ID": workflow_id,
        "STATE_FILE": _state_file(block, workflow_id),
    }


def _has_file(call: Call, workflow_id: str) -> bool:
    return os.path.exists(inside(call.checkout, path_of(workflow_id)))


def is_foreign(call: Call, workflow: Workflow) -> bool:
    """Tell whether the workflow is unfinished and another owner's. An imported one has no owner."""
    return workflow.status == "in_progress" and workflow.owner not in (call.owner, IMPORTED)


def _check_not_foreign(block: Block, workflow: Workflow) -> None:
    """Refuse another owner's unfinished workflow to a caller that has one of that kind itself."""
    call = block.call
    if not is_foreign(call, workflow):
        return
    if workflow.id not in (block.request.workflow, call.pin and pinned_id(call.pin)) and (
        held := call.journal.tenures.held(call.owner, workflow.kind, 1)
    ):
        raise ForeignWorkflow(
            f"this block has loaded {workflow.id}, which is another owner's; yours is {held[0]}",
            hint="mend the commands with `waypost setup claude-lib`, and run the mended block; "
            f"if you do mean that workflow: export WAYPOST_WORKFLOW={workflow.id}",
            workflow=workflow.id,
        )


@library_function("ID")
def check_own_workflow(block: Block, workflow_id: str, *_: str) -> Returned:
    if workflow := block.call.journal.workflow(workflow_id):
        _check_not_foreign(block, workflow)
    return Returned()


def load_workflow(block: Block, workflow_id: str) -> Workflow | None:
    """Load a workflow and record its state file's edits. Return None if there is no workflow and no file."""
    call = block.call
    check_name("workflow id", workflow_id)
    workflow = call.journal.workflow(workflow_id)
    if workflow is None:
        if not _has_file(call, workflow_id):
            return None
        # It began before `setup claude-lib`. Any block may have been given its id, so it gets no owner.
        workflow = Workflow(workflow_id)
        call.record(workflow, head_changes(kind=kind_of(workflow_id), owner=IMPORTED), action=view.TAKE_IN)
    _check_not_foreign(block, workflow)
    view.created_view(call, workflow)
    try:
        view.take_in(call, workflow)
    except view.Unsettled as error:
        raise NotYet(error, retry_s=view.SETTLE_S / 10) from None
    return workflow


def state_file_workflow(block: Block) -> Workflow | None:
    """The workflow that $STATE_FILE belongs to. None when that is unset, or some other file."""
    folder, name = os.path.split(block.absolute(block.variable("STATE_FILE")))
    workflow_id = id_in(name)
    if workflow_id is None or os.path.realpath(folder) != os.path.realpath(f"{block.call.checkout}/{FOLDER}"):
        return None
    return load_workflow(block, workflow_id) or _start(block, workflow_id)[0]


def _for_sourcing(block: Block, workflow: Workflow) -> Returned:
    """Print the file for the block to source.

    Its id and paths are corrected first: in a fork, or a copied or moved project, they name the original.
    """
    call = block.call
    wanted = _id_and_paths(block, workflow.id)
    stale = {key: path for key, path in wanted.items() if call.journal.entry(workflow.id, VARS, key) != path}
    if stale:
        call.record(workflow, view.variable_changes(stale))
    return line(wanted["STATE_FILE"])


def _start(block: Block, workflow_id: str) -> tuple[Workflow, list[Workflow]]:
    """A new workflow, and those of its kind that it overlaps."""
    call, kind = block.call, kind_of(workflow_id)
    changes = head_changes(state_file=True) + view.variable_changes(_id_and_paths(block, workflow_id))
    started = begin(call, Start(kind=kind, id=workflow_id), changes)
    workflow = call.named(workflow_id)
    view.created_view(call, workflow)
    return workflow, [each for each in started.overlaps if each.kind == kind]


def _start_over(block: Block, workflow: Workflow) -> None:
    call = block.call
    # One that was started in this same commit has no file yet.
    has_file = workflow.id in call.journal.touched or _has_file(call, workflow.id)
    if has_file and is_foreign(call, workflow):
        raise WorkflowExists(
            f"{workflow.id} is another owner's unfinished workflow",
            hint=f"use generate_unique_workflow_id, or take it over: waypost adopt {workflow.id}",
        )
    head = head_changes(owner=call.owner, status="in_progress", state=None, closing=False, state_file=True)
    head += origin_changes(call, workflow)
    snapshot = call.journal.snapshot(workflow.id, workflow.revision)
    cleared = [Change("unset", space, key) for space in snapshot if space != HEAD for key in snapshot[space]]
    call.record(workflow, head + cleared + view.variable_changes(_id_and_paths(block, workflow.id)))


@library_function("ID")
def init_workflow_state(block: Block, workflow_id: str, *_: str) -> Returned:
    check_name("workflow id", workflow_id)
    overlaps: list[Workflow] = []
    if workflow := block.call.journal.workflow(workflow_id):
        _start_over(block, workflow)
    else:
        workflow, overlaps = _start(block, workflow_id)
    view.created_view(block.call, workflow).empty_first = True
    warnings = (
        f"{each.id} is also yours and unfinished, so later blocks will be refused; "
        f"if nobody is running it: waypost finish --abandon -w {each.id}"
        for each in overlaps
    )
    return Returned(_state_file(block, workflow_id) + "\n", notes(*warnings))


@library_function("ID [FIRST]")
def load_workflow_state(block: Block, workflow_id: str, first: str = "false", *_: str) -> Returned:
    """Prints the file for the block to source."""
    if workflow := load_workflow(block, workflow_id):
        return _for_sourcing(block, workflow)
    if first == "true":
        returned = init_workflow_state(block, workflow_id)
        returned.status = 1
        return returned
    missing = f"there is no workflow {workflow_id}: state file not found: {_state_file(block, workflow_id)}"
    return Returned(stderr=notes(printable(missing), "see `waypost list --all`"), status=2)


def _own(block: Block, prefix: str, *, by_prefix: bool) -> Workflow:
    """Load the workflow in WAYPOST_WORKFLOW, or else the caller's. The prefix `lean` covers `lean_plan`."""
    try:
        workflow = _named(block, prefix) or block.call.own(prefix, by_prefix=by_prefix)
    except AmbiguousWorkflow as error:
        error.hint = _NAME_YOURS
        raise
    return load_workflow(block, workflow.id) or workflow


def _named(block: Block, prefix: str) -> Workflow | None:
    """The workflow in WAYPOST_WORKFLOW, if that is set."""
    if block.request.workflow is None:
        return None
    workflow = block.call.named(block.request.workflow)
    if workflow.kind != prefix and not workflow.id.startswith(f"{prefix}_"):
        raise UsageError(
            f"WAYPOST_WORKFLOW names {workflow.id}, which is no {prefix[:128]!r} workflow",
            hint="unset it, or set it to the right id",
        )
    return workflow


@library_function("PREFIX")
def discover_latest_state_file(block: Block, prefix: str, *_: str) -> Returned:
    required(prefix=prefix)
    return _for_sourcing(block, _own(block, prefix, by_prefix=True))


@library_function("FILE")
def own_id_file(block: Block, shared: str, *_: str) -> Returned:
    """Prints a file that holds the id of the caller's workflow, to be read in place of KIND_state_id.txt."""
    kind, suffix, _rest = os.path.basename(shared).partition("_state_id.txt")
    if not (kind and suffix):
        raise UsageError(f"{shared[:200]!r} is no id file", hint="pass a path that ends in KIND_state_id.txt")
    try:
        workflow = _own(block, kind, by_prefix=False)
    except NoWorkflow as error:
        error.hint = "if one is your work: `waypost adopt ID`; else run the command from its first block"
        raise
    # The block goes on to source the state file, so that is brought up to date.
    _for_sourcing(block, workflow)
    path, content = f"{block.project_dir}/{FOLDER}/id_{workflow.id}.txt", f"{workflow.id}\n".encode()
    if (copy := block.read(path)) is None or copy.content != content:
        block.write(path, content)
    return line(path)


def _append(block: Block, values: dict[str, Value], warnings: list[str]) -> Returned:
    """Store the values. If $STATE_FILE belongs to no workflow, print them for the block to append."""
    if not block.variable("STATE_FILE"):
        raise UsageError(
            "STATE_FILE is not set", hint="call init_workflow_state or load_workflow_state first"
        )
    for key, value in values.items():
        check_key(key)
        if shell_value(key, value, ()) is None:
            warnings.append(f"{key} steers the shell, so it is left out of the state file")
    workflow = state_file_workflow(block)
    if workflow is None:
        return Returned(assignments(values), notes(*warnings))
    if values:
        block.call.record(check_unfinished(workflow), view.variable_changes(values))
    return Returned(stderr=notes(*warnings))


@library_function("KEY VALUE")
def append_workflow_state(block: Block, key: str, value: str, *_: str) -> Returned:
    if value.lstrip()[:1] in ("[", "{") and not (key.endswith("_JSON") or key in _JSON_KEYS):
        from waypost.dropins.claude_lib.functions.errors import refuse

        problem = UsageError(
            f"append_workflow_state only supports scalar values, and that of {key[:128]} looks like JSON",
            hint="use a key that ends in _JSON",
        )
        return refuse(block, problem, {"key": key})
    return _append(block, {key: value}, [])


@library_function("LINES")
def append_workflow_state_bulk(block: Block, text: str, *_: str) -> Returned:
    values: dict[str, Value] = {}
    skipped = []
    for number, each in enumerate(text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n"), 1):
        if found := re.fullmatch(r"([A-Z_][A-Z0-9_]*)=(.*)", each, re.DOTALL):
            values[found[1]] = found[2]
        elif each.strip()[:1] not in ("", "#"):
            skipped.append(f"line {number} is skipped, since it is not KEY=value: {printable(each, 60)}")
    return _append(block, values, skipped)


@library_function("NAME JSON")
def save_json_checkpoint(block: Block, name: str, content: str, *_: str) -> Returned:
    if ".." in name.split("/")[:-1]:
        raise UsageError(f"a checkpoint's name cannot lead out of {FOLDER} by '..'", hint="use a plain name")
    block.write(f"{block.call.checkout}/{FOLDER}/{name}.json", f"{content}\n".encode())
    return Returned()
