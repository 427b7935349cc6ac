"""Where another tool's work stands, as its drop-in reads it from that tool's files."""

import msgspec


class ToolPosition(msgspec.Struct):
    """`blocker` is what keeps the work from going on, if anything, and `command` clears it.

    `at` is when the tool's file last changed. `checkout` is empty for the main one.
    """

    tool: str
    text: str
    at: float
    blocker: str = ""
    command: str = ""
    checkout: str = ""

    @property
    def summary(self) -> str:
        return "; ".join(filter(None, (self.text, self.blocker and f"blocked: {self.blocker}")))
