"""Which commands a host may run without asking, once the user has run `waypost setup HOST --allow`."""

import os
from collections.abc import Iterable

from waypost.protocol.cli.grammar import COMMON, Command, all_commands
from waypost.protocol.errors import UsageError

# The commands that only touch workflow state, each with those of its options that do. Whatever is not
# listed here stays behind the host's prompt, so a new command or option is not allowed by accident.
# Nothing here runs a program, reads or writes a file that the caller names, changes settings, deletes
# history, or overrides what a person decides. That rules out three that look harmless: `error resolve`
# closes the question that a fatal error raised, and `phase skip` and `checkpoint restore` drop a phase that
# awaits approval. `step list` is left out because a host that took it for a prefix would run any step.
SAFE = {
    "adopt": "",
    "ask": "--choices --approval --phase",
    "checkpoint fork": "--id --description",
    "checkpoint list": "--all",
    "checkpoint save": "--tests",
    "checkpoint show": "",
    "diff": "",
    "env": "",
    "error classify": "",
    "error list": "--unresolved --resolved --category --type --phase --source --since --limit --project",
    "error log": "--category --type --location --phase --source --context --retry-count --recovered",
    "finish": "--failed --abandon --reason --handoff --next --dry-run",
    "graph": "--machine --phases",
    "handoff": "--next",
    "history": "--project --after --limit",
    "inbox": "",
    "limit debug": "--reason",
    "limit list": "",
    "limit replan": "--reason",
    "limit tests": "--phase",
    "list": "--all --mine --limit",
    "lock acquire": "--ttl --wait",
    "lock list": "",
    "lock release": "--token",
    "lock renew": "--token --ttl",
    "machine show": "",
    "next": "--wait",
    "note": "--phase",
    "phase add": "--after --description --requires",
    "phase claim": "--ttl --wait --with-token",
    "phase done": "--note --token",
    "phase fail": "--error --note --token",
    "phase list": "",
    "phase release": "",
    "phase renew": "--ttl --token",
    "phase reopen": "--reason",
    "phase show": "",
    "phase start": "--ttl --token",
    "phase summary": "",
    "prime": "",
    "read": "--default --at",
    "resume": "--check",
    "start": "--id --description --scope --requires --max-parallel --policy --nested --keep-going --replace",
    "status": "",
    "timeline": "",
    "transition": "--reason",
    "wait": "--state --wave --answer --timeout --from",
    "write": "--stdin --unset --append --incr --if-revision",
}
_SAFE_COMMON = "-w -k --json --help"
OTHER_PROJECT = "-C"


def allowed_commands() -> dict[str, list[str]]:
    """Return the name of each safe command, with those of its options that still need a prompt."""
    commands = all_commands()
    return {name: _guarded(commands[name]) for name in SAFE}


def _guarded(command: Command) -> list[str]:
    safe = f"{SAFE[command.name]} {_SAFE_COMMON}".split()
    return [param.name for param in (*command.params, *COMMON) if param.name and param.name not in safe]


def check_not_from_pattern(command: Command, argv: Iterable[str], cwd: str) -> None:
    """Refuse a guarded option that the shell may have made from a file pattern, such as `--forc?` or `*`.

    A host's rules see only the pattern. But it can yield the option only if a file has that name.
    """
    guarded = tuple(_guarded(command)) if command.name in SAFE else ()
    for word in argv:
        if word.startswith(guarded) and os.path.lexists(os.path.join(cwd, word)):
            raise UsageError(
                f"a file here is named {word[:100]!r}, so a pattern may have become that option",
                hint="quote the pattern; if you did mean the option, rename that file or run this elsewhere",
            )


def beginnings(options: Iterable[str]) -> list[str]:
    """Return each start of an option, since shell syntax may hide the rest of it from a rule."""
    return sorted({each[:end] for each in options for end in range(1, len(each))})
