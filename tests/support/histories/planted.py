"""`planted.py BUG ROOT` runs the real daemon with one bug in it, for the checker to find."""

import itertools
import sys

from msgspec import structs

from waypost.daemon.engine.call import handler_for, handles
from waypost.daemon.server.manager import Manager
from waypost.daemon.server.startup import run
from waypost.protocol.messages.lock import Acquire, Grant, Release
from waypost.protocol.messages.phase import ClaimPhase, Phase, ReleasePhase
from waypost.protocol.messages.state import Read, Write
from waypost.protocol.messages.workflow import Status

calls = itertools.count(1)


def loses_writes(real, call, request):
    call.db.execute("SAVEPOINT planted")
    result = real(call, request)
    if next(calls) % 10 == 0:
        call.journal.roll_back("planted")
    return result


def applies_twice(real, call, request):
    if request.if_revision is None and next(calls) % 10 == 0:
        real(call, request)
    return real(call, request)


def reads_stale(real, call, request):
    return real(call, structs.replace(request, at=max(1, call.find(request).revision - 5)))


def ignores_revision(real, call, request):
    return real(call, structs.replace(request, if_revision=None))


def forgets_holder(real, call, request):
    call.db.execute("SAVEPOINT planted")
    result = real(call, request)
    call.journal.roll_back("planted")
    return result


def takes_the_latest(real, call, request):
    return real(call, structs.replace(request, workflow=call.journal.tenures.unfinished(1)[0]))


BUGS = {
    "wrong workflow": (Status(), takes_the_latest),
    "lost write": (Write(), loses_writes),
    "applied twice": (Write(), applies_twice),
    "stale read": (Read(), reads_stale),
    "wrong swap": (Write(), ignores_revision),
    "two holders of a lock": (Acquire(name="x"), forgets_holder),
    "two holders of a phase": (ClaimPhase(), forgets_holder),
}

if __name__ == "__main__":
    sample, bug = BUGS[sys.argv[1]]
    real = handler_for(sample)
    handles(type(sample))(lambda call, request: bug(real, call, request))
    if isinstance(
        sample, Acquire
    ):  # Giving up what was never recorded must pass, so only the checker can tell.
        handles(Release)(lambda call, request: Grant(0, "", 0))
    if isinstance(sample, ClaimPhase):
        handles(ReleasePhase)(lambda call, request: Phase(request.name))
    run(sys.argv[2], Manager())
