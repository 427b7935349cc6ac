"""`waypost next`: the one thing to do now."""

import shlex
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.memory_store import Store
from support.repositories import commit_once
from waypost.daemon.engine.call import Call, NotYet, handler_for
from waypost.daemon.features.machine.rules import SCOPES
from waypost.protocol.cli import pipeline
from waypost.protocol.cli.grammar import Invocation
from waypost.protocol.errors import WaypostError
from waypost.protocol.messages.check import WHOLE_CHECKOUT, ListObstacles, RecordCheck
from waypost.protocol.messages.error import LogError
from waypost.protocol.messages.machine import Machine, PlannedPhase, ShowMachine
from waypost.protocol.messages.next import Next
from waypost.protocol.messages.question import Answer, ListQuestions
from waypost.protocol.messages.workflow import Start, Status

OWN_MACHINE = Machine(
    "draft",
    {
        "draft": ["cancelled", "build"],
        "build": ["draft", "review"],
        "review": ["rework", "debug", "done"],
        "rework": ["review"],
        "debug": ["build"],
        "done": [],
        "cancelled": [],
    },
    goal="done",
    instructions={"build": "Build it.\nThen have it reviewed."},
    phases={"api": PlannedPhase("build", requires=["lint"]), "ui": PlannedPhase("build", ["api"], "Draw it")},
)


class Work:
    """The workflow `w` on the real handlers and the real command line, with files that are one number."""

    def __init__(self, store, **start):
        self.store, self.now, self.content = store, 0.0, 0
        self.send(Start(kind="build", id="w", **start))

    def send(self, request, owner="me"):
        request.owner, self.now = owner, self.now + 1
        if hasattr(request, "contents"):
            request.contents = {WHOLE_CHECKOUT: f"c{self.content}"}
        request.check_all()
        call = Call(self.store.db, self.store.journal, self.store.root, request, self.now)
        self.store.db.execute("SAVEPOINT one")
        try:
            return handler_for(request)(call, request)
        except (WaypostError, NotYet):
            self.store.journal.roll_back("one")
            if call.after_refusal:
                call.after_refusal()
            raise
        finally:
            self.store.db.execute("RELEASE one")

    def run(self, line, owner="me", *, passes=True):
        cli = Invocation(cwd="/", env={"WAYPOST_WORKFLOW": "w"}, idempotency_key="k", served=True)
        command = pipeline.parse(cli, shlex.split(line, comments=True)[1:])
        if command.name != "check":
            return self.send(command.build(cli), owner)
        run = {"exit_code": int(not passes), "content": f"c{self.content}", "command": ["make"]}
        cli.args.pop("folder", None)
        return self.send(RecordCheck(workflow=cli.named, **run, **cli.args), owner)

    def advice(self, owner="me"):
        return self.send(Next(workflow="w"), owner)

    def step(self, *, passes=True):
        advice = self.advice()
        self.run(advice.line, passes=passes)
        return advice.command.removeprefix("waypost ").partition(" -w ")[0]

    def answer(self, choose):
        question = next(q for q in self.send(ListQuestions(workflow="w")).questions if q.status == "open")
        self.send(Answer(id=question.id, text=choose(question.choices or ["so"])), "person")


PHASE_VERBS = ["add", "add", "start", "start", "done", "fail", "skip", "release", "reopen", "remove"]
STATES = ["research", "plan", "implement", "test", "debug", "document", "complete", *OWN_MACHINE.transitions]
MOVES = st.one_of(
    st.sampled_from(["follow", "follow and fail", "edit", "answer", "an hour passes"]),
    st.sampled_from(["follow", "follow and fail"]),
    st.builds("phase {} {}".format, st.sampled_from(PHASE_VERBS), st.sampled_from(["a", "b", "api"])),
    st.builds("transition {}".format, st.sampled_from(STATES)),
    st.sampled_from(
        [
            "phase add b --after a --requires tests",
            "phase add c --requires approval",
            "phase claim",
            "check tests -- make",
            "check tests --phase a -- make",
            "check lint -- make",
            "check lint --phase a -- make",
            "limit tests fail",
            "limit tests fail --phase b",
            "limit debug",
            "limit replan",
            "error log 'No space left on device'",
            "ask Which?",
            "checkpoint save",
            "checkpoint restore",
            "start part --nested",
            "adopt w",
        ]
    ),
)
STARTS = st.builds(
    lambda machine, rest: machine | rest,
    st.sampled_from(
        [{}, {"machine": OWN_MACHINE}, {"machine": OWN_MACHINE}, *({"scope": s} for s in SCOPES)]
    ),
    st.fixed_dictionaries(
        {
            "requires": st.lists(st.sampled_from(["tests", "lint", "approval"]), unique=True),
            "policy": st.sampled_from(["resilient", "fail-fast"]),
            "max_parallel": st.sampled_from([None, 1]),
        }
    ),
)


def wander(work, move, owner, passes):
    with suppress(WaypostError, NotYet, StopIteration):
        if move == "edit":
            work.content += 1
        elif move == "an hour passes":
            work.now += 3600
        elif move == "answer":
            work.answer(lambda choices: choices[0] if passes else choices[-2 % len(choices)])
        elif not move.startswith("follow"):
            work.run(f"waypost {move}", owner, passes=passes)
        elif (advice := work.advice(owner)).turn == "caller":
            try:
                work.run(advice.line, owner, passes=move == "follow")
            except (WaypostError, NotYet) as refusal:
                pytest.fail(f"{advice.line} was refused: {refusal}")


@settings(max_examples=max(settings().max_examples, 250))
@given(
    STARTS,
    st.lists(st.tuples(MOVES, st.sampled_from(["me", "me", "me", "other"]), st.booleans()), max_size=40),
    st.sampled_from(["all passes", "checks fail", "phases fail"]),
)
def test_following_the_advice_is_never_refused_and_ends_at_the_goal_or_a_question(start, moves, luck):
    with Store() as store:
        work = Work(store, **start)
        for move in moves:
            wander(work, *move)
        if (before := work.send(Status(workflow="w"))).status != "in_progress":
            return
        work.run("waypost adopt w")
        followed = []
        while (advice := work.advice()).turn in ("caller", "others"):
            followed.append(advice.command)
            assert len(followed) < 60, followed
            if advice.turn == "others":
                work.now += 30 * 86_400  # They never come back.
            elif luck == "phases fail" and " phase done " in advice.command:
                work.run(advice.command.replace(" done ", " fail "))
            else:
                work.run(advice.line, passes=luck != "checks fail")
        standing = work.send(Status(workflow="w"))
        if advice.turn == "person":
            asked = work.send(ListQuestions(workflow=advice.workflow)).questions
            assert advice.command.split()[-1] in [each.id for each in asked if each.status == "open"]
        elif not any("--failed" in command for command in followed):
            assert (standing.status, standing.forced) == ("completed", [])
            if before.state in ("initialize", *OWN_MACHINE.transitions) and before.state != "cancelled":
                machine = work.send(ShowMachine(workflow="w"))
                assert machine.goal in machine.entered or (before.state, machine.state) == (
                    "debug",
                    "complete",
                )


@pytest.mark.parametrize(
    ("scope", "states"),
    [
        ("research-only", "research"),
        ("research-and-plan", "research plan"),
        ("implement-only", "implement"),
        ("debug-only", "research plan debug"),
        ("test-and-debug", "implement test document"),
        ("full-implementation", "research plan implement test document"),
    ],
)
def test_each_scope_is_led_through_its_own_states(store, scope, states):
    work = Work(store, scope=scope)
    while work.step() != "finish":
        pass
    assert work.send(ShowMachine(workflow="w")).entered == ["initialize", *states.split(), "complete"]


def at_test(store):
    work = Work(store, scope="test-and-debug")
    work.step(), work.step()
    return work


def test_after_passing_tests_it_moves_on(store):
    work = at_test(store)
    work.run("waypost check tests -- make", passes=False)
    assert [work.step() for _ in range(4)] == [
        "transition debug",
        "transition test",
        "check tests",
        "transition document",
    ]


def test_a_replan_that_a_person_chose_leads_back_to_the_plan(store):
    work = at_test(store)
    for _ in range(2):
        work.run("waypost check tests -- make", passes=False)
    assert work.advice().turn == "person"
    work.answer(lambda choices: "replan")
    assert work.send(Status(workflow="w")).state == "plan"
    assert work.step() == "transition implement"


def test_a_handoffs_command_comes_first_until_more_is_recorded(store):
    work = Work(store)
    work.run("waypost handoff 'Half done' --next 'make logout'")
    work.run("waypost note 'One more thing'")
    work.run("waypost resume -w w", "other")
    assert work.advice("other").command == "make logout"
    assert work.send(Status(workflow="w"), "other").next.startswith("waypost next -w w")
    work.run("waypost note 'It passes'", "other")
    assert work.advice("other").command == "waypost finish -w w"


def test_a_suggested_check_runs_in_its_folder_from_any_other_and_stays_out_of_the_briefing(direct):
    commit_once(direct)
    direct.shell(
        "mkdir a b; waypost start build --requires lint HOST=inner; cd a; waypost check lint -- test -f inner"
    )
    assert "inner" not in direct.ok("prime")
    done = direct.shell('touch a/inner; cd b; eval "$(waypost next)" && waypost finish')
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("line", "suggested"), [("make lint", "make lint"), ("A=1 make | tail", "sh -c 'A=1 make | tail'")]
)
def test_the_workflow_file_names_the_command_of_a_check_that_has_never_run(store, line, suggested):
    machine = Machine("a", {"a": ["z"], "z": []}, requires=["lint"], checks={"lint": line})
    assert Work(store, machine=machine).advice().command == f"waypost check lint -w w --in=. -- {suggested}"


def test_the_obstacles_include_the_phases_that_lie_ahead(store):
    found = Work(store, machine=OWN_MACHINE).send(ListObstacles(workflow="w")).obstacles
    assert [each.name for each in found] == ["api", "ui"]


@pytest.mark.parametrize(
    ("answer", "then"), [("retry", "phase start a"), ("skip", "phase skip a"), ("abort", "finish --failed")]
)
def test_a_phase_that_keeps_failing_goes_to_a_person_whose_answer_is_followed(store, answer, then):
    work = Work(store)
    work.run("waypost phase add a")
    while not work.step().startswith("ask "):
        work.run("waypost phase fail a")
    work.answer(lambda choices: answer)
    assert work.step() == then


def test_a_machine_of_ones_own_is_followed_past_its_dead_ends(store):
    work = Work(store, machine=OWN_MACHINE)
    assert "; ".join(work.step() for _ in range(9)) == (
        "transition build; phase claim; check lint; phase done api; phase claim; phase done ui; "
        "transition review; transition done; finish"
    )


def test_the_advice_to_check_a_phase_says_what_its_work_is(store):
    work = Work(store)
    work.run("waypost phase add a --requires lint --description 'Draw it'")
    work.step()
    assert work.advice().reason.endswith('you hold the phase a, whose work comes first: "Draw it"')


def test_a_subagent_gets_phases_and_is_never_told_to_end_its_parents_work(store):
    work = Work(store)
    work.run("waypost adopt w", "claude:a")
    work.run("waypost phase add one", "claude:a")
    for _ in range(2):
        work.run(work.advice("claude:a/child").line, "claude:a/child")
    assert (work.advice("claude:a/child").command, work.advice("claude:a").command) == (
        "",
        "waypost finish -w w",
    )


def test_the_output_runs_in_a_shell_with_the_instruction_as_comments(either):
    (either.root / "m.toml").write_text(
        'initial = "a"\n[transitions]\na = ["z"]\nz = []\n[instructions]\na = "Read it.\\ntouch made"\n'
    )
    either.ok("start", "build", "--id", "w", "--machine", "m.toml")
    text = either.ok("next")
    assert text.splitlines()[1:] == ["# Read it.", "# touch made"]
    assert either.shell(text).returncode == 0 and not (either.root / "made").exists()
    assert either.json("status")["state"] == "z"


def test_an_edit_brings_the_check_back(either):
    either.ok("start", "build", "--id", "w", "--requires", "lint")
    (either.root / "a.py").write_text("one")
    either.ok("check", "lint", "--input", "a.py", "--", "true")
    assert either.json("next")["command"] == "waypost finish -w w"
    (either.root / "a.py").write_text("three")
    assert either.json("next")["command"] == "waypost check lint -w w --in=. --input=a.py -- true"
    assert either.json("status")["next"].startswith("waypost next -w w")


def test_the_placeholder_for_an_unknown_command_is_not_recorded_as_a_failure(direct):
    direct.ok("start", "build", "--requires", "lint")
    assert "COMMAND stands for" in direct.shell(direct.ok("next")).stderr
    assert direct.json("status")["revision"] == 1


def test_waiting_for_others_is_not_refused_and_ends_when_they_do(either):
    other = either.as_caller(WAYPOST_SESSION="other", WAYPOST_WORKFLOW="w")
    either.shell("waypost start build --id w; waypost phase add a")
    other.ok("phase", "claim")
    assert either.json("next", "--wait", "0.01")["turn"] == "others"
    with either.popen(["bash", "-c", either.ok("next")]) as waiting:
        other.ok("phase", "done", "a")
        assert waiting.communicate()[0].startswith("waypost finish -w w")


@pytest.mark.parametrize("has_plan_outside", [False, True])
@pytest.mark.parametrize(("errors", "verb"), [([], "resume"), (["oops"], "adopt")])
def test_an_interrupted_run_is_taken_over_by_a_command_that_is_not_refused(
    client, direct, tmp_path, errors, verb, has_plan_outside
):
    with pytest.raises(KeyboardInterrupt), client.workflow("build") as run:
        if has_plan_outside:
            (tmp_path / "plan.md").write_text("one")
            direct.ok("checkpoint", "save", "--plan", "../plan.md", "-w", run.id)
        for message in errors:
            run.call(LogError(message=message))
        raise KeyboardInterrupt
    text = direct.ok("next", "-w", run.id)
    assert text.startswith(f"waypost {verb} ") and direct.shell(text).returncode == 0
    assert direct.json("next")["command"] == f"waypost finish -w {run.id}"
