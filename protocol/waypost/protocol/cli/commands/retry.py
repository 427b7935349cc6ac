"""The `retry` command."""

from typing import get_args

from waypost.protocol.cli.grammar import Command, define, filled, flag, option, seconds, whole_number
from waypost.protocol.messages.machine import Policy

MAX_ATTEMPTS = 1000


def _attempts(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and 1 <= int(text) <= MAX_ATTEMPTS):
        raise ValueError(f"a whole number from 1 to {MAX_ATTEMPTS}")
    return int(text)


define(
    __name__,
    Command(
        name="retry",
        summary="Run a command until it succeeds. It sees WAYPOST_ATTEMPT; a fatal error is not retried.",
        example="waypost retry --attempts 5 --timeout 30 -- git fetch",
        params=(
            option("--attempts", "N", "how many in all (default: 3)", parse=_attempts),
            option(
                "--delay",
                "S",
                "the first pause, which doubles (default: 0.5)",
                field="delay_s",
                parse=seconds,
            ),
            option(
                "--max-delay",
                "S",
                "the longest pause (default: 1d, but 2m for a wait that the output asks for)",
                field="max_delay_s",
                parse=seconds,
            ),
            option(
                "--timeout",
                "S",
                "for the first attempt; it grows 1.5 times",
                field="timeout_s",
                parse=seconds,
            ),
            option("--expect", "FILE", "an attempt fails unless it writes these", greedy=True, parse=filled),
            option("--min-bytes", "N", "the least size of an expected file (default: 1)", parse=whole_number),
            option("--fallback", "CMD", "a shell command for when all attempts have failed", parse=filled),
            option("--policy", "POLICY", "default: the workflow's, else resilient", choices=get_args(Policy)),
            flag("--stdin", "read standard input first, and give all of it to every attempt"),
        ),
        child=True,
        prepare=lambda cli: cli.args | {"target": {"workflow": cli.named, "kind": cli.kind}},
    ),
)
