"""How to word what stands in the way of done, and the command that deals with each."""

import shlex
from collections.abc import Iterable

from waypost.protocol.formats.text import printable, some
from waypost.protocol.messages.check import CheckedFiles, CheckRun, Obstacle
from waypost.protocol.messages.phase import Phase
from waypost.protocol.messages.question import Question
from waypost.protocol.request import Digests


def run_key(name: str, phase: str | None, checkout: str) -> str:
    return name + (f":{phase}" if phase else "") + (f"@{checkout}" if checkout else "")


def _command_words(line: str) -> list[str]:
    """Return the arguments that run a workflow file's command line, with a shell only if it needs one."""
    words = line.split()
    return words if words and shlex.join(words) == line and "=" not in words[0] else ["sh", "-c", line]


def check_command(
    workflow_id: str, name: str, phase: str | None, last: CheckRun | None, declared: str | None
) -> str:
    """Return the command that runs a check as it was `last` run, or else as the workflow file `declared`."""
    if last and last.command:
        files, command = last.files, last.command
    elif declared:
        files, command = CheckedFiles(), _command_words(declared)
    else:
        files, command = last.files if last else CheckedFiles(), ["COMMAND"]
    words = ["waypost", "check", name, "-w", workflow_id, *(["--phase", phase] if phase else [])]
    if last or declared:
        words.append(f"--in={files.cwd}")
    return shlex.join([*words, *(f"--input={each}" for each in files.inputs), "--", *command])


def error_obstacle(question: Question) -> Obstacle:
    errors = [str(each) for each in question.errors]
    return Obstacle(
        "error",
        question.id,
        f"a fatal error ({some(errors)}) awaits a person's answer",
        f"waypost wait --answer {question.id}",
        f"waypost error resolve {' '.join(errors)} -w {question.workflow}",
    )


def phase_obstacle(workflow_id: str, phase: Phase, owner: str) -> Obstacle:
    def command(verb: str) -> str:
        return f"waypost phase {verb} {phase.name} -w {workflow_id}"

    problem, way, skip = f"the phase {phase.name} is {phase.status}", command("start"), command("skip")
    if phase.status == "failed":
        problem = f"the phase {phase.name} failed"
    elif phase.status == "pending":
        problem = f"the phase {phase.name} waits for {some(phase.after)}"
        way = f"waypost phase list -w {workflow_id}"
    elif phase.status in ("claimed", "running") and phase.owner == owner:
        way = command("done")
    elif phase.status in ("claimed", "running"):
        way, skip = f"waypost phase claim --wait 10m -w {workflow_id}", ""
    return Obstacle("phase", phase.name, problem, way, skip)


def later_phase_obstacle(workflow_id: str, name: str) -> Obstacle:
    return Obstacle("phase", name, f"the phase {name} is in a later state", f"waypost next -w {workflow_id}")


def tests_obstacle(workflow_id: str, phase: str | None, command: str | None) -> Obstacle:
    """Tests that were recorded by hand have no `command`, and are passed by hand too."""
    if command is None:
        option = f" --phase {phase}" if phase else ""
        command = f"waypost limit tests pass{option} -w {workflow_id}  # once they do"
    of_phase = f" of {phase}" if phase else ""
    return Obstacle("tests", phase or "", f"the tests{of_phase} are failing", command)


def _is_own_digest(digest: str) -> bool:
    """Whether it can be from Waypost's own clients, which send SHA-256. A caller of the socket chooses."""
    return len(digest) == 64


def check_problem(
    name: str, own: CheckRun | None, elsewhere: list[CheckRun], other_phases: list[str], contents: Digests
) -> str:
    """`own` is the run that decides in the caller's checkout, and `elsewhere` has those of the others."""
    if own is None and elsewhere:
        problem = "has not passed on this checkout's files"
    elif own is None:
        problem = f"has been run only for {some(other_phases)}" if other_phases else "has not been run"
    elif own.result == "fail":
        problem = f"failed with status {own.exit_code}"
    elif own.result == "void":
        problem = "ran while the files were being changed"
    elif (now := contents.get(own.files.key)) and _is_own_digest(now) != _is_own_digest(own.content):
        problem = "passed, but with another kind of digest, so the files cannot be compared"
    else:
        problem = "passed, but the files have changed since"
    return f"the check {name} {problem}"


def as_lines(obstacles: Iterable[Obstacle]) -> str:
    lines = (
        f"{each.problem}: {each.command}" + (f"  # or: {each.skip}" if each.skip else "")
        for each in obstacles
    )
    return "".join(f"\n  {printable(line)}" for line in lines)
