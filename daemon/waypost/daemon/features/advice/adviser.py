"""The one thing to do now. Every command that is suggested here has to be one that the handlers accept.

In direct mode every call pays for what it imports, so a feature is loaded only for a workflow that uses it.
"""

import shlex
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from waypost.daemon.engine.workflow_setup import max_parallel_of, policy_of
from waypost.daemon.features.advice.rules import route
from waypost.daemon.features.facts import Facts
from waypost.protocol.errors import Refused
from waypost.protocol.formats.text import quoted, some
from waypost.protocol.identity import is_under
from waypost.protocol.journal import COUNTERS, TESTS, Event
from waypost.protocol.messages.machine import DEBUG, PLAN, Machine
from waypost.protocol.messages.next import AboutToStop, Advice
from waypost.protocol.request import Digests

if TYPE_CHECKING:
    from waypost.protocol.messages.check import Obstacle
    from waypost.protocol.messages.phase import Phase

_RECENT_EVENTS = 1000  # How far back the history is read, so that a hook's work has a bound.
_TEST = "test"


def advise(facts: Facts, contents: Digests) -> Advice:
    """Raises ContentNeeded if the advice depends on whether the caller's files have changed."""
    workflow = facts.workflow
    if workflow.status != "in_progress":
        return Advice(workflow.id, "", f"{workflow.id} has finished ({workflow.status})", "nobody")
    advice = _Adviser(facts, contents).advice()
    if facts.machine and advice.workflow == workflow.id:
        advice.instruction = facts.machine.instructions.get(workflow.state or "", "")
    return advice


def advise_without_files(facts: Facts) -> Advice:
    """For a briefing, a status or a Stop hook, none of which can wait for the caller's files to be read."""
    try:
        return advise(facts, {})
    except Refused as error:
        if error.kind != "content_needed":
            raise
    workflow_id = facts.workflow.id
    return Advice(workflow_id, f"waypost next -w {workflow_id}", "it compares the files with the checks")


def next_line(facts: Facts) -> str:
    """The advice for a briefing or a status. A stored command is left out, since it may hold values."""
    advice = advise_without_files(facts)
    if advice.is_stored:
        return f"waypost next -w {facts.workflow.id}  # it prints a stored command"
    return advice.line


def _suffix(description: str) -> str:
    return f": {quoted(description)}" if description else ""


def _entered(event: Event) -> str | None:
    return next((each.value for each in event.changes if each.sets_state), None)


class _Adviser:
    def __init__(self, facts: Facts, contents: Digests) -> None:
        self.facts, self.call, self.workflow, self.contents = facts, facts.call, facts.workflow, contents

    def advice(self) -> Advice:
        if self.workflow.interrupted:
            return self.suggest("resume", "its run was interrupted")
        if asked := next(iter(self.facts.open_questions), None):
            reason = f"a person has to answer {quoted(asked.text)}"
            return Advice(self.workflow.id, f"waypost wait --answer {asked.id}", reason, "person")
        if is_under(self.call.owner, self.workflow.owner):
            return self.for_subagent()
        return self.about_handoff() or self.about_children() or self.about_phases() or self.about_state()

    def about_handoff(self) -> Advice | None:
        """A handoff's next command comes first, while nothing has followed it but a change of hands."""
        if (handoff := self.facts.handoff) is None or not handoff.next:
            return None
        from waypost.protocol.messages.note import AddNote, HandOff
        from waypost.protocol.messages.resume import Resume
        from waypost.protocol.messages.workflow import Adopt

        handing_over = (AboutToStop.method, Resume.method, Adopt.method)
        for event in self.recent():
            is_by_predecessor = event.owner == handoff.owner != self.call.owner
            if not (event.action in handing_over or (is_by_predecessor and event.action == AddNote.method)):
                break
        if event.action != HandOff.method:
            return None
        reason = (
            f"the next command of the handoff {quoted(handoff.text)}; "
            f"then record the outcome: waypost note TEXT -w {self.workflow.id}"
        )
        return Advice(self.workflow.id, handoff.next, reason, is_stored=True)

    def for_subagent(self) -> Advice:
        """A subagent works on phases. The rest, and waiting for its siblings, is up to the owner."""
        if (advice := self.about_phases()) and advice.turn == "caller":
            return advice
        return Advice(self.workflow.id, "", "no phase is free, and the rest is up to your parent", "nobody")

    def suggest(self, words: str, reason: str) -> Advice:
        return Advice(self.workflow.id, f"waypost {words} -w {self.workflow.id}", reason)

    def wait_for(self, names: list[str]) -> Advice:
        # Claude Code ends a command after two minutes.
        advice = self.suggest("next --wait 90s", f"others are at work on {some(names)}")
        advice.turn = "others"
        return advice

    def about_children(self) -> Advice | None:
        children = self.call.described(each.workflow for each in self.facts.children if each.is_held)
        for child in children:
            if child.owner == self.call.owner:
                return advise(Facts(self.call, child), self.contents)
        if stopped := next((each for each in children if each.stale or each.conversation_ended), None):
            return Advice(stopped.id, f"waypost adopt {stopped.id}", "nobody is at work on this child")
        return self.wait_for([each.id for each in children]) if children else None

    def about_phases(self) -> Advice | None:
        if not (phases := self.facts.phases):
            return None
        from waypost.daemon.features.phase.rules import CLAIMABLE, FINISHED, HELD, having

        held = [each for each in phases if each.status in HELD]
        if own := next((each for each in held if each.owner == self.call.owner), None):
            if found := self.obstacles(own):
                advice = self.about_obstacle(found[0])
                advice.reason += (
                    f"; you hold the phase {own.name}, whose work comes first{_suffix(own.description)}"
                )
                return advice
            return self.suggest(
                f"phase done {own.name}", f"once you have done its work{_suffix(own.description)}"
            )
        if len(held) < max_parallel_of(self.call, self.workflow):
            failed, ready = [each for each in phases if each.status == "failed"], having(phases, *CLAIMABLE)
            if ready and not (failed and policy_of(self.call, self.workflow) == "fail-fast"):
                return self.suggest("phase claim", f"ready: {some(ready)}")
            if failed:
                return self.about_failed(failed[0], set(having(phases, *FINISHED)))
        return self.wait_for([each.name for each in held]) if held else None

    def about_failed(self, phase: "Phase", finished: set[str]) -> Advice:
        if not finished.issuperset(phase.after):
            return self.suggest(f"phase release {phase.name}", "it failed, and what it follows is open again")
        retry = self.suggest(f"phase start {phase.name}", f"it failed: {quoted(phase.error)}")
        if phase.attempts < self.call.settings.max_debug_iterations:
            return retry
        skip = self.suggest(f"phase skip {phase.name}", "a person chose to skip it")
        return self.left_to_person(f"The phase {phase.name} failed in attempt {phase.attempts}", retry, skip)

    def left_to_person(self, problem: str, retry: Advice, skip: Advice | None = None) -> Advice:
        """Ask, and then follow the answer. `problem` has a number that tells one occasion from the next."""
        choices = {
            "retry": retry,
            "skip": skip,
            "abort": self.suggest("finish --failed", "a person chose to"),
        }
        text = f"{problem}. How should the work go on?"
        for question in reversed(self.facts.questions):
            if question.text == text and (chosen := choices.get(question.answer or "")):
                return chosen
        offered = ",".join(name for name, advice in choices.items() if advice)
        return self.suggest(f"ask {shlex.quote(text)} --choices {offered}", "this is for a person to decide")

    def obstacles(self, phase: "Phase | None" = None) -> "list[Obstacle]":
        from waypost.daemon.features.check.gate import obstacles

        return obstacles(self.facts, self.contents, phase, by_move=True)

    def about_obstacle(self, obstacle: "Obstacle") -> Advice:
        command, reason = obstacle.command, obstacle.problem
        if command.startswith("waypost limit tests pass"):
            command, reason = command.partition("  #")[0], f"{reason}; run this once they pass"
        elif " -- COMMAND" in command:
            reason += "; put the command that runs it in place of COMMAND"
        advice = Advice(self.workflow.id, command, reason, is_stored=" --in=" in command)
        if obstacle.kind == "check":
            # Failing tests have limits of their own. Any other check could be run again for ever.
            source = f"check:{obstacle.name}"
            failures = [each for each in self.facts.unresolved if each.source == source]
            allowed = max(self.call.settings.max_debug_iterations, 1)
            if rounds := len(failures) // allowed:
                error = failures[rounds * allowed - 1].id
                return self.left_to_person(f"The check {obstacle.name} keeps failing (error {error})", advice)
        return advice

    def unless_obstructed(self, advice: Advice) -> Advice:
        """Return advice that ends the work, unless something stands in its way."""
        found = self.obstacles()
        return self.about_obstacle(found[0]) if found else advice

    def recent(self) -> Iterator[Event]:
        return islice(self.call.journal.events(self.workflow.id, newest_first=True), _RECENT_EVENTS)

    def was_tested_here(self) -> bool:
        for event in self.recent():
            if _entered(event):
                break
            if any(each.space == TESTS for each in event.changes):
                return True
        return False

    def owes_replan(self) -> bool:
        """Whether a replan was counted since the workflow last entered `plan`."""
        from waypost.protocol.messages.limit import Replan

        events = (each for each in self.recent() if each.action == Replan.method or _entered(each) == PLAN)
        return any(each.action == Replan.method for each in islice(events, 1))

    def can_debug(self) -> bool:
        from waypost.daemon.features.limit.handlers import limit_of

        count: int = self.call.journal.entry(self.workflow.id, COUNTERS, DEBUG, int, 0)
        return count < limit_of(DEBUG, self.call.settings)

    def about_state(self) -> Advice:
        machine, state = self.facts.machine, self.workflow.state or ""
        if machine is None or not (allowed := machine.transitions.get(state)):
            reason = f"once the work is done{_suffix(self.workflow.description)}"
            return self.unless_obstructed(
                self.suggest("finish", f"it is in its last state, {state}" if machine else reason)
            )
        if "fail" in self.facts.verdicts.values():
            from waypost.daemon.features.proof.missing import missing_proof

            if state == DEBUG and PLAN in allowed and self.owes_replan():
                return self.suggest(f"transition {PLAN}", "a replan was chosen")
            if DEBUG in allowed and state != PLAN:
                if self.was_tested_here() and self.can_debug():
                    return self.suggest(f"transition {DEBUG}", "the tests are failing")
                return self.about_obstacle(missing_proof(self.call, self.workflow, [], None)[0])
        return self.move_on(machine, state)

    def move_on(self, machine: Machine, state: str) -> Advice:
        target, reason = route(machine)[state], f"once the work of the state {state} is done"
        if state == _TEST and not self.was_tested_here():
            from waypost.daemon.features.proof.missing import own_runs, suggested_check
            from waypost.protocol.messages.check import TEST_CHECK

            last = own_runs(self.call, self.workflow, TEST_CHECK).get(None)
            reason = (
                f"once the tests pass: {suggested_check(self.call, self.workflow, TEST_CHECK, None, last)}"
            )
        advice = self.suggest(f"transition {target}", reason)
        advice.is_stored = " --in=" in reason
        if target == DEBUG and not self.can_debug():
            reset = self.suggest(f"limit reset {DEBUG}", "a person chose to go on")
            counted = (each for event in self.recent() for each in event.changes)
            count = sum((each.space, each.key) == (COUNTERS, DEBUG) for each in counted)
            return self.left_to_person(f"The limit on debugging is reached, after {count} iterations", reset)
        return advice if machine.transitions[target] else self.unless_obstructed(advice)
