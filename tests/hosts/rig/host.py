"""What a test does with any host. Each host's own module says how that host does it."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from hosts.install import PROGRAMS
from hosts.rig.apis import Reply, ToolCall
from hosts.rig.model import Model
from hosts.rig.steps import Mcp, Script, Shell, Subagent
from support.harness import DEADLINE_S

KEY = "made-up-key"


class Unsupported(Exception):
    """The host cannot do this when it runs without a terminal."""


class Run(Script):
    """What came of one run of a host: the main agent's script, and the following."""

    id = None
    """The host's id of the conversation, the last one after a `Clear`."""
    stdout = stderr = None


@dataclass
class Options:
    """The keyword arguments of `Host.run`."""

    resume: Run | None = None
    """Go on with this run's conversation."""
    fork: Run | None = None
    """Start a new conversation from a copy of this run's."""
    sandbox: bool = False
    network: bool = False
    """Set Codex's `network_access`, or Claude Code's `allowAllUnixSockets`, in the sandbox."""
    allow: list | None = None
    """The starts of the commands that need no prompt, besides those in the host's settings files.
    None allows every command and the servers in `mcp`. A prompt counts as a denial."""
    mcp: dict = field(default_factory=dict)
    """The command line of each MCP server, by name."""
    cwd: Path | None = None
    env: dict = field(default_factory=dict)
    args: list = field(default_factory=list)
    """More arguments for the host."""


class Host(ABC):
    """A host on a machine. Its settings files are left to the test, except for Gemini CLI's own."""

    name: str
    api: object
    summary_request: str
    """Words that the host sends only when it asks for a summary."""
    trust_hooks = ()
    """The arguments that stand for the user's trust in the hooks."""

    def __init__(self, machine):
        self.machine, self.project, self.home = machine, machine.project, machine.home
        self.program = PROGRAMS / self.name
        self.model = Model(machine.listener, self)

    def run(self, *steps, **options):
        """Run the host once, while the model takes these steps. Fails unless it takes them all."""
        run, options = Run(*steps), Options(**options)
        argv, env = self.command(options)
        watchdog = threading.Timer(DEADLINE_S, self.machine.halt)
        watchdog.start()
        try:
            status = self.converse(run, [self.program, *argv], options.cwd, env | options.env)
        finally:
            watchdog.cancel()
        if self.model.errors:
            raise self.model.errors.pop(0)
        report = f"{self.name} exited with {status} after {run.outputs}\n{run.stdout}\n{run.stderr}"
        assert status == 0 and run.finished, report
        run.id = self.conversation_id(run.stdout)
        return run

    def has_daemon(self):
        return self.project.run("daemon", "status").returncode == 0

    def converse(self, run, argv, cwd, env):
        """Give the host its prompt, keep what it prints, and return its exit status."""
        done = self.project.execute(argv, stdin=self.model.prompt_for(run), cwd=cwd, **env)
        run.stdout, run.stderr = done.stdout, done.stderr
        return done.returncode

    def tool_call(self, step):
        if isinstance(step, Shell):
            return self.shell(step.command)
        if isinstance(step, Subagent):
            self.refuse(worktree=step.worktree and self.name != "claude")
            return self.subagent(self.model.prompt_for(step), step)
        if isinstance(step, Mcp):
            return self.mcp(step)
        return ToolCall(step.name, step.arguments)

    def refuse(self, **features):
        for feature, is_wanted in features.items():
            if is_wanted:
                raise Unsupported(f"{self.name} has no {feature}")

    def say(self, text, request):
        return Reply(text)

    def wants_summary(self, request):
        return self.summary_request in request.prompts

    def result_of(self, call, request):
        return request.results[call.id]

    def wait_for(self, subagent):
        """The call that waits for a subagent, where starting one does not."""
        return

    @abstractmethod
    def command(self, options):
        """The arguments and the environment for one run, which reads its prompt from stdin."""

    @abstractmethod
    def conversation_id(self, stdout): ...

    @abstractmethod
    def shell(self, command): ...

    @abstractmethod
    def subagent(self, prompt, step): ...

    @abstractmethod
    def mcp(self, step): ...

    @abstractmethod
    def unwrap(self, result):
        """A tool's result less what the host adds to it."""
