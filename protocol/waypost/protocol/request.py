"""The base of every message, and the table from method names to messages."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, get_args

import msgspec

from waypost.protocol.bounds import check_label
from waypost.protocol.errors import UsageError
from waypost.protocol.families import load_families, load_family

R = TypeVar("R")
_PACKAGE = "waypost.protocol.messages"
# Digests of the caller's files, under the keys that a ContentNeeded error names. Clients fill it in unasked.
Digests = dict[str, str]
_MESSAGES: dict[str, type["Request[Any]"]] = {}


class Request(msgspec.Struct, Generic[R], kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The params of one method, whose result is an `R`.

    A message that may wait has a field `wait_s`. `check` refuses what is wrong whatever the store holds.
    """

    method: ClassVar[str]
    # True when no choice of params asks for a change. The store may still catch up with an edited file.
    read_only: ClassVar[bool] = False
    # True for a method that only Waypost's own client sends. It may change in any release.
    internal: ClassVar[bool] = False

    owner: str | None = None
    idempotency_key: str | None = None
    checkout: str | None = None  # The real path of the caller's worktree; None for the main checkout.
    pin: str | None = None  # WAYPOST_PIN, as `env` or `run` set it.
    marked: bool = False  # A Claude Code `owner` names the very agent, and not just its conversation.
    parent_unknown: bool = False  # Other subagents may stand between the conversation and those in `owner`.
    umask: Annotated[int, msgspec.Meta(ge=0, le=0o777)] | None = None  # For new files in the checkout.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "method" in vars(cls):
            _MESSAGES[cls.method] = cls

    def check(self) -> None:
        """Raise UsageError if the params are invalid in themselves."""

    def as_sent_from(self, env: Mapping[str, str]) -> Self:
        """Return the request as it should leave a process with this `env`, such as with secrets masked."""
        return self

    def check_all(self) -> None:
        if self.owner:
            check_label("owner", self.owner)
        if self.pin is not None:
            check_label("pin", self.pin)
        if self.idempotency_key is not None and not 0 < len(self.idempotency_key) <= 200:
            raise UsageError("an idempotency key has 1 to 200 characters", hint="use a random UUID")
        self.check()


class Targeted(Request[R], kw_only=True):
    """A request about one workflow: the one named, else the owner's own, narrowed by kind."""

    workflow: str | None = None
    kind: str | None = None


def result_type(message: type[Request[R]]) -> type[R]:
    result: type[R] = get_args(message.__orig_bases__[0])[0]  # type: ignore[attr-defined]
    return result


def max_wait_s(request: Request[Any]) -> float:
    """How long the request may wait for its turn."""
    return getattr(request, "wait_s", 0.0)


def message_for(method: str) -> type[Request[Any]] | None:
    if method not in _MESSAGES:
        load_family(_PACKAGE, method.partition(".")[0])
    return _MESSAGES.get(method)


def all_messages() -> dict[str, type[Request[Any]]]:
    load_families(_PACKAGE)
    return dict(sorted(_MESSAGES.items()))
