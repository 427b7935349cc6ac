"""The way through a state machine that `next` suggests."""

from collections.abc import Container, Mapping
from itertools import pairwise

from waypost.protocol.messages.machine import DEBUG, Machine

# The built-in machine lists `research` first, which these scopes leave out.
_FIRST_MOVES = {"implement-only": "implement", "test-and-debug": "implement"}


def _path(start: str, ends: Container[str], moves: Mapping[str, list[str]]) -> list[str]:
    """Find a path to one of the ends, trying moves in their order. It is empty if there is none."""
    path, seen = [start], {start}
    while path and path[-1] not in ends:
        if (step := next((each for each in moves[path[-1]] if each not in seen), None)) is None:
            path.pop()
        else:
            path.append(step)
            seen.add(step)
    return path


def route(machine: Machine) -> dict[str, str]:
    """Return one move for each state but the last ones. They lead through the goal, and never in a circle.

    A state's first listed move is preferred, and `debug` is entered only where nothing else will do.
    """
    last = {state for state, targets in machine.transitions.items() if not targets}
    moves = {
        state: sorted(targets, key=lambda target: (target != machine.goal or target in last, target == DEBUG))
        for state, targets in machine.transitions.items()
    }
    moves[machine.initial].sort(key=lambda target: target != _FIRST_MOVES.get(machine.scope or ""))
    onward: dict[str, str] = {}
    settled = set(last)
    if machine.goal in last:
        settled = {machine.goal}
    elif machine.goal is not None:
        # From its goal, a workflow is led to a last state.
        moves[machine.goal].sort(key=lambda target: target not in last)
    for state in (machine.goal or machine.initial, machine.initial, *moves):
        # Only the initial state is led to the goal. Any other that is still left lies beyond it or beside it.
        ends = settled - last if state == machine.initial and settled - last else settled
        path = _path(state, ends, moves) or _path(state, settled | last, moves)
        onward |= pairwise(path)
        settled.update(path[:-1])
    return onward
