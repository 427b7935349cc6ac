"""The one thing to do now, and sending an agent on to it when it stops."""

from typing import Literal

import msgspec

from waypost.protocol.bounds import Seconds
from waypost.protocol.request import Digests, Request, Targeted

STOPS, LAST_STOP = "stop", "last"  # The space and the key of a workflow's Stops.


class Advice(msgspec.Struct):
    """`turn` says who has to act: the caller, a person, other agents, or nobody, once the work has ended.

    `reason` says why, or when, to run the command. `instruction` is the present state's, from the machine.
    `is_stored` says that the advice repeats a command which someone stored, with a handoff or a check.
    """

    workflow: str
    command: str
    reason: str
    turn: Literal["caller", "person", "others", "nobody"] = "caller"
    instruction: str = ""
    is_stored: bool = False

    @property
    def line(self) -> str:
        """The command, with the reason as a shell comment."""
        return f"{self.command}  # {self.reason}".lstrip()


class Next(Targeted[Advice]):
    """The one thing to do now. While that is up to others or to a person, it waits up to `wait_s`."""

    method = "next.get"
    read_only = True

    wait_s: Seconds = 0.0
    contents: Digests = {}


class Stops(msgspec.Struct):
    """`seen` has a digest of the workflow at each recent stop. `idle` counts the stops since a new one."""

    seen: list[str] = []
    idle: int = 0


class Stopped(msgspec.Struct):
    """With `advice`, the agent is sent on. Without it, `reason` may say why it was let go."""

    advice: Advice | None = None
    reason: str = ""


class AboutToStop(Request[Stopped]):
    """The caller's agent is about to stop. Decide whether one of its workflows has a next step for it."""

    method = "next.stop"
    internal = True
