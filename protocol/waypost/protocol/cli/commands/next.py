"""The `next` command."""

from waypost.protocol.cli.advice import advice_text
from waypost.protocol.cli.grammar import Command, define, option, seconds, sends
from waypost.protocol.messages.next import Next

define(
    __name__,
    Command(
        name="next",
        summary="Print the one thing to do now: a command, with the reason and any instruction as comments.",
        params=(option("--wait", "S", "wait while it is up to others", field="wait_s", parse=seconds),),
        build=sends(Next),
        show=lambda advice, cli: advice_text(advice),
    ),
)
