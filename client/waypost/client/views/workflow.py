"""list and status, at a terminal."""

from collections.abc import Iterable

from rich.text import Text

from waypost.client.views.layout import Column, cell, fields, table, unbroken
from waypost.client.views.screen import draws
from waypost.client.views.words import as_tree, local_time, owner_cell, status_cell, worktree_cell
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.formats.text import age, standing, tally
from waypost.protocol.messages.workflow import Listing, Standing

_COLUMNS = (
    Column("ID"),
    Column("KIND", 10, optional=True),
    Column("STATUS"),
    Column("STATE", 10),
    Column("IDLE", right=True),
    Column("OWNER", 10, optional=True),
    Column("WORKTREE", 12, optional=True),
    Column("DESCRIPTION", 20),
)


@draws("list")
def _list(listing: Listing, cli: Invocation, width: int) -> Iterable[Text]:
    if not listing.workflows:
        which = "workflows" if cli.args.get("all") else "unfinished workflows; --all adds finished ones"
        return [cell(f"No {which}.", "dim")]
    rows = [
        (
            label,
            each.kind,
            status_cell(standing(each)),
            each.state,
            age(listing.now - each.updated_at),
            cell("you", "green") if each.owner == cli.owner else owner_cell(each.owner or "anonymous"),
            worktree_cell(each.checkout, each.branch),
            each.description,
        )
        for label, each in as_tree(listing.workflows)
    ]
    return table(_COLUMNS, rows, width)


@draws("status")
def _status(workflow: Standing, cli: Invocation, width: int) -> Iterable[Text]:
    def when(at: float) -> str:
        return f"{local_time(at)} ({age(workflow.now - at)} ago)"

    errors = workflow.unresolved_errors
    pairs = (
        ("Workflow", workflow.id),
        ("Kind", workflow.kind),
        ("Description", workflow.description),
        ("Status", status_cell(standing(workflow))),
        ("Parent", workflow.parent),
        ("Children", " ".join(workflow.children)),
        ("State", workflow.state),
        ("May move to", ", ".join(workflow.allowed)),
        ("Scope", workflow.scope),
        ("Policy", workflow.policy),
        ("Phases", tally(workflow.phases)),
        ("Errors", cell(f"{errors} unresolved", "red") if errors else ""),
        ("Requires", ", ".join(workflow.requires)),
        *(("Forced", cell(problem, "yellow")) for problem in workflow.forced),
        ("Checkpoint", workflow.checkpoint),
        ("Owner", (workflow.owner or "anonymous") + (" (you)" if workflow.owner == cli.owner else "")),
        ("Worktree", workflow.checkout),
        ("Branch", workflow.branch),
        ("Revision", workflow.revision),
        ("Created", when(workflow.created_at)),
        ("Updated", when(workflow.updated_at)),
        ("Keys", " ".join(workflow.keys)),
        ("Next", unbroken(workflow.next, "cyan") if workflow.next else ""),
        *((each.tool, cell(each.summary, "red" if each.blocker else "")) for each in workflow.positions),
    )
    return fields(pairs, width)
