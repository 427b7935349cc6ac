"""How the views word and colour what they have in common."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence

from rich.text import Text

from waypost.client.views.layout import cell
from waypost.protocol.journal import Workflow

_STYLES = {
    **dict.fromkeys(("completed", "done", "succeeded"), "green"),
    **dict.fromkeys(("in_progress", "claimed", "running"), "cyan"),
    **dict.fromkeys(("failed", "error", "permanent", "fatal"), "red"),
    **dict.fromkeys(("stale", "interrupted", "forced", "retry", "transient"), "yellow"),
    **dict.fromkeys(("abandoned", "pending", "skipped"), "dim"),
    **dict.fromkeys(("checkpoint", "restore"), "magenta"),
}


def style_of(status: str) -> str:
    return _STYLES.get(status, "")


def status_cell(status: str) -> Text:
    return cell(status, style_of(status))


def owner_cell(owner: str) -> Text:
    return cell(owner, "dim")


def local_time(at: float, *, with_date: bool = True) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S" if with_date else "%H:%M:%S", time.localtime(at))


def duration(seconds: float) -> str:
    for large, small, size, part in (("d", "h", 86_400, 3600), ("h", "m", 3600, 60), ("m", "s", 60, 1)):
        if seconds >= size:
            return f"{seconds // size:.0f}{large}{seconds % size // part:02.0f}{small}"
    return f"{max(seconds, 0):.1f}s"


def worktree_cell(checkout: str, branch: str) -> str:
    """Empty for the main checkout, so that a repository without worktrees gets no such column."""
    return f"{os.path.basename(checkout)} ({branch})" if checkout and branch else os.path.basename(checkout)


def as_tree(workflows: Sequence[Workflow]) -> list[tuple[str, Workflow]]:
    """Each child below its parent, if that is among them, with the label for its id."""
    listed = {each.id for each in workflows}
    children = defaultdict(list)
    for each in workflows:
        children[each.parent].append(each)
    tree: dict[str, tuple[str, Workflow]] = {}
    # The second pass only finds workflows that an import has nested in each other.
    for top in (*(each for each in workflows if each.parent not in listed), *workflows):
        pending = [("", top)]
        while pending:
            indent, workflow = pending.pop()
            if workflow.id not in tree:
                tree[workflow.id] = (indent + workflow.id, workflow)
                pending += [(f"  {indent}" if indent else "└ ", each) for each in children[workflow.id][::-1]]
    return list(tree.values())
