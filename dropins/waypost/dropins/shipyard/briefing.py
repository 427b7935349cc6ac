"""The text that `shipyard state-read` prints for an agent, or for a person.

Headings and labels are Shipyard's, since its commands and skills refer to them.
"""

from collections.abc import Sequence

from waypost.protocol.formats.text import printable_lines
from waypost.protocol.messages.shipyard import Snapshot, Standing

_COMMANDS = "/init, /plan, /build, /status, /resume, /quick, /ship, /issues, /rollback, /recover, /worktree"
_NEWER_COMMANDS = ", /move-docs, /help, /doctor, /cancel, /s, /b, /p, /q"
_NO_PROJECT = (
    "## No Shipyard Project Detected\n\n"
    "There is no state file in .shipyard/ here. The user can start a project with /shipyard:init\n"
)


def for_agent(snapshot: Snapshot, skills: Sequence[str]) -> str:
    """Write the context of the SessionStart hook. Each skill is `NAME=DESCRIPTION`."""
    standing = snapshot.standing
    listed = "".join("- `shipyard:{}` - {}\n".format(*skill.partition("=")[::2]) for skill in skills)
    # The parts are joined only once, since the state file is among them and may be large.
    parts = [
        "<EXTREMELY_IMPORTANT>\nShipyard is installed: it plans, builds and ships a project in phases.\n\n"
        "**Current State:**\n",
        *(_project(standing) if standing else [_NO_PROJECT]),
        "\n\n## Shipyard Skills & Commands\n\n"
        f"**Skills** (load a `shipyard:` skill with the Skill tool whenever it may apply):\n{listed}\n"
        f"**Commands:** {_COMMANDS}{_NEWER_COMMANDS if standing and standing.file == 'STATE.json' else ''}\n"
        "</EXTREMELY_IMPORTANT>",
    ]
    size = sum(map(len, parts))
    warning = (
        f"[SHIPYARD WARNING] Context size {size} chars exceeds threshold {snapshot.warn_above_chars}. "
        "A lower context_tier in .shipyard/config.json makes it shorter.\n\n"
    )
    return "".join([warning, *parts] if size > snapshot.warn_above_chars else parts)


def for_person(snapshot: Snapshot) -> str:
    if (standing := snapshot.standing) is None:
        return "No Shipyard project detected. Run /shipyard:init to get started.\n"
    state = standing.state
    lines = [
        *(f"Warning: {notice}" for notice in standing.notices),
        "=== Shipyard State ===",
        f"Phase:    {state.phase or 'none'}",
        f"Status:   {state.status or 'unknown'}",
        f"Position: {state.position or 'none'}",
        f"Updated:  {state.updated_at or 'unknown'}",
        *([f"Blocker:  {state.blocker}"] if state.blocker else []),
        "",
        *(["=== Recent History ===", *standing.history, ""] if standing.history else []),
        "=== Suggested Action ===",
        _advice(standing)[1],
    ]
    return printable_lines(lines)


def _project(standing: Standing) -> list[str]:
    sections = [(excerpt.title, excerpt.text) for excerpt in standing.excerpts]
    actions = [_advice(standing)[0]]
    if standing.issues:
        actions.append(f"**Note:** {standing.issues} tracked issue(s). `/shipyard:issues` lists them.")
    if any(actions):
        sections.append(("Recommended Action", "\n".join(filter(None, actions))))
    return [
        "## Shipyard Project State Detected\n",
        *(f"\n**Warning:** {notice}\n" for notice in standing.notices),
        *(part for title, text in sections for part in (f"\n### {title}\n", text, "\n")),
    ]


def _advice(standing: Standing) -> tuple[str, str]:
    """Suggest the next step, for an agent and for a person."""

    def run(command: str, purpose: str) -> tuple[str, str]:
        return f"**Suggested next step:** `/shipyard:{command}` -- {purpose}", f"Run: /shipyard:{command}"

    number = standing.number or "1"
    match standing.state.status:
        case "ready":
            return run(f"plan {number}", "plan this phase")
        case "planned":
            return run(f"build {number}", "carry out its plans")
        case "planning":
            agent, _ = run("status", "see how far planning has come")
            return agent, "Continue planning or run /shipyard:status"
        case "building" | "in_progress":
            return run("resume", "go on with the build")
        case "complete" | "complete_with_gaps":
            following = standing.next_phase
            agent, _ = (
                run(f"plan {following}", "start the next phase") if following else run("ship", "deliver")
            )
            following = following or str(int((standing.number or "0").partition(".")[0]) + 1)
            return agent, f"Run: /shipyard:plan {following} or /shipyard:ship"
        case "shipped":
            return (
                "**Project shipped!** `/shipyard:init` begins the next milestone.",
                "Project shipped! Run /shipyard:init for new milestone",
            )
    return "", "Run: /shipyard:status"
