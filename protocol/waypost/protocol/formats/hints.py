"""Giving the commands in a hint the `-w`, `-k` or `-C` of the call that failed.

Without them, a command that is run as printed would act on the caller's own workflow or project.
"""

import re
import shlex

from waypost.protocol.bounds import as_name

# The first words of the commands that act on one workflow.
ON_A_WORKFLOW = (
    *("ask", "check", "checkpoint", "diff", "env", "error", "finish", "graph", "handoff", "history", "limit"),
    *("machine", "next", "note", "phase", "read", "resume", "status", "timeline", "transition", "verify"),
    *("wait", "watch", "write"),
)
# A command stands at the start, in backticks, or after a colon, a pipe or "$(". It ends at `--` or at any
# of the shell's punctuation that is not quoted.
_COMMAND = r"""(^|[`(]|[:|] )(waypost(?: (?!--(?!\w))(?:'[^'`]*'|"[^"`]*"|[^\s`'"()<>|;#])+)+)"""


def for_workflow(hint: str, workflow: str | None, kind: str | None) -> str:
    """Add the id, or else the kind, to each command that acts on a workflow and names none."""
    option, name = ("-k", kind) if workflow is None else ("-w", workflow)
    if name is None or name != as_name(name):  # No workflow has such a name.
        return hint
    return _with(f"{option} {name}", hint, unless={"-w", "-k", "--answer"}, only=ON_A_WORKFLOW)


def for_project(hint: str, folder: str) -> str:
    return _with(f"-C {shlex.quote(folder)}", hint, unless={"-C"})


def _with(option: str, hint: str, *, unless: set[str], only: tuple[str, ...] = ()) -> str:
    def complete(found: re.Match[str]) -> str:
        words = found[2].split()
        is_left_alone = "--help" in words or unless.intersection(words) or (only and words[1] not in only)
        return found[0] if is_left_alone else f"{found[0]} {option}"

    return re.sub(_COMMAND, complete, hint)
