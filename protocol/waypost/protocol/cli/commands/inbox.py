"""The `inbox` command."""

from waypost.protocol.cli.grammar import Command, Handover, Invocation, define, flag
from waypost.protocol.errors import exclusive
from waypost.protocol.formats.text import age, rows
from waypost.protocol.messages.inbox import Inbox, InboxItem, ListInbox
from waypost.protocol.system.checkouts import has_own_store, worktrees

ALL_PROJECTS = flag("--all-projects", "every project of yours on this machine; starts no daemon")


def spans_stores(cli: Invocation) -> bool:
    """Whether the command covers several stores, which only the caller's process may read."""
    if cli.workflow is None:
        return "all_projects" in cli.args or bool(worktrees(cli.root, has_own_store))
    if "all_projects" in cli.args:
        raise exclusive("--all-projects", "-w")
    return False


def _build(cli: Invocation) -> ListInbox:
    if spans_stores(cli):
        raise Handover
    return cli.request(ListInbox, workflow=cli.workflow, kind=cli.kind)


def cells(item: InboxItem, now: float) -> tuple[object, ...]:
    choices = ",".join(item.question.choices) if item.question else ""
    return item.kind, item.workflow, age(now - item.at), item.text, choices, item.command


def _show(inbox: Inbox, cli: Invocation) -> str:
    if "all_projects" in cli.args:
        return rows((*cells(item, inbox.now), item.project) for item in inbox.items)
    return rows(cells(item, inbox.now) for item in inbox.items)


define(
    __name__,
    Command(
        name="inbox",
        summary="List what needs a person: kind, workflow, age, text, choices, the command to run.",
        params=(ALL_PROJECTS,),
        build=_build,
        show=_show,
    ),
)
