"""The record that a conversation has ended. Every call imports it, so it has a small module of its own."""

import msgspec

ENDINGS = "ending"  # A space of the project's journal. Its keys are conversations that left work behind.


class Ending(msgspec.Struct, omit_defaults=True):
    """`cleared_in` names the host's process, from a `/clear` until the next conversation begins in it."""

    at: float
    cleared_in: str | None = None
    successor: str | None = None
