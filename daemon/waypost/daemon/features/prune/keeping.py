"""Which finished workflows have to stay, since the look-up needs them to refuse their late commands."""

from functools import cached_property

from waypost.daemon.engine.call import Call
from waypost.daemon.store.tenures import Scope, Tenure
from waypost.protocol.identity import ANONYMOUS, conversation_of, pinned_id
from waypost.protocol.system.checkouts import lasting_name, worktrees


class KeepRules:
    def __init__(self, call: Call) -> None:
        self._call, self._tenures = call, call.journal.tenures
        self._held: dict[str, list[Tenure]] = {}

    def at_risk(self, workflow_id: str) -> str | None:
        """Return an unfinished workflow that would get this one's late commands if it were pruned."""
        for ended in self._tenures.of(workflow_id):
            if found := self._pinned(ended) or self._beside(ended) or self._in_other_checkout(ended):
                return found
        return None

    def _pinned(self, ended: Tenure) -> str | None:
        """The workflow that was pinned in the shell in which it was started."""
        pinned = self._call.journal.workflow(pinned_id(ended.pin)) if ended.pin else None
        return pinned.id if pinned and pinned.status == "in_progress" else None

    def _beside(self, ended: Tenure) -> str | None:
        """One that it overlapped, or that another agent of its conversation holds."""
        for held in self._held_by_conversation(ended.owner):
            if held.owner != ended.owner or held.since < ended.until:
                return held.workflow
        return None

    def _in_other_checkout(self, ended: Tenure) -> str | None:
        """An owner's last workflow in a checkout keeps the look-up there from going on to the repository."""
        held = [] if ended.owner == ANONYMOUS else self._held_by_conversation(ended.owner)
        is_needed = (
            held
            and all(each.checkout != ended.checkout for each in held)
            and self._tenures.last_ended(Scope(ended.owner, ended.checkout)) == ended
            and ended.checkout in self._checkouts
        )
        return held[0].workflow if is_needed else None

    def _held_by_conversation(self, owner: str) -> list[Tenure]:
        """Return the open tenures of the owner and of all agents of its conversation, oldest first."""
        if (conversation := conversation_of(owner)) not in self._held:
            found = reversed(self._tenures.held_in(Scope(conversation, with_subagents=True)))
            self._held[conversation] = [each for each in found if conversation_of(each.owner) == conversation]
        return self._held[conversation]

    @cached_property
    def _checkouts(self) -> set[str]:
        root = self._call.root
        return {lasting_name(root, each) for each in (root, *worktrees(root, lambda _: True))}
