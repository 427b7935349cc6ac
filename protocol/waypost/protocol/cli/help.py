"""`--help`, written from the grammar."""

from collections.abc import Iterable, Sequence

from waypost.protocol.cli.grammar import COMMON, Command, Param
from waypost.protocol.cli.parser import commands_under

_FIRST_STEPS = """\
Waypost keeps the state of a workflow between bash blocks. Any later block finds its own workflow:
  waypost start plan FEATURE='add login'
  waypost write PLAN=specs/auth.md
  waypost read PLAN
  waypost finish
"""
# `waypost --help`, by task. Agents pay for each line, so a family of commands shares one.
TASKS = {
    "Every day": {
        "start, finish": "Begin a workflow, and end it",
        "write, read, env": "Set variables, print them, or print them as shell exports",
        "next, status, list": "Print the one thing to do now, show where it stands, or list all",
        "note, handoff": "Keep a finding, or say where things stand, for the next agent",
        "prime, resume, adopt": "Get a briefing on unfinished work, and take it over",
    },
    "Order the work": {
        "transition, machine": "Move through a state machine; show or attach one",
        "phase": "Share out work",
        "check": "Run tests or a linter, as proof that the work is done",
        "checkpoint": "Keep points to go back to",
        "error": "Record failures",
        "limit": "Stop endless loops",
        "ask, answer, inbox": "Ask a person, give the answer, or list what needs one",
        "lock": "Take turns",
        "wait, watch": "Wait for a value, a state or an answer, or follow every change",
    },
    "Run and inspect": {
        "run, retry, verify": "Run a command in its own workflow, or until it succeeds; check its files",
        "step": "Run a command unless its inputs are unchanged",
        "history, diff": "List changes, or compare two revisions",
        "top, timeline, graph": "Draw the work live, over time, or as Mermaid",
    },
    "Set up and maintain": {
        "setup": "Connect a tool",
        "doctor, recover": "Find problems, and repair damage",
        "export, import, prune": "Copy workflows out or in, or remove old ones",
        "daemon, service": "Control the daemon, or have systemd or launchd run it",
        "completion, shell-path": "Print a completion script, or the path of the bash library",
        "hook, statusline, mcp": "Answer an agent host, or serve one that has no shell",
    },
}
_USAGE = (
    "usage: waypost COMMAND [-w WORKFLOW] [-k KIND] [-C PROJECT] [--json]. Details: waypost COMMAND --help"
)
_EXIT_CODES = "\nExit: 0 done, 1 caller's error, 2 corrupt state, 3 something missing, 4 conflict, 5 no.\n"


def spelling(param: Param) -> str:
    value = "|".join(param.choices) if param.choices and len(param.choices) < 4 else param.value
    dots = "..." if param.greedy or (param.many and not param.name) else ""
    return " ".join(filter(None, (param.name, value))) + dots


def _section(title: str, entries: Iterable[tuple[str, str]]) -> str:
    pairs = list(entries)
    width = max((len(term) for term, _ in pairs), default=0)
    return f"\n{title}:\n" + "".join(f"  {term:<{width}}  {text}\n" for term, text in pairs) if pairs else ""


def _params(title: str, params: Sequence[Param]) -> str:
    return _section(title, ((spelling(param), param.help) for param in params))


def synopsis(command: Command) -> str:
    words = [spelling(param) if param.required else f"[{spelling(param)}]" for param in command.params]
    return " ".join(["waypost", command.name, *words, *(["-- CMD..."] if command.child else [])])


def _commands(commands: Sequence[Command]) -> str:
    return _section("Commands", ((each.name, each.summary.partition("\n")[0]) for each in commands))


def command_help(command: Command) -> str:
    example = command.example.replace("\n", "\n  ")
    return (
        f"usage: {synopsis(command)}\n\n{command.summary}\n"
        + _params("Arguments", command.params)
        + _commands([each for each in commands_under(command.name.split()) if each is not command])
        + ("" if command.own_args else _params("Common options", COMMON))
        + f"\nExample:\n  {example}\n"
    )


def overview(group: Sequence[str], commands: Sequence[Command]) -> str:
    """The help of a group such as `phase`, or of `waypost` itself when `group` is empty."""
    if not group:
        return f"{_FIRST_STEPS}{_by_task([each.name.split() for each in commands])}{_USAGE}{_EXIT_CODES}"
    return (
        f"usage: waypost {' '.join(group)} COMMAND [--help]\n"
        + _commands(commands)
        + _params("Common options", COMMON)
        + _EXIT_CODES
    )


def _by_task(names: Sequence[list[str]]) -> str:
    """List the commands by task, with their subcommands. Those that TASKS lacks are the drop-ins'."""
    lines, unlisted = [], {name[0] for name in names}
    for task, families in TASKS.items():
        lines.append(f"{task}:")
        for family, purpose in families.items():
            unlisted -= set(family.split(", "))
            subcommands = "|".join(name[1] for name in names if name[0] == family and name[1:])
            lines.append(f"  {family:<22}  {purpose}{subcommands and f' ({subcommands})'}")
    lines.append(f"In place of other tools' commands: {', '.join(sorted(unlisted))}")
    return "".join(f"{line}\n" for line in lines)
