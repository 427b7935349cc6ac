"""The `inbox` command, where it covers more than one store."""

import time

from waypost.client.commands.top.survey import Survey
from waypost.client.local import Local, runs
from waypost.protocol.cli.commands.inbox import spans_stores
from waypost.protocol.cli.grammar import Output, notes
from waypost.protocol.cli.pipeline import render
from waypost.protocol.errors import Unavailable
from waypost.protocol.formats.text import printable
from waypost.protocol.messages.inbox import Inbox, InboxItem, ListInbox


@runs("inbox")
def inbox(local: Local) -> Output:
    if not spans_stores(local.cli):
        return local.serve()
    survey, problems = Survey(local.cli), []
    items: list[InboxItem] = []
    for root, found, problem in survey.each(ListInbox):
        if found is None:
            problems.append(printable(problem))
        else:
            items += survey.as_seen_from_here(root, found.items)
    output = render(local.cli, local.command, Inbox(time.time(), sorted(items, key=lambda item: item.at)))
    if problems:  # An empty list must not pass for "nobody needs you".
        output.stderr, output.exit_code = notes(*problems), Unavailable.exit_code
    return output
