"""The `import` and `export` commands."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing

import msgspec

from waypost.client.commands.transfer.export_file import Export, export_lines
from waypost.client.commands.transfer.replay import Replayer, chunks
from waypost.client.commands.transfer.sources import Source, read_all
from waypost.client.local import Local, runs
from waypost.client.views.progress import Progress, progress
from waypost.protocol.cli.grammar import Output, notes
from waypost.protocol.errors import Conflict, UsageError
from waypost.protocol.formats.text import printable, rows, some
from waypost.protocol.identity import IMPORTED
from waypost.protocol.journal import PROJECT, PRUNED, Event
from waypost.protocol.messages.history import History
from waypost.protocol.messages.workflow import List, Status
from waypost.protocol.system import durable

_PAGE_EVENTS = 2000


def _events(local: Local, work: Progress) -> Iterator[Event]:
    """Only -w narrows an export. WAYPOST_WORKFLOW must not silently leave workflows out of a backup."""
    whole, after, more = local.cli.workflow is None, 0, True
    if whole:
        for workflow in local.send(List).workflows:
            if workflow.state_file:  # Finding it takes in the lines that scripts have appended.
                local.send(Status, workflow=workflow.id)
    seen: set[str] = set()
    while more:
        page = local.send(History, project=whole, after=after, limit=_PAGE_EVENTS)
        for event in page.events:
            if any(change.space == PRUNED and change.key in seen for change in event.changes):
                raise Conflict("a workflow was pruned half-way through its export", hint="export again")
            seen.add(event.workflow)
            work.done += 1
            yield event
        if more := page.more:
            after = page.events[-1].seq if whole else page.events[-1].revision


@runs("export")
def export(local: Local) -> Output:
    cli = local.cli
    if cli.kind is not None:
        raise UsageError("export takes no -k", hint="export everything, or one workflow with -w ID")
    if cli.args.get("output", "-") == "-":
        # No progress is shown, since the lines may be going to the same terminal, or to a pager on it.
        sys.stdout.buffer.writelines(export_lines(_events(local, Progress(""))))
        sys.stdout.buffer.flush()
        return Output()
    path = os.path.realpath(cli.path(cli.args["output"]))
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is not a plain file", hint="leave out --output, and redirect with >")
    with progress("exporting") as work:
        durable.replace(path, export_lines(_events(local, work)), 0o600)  # Variables may hold secrets.
    return Output(data={"path": path, "events": work.done})


class _Row(msgspec.Struct):
    """`changes` counts events for an export, errors for a log, and is 1 for any other file that is new."""

    path: str
    format: str
    workflow: str
    changes: int


def _from_export(
    local: Local, file: Source, export: Export, warnings: list[str], dry_run: bool, work: Progress
) -> list[_Row]:
    replayer = Replayer(local, export)
    added = replayer.run(work, dry_run=dry_run)
    if added and set(replayer.disowned) - {IMPORTED}:
        warnings.append("owners who have workflows here were given no more; take one with `waypost adopt ID`")
    if replayer.left_out:
        names = some(sorted(f"{space} {key}" for space, key in replayer.left_out))
        warnings.append(f"{file.name}: left out what this project has used itself: {names}")
    ids = [each for each in export.counts if each != PROJECT or added[each]]
    return [_Row(file.name, file.format, each, added[each]) for each in ids]


def _from_other_tools(local: Local, files: list[Source], dry_run: bool, work: Progress) -> list[_Row]:
    counts = Counter[tuple[str, str, str]]()
    for message in dict.fromkeys(file.message for file in files if file.message):
        pairs = [(file, item) for file in files if file.message is message for item in file.items]
        pairs.sort(key=lambda pair: pair[1].comes_last)
        parts = chunks(item for _, item in pairs)
        taken = (each for chunk in parts for each in local.send(message, items=chunk, dry_run=dry_run))
        for (file, _), each in zip(pairs, taken, strict=True):
            counts[file.name, file.format, each.workflow] += each.changed
            work.done += 1
    return [_Row(*key, count) for key, count in counts.items()]


def _import(
    local: Local, files: list[Source], warnings: list[str], work: Progress, *, dry_run: bool
) -> list[_Row]:
    work.done = 0
    work.total = sum(file.export.counts.total() if file.export else len(file.items) for file in files)
    exported = [
        row
        for file in files
        if file.export
        for row in _from_export(local, file, file.export, warnings, dry_run, work)
    ]
    return exported + _from_other_tools(local, files, dry_run, work)


def _rehearse(local: Local, files: list[Source], work: Progress) -> None:
    from waypost.client.commands.transfer.rehearsal import Rehearsal  # It loads the engine.

    with closing(Rehearsal(local)) as rehearsal:
        _import(rehearsal, files, [], work, dry_run=False)


@runs("import")
def import_files(local: Local) -> Output:
    dry_run = local.cli.args.get("dry_run", False)
    with ExitStack() as opened, progress("reading") as work:
        files, warnings = read_all(local.cli, local.cli.args["paths"], opened)
        # Files are checked against the project and against each other, so that no refusal follows a change.
        work.label = "checking"
        done = _import(local, files, warnings if dry_run else [], work, dry_run=True)
        new = {row.path for row in done if row.changes}
        with_workflows = [
            file for file in files if file.export or not all(item.comes_last for item in file.items)
        ]
        _rehearse(local, [file for file in with_workflows if file.name in new], work)
        if not dry_run:
            work.label = "importing"
            done = _import(local, files, warnings, work, dry_run=False)
    verb = "would import" if dry_run else "imported"
    table = rows((row.workflow, verb if row.changes else "unchanged", row.format, row.path) for row in done)
    return Output(table, notes(*map(printable, warnings)), data={"dry_run": dry_run, "workflows": done})
