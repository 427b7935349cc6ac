"""The built-in state machine, and what makes a machine and a move valid."""

from collections.abc import Iterable, Mapping

from waypost.daemon.features.phase.rules import check_acyclic, check_count
from waypost.protocol.bounds import check_label, check_name
from waypost.protocol.errors import UsageError
from waypost.protocol.formats.text import did_you_mean
from waypost.protocol.messages.machine import DEBUG, PLAN, ForbiddenTransition, Machine
from waypost.protocol.messages.phase import Phase

TRANSITIONS = {
    "initialize": ["research", "implement"],
    "research": ["plan", "complete"],
    "plan": ["implement", "complete", DEBUG],
    "implement": ["test", "complete"],
    "test": [DEBUG, "document", "complete", "implement"],
    DEBUG: ["test", "document", "complete", "plan"],
    "document": ["complete"],
    "complete": [],
}
# Each scope's goal: the state in which its work ends.
SCOPES = {
    "research-only": "research",
    "research-and-plan": "plan",
    "research-and-revise": "plan",
    "implement-only": "implement",
    "debug-only": DEBUG,
    "test-and-debug": "complete",
    "full-implementation": "complete",
}


def built_in(scope: str) -> Machine:
    if scope not in SCOPES:
        raise UsageError(
            f"there is no scope {scope[:100]!r}",
            hint=f"{did_you_mean(scope, SCOPES)}use one of {', '.join(SCOPES)}",
        )
    return Machine("initialize", TRANSITIONS, scope, SCOPES[scope])


def _reached(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    seen = set(starts)
    frontier = list(seen)
    while frontier:
        fresh = set(edges[frontier.pop()]) - seen
        seen |= fresh
        frontier += fresh
    return seen


def _flaw(machine: Machine) -> str | None:
    table = machine.transitions
    for role, state in (("initial state", machine.initial), ("goal", machine.goal)):
        if state is not None and state not in table:
            return f"its {role}, {state[:100]!r}, is not under [transitions]"
    sources: dict[str, list[str]] = {state: [] for state in table}
    for state, targets in table.items():
        for target in targets:
            if target not in table:
                return f"{state} leads to {target[:100]!r}, which is not under [transitions]"
            sources[target].append(state)
    if cut_off := table.keys() - _reached([machine.initial], table):
        return f"{min(cut_off)} cannot be reached from {machine.initial}"
    if not table[machine.initial]:
        return f"its initial state, {machine.initial}, leads nowhere"
    last = [state for state, targets in table.items() if not targets]
    if endless := table.keys() - _reached(last, sources):
        return f"no last state can be reached from {min(endless)}"
    return None


def state_of(machine: Machine, phase: str) -> str:
    """The state in which one of the machine's phases is added."""
    state = machine.phases[phase].state
    return machine.initial if state is None else state


def _check_known(name: str, known: Mapping[str, object], use: str, table: str) -> None:
    if name not in known:
        raise UsageError(
            f"the machine is not valid: {use} {name[:100]!r}, which is not under [{table}]",
            hint=f"{did_you_mean(name, known)}correct the name, or add it there",
        )


def _check_phases(machine: Machine) -> None:
    check_count(len(machine.phases))
    for name, phase in machine.phases.items():
        check_name("phase name", name)
        check_label("description", phase.description)
        check_name("check name", *phase.requires)
        state = state_of(machine, name)
        _check_known(state, machine.transitions, f"the phase {name} has the state", "transitions")
        if not machine.transitions[state]:
            raise UsageError(
                f"the machine is not valid: the phase {name} is in {state}, which is a last state",
                hint="give it an earlier state, since the work has to be done before a last one",
            )
    onward = {
        state: _reached([state], machine.transitions)
        for state in {state_of(machine, name) for name in machine.phases}
    }
    for name, phase in machine.phases.items():
        for earlier in phase.after:
            _check_known(earlier, machine.phases, f"the phase {name} follows", "phases")
            own, other = state_of(machine, name), state_of(machine, earlier)
            if own not in onward[other] or (own == machine.initial != other):
                raise UsageError(
                    f"the machine is not valid: the phase {name} follows {earlier}, "
                    f"but {own} does not come after {other}",
                    hint=f'set `state = "{other}"` under [phases.{name}]',
                )
    check_acyclic({name: Phase(name, phase.after) for name, phase in machine.phases.items()})


def checked(machine: Machine) -> Machine:
    check_name("state name", *machine.transitions)
    if flaw := _flaw(machine):
        raise UsageError(
            f"the machine is not valid: {flaw}",
            hint="list every state under [transitions], a last one as `done = []`",
        )
    for state, instruction in machine.instructions.items():
        _check_known(state, machine.transitions, "there is an instruction for", "transitions")
        check_label(f"instruction for {state}", instruction)
    check_name("check name", *machine.requires)
    for name, line in machine.checks.items():
        check_name("check name", name)
        check_label(f"command of {name}", line)
        if not (line.strip() and line.isprintable()):
            raise UsageError(
                f"the machine is not valid: the command of the check {name} is not one line of text",
                hint="join its commands with &&, or put them in a script",
            )
    _check_phases(machine)
    return machine


def phases_on_entry(machine: Machine, state: str, ahead: list[str]) -> tuple[list[str], list[str]]:
    """Of the phases `ahead`, return those that entering a state adds, and those that can still come.

    The phases that an added one follows come with it, even if the workflow has gone round their state.
    """
    due = _reached(
        (name for name in ahead if state_of(machine, name) == state),
        {name: phase.after for name, phase in machine.phases.items()},
    )
    onward = _reached([state], machine.transitions)
    return (
        [name for name in ahead if name in due],
        [name for name in ahead if name not in due and state_of(machine, name) in onward],
    )


def can_replan(machine: Machine, state: str) -> bool:
    """Whether this state comes after `plan`, and the machine has some way from it back there."""
    table = machine.transitions
    return state != PLAN and PLAN in _reached([state], table) and state in _reached([PLAN], table)


def chosen(scope: str | None, own: Machine | None) -> Machine:
    if scope is not None and own is None:
        return built_in(scope)
    if scope is None and own is not None:
        return checked(own)
    raise UsageError("a workflow has one machine", hint="pass either --scope or --machine")


def check_move(machine: Machine, state: str, target: str) -> None:
    allowed = machine.transitions[state]
    if target in allowed:
        return
    if target in machine.transitions:
        problem = f"{state} cannot go to {target}"
    else:
        problem = f"the machine has no state {target[:100]!r}"
    raise ForbiddenTransition(
        f"{problem}; allowed from {state}: {', '.join(allowed) or 'nothing, as it is a last state'}",
        hint="give `waypost transition` one of those" if allowed else "end it with `waypost finish`",
        state=state,
        allowed=allowed,
    )
