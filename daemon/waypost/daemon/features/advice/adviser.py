"""The one thing to do now. Every command that is suggested here has to be one that the handlers accept."""

import shlex
from collections.abc import Iterator
from itertools import islice

from waypost.daemon.engine.call import Call
from waypost.daemon.features.advice.rules import route
from waypost.daemon.features.check.gate import obstacles
from waypost.daemon.features.error.handlers import unresolved
from waypost.daemon.features.limit.handlers import limit_of, verdicts_of
from waypost.daemon.features.machine.handlers import machine_of
from waypost.daemon.features.machine.rules import DEBUG, PLAN
from waypost.daemon.features.note.records import handoff_of
from waypost.daemon.features.phase.handlers import max_parallel_of, phases_of, policy_of
from waypost.daemon.features.phase.rules import CLAIMABLE, FINISHED, HELD, having
from waypost.daemon.features.proof.missing import missing_proof, own_runs, suggested_check
from waypost.daemon.features.question.records import questions_of
from waypost.protocol.formats.text import quoted, some
from waypost.protocol.identity import is_under
from waypost.protocol.journal import Event, Workflow
from waypost.protocol.messages.check import TEST_CHECK, ContentNeeded, Obstacle
from waypost.protocol.messages.limit import COUNTERS, TESTS, Replan
from waypost.protocol.messages.machine import Machine
from waypost.protocol.messages.next import AboutToStop, Advice
from waypost.protocol.messages.note import AddNote, HandOff
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.resume import Resume
from waypost.protocol.messages.workflow import Adopt
from waypost.protocol.request import Digests

_RECENT_EVENTS = 1000  # How far back the history is read, so that a hook's work has a bound.
_TEST = "test"
_HANDING_OVER = (AboutToStop.method, Resume.method, Adopt.method)


def advise(call: Call, workflow: Workflow, contents: Digests, phases: list[Phase] | None = None) -> Advice:
    """Raises ContentNeeded if the advice depends on whether the caller's files have changed."""
    if workflow.status != "in_progress":
        return Advice(workflow.id, "", f"{workflow.id} has finished ({workflow.status})", "nobody")
    adviser = _Adviser(call, workflow, contents, phases_of(call, workflow) if phases is None else phases)
    advice = adviser.advice()
    if adviser.machine and advice.workflow == workflow.id:
        advice.instruction = adviser.machine.instructions.get(workflow.state or "", "")
    return advice


def advise_without_files(call: Call, workflow: Workflow, phases: list[Phase] | None = None) -> Advice:
    """For a briefing, a status or a Stop hook, none of which can wait for the caller's files to be read."""
    try:
        return advise(call, workflow, {}, phases)
    except ContentNeeded:
        return Advice(workflow.id, f"waypost next -w {workflow.id}", "it compares the files with the checks")


def next_line(call: Call, workflow: Workflow, phases: list[Phase]) -> str:
    """The advice for a briefing or a status. A stored command is left out, since it may hold values."""
    advice = advise_without_files(call, workflow, phases)
    return f"waypost next -w {workflow.id}  # it prints a stored command" if advice.is_stored else advice.line


def _colon(description: str) -> str:
    return f": {quoted(description)}" if description else ""


def _entered(event: Event) -> str | None:
    return next((each.value for each in event.changes if each.sets_state), None)


class _Adviser:
    def __init__(self, call: Call, workflow: Workflow, contents: Digests, phases: list[Phase]) -> None:
        self.call, self.workflow, self.contents, self.phases = call, workflow, contents, phases
        self.machine, self.questions = machine_of(call, workflow), questions_of(call, workflow)

    def advice(self) -> Advice:
        if self.workflow.interrupted:
            return self.run("resume", "its run was interrupted")
        if asked := next((each for each in self.questions if each.status == "open"), None):
            reason = f"a person has to answer {quoted(asked.text)}"
            return Advice(self.workflow.id, f"waypost wait --answer {asked.id}", reason, "person")
        if is_under(self.call.owner, self.workflow.owner):
            return self.for_subagent()
        return self.about_handoff() or self.about_children() or self.about_phases() or self.about_state()

    def about_handoff(self) -> Advice | None:
        """A handoff's next command comes first, while nothing has followed it but a change of hands."""
        if (handoff := handoff_of(self.call, self.workflow)) is None or not handoff.next:
            return None
        for event in self.recent():
            is_by_predecessor = event.owner == handoff.owner != self.call.owner
            if not (event.action in _HANDING_OVER or (is_by_predecessor and event.action == AddNote.method)):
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

    def run(self, words: str, reason: str) -> Advice:
        return Advice(self.workflow.id, f"waypost {words} -w {self.workflow.id}", reason)

    def wait_for(self, names: list[str]) -> Advice:
        # Claude Code ends a command after two minutes.
        advice = self.run("next --wait 90s", f"others are at work on {some(names)}")
        advice.turn = "others"
        return advice

    def about_children(self) -> Advice | None:
        tenures = self.call.journal.tenures.children(self.workflow.id, unfinished=True)
        children = self.call.described(each.workflow for each in tenures)
        for child in children:
            if child.owner == self.call.owner:
                return advise(self.call, child, self.contents)
        if stopped := next((each for each in children if each.stale or each.conversation_ended), None):
            return Advice(stopped.id, f"waypost adopt {stopped.id}", "nobody is at work on this child")
        return self.wait_for([each.id for each in children]) if children else None

    def about_phases(self) -> Advice | None:
        phases = self.phases
        held = [each for each in phases if each.status in HELD]
        if own := next((each for each in held if each.owner == self.call.owner), None):
            if found := obstacles(self.call, self.workflow, self.contents, own):
                advice = self.about_obstacle(found[0])
                advice.reason += (
                    f"; you hold the phase {own.name}, whose work comes first{_colon(own.description)}"
                )
                return advice
            return self.run(f"phase done {own.name}", f"once you have done its work{_colon(own.description)}")
        if len(held) < max_parallel_of(self.call, self.workflow):
            failed, ready = [each for each in phases if each.status == "failed"], having(phases, *CLAIMABLE)
            if ready and not (failed and policy_of(self.call, self.workflow) == "fail-fast"):
                return self.run("phase claim", f"ready: {some(ready)}")
            if failed:
                return self.about_failed(failed[0], set(having(phases, *FINISHED)))
        return self.wait_for([each.name for each in held]) if held else None

    def about_failed(self, phase: Phase, finished: set[str]) -> Advice:
        if not finished.issuperset(phase.after):
            return self.run(f"phase release {phase.name}", "it failed, and what it follows is open again")
        retry = self.run(f"phase start {phase.name}", f"it failed: {quoted(phase.error)}")
        if phase.attempts < self.call.settings.max_debug_iterations:
            return retry
        skip = self.run(f"phase skip {phase.name}", "a person chose to skip it")
        return self.left_to_person(f"The phase {phase.name} failed in attempt {phase.attempts}", retry, skip)

    def left_to_person(self, problem: str, retry: Advice, skip: Advice | None = None) -> Advice:
        """Ask, and then follow the answer. `problem` has a number that tells one occasion from the next."""
        choices = {"retry": retry, "skip": skip, "abort": self.run("finish --failed", "a person chose to")}
        text = f"{problem}. How should the work go on?"
        for question in reversed(self.questions):
            if question.text == text and (chosen := choices.get(question.answer or "")):
                return chosen
        offered = ",".join(name for name, advice in choices.items() if advice)
        return self.run(f"ask {shlex.quote(text)} --choices {offered}", "this is for a person to decide")

    def about_obstacle(self, obstacle: Obstacle) -> Advice:
        command, reason = obstacle.command, obstacle.problem
        if command.startswith("waypost limit tests pass"):
            command, reason = command.partition("  #")[0], f"{reason}; run this once they pass"
        elif " -- COMMAND" in command:
            reason += "; put the command that runs it in place of COMMAND"
        advice = Advice(self.workflow.id, command, reason, is_stored=" --in=" in command)
        if obstacle.kind == "check":
            # Failing tests have limits of their own. Any other check could be run again for ever.
            source = f"check:{obstacle.name}"
            failures = [each for each in unresolved(self.call, self.workflow) if each.source == source]
            allowed = max(self.call.settings.max_debug_iterations, 1)
            if rounds := len(failures) // allowed:
                error = failures[rounds * allowed - 1].id
                return self.left_to_person(f"The check {obstacle.name} keeps failing (error {error})", advice)
        return advice

    def gated(self, advice: Advice) -> Advice:
        """Return advice that ends the work, unless something stands in its way."""
        found = obstacles(self.call, self.workflow, self.contents, by_move=True)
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
        marks = (each for each in self.recent() if each.action == Replan.method or _entered(each) == PLAN)
        return any(each.action == Replan.method for each in islice(marks, 1))

    def can_debug(self) -> bool:
        count: int = self.call.journal.entry(self.workflow.id, COUNTERS, DEBUG, int, 0)
        return count < limit_of(DEBUG, self.call.settings)

    def about_state(self) -> Advice:
        machine, state = self.machine, self.workflow.state or ""
        if machine is None or not (allowed := machine.transitions.get(state)):
            reason = f"once the work is done{_colon(self.workflow.description)}"
            return self.gated(self.run("finish", f"it is in its last state, {state}" if machine else reason))
        if "fail" in verdicts_of(self.call, self.workflow).values():
            if state == DEBUG and PLAN in allowed and self.owes_replan():
                return self.run(f"transition {PLAN}", "a replan was chosen")
            if DEBUG in allowed and state != PLAN:
                if self.was_tested_here() and self.can_debug():
                    return self.run(f"transition {DEBUG}", "the tests are failing")
                return self.about_obstacle(missing_proof(self.call, self.workflow, [], None)[0])
        return self.move_on(machine, state)

    def move_on(self, machine: Machine, state: str) -> Advice:
        target, reason = route(machine)[state], f"once the work of the state {state} is done"
        if state == _TEST and not self.was_tested_here():
            last = own_runs(self.call, self.workflow, TEST_CHECK).get(None)
            reason = (
                f"once the tests pass: {suggested_check(self.call, self.workflow, TEST_CHECK, None, last)}"
            )
        advice = self.run(f"transition {target}", reason)
        advice.is_stored = " --in=" in reason
        if target == DEBUG and not self.can_debug():
            reset = self.run(f"limit reset {DEBUG}", "a person chose to go on")
            counted = (each for event in self.recent() for each in event.changes)
            count = sum((each.space, each.key) == (COUNTERS, DEBUG) for each in counted)
            return self.left_to_person(f"The limit on debugging is reached, after {count} iterations", reset)
        return advice if machine.transitions[target] else self.gated(advice)
