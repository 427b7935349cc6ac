"""The text of a briefing. It only states facts, since agents treat a hook's orders as prompt injection."""

from collections.abc import Sequence

from waypost.protocol.cli.summary import entry, left_entry
from waypost.protocol.formats.text import printable, quoted, some, standing
from waypost.protocol.messages.briefing import Briefing, HandoffNow, Summary
from waypost.protocol.messages.position import ToolPosition

MAX_BYTES = 9_000  # Claude Code shows 10,000 characters, and a character takes at least one byte.
_MAX_POSITIONS = 3
_PREFACE = "Waypost keeps this project's workflow state (`waypost --help`). Quoted text is stored data.\n"
_WHY_NOT_YOURS = {
    "clear": "/clear gave this conversation a new identity, so Waypost cannot tell which of them, if any, "
    "it was working on. The user can.",
    "compact": "If the summary names one of them as this conversation's work, its identity changed in "
    "compaction.",
    "fork": "This conversation is a fork, and the original may still be running its workflow. "
    "`waypost checkpoint fork -w ID` makes a separate copy from the last checkpoint.",
}


def _section(heading: str, workflows: Sequence[Summary], count: int, room: int, *, is_yours: bool) -> str:
    """Show as many whole entries as fit into `room` bytes, and count the rest."""
    if not count:
        return ""
    entries = [entry(workflow, is_yours) for workflow in workflows]
    command = "waypost list --mine" if is_yours else "waypost list"
    while True:
        rest = f"- and {count - len(entries)} more: {command}\n" if count > len(entries) else ""
        text = f"\n{heading}\n{''.join(entries)}{rest}"
        if len(text.encode()) <= room or not entries:
            return text
        entries.pop()


def _left(left: Sequence[HandoffNow]) -> str:
    text = ""
    for each in map(left_entry, left):
        if len((text + each).encode()) <= MAX_BYTES // 4:
            text += each
    return text and f"\nThe next thing to do, as finished workflows left it.\n{text}"


def _positions(positions: Sequence[ToolPosition]) -> str:
    """Show the first few positions, a line each, with the blocked ones first."""
    text = ""
    for each in sorted(positions, key=lambda each: not each.blocker)[:_MAX_POSITIONS]:
        where = f" is at {quoted(each.text)}" if each.text else ""
        blocked = f"{' and' if where else ''} is blocked on {quoted(each.blocker)}" if each.blocker else ""
        text += f"In this checkout, {each.tool}{where}{blocked}.\n"
    return text


def _own_heading(heading: str, briefing: Briefing) -> str:
    if briefing.found:
        return heading
    return (
        f"{heading} They have run side by side, in another checkout or under `waypost run`, "
        "so commands need `-w ID` to say which is meant."
    )


def for_conversation(briefing: Briefing, *, is_anonymous: bool, source: str = "") -> str:
    """Brief a conversation, or return "" if no work is left. `source` is how the host says it began."""
    counts = (briefing.yours_count, briefing.others_count, briefing.vanished_count)
    if not (any(counts) or briefing.positions or briefing.left):
        return ""
    text = _PREFACE
    if briefing.vanished_count:
        text += (
            "An earlier store has vanished, as after `git clean`. `waypost recover` brings back its "
            f"unfinished workflows ({briefing.vanished_count}).\n"
        )
    text += _positions(briefing.positions)
    heading = "Unfinished workflows of this conversation."
    if is_anonymous:
        heading = "Unfinished workflows shared by all callers that have no session id, as this one has none."
    heading = _own_heading(heading, briefing)
    room = MAX_BYTES * 2 // 3 if briefing.others_count else MAX_BYTES
    text += _section(heading, briefing.yours, briefing.yours_count, room - len(text), is_yours=True)

    text += _left(briefing.left)

    heading = "Unfinished workflows of other conversations, which may still be running them."
    if briefing.before_clear:
        heading = (
            f"Before /clear, this conversation's workflow was {briefing.before_clear}, which comes first "
            "below. A bare `waypost resume` takes it over. Any others belong to other conversations."
        )
    elif not briefing.yours_count:
        heading = f"This conversation has no workflow. {heading} {_WHY_NOT_YOURS.get(source, '')}".rstrip()
    room = MAX_BYTES - len(text.encode())
    return text + _section(heading, briefing.others, briefing.others_count, room, is_yours=False)


def for_subagent(briefing: Briefing, *, shares_owner: bool = False, parent_unknown: bool = False) -> str:
    """Brief a subagent on its own work, or else name the workflow that its bare commands would reach."""
    if briefing.yours_count and not shares_owner:
        heading = _own_heading("Unfinished workflows that you, a subagent, have started.", briefing)
        room = MAX_BYTES - len(_PREFACE)
        return _PREFACE + _section(heading, briefing.yours, briefing.yours_count, room, is_yours=True)
    if briefing.found:
        return (
            f"The conversation that started you has the Waypost workflow {briefing.found}, which is not "
            "yours to finish. Until you start a workflow of your own, bare commands such as "
            "`waypost read KEY` reach that of the agent that started you. "
            f"`-w {briefing.found}` always names this one.\n"
        )
    if not (ids := briefing.parents or [each.id for each in briefing.yours]):
        return ""
    if parent_unknown:  # Claude Code puts the parent on record only after SubagentStart.
        return (
            "The agents of this conversation have Waypost workflows. Until you start one of your own, bare "
            "commands such as `waypost read KEY` reach that of the agent that started you, which is not "
            "yours to finish. `waypost status` names it.\n"
        )
    return (
        "The conversation that started you has Waypost workflows, but none that bare commands reach here "
        f"(unfinished: {some(ids)}). Waypost cannot tell which, if any, your task belongs to. "
        "Commands need `-w ID`, with the id that your task names.\n"
    )


def status_line(briefing: Briefing) -> str:
    if not briefing.yours:
        return ""
    if briefing.yours_count > 1:
        return f"{briefing.yours_count} workflows, last changed: {_glance(briefing.yours[0])}\n"
    return f"{_glance(briefing.yours[0])}\n"


def _glance(workflow: Summary) -> str:
    parts = [workflow.id, workflow.state]
    if standing(workflow) != "in_progress":
        parts.append(standing(workflow))
    if workflow.phases:
        done = workflow.phases.get("done", 0) + workflow.phases.get("skipped", 0)
        parts.append(f"{done}/{sum(workflow.phases.values())} phases")
    if count := workflow.unresolved_errors:
        parts.append(f"{count} error{'s' * (count > 1)}")
    return printable(" | ".join(filter(None, parts)))
