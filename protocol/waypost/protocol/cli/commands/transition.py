"""The `transition` command."""

from waypost.protocol.cli.grammar import FORCE, REASON, Command, argument, define, sends
from waypost.protocol.messages.machine import Transition

define(
    __name__,
    Command(
        name="transition",
        summary="Move to a state that the machine allows. Being there already is fine.",
        example="waypost transition plan --reason 'research is in'",
        params=(argument("state", "STATE", "see `waypost machine show`"), REASON, FORCE),
        build=sends(Transition),
    ),
)
