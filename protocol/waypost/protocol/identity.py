"""Who is asking. Pids, ttys and modification times identify nothing."""

import os

from waypost.protocol.errors import UsageError

TYPE_CHECKING = False  # The wrappers load this module.
if TYPE_CHECKING:
    from collections.abc import Mapping

ANONYMOUS = ""
IMPORTED = "@imported"  # The owner of a workflow from a file, until someone adopts it.
HOST_IDS = {
    "claude": "CLAUDE_CODE_SESSION_ID",
    "codex": "CODEX_THREAD_ID",
    "cursor": "CURSOR_CONVERSATION_ID",
    "gemini": "WAYPOST_GEMINI_ID",
    "opencode": "WAYPOST_OPENCODE_ID",
}
# A lineage is a conversation's id and then that of each subagent down to the caller, with `/` between.
# `//` stands where the host has no record of a parent. These variables hold one.
# Waypost's own hooks, plugin and client set them.
_LINEAGES = {"claude": "WAYPOST_CLAUDE_ID", "codex": "WAYPOST_CODEX_ID", "opencode": "WAYPOST_OPENCODE_ID"}
_WITH_SUBAGENTS = tuple(f"{host}:" for host in _LINEAGES)


def owner_of(env: "Mapping[str, str]") -> str:
    """Return WAYPOST_SESSION, or else the host's name and the caller's lineage.

    An agent that another host's agent started has the ids of both, and nothing says which is the inner one.
    Its owner is made of them all, and has no parent.
    """
    if session := env.get("WAYPOST_SESSION"):
        return session
    hosts = [host for host, name in HOST_IDS.items() if env.get(name)]
    if len(hosts) == 1:
        return f"{hosts[0]}:{_lineage(hosts[0], env).replace('//', '/')}"
    return "+".join(f"{host}:{env[HOST_IDS[host]].rpartition('/')[2]}" for host in hosts)


def is_parent_unknown(env: "Mapping[str, str]") -> bool:
    """Whether the caller is a subagent whose parent the host has not recorded."""
    return any("//" in _lineage(host, env) for host in _LINEAGES if env.get(HOST_IDS[host]))


def is_under_host(env: "Mapping[str, str]") -> bool:
    """Whether an agent host runs the caller, even one that gives it no id or whose id is overridden."""
    return any(env.get(name) for name in (*HOST_IDS.values(), "GEMINI_CLI", "OPENCODE"))


def _lineage(host: str, env: "Mapping[str, str]") -> str:
    """Return the caller's lineage. One that does not match the host's own ids came from an outer agent."""
    own = env[HOST_IDS[host]]
    if host == "codex" and (conversation := env.get("CODEX_SESSION_ID") or own) != own:
        return _fitting(env.get(_LINEAGES[host], ""), conversation, own)
    return env[_LINEAGES[host]] if host == "claude" and is_marked(env) else own


def _fitting(lineage: str, conversation: str, agent: str) -> str:
    fits = lineage.startswith(f"{conversation}/") and lineage.endswith(f"/{agent}")
    return lineage if fits else f"{conversation}/{agent}"


def is_marked(env: "Mapping[str, str]") -> bool:
    """Whether the command bears the mark that says which agent of a Claude Code conversation runs it."""
    return env.get(_LINEAGES["claude"], "").partition("/")[0] == (env.get(HOST_IDS["claude"]) or None)


def as_agent(env: "Mapping[str, str]", host: str, conversation: str, agent: str | None) -> dict[str, str]:
    """Return the environment of the shell calls of the agent that a hook's input describes."""
    if host not in _LINEAGES:
        return dict(env)
    lineage = _fitting(env.get(_LINEAGES[host], ""), conversation, agent) if agent else conversation
    ids = {HOST_IDS[host]: conversation, _LINEAGES[host]: lineage}
    if host == "codex":
        ids |= {"CODEX_SESSION_ID": conversation, HOST_IDS[host]: agent or conversation}
    return {**env, **ids}


def parent_of(owner: str) -> str | None:
    """Return the agent that started a subagent, or None for any other owner."""
    return owner.rpartition("/")[0] or None if owner.startswith(_WITH_SUBAGENTS) else None


def conversation_of(owner: str) -> str:
    """Return the owner's main agent, which is the owner itself unless that is a subagent."""
    return owner.partition("/")[0] if owner.startswith(_WITH_SUBAGENTS) else owner


def is_under(owner: str, other: str) -> bool:
    """Whether `owner` is a subagent that `other` started, directly or through other subagents."""
    return other.startswith(_WITH_SUBAGENTS) and owner.startswith(f"{other}/")


def are_in_line(one: str, other: str) -> bool:
    """Whether two owners are the same, or one is under the other. Parallel subagents are not in line."""
    return one == other or is_under(one, other) or is_under(other, one)


def may_be_any_agent(owner: str, *, marked: bool) -> bool:
    """Whether the caller is known only by its conversation, as a Claude Code command without a mark is."""
    return not marked and owner.startswith("claude:") and "/" not in owner


def has_stop_hook(owner: str) -> bool:
    """Whether the owner is the main agent of a conversation, in a host that has a Stop hook."""
    return owner.startswith(("claude:", "codex:")) and not parent_of(owner)


def owner_in_0_1(owner: str) -> str | None:
    """Return the name under which 0.1.0 stored a Codex subagent's work, or None for any other owner."""
    return f"codex:{owner.rpartition('/')[2]}" if owner.startswith("codex:") and "/" in owner else None


def pin_of(env: "Mapping[str, str]") -> str | None:
    """The pin that `env` or `run` set, unless WAYPOST_WORKFLOW has been set by hand or unset since."""
    pin = env.get("WAYPOST_PIN")
    return pin if pin and pinned_id(pin) == env.get("WAYPOST_WORKFLOW") else None


def pinned_id(pin: str) -> str:
    return pin.partition("@")[0]


def named_by_hand(env: "Mapping[str, str]") -> str | None:
    """Return WAYPOST_WORKFLOW if the user set it, in which case it acts like `-w`."""
    return None if pin_of(env) else env.get("WAYPOST_WORKFLOW")


def pinning(workflow_id: str) -> dict[str, str]:
    """Return the variables that pin a workflow. Each pin is unique, to identify what is started under it."""
    return {"WAYPOST_WORKFLOW": workflow_id, "WAYPOST_PIN": f"{workflow_id}@{os.urandom(5).hex()}"}


def check_not_empty(workflow: str | None, kind: str | None) -> None:
    """Refuse an empty id or kind. It comes from an unset shell variable, and must not lead to a look-up."""
    if workflow == "":
        raise UsageError(
            "the workflow id is empty",
            hint="give -w an id from `waypost list`, or leave out -w and unset WAYPOST_WORKFLOW",
        )
    if kind == "":
        raise UsageError("the kind is empty", hint="give -k a kind from `waypost list`, or leave it out")
