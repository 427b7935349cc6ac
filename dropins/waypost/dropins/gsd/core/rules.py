"""What one installed GSD Core says about its keys. `setup gsd` reads it, and the switch sends it along."""

import re
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import UNSET

from waypost.dropins.gsd.formats.values import coerce

_TYPES = {"boolean": (bool,), "number": (int, float), "string": (str,), "enum": (str,)}
# Text that JavaScript might read as a number, such as `007`, `0x1F`, `1e3` or a space.
_NUMBER_LIKE = r"\s*([-+]?[0-9.][0-9A-Fa-fXxOo.+-]*)?\s*"


class Rule(msgspec.Struct, frozen=True):
    """`checked_in_code` marks a key that Core's `config-set` treats specially, in a way that is not data."""

    default: Any = UNSET
    type: str | None = None
    values: list[str] | None = None
    secret: bool = False
    checked_in_code: bool = False

    def surely_accepts(self, text: str) -> bool:
        """Whether Core is certain to carry out `config-set` with this value, as it would for any key."""
        if self.checked_in_code:
            return False
        if self.type is None or text == "null":
            return True
        value = coerce(text)
        if text and isinstance(value, str) and re.fullmatch(_NUMBER_LIKE, text):
            return False
        is_of_type = isinstance(value, _TYPES.get(self.type, ()))
        if isinstance(value, bool) and self.type != "boolean":
            return False
        return is_of_type and (self.values is None or value in self.values)


@lru_cache(maxsize=4)
def decode(text: str) -> dict[str, Rule]:
    """The rule of each key. Raises msgspec.DecodeError."""
    return msgspec.json.decode(text, type=dict[str, Rule])
