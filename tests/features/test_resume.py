import os
from hashlib import sha256

import pytest

from support.clocked import started
from waypost.protocol.errors import NoWorkflow
from waypost.protocol.messages.checkpoint import PlanOutside, SaveCheckpoint
from waypost.protocol.messages.error import LogError, ResolveErrors
from waypost.protocol.messages.limit import RecordTests
from waypost.protocol.messages.machine import Transition
from waypost.protocol.messages.phase import AddPhase, ClaimPhase, CompletePhase
from waypost.protocol.messages.resume import Resume, UnsafeToResume
from waypost.protocol.messages.state import Read, Write
from waypost.protocol.messages.workflow import Adopt, Finish
from waypost.protocol.system.plans import plan_digest

WEEK_S = 7 * 86_400


@pytest.fixture
def plan(project):
    (project.root / "plan.md").write_text("one")
    return project.root / "plan.md"


@pytest.fixture
def send(project, plan):
    with started(project, scope="full-implementation") as send:
        send(SaveCheckpoint, plan="plan.md", tests="pass")
        yield send


def unmet(send):
    try:
        send(Resume, workflow="work", check_only=True)
    except UnsafeToResume as error:
        return [reason["condition"] for reason in error.details["reasons"]]
    return []


def test_a_safe_resume_takes_the_workflow_over_and_says_what_is_next(send):
    resumed = send(Resume, workflow="work", owner="new")
    assert (resumed.state, resumed.next) == (
        "initialize",
        "waypost transition research -w work  # once the work of the state initialize is done",
    )
    assert send(Read, owner="new").workflow == "work"


def test_a_new_owner_is_shown_the_candidates_and_given_none(send):
    with pytest.raises(NoWorkflow) as refusal:
        send(Resume, owner="new")
    assert [each["id"] for each in refusal.value.details["candidates"]] == ["work"]
    assert "resume -w ID" in refusal.value.hint


def test_every_reason_is_given(send, plan):
    send(SaveCheckpoint, tests="fail")
    send(LogError, message="broken")
    send(Finish, status="failed")
    plan.write_text("two")
    send.now += WEEK_S
    assert unmet(send) == ["tests", "errors", "status", "age", "plan"]


@pytest.mark.parametrize("force", [False, True])
def test_a_check_changes_nothing(send, force):
    before = send.events()
    send(Resume, workflow="work", owner="new", check_only=True, force=force)
    assert send.events() == before


def test_a_later_checkpoint_does_not_hide_failing_tests_or_an_edited_plan(send, plan):
    send(SaveCheckpoint, tests="fail")
    plan.write_text("two")
    send(SaveCheckpoint)
    assert unmet(send) == ["tests", "plan"]


def test_one_phase_passing_does_not_hide_another_failing(send):
    send(RecordTests, verdict="fail", phase="api")
    send(RecordTests, verdict="pass", phase="ui")
    assert unmet(send) == ["tests"]


def test_mended_conditions_hold_again(send, plan):
    send(RecordTests, verdict="fail", phase="api")
    send(ResolveErrors, ids=[send(LogError, message="broken").id])
    plan.write_text("two")
    send(SaveCheckpoint, plan="plan.md", tests="pass")
    assert unmet(send) == []


def test_a_workflow_at_its_last_state_has_nothing_to_resume(send):
    send(Transition, state="implement")
    send(Transition, state="complete")
    assert unmet(send) == ["status"]


@pytest.mark.parametrize(("idle_s", "expected"), [(WEEK_S - 1, []), (WEEK_S, ["age"])])
def test_the_age_limit_is_seven_days(send, idle_s, expected):
    send.now += idle_s
    assert unmet(send) == expected


def test_the_age_limit_is_a_setting(send):
    (send.root / "waypost.toml").write_text("resume_within_days = 30")
    send.now += 2 * WEEK_S
    assert unmet(send) == []


def test_adopting_does_not_make_a_workflow_young(send):
    send.now += WEEK_S
    send(Adopt, id="work", owner="new")
    assert unmet(send) == ["age"]


def test_work_since_the_checkpoint_makes_a_workflow_young(send):
    send.now += WEEK_S
    send(Write, set={"A": "1"})
    assert unmet(send) == []


@pytest.mark.parametrize("line", ["- [{}] one\n", "\ufeff* [{}] one\r\n", "intro\n  12. [{}]\n"])
def test_ticking_a_checkbox_is_progress_and_rewording_it_is_not(send, plan, line):
    plan.write_text(line.format(" "))
    send(SaveCheckpoint, plan="plan.md")
    for tick in "xX":
        plan.write_text(line.format(tick))
        assert unmet(send) == []
    plan.write_text(line.format("x") + "- [x] two")
    assert unmet(send) == ["plan"]


def test_a_hash_of_the_exact_bytes_still_matches_a_plan_with_ticks(send, tmp_path):
    (outside := tmp_path / "plan.md").write_text("- [x] one")
    exact = sha256(outside.read_bytes()).hexdigest()
    send(SaveCheckpoint, plan=str(outside), plan_sha256=exact)
    with pytest.raises(PlanOutside) as asked:
        send(Resume, workflow="work")
    assert plan_digest(str(outside), asked.value.details["saved"]) == exact != plan_digest(str(outside))


def test_a_touched_plan_is_unchanged(send, plan):
    os.utime(plan, (1, 1))
    assert unmet(send) == []


def test_an_edit_that_keeps_the_size_and_time_is_a_change(send, plan):
    before = plan.stat()
    plan.write_text("two")
    os.utime(plan, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert unmet(send) == ["plan"]


def test_a_deleted_plan_has_changed(send, plan):
    plan.unlink()
    assert unmet(send) == ["plan"]


def test_force_reopens_a_failed_workflow_on_the_record(send):
    send(Finish, status="failed")
    send(Resume, workflow="work", owner="new", force=True)
    assert send.events()[-1].note == "forced past: status"
    assert send(Write, set={"A": "1"}, owner="new").workflow == "work"


def test_resuming_skips_finished_phases_and_frees_the_former_owners(send):
    for name in ("schema", "api"):
        send(AddPhase, name=name)
        send(ClaimPhase)
    send(CompletePhase, name="schema")
    send(Resume, workflow="work", owner="new")
    with pytest.raises(NoWorkflow, match="new has it now"):
        send(CompletePhase, workflow="work", name="api")
    assert send(ClaimPhase, owner="new").name == "api"


@pytest.mark.parametrize(("claimant", "resumer"), [("tester", "tester"), ("worker", "new")])
def test_resuming_leaves_the_claims_of_those_who_may_be_alive(send, claimant, resumer):
    send(AddPhase, name="api")
    send(ClaimPhase, workflow="work", owner=claimant)
    assert send(Resume, workflow="work", owner=resumer).phases == {"claimed": 1}


def test_the_engine_does_not_follow_a_link_out_of_the_project(send, tmp_path):
    (tmp_path / "outside.md").write_text("one")
    (send.root / "link.md").symlink_to(tmp_path / "outside.md")
    with pytest.raises(PlanOutside):
        send(SaveCheckpoint, plan="link.md")


def test_the_command_reads_a_plan_outside_the_project(either, tmp_path):
    (tmp_path / "outside.md").write_text("one")
    either.ok("start", "build")
    either.ok("checkpoint", "save", "--plan", "../outside.md")
    either.ok("resume")
    (tmp_path / "outside.md").write_text("two")
    report = either.error("resume")
    assert (report["exitCode"], report["details"]["reasons"][0]["condition"]) == (5, "plan")


def test_the_plan_moves_with_the_project(direct, plan):
    direct.ok("start", "build")
    direct.ok("checkpoint", "save", "--plan", "../plan.md", cwd=direct.root / ".git")
    direct.root = direct.root.rename(direct.root.with_name("moved"))
    assert direct.json("resume", "--check")["overridden"] == []
