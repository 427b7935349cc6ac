"""The `limit` commands."""

from waypost.protocol.cli.grammar import (
    REASON,
    Command,
    Handover,
    Invocation,
    argument,
    define,
    option,
    sends,
)
from waypost.protocol.formats.text import rows
from waypost.protocol.messages.limit import (
    Counted,
    Counters,
    Debug,
    Escalation,
    ListCounters,
    RecordTests,
    Replan,
    ResetCounter,
    limit_reached,
)


def stop_at_limit(escalation: Escalation | None, cli: Invocation) -> None:
    """Raise if a limit was reached. The daemon leaves that to the client, whose resend counts only once."""
    if escalation is not None:
        raise Handover if cli.served else limit_reached(escalation)


def _show_count(counted: Counted, cli: Invocation) -> str:
    stop_at_limit(counted.escalation, cli)
    return f"{counted.count}\n"


def _show_counters(found: Counters, cli: Invocation) -> str:
    return rows((each.name, each.count, each.limit) for each in found.counters)


define(
    __name__,
    Command(
        name="limit debug",
        summary="Count a debug iteration and print the count; past the limit, exit 5.",
        example="waypost limit debug --reason 'token test still fails'",
        params=(REASON,),
        build=sends(Debug),
        show=_show_count,
    ),
    Command(
        name="limit replan",
        summary="Count a replan and print the count; past the limit, exit 5.",
        example="waypost limit replan backend --reason 'scope grew'",
        params=(argument("phase", "PHASE", "each phase has its own count", required=False), REASON),
        build=sends(Replan),
        show=_show_count,
    ),
    Command(
        name="limit tests",
        summary="Record a test run and print the failures in a row; when they call for a replan, exit 5.",
        example="waypost limit tests fail --phase backend",
        params=(
            argument("verdict", "pass|fail", "how the run ended", choices=("pass", "fail")),
            option("--phase", "NAME", "the run covered only this phase"),
        ),
        build=sends(RecordTests),
        show=_show_count,
    ),
    Command(
        name="limit list",
        summary="List the counters: name, count, limit.",
        build=sends(ListCounters),
        show=_show_counters,
    ),
    Command(
        name="limit reset",
        summary="Set a counter back to zero. The history shows it.",
        example="waypost limit reset debug --reason 'approved in review'",
        params=(argument("name", "COUNTER", "from `waypost limit list`"), REASON),
        build=sends(ResetCounter),
    ),
)
