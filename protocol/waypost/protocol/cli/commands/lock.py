"""The `lock` commands."""

from typing import Any

from waypost.protocol.bounds import check_name
from waypost.protocol.cli.grammar import (
    Command,
    Invocation,
    argument,
    define,
    flag,
    option,
    seconds,
    sends,
    whole_number,
)
from waypost.protocol.formats.text import age, rows
from waypost.protocol.messages.lock import Acquire, Grants, List, Release, Renew

_NAME = argument("name", "NAME", "the lock; names are shared by the whole project")
_WAIT = option(
    "--wait", "S", "wait this long for it (default: exit 4 at once)", field="wait_s", parse=seconds
)
_TOKEN = option("--token", "N", "what `lock acquire` printed (default: your own lease)", parse=whole_number)


def _prepare_run(cli: Invocation) -> dict[str, Any]:
    check_name("lock name", cli.args["name"])  # Checked here, before `.waypost` is created for the holder.
    return cli.args


def _show_grants(held: Grants, cli: Invocation) -> str:
    return rows(
        (
            name,
            grant.token,
            grant.owner,
            age(held.now - grant.acquired_at),
            "running" if grant.expires_at is None else age(grant.expires_at - held.now),
        )
        for name, grant in held.locks.items()
    )


define(
    __name__,
    Command(
        name="lock run",
        summary="Run a command while holding a lock. It sees its token as WAYPOST_LOCK_TOKEN.",
        example="waypost lock run git --wait 30 -- git commit -m wip",
        params=(_NAME, _WAIT),
        child=True,
        prepare=_prepare_run,
    ),
    Command(
        name="lock acquire",
        summary="Take a lock for a time, across bash blocks, and print its fencing token.",
        example="waypost lock acquire deploy --ttl 10m",
        params=(
            _NAME,
            option("--ttl", "S", "how long it lasts", field="ttl_s", parse=seconds, required=True),
            _WAIT,
        ),
        build=sends(Acquire),
        show=lambda grant, cli: f"{grant.token}\n",
    ),
    Command(
        name="lock renew",
        summary="Extend a lease that has not run out.",
        example="waypost lock renew deploy --token 7",
        params=(
            _NAME,
            _TOKEN,
            option("--ttl", "S", "how long from now (default: as before)", field="ttl_s", parse=seconds),
        ),
        build=sends(Renew),
    ),
    Command(
        name="lock release",
        summary="Give up a lease.",
        example="waypost lock release deploy --token 7",
        params=(_NAME, _TOKEN, flag("--force", "whoever holds it")),
        build=sends(Release),
    ),
    Command(
        name="lock list",
        summary="List held locks: name, token, owner, time held, time left.",
        build=sends(List),
        show=_show_grants,
    ),
)
