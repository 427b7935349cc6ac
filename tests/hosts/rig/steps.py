"""The steps of a script, which tells the model what to do. A step keeps what came of it.

Besides these classes, a step may be:
- a string, short for `Shell(string)`;
- a list of calls, which the model makes in one reply, so that subagents run in parallel;
- a function, which is called when its turn comes and returns a step or None. It may use earlier outputs,
  look at the project, or wait for another agent at a `meeting`.
"""

from threading import Barrier

from support.harness import DEADLINE_S


class Step:
    context = None
    """All the text that the model had been sent when it took this step."""


class Call(Step):
    result = None
    """The tool's result as the model got it."""
    output = None
    """The result less the host's wrapping and the final newline. For a shell, stdout and stderr."""


class Shell(Call):
    def __init__(self, command):
        self.command = command


class Mcp(Call):
    """Call a tool of an MCP server."""

    def __init__(self, server, tool, /, **arguments):
        self.server, self.tool, self.arguments = server, tool, arguments


class Tool(Call):
    """Call any tool, by the host's own name for it."""

    def __init__(self, name, /, **arguments):
        self.name, self.arguments = name, arguments


class Say(Step):
    """End the turn. The steps after this one are taken only if the host goes on, as for a Stop hook."""

    def __init__(self, text="Done."):
        self.text = text


class Compact(Step):
    """Report a full context, so that the host compacts this agent's conversation before the next step.

    Gemini CLI compacts only earlier turns, so there it needs a resumed run, and a subagent cannot.
    """


class Script:
    """One agent's part."""

    def __init__(self, *steps):
        self.steps = steps
        self.calls = []
        """The calls that it has made, in order."""
        self.contexts = []
        """The text of each request that it was sent: system prompt, messages and tool results."""
        self.tools = {}
        """The definitions of the tools that it was last offered, by name."""
        self.finished = False

    @property
    def outputs(self):
        """The output of each call that it made, less the subagents that it started."""
        return [call.output for call in self.calls if not isinstance(call, Subagent)]


class Subagent(Script, Call):
    """Start a subagent with steps of its own, and wait for it. Only Claude Code has `worktree`."""

    def __init__(self, *steps, worktree=False):
        super().__init__(*steps)
        self.worktree = worktree


class Clear:
    """The user types /clear, and the steps after it are a new conversation. Only Claude Code can."""


def meeting(count, action=None):
    """A step at which each agent waits until `count` of them have reached it, and `action` has run."""
    barrier = Barrier(count, action, DEADLINE_S)

    def meet():
        barrier.wait()

    return meet
