"""The handlers of the `conversation.*` methods."""

from waypost.daemon.engine.call import Call, handles
from waypost.daemon.engine.endings import all_endings
from waypost.daemon.features.briefing.handlers import brief
from waypost.daemon.features.phase.rules import is_held
from waypost.protocol.identity import conversation_of
from waypost.protocol.journal import PHASES, Change
from waypost.protocol.messages.briefing import Briefing
from waypost.protocol.messages.conversation import BeginConversation, EndConversation
from waypost.protocol.messages.ending import ENDINGS, Ending
from waypost.protocol.messages.phase import Phase

# Pids are reused, and repeat across containers. So a pid links an ending to a beginning only for this long.
_CLEAR_TAKES_S = 30.0


@handles(BeginConversation)
def begin(call: Call, request: BeginConversation) -> Briefing:
    endings = all_endings(call.journal)
    changes = [Change("unset", ENDINGS, call.owner)] if endings.pop(call.owner, None) else []
    cleared = [
        Change("set", ENDINGS, conversation, Ending(ending.at, successor=call.owner))
        for conversation, ending in endings.items()
        if request.cleared_in
        and ending.cleared_in == request.cleared_in
        and call.now - ending.at < _CLEAR_TAKES_S
    ]
    if len(cleared) == 1:
        changes += cleared
    if changes:
        call.record(call.journal.project(), changes)
    return brief(call, request)


@handles(EndConversation)
def end(call: Call, request: EndConversation) -> bool:
    at_work = set(map(conversation_of, call.journal.tenures.owners()))
    for workflow_id in call.journal.tenures.unfinished_with(PHASES):
        phases = call.journal.entries(workflow_id, PHASES, Phase).values()
        claimants = {conversation_of(each.owner or "") for each in phases if is_held(each, call.now)}
        at_work |= claimants
        if call.owner in claimants:
            call.journal.touched.add(workflow_id)  # This wakes whoever waits for one of its phases.
    if call.owner not in at_work:
        return False
    spent = [Change("unset", ENDINGS, each) for each in all_endings(call.journal) if each not in at_work]
    ending = Change("set", ENDINGS, call.owner, Ending(call.now, request.cleared_in))
    call.record(call.journal.project(), [*spent, ending])
    return True
