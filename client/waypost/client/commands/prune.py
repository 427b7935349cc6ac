"""The `prune` command."""

import time

from waypost.client.local import Local, runs
from waypost.client.views.progress import progress
from waypost.protocol.cli.grammar import Output, notes
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import rows, timestamp
from waypost.protocol.messages.prune import Prune, Pruned

_YIELD_S = 0.005  # A direct-mode caller polls for the write lock, and would otherwise never find it free.
_KEPT_NAMED = 5


def _report(pruned: Pruned) -> list[str]:
    count = len(pruned.removed)
    verb = "would remove" if pruned.dry_run else "removed"
    lines = [f"{verb} {count} finished workflow{'' if count == 1 else 's'}"]
    lines += [
        f"kept {old} until {unfinished} has finished: its late commands could reach that one"
        for old, unfinished in list(pruned.kept.items())[:_KEPT_NAMED]
    ]
    if len(pruned.kept) > _KEPT_NAMED:
        lines.append(f"kept {len(pruned.kept) - _KEPT_NAMED} more for the same reason; --json names them")
    if pruned.needs_bytes:
        lines.append(
            "fragments of pruned values may remain in the store: to erase them, run this again with "
            f"{-(-pruned.needs_bytes // 2**20)} MiB free, here and in the temporary folder"
        )
    return lines


@runs("prune")
def prune(local: Local) -> Output:
    cli = local.cli
    if cli.workflow is not None:
        raise UsageError("prune goes by age, so it takes no -w", hint="leave out -w; -k narrows it to a kind")
    whole = Pruned(cli.args.get("dry_run", False), [], {}, cursor=0)
    with progress("old workflows") as work:
        while whole.cursor is not None:
            share = local.send(Prune, kind=cli.kind, after=whole.cursor, **cli.args)
            whole.removed += share.removed
            whole.kept |= share.kept
            whole.needs_bytes = share.needs_bytes
            whole.cursor, work.done = share.cursor, len(whole.removed)
            time.sleep(_YIELD_S)
    table = rows((old.id, old.kind, old.status, timestamp(old.updated_at)) for old in whole.removed)
    return Output(table, notes(*_report(whole)), data=whole)
