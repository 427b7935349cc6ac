"""The Shipyard commands that run in the caller's process, because they need git or Shipyard's lock."""

import re
import time

from waypost.client.local import Local, runs
from waypost.dropins.shipyard.commands import build_write, folder_of, takes_team_lock
from waypost.protocol.cli import pipeline
from waypost.protocol.cli.grammar import Output
from waypost.protocol.messages.shipyard import BadArguments, RebuildState


@runs("shipyard state-write")
def state_write(local: Local) -> Output:
    cli = local.cli
    request = build_write(cli)
    if isinstance(request, RebuildState):
        import shutil

        from waypost.dropins.shipyard.tags import Repository

        if shutil.which("git"):
            request.checkpoints = list(Repository(request.folder).checkpoints().values())
    if not takes_team_lock(cli):
        return pipeline.render(cli, local.command, local.call(request))

    from waypost.dropins.shipyard.team_lock import team_lock

    with team_lock(request.folder, cli.env):
        return pipeline.render(cli, local.command, local.call(request))


@runs("shipyard checkpoint")
def checkpoint(local: Local) -> Output:
    from waypost.dropins.shipyard.tags import Repository, clean_label

    cli = local.cli
    first, second, *_ = [*cli.rest, "", ""]
    repository = Repository(folder_of(cli))
    if first == "--prune":
        days = second or "30"
        if not re.fullmatch("[0-9]{1,18}", days):
            raise BadArguments(f"--prune argument must be a positive integer, got '{days}'")
        count = repository.prune(before=time.time() - int(days) * 86_400)
        return Output(f"Pruned {count} checkpoint(s) older than {days} days\n", data={"pruned": count})
    label = clean_label(first)
    if not repository.exists():
        return Output(
            stderr="Warning: Not in a git repository; skipping checkpoint tag\n", data={"tag": None}
        )
    tag, warning = repository.tag(label, time.time()), ""
    if uncommitted := repository.uncommitted():
        warning = (
            f"Warning: Git worktree has {uncommitted}\n  A checkpoint holds only what has been committed\n"
        )
    return Output(f"Checkpoint created: {tag}\n", warning, data={"tag": tag})
