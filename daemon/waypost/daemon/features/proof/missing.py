"""The test results and requirements that are still missing, and the refusal that names them."""

from collections.abc import Iterator

from msgspec import to_builtins

from waypost.daemon.engine.call import Call
from waypost.daemon.engine.contents import ask_for, content_now
from waypost.daemon.engine.workflow_setup import machine_of
from waypost.daemon.features.proof import rules
from waypost.daemon.features.proof.approval import approval_obstacle
from waypost.daemon.features.question.records import questions_of
from waypost.protocol.formats.text import some
from waypost.protocol.journal import PHASES, TESTS, Workflow
from waypost.protocol.messages.check import CHECKS, TEST_CHECK, CheckRun, NotDone, Obstacle
from waypost.protocol.messages.limit import WHOLE, Verdict
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.question import APPROVAL
from waypost.protocol.request import Digests

_LISTED = 8


def own_runs(call: Call, workflow: Workflow, name: str) -> dict[str | None, CheckRun]:
    """A check's runs in the caller's checkout, by phase. A phase's run is later than that of the whole."""
    return {
        run.phase: run
        for key, run in call.journal.entries(workflow.id, CHECKS, CheckRun).items()
        if key == rules.run_key(name, run.phase, call.lasting_name)
    }


def suggested_check(
    call: Call, workflow: Workflow, name: str, phase: str | None, last: CheckRun | None
) -> str:
    machine = machine_of(call, workflow)
    return rules.check_command(workflow.id, name, phase, last, machine.checks.get(name) if machine else None)


def _deciding_run(call: Call, workflow: Workflow, name: str, phase: str | None) -> CheckRun | None:
    """Return the run that counts here. For the whole workflow, a failure in any existing phase does."""
    runs = own_runs(call, workflow, name)
    if phase is not None:
        return runs.get(phase) or runs.get(None)
    failed = (run for run in runs.values() if run.phase and run.result == "fail")
    present = (run for run in failed if call.journal.raw(workflow.id, PHASES, run.phase or ""))
    return next(present, runs.get(None))


def _unmet(
    call: Call, workflow: Workflow, names: list[str], contents: Digests | None, phase: str | None
) -> Iterator[Obstacle]:
    """Yield the required checks that have not passed.

    A pass in another checkout counts if the files are the same, unless the check has failed here. A run for
    one phase counts for neither another phase nor the whole.
    """
    every_run = call.journal.entries(workflow.id, CHECKS, CheckRun).values()
    covering = [run for run in every_run if run.name in names and run.phase in (None, phase)]
    passes = [run for run in covering if run.result == "pass"]
    if contents is not None:
        ask_for(contents, (run.files for run in passes))
        passes = [run for run in passes if run.content == contents[run.files.key]]
    for name in names:
        own = _deciding_run(call, workflow, name, phase)
        if (own and own.result == "fail") or all(run.name != name for run in passes):
            runs = [run for run in covering if run.name == name]
            others = sorted({run.phase for run in every_run if run.name == name and run.phase})
            last = own or max(runs, key=lambda run: run.at, default=None)
            command = suggested_check(call, workflow, name, last.phase if last else None, last)
            problem = rules.check_problem(name, own, runs, others, contents or {})
            yield Obstacle("check", name, problem, command)


def _unapproved(
    call: Call, workflow: Workflow, phase: str | None, contents: Digests | None
) -> Iterator[Obstacle]:
    asked = [each for each in questions_of(call, workflow) if (each.cause, each.phase) == (APPROVAL, phase)]
    content = content_now(contents) if asked and contents is not None else None
    if obstacle := approval_obstacle(workflow.id, phase, asked, content):
        yield obstacle


def _failed_during(run: CheckRun, phase: Phase) -> bool:
    """Whether the phase's own worker saw the tests fail. A pass in another checkout does not undo that."""
    is_own = run.owner == phase.owner and run.at >= (phase.started_at or 0)
    return is_own and run.result == "fail"


def _failing_tests(call: Call, workflow: Workflow, phase: Phase | None) -> Iterator[Obstacle]:
    verdicts = call.journal.entries(workflow.id, TESTS, Verdict)
    failing = [name for name, verdict in verdicts.items() if verdict == "fail"]
    runs = own_runs(call, workflow, TEST_CHECK) if failing or phase else {}
    if phase is not None:
        failing = [name for name in failing if name == phase.name]
        last = runs.get(phase.name) or runs.get(None)
        if not failing and last and _failed_during(last, phase):
            failing = [last.phase or WHOLE]
    for name in failing:
        covered = None if name == WHOLE else name
        last = runs.get(covered) or runs.get(None)
        command = suggested_check(call, workflow, TEST_CHECK, covered, last) if last else None
        yield rules.tests_obstacle(workflow.id, covered, command)


def missing_proof(
    call: Call, workflow: Workflow, required: list[str], contents: Digests | None, phase: Phase | None = None
) -> list[Obstacle]:
    """The failing tests of a workflow or of one phase, then those of the `required` that are not met."""
    checks = [name for name in required if name != APPROVAL]
    failing = list(_failing_tests(call, workflow, phase))
    covered = phase.name if phase else None
    unmet = _unmet(call, workflow, checks, contents, covered) if checks else ()
    return [
        *failing,
        *(each for each in unmet if all(each.command != tests.command for tests in failing)),
        *(_unapproved(call, workflow, covered, contents) if APPROVAL in required else ()),
    ]


def refusal(workflow: Workflow, subject: str, found: list[Obstacle], give_up: str, command: str) -> NotDone:
    more = f"\n  and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
    return NotDone(
        f"{subject} is not done:{rules.as_lines(found[:_LISTED])}{more}",
        hint=f"mend these, or give up with `waypost {give_up} -w {workflow.id}`, "
        f"or override them on the record with `waypost {command} --force -w {workflow.id}`",
        workflow=workflow.id,
        obstacles=to_builtins(found),
    )


def forced_note(problems: list[str], reason: str = "") -> str:
    forced = f"forced past: {some(problems)}" if problems else ""
    return "; ".join(filter(None, (forced, reason)))


def admit_phase(call: Call, workflow: Workflow, phase: Phase, contents: Digests, *, force: bool) -> list[str]:
    """Return the problems that `force` overrides. Raises NotDone if there are any without it."""
    found = missing_proof(call, workflow, phase.requires, contents, phase)
    if found and not force:
        name = phase.name
        raise refusal(workflow, f"the phase {name}", found, f"phase fail {name}", f"phase done {name}")
    return [each.problem for each in found]
