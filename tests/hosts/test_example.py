"""The example from research to documentation, under a real host."""

import pytest

from hosts.rig import Clear, Shell, Subagent, meeting, only
from support import build_example as example

pytestmark = pytest.mark.hosts


@only("claude")
def test_the_example_goes_on_after_clear(host, run):
    example.install(host.project)
    under_way = []
    meet = meeting(
        2, lambda: under_way.extend(host.project.json("phase", "list", "-w", workflow_id())["phases"])
    )

    def workflow_id():
        return host.project.json("list", "--all")["workflows"][0]["id"]

    def subagent(phase):
        begin, *rest = example.phase_steps(phase)
        return Subagent(begin, meet, *rest)

    def approve():
        assert "waypost answer" in ask.output, (resume.output, merge.output, ask.output)
        host.project.ok("answer", ask.output.split()[-1], "yes")

    resume, merge = Shell("waypost resume"), Shell(example.MERGE)
    ask, early = Shell(example.ASK), Shell(example.FINISH)
    whole = run(
        example.START,
        "waypost note 'Passwords are hashed in auth.py.'",
        example.PLAN,
        example.WORKTREES,
        [subagent(phase) for phase in example.PHASES],
        "waypost handoff 'Both halves are built, and not yet merged.'",
        Clear(),
        resume,
        merge,
        example.DOCUMENT,
        ask,
        early,
        approve,
        example.FINISH,
    )

    status = host.project.json("status", "-w", workflow_id())
    assert (status["status"], status["phases"], status["forced"]) == ("completed", {"done": 3}, []), (
        whole.outputs
    )
    running = [phase for phase in under_way if phase["status"] == "running"]
    assert [phase["branch"] for phase in running] == [f"{status['id']}-{name}" for name in example.PHASES]
    assert len({phase["owner"] for phase in running}) == 2
    assert "Both halves are built" in resume.context and "hashed in auth.py" in resume.context
    assert "waypost start build --machine" not in resume.context
    assert "is not done" in early.output
    assert [(host.project.root / f"{name}.txt").read_text() for name in example.PHASES] == ["sound\n"] * 2
