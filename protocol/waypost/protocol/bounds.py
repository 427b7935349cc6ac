"""Stated limits, and the checks that keep names and values within them."""

from typing import Annotated, Any

import msgspec

from waypost.protocol.errors import TooLarge, UsageError

MAX_VALUE_BYTES = 8 * 2**20
MAX_REQUEST_BYTES = 16 * 2**20
MAX_BATCH_REPLY_BYTES = 64 * 2**20
MAX_BUFFERED_BYTES = 128 * 2**20
MAX_NESTING = 100
MAX_CONNECTIONS = 1000
MAX_BATCH = 1000
MAX_NAME_CHARS = 128
MAX_LABEL_CHARS = 10_000

Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]  # Well within what SQLite can hold.
Seconds = Annotated[float, msgspec.Meta(ge=0)]
LeaseSeconds = Annotated[float, msgspec.Meta(gt=0, lt=1e10)]

_SCALARS = (str, int, float, type(None))


def check_name(what: str, *names: str | None) -> None:
    """Check that each name that is given is safe as a file name and as a word in a suggested command."""
    for name in (each for each in names if each is not None):
        plain = name.replace("-", "a").replace("_", "a").replace(".", "a")
        if not (len(name) <= MAX_NAME_CHARS and plain.isascii() and plain.isalnum() and name[0] not in "-."):
            raise UsageError(
                f"{name[:MAX_NAME_CHARS]!r} is not a valid {what}",
                hint=f"use up to {MAX_NAME_CHARS} letters, digits, '_', '-' and '.', a letter or digit first",
            )


def as_name(text: str) -> str:
    """Turn another tool's name into one that `check_name` accepts. A long one keeps its end."""
    kept = (
        char if char.isascii() and (char.isalnum() or char in "-.") else "_"
        for char in text.strip()[-MAX_NAME_CHARS:]
    )
    return "".join(kept).lstrip("-.") or "_"


def check_key(key: str) -> None:
    if not (len(key) <= MAX_NAME_CHARS and key.isascii() and key.isidentifier()):
        raise UsageError(
            f"{key[:MAX_NAME_CHARS]!r} is not a valid key",
            hint=f"name it like a shell variable: up to {MAX_NAME_CHARS} letters, digits and '_', "
            "with no digit first",
        )


def check_label(what: str, text: str | None) -> None:
    """Check the length of a description, reason or owner, since listings repeat it."""
    if text and len(text) > MAX_LABEL_CHARS:
        raise TooLarge(
            f"the {what} has more than {MAX_LABEL_CHARS} characters",
            hint="shorten it, and keep the long text in a variable: waypost write --stdin KEY",
        )


def check_value(key: str, value: Any) -> None:
    """Refuse a value that nests too deeply, or that JSON would turn into something else."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        inner: list[Any] = []
        for item in level:
            if isinstance(item, dict) and all(isinstance(name, str) for name in item):
                inner.extend(item.values())
            elif isinstance(item, list | tuple):
                inner.extend(item)
            elif isinstance(item, float) and item - item != 0:
                raise UsageError(f"{key} holds a number that is not finite", hint="store it as text")
            elif not isinstance(item, _SCALARS):
                raise UsageError(
                    f"JSON cannot hold the {type(item).__name__} in {key}",
                    hint="use text, numbers, booleans, None, lists, and dicts whose keys are text",
                )
        if not inner:
            return
        level = inner
    raise TooLarge(f"{key} nests deeper than {MAX_NESTING} levels", hint="flatten it, or store it as text")


def too_large(what: str, max_bytes: int) -> TooLarge:
    return TooLarge(
        f"{what} is larger than {max_bytes // 2**20} MiB",
        hint="keep the data in a file and store its path",
        max_bytes=max_bytes,
    )
