"""Which of a project's commands `setup claude-lib` edits, and what it reports about them."""

import os
from pathlib import Path

from waypost.client.setup import File, Wanted
from waypost.dropins.claude_lib.formats.slash_commands import kinds_read, kinds_started, mend, unmend
from waypost.dropins.claude_lib.scripts import PROBLEMS, scripts_in, uses_in
from waypost.protocol.cli.grammar import Output, notes
from waypost.protocol.formats.text import printable

_PROMPTS = (".claude/commands", ".claude/agents", ".claude/skills")
_SCRIPTS = (".claude/lib", ".claude/scripts", ".claude/hooks")


class Mending:
    def __init__(self, root: str, *, switched: list[str], undo: bool) -> None:
        self.wanted: Wanted = {}
        self._edits: list[dict[str, object]] = []
        self._left: list[dict[str, object]] = []
        texts = {
            path: Path(root, path).read_bytes().decode(errors="surrogateescape")
            for path, _ in scripts_in(root, (*_PROMPTS, *_SCRIPTS))
            if f"{root}/{path}" not in switched
        }
        # Other projects may use a file that a link places outside this one.
        commands = [
            path
            for path in texts
            if path.startswith(_PROMPTS)
            and path.lower().endswith(".md")
            and os.path.realpath(f"{root}/{path}").startswith(f"{root}/")
        ]
        started = {path: kinds_started(texts[path]) for path in commands}
        kinds = set[str]().union(*started.values())
        for path, old in texts.items():
            new = old if path not in started else unmend(old) if undo else mend(old, kinds)
            content = new.encode(errors="surrogateescape")
            if new != old:
                self.wanted[f"{root}/{path}"] = File(content)
            for number, (before, after) in enumerate(zip(old.split("\n"), new.split("\n"), strict=True), 1):
                if before != after:
                    self._edits.append({"path": path, "line": number, "old": before, "new": after})
                if started.get(path) and (other := kinds_read(after) - started[path]):
                    self._leave(path, number, f"reads the id of another command's workflow, {min(other)}")
            for use in () if undo else uses_in(path, content):
                if use.habit != "discover_function":  # The switch itself mends that.
                    self._leave(path, use.line, PROBLEMS[use.habit])

    def _leave(self, path: str, line: int, problem: str) -> None:
        self._left.append({"path": path, "line": line, "problem": problem})

    def report(self, output: Output, *, dry_run: bool) -> None:
        """Add the edits and the lines that are left to the user."""
        for edit in self._edits if dry_run else ():
            shown = ("{path}:{line}".format_map(edit), f"- {edit['old']}", f"+ {edit['new']}")
            output.stdout += "\n" + "".join(printable(each.rstrip(), 1000) + "\n" for each in shown)
        left = [
            printable("not mended: {path}:{line} {problem}".format_map(each), 1000) for each in self._left
        ]
        if left:
            advice = "where such a line needs its workflow, use `discover_latest_state_file KIND` there"
            output.stderr += notes(*left, advice)
        output.data |= {"edits": self._edits, "not_mended": self._left}
