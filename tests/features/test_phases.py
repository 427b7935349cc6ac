from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.clocked import started
from waypost.client.transport.pauses import drive
from waypost.client.transport.route import Route
from waypost.daemon.features.phase.rules import with_current_status
from waypost.protocol.errors import Refused, UsageError, WorkflowFinished
from waypost.protocol.messages.error import ListErrors
from waypost.protocol.messages.phase import (
    AddPhase,
    ClaimPhase,
    CompletePhase,
    FailPhase,
    ListPhases,
    NothingToClaim,
    Phase,
    PhaseTaken,
    ReleasePhase,
    RenewPhase,
    SkipPhase,
    StartPhase,
    Summarize,
    UnknownPhase,
)
from waypost.protocol.messages.workflow import Status


def add(send, **phases):
    for name, after in phases.items():
        send(AddPhase, name=name, after=after.split())


def fail(send, name):
    send(StartPhase, name=name)
    send(FailPhase, name=name, error="connection timed out")


def why_none(send):
    with pytest.raises(NothingToClaim) as refusal:
        send(ClaimPhase)
    return refusal.value.details["reason"]


@given(st.lists(st.sets(st.integers(0, 11)), max_size=12), st.randoms())
def test_a_phase_is_one_wave_after_the_last_that_it_follows(edges, random):
    phases = [Phase(str(n), [str(each) for each in after if each < n]) for n, after in enumerate(edges)]
    random.shuffle(phases)
    waves = {
        phase.name: phase.wave for phase in with_current_status({each.name: each for each in phases}, now=0)
    }
    assert waves == {
        phase.name: 1 + max((waves[name] for name in phase.after), default=0) for phase in phases
    }


def test_a_long_chain_needs_no_recursion():
    chain = {str(n): Phase(str(n), [str(n - 1)] if n else []) for n in reversed(range(5000))}
    assert with_current_status(chain, now=0)[-1].wave == 5000


@pytest.mark.parametrize(("name", "after"), [("a", "c"), ("a", "a"), ("new", "new")])
def test_a_cycle_is_refused(send, name, after):
    add(send, a="", b="a", c="b")
    before = send.events()
    with pytest.raises(UsageError, match="cycle"):
        send(AddPhase, name=name, after=[after])
    assert send.events() == before


def test_a_phase_cannot_follow_an_unknown_one(send):
    with pytest.raises(UnknownPhase):
        add(send, a="typo")


def test_adding_a_phase_again_does_not_undo_it(send):
    add(send, a="")
    send(CompletePhase, name=send(ClaimPhase).name)
    assert send(AddPhase, name="a").status == "done"


def test_what_a_phase_follows_can_change_until_it_is_under_way(send):
    add(send, a="", b="")
    assert send(AddPhase, name="a", after=["b"]).wave == 2
    send(ClaimPhase)
    add(send, c="")
    with pytest.raises(UsageError, match="cannot change"):
        add(send, b="c")


def test_a_phase_waits_for_all_that_it_follows(send):
    add(send, a="", b="", c="a b")
    send(CompletePhase, name=send(ClaimPhase).name)
    send(ClaimPhase)
    assert why_none(send) == "waiting"
    with pytest.raises(Refused, match="wait for b"):
        send(StartPhase, name="c")


@pytest.mark.parametrize(("setting", "limit"), [("", 3), ("max_parallel_phases = 1", 1)])
def test_claim_and_start_keep_to_the_parallelism_limit(send, setting, limit):
    (send.root / "waypost.toml").write_text(setting)
    add(send, a="", b="", c="", d="")
    for _ in range(limit):
        send(ClaimPhase)
    assert why_none(send) == "full"
    with pytest.raises(NothingToClaim):
        send(StartPhase, name="d")


def test_a_running_phase_is_not_started_twice_by_one_owner(send):
    add(send, a="")
    send(StartPhase, name=send(ClaimPhase).name)
    with pytest.raises(PhaseTaken):
        send(StartPhase, name="a")


def test_a_lease_that_runs_out_shows_as_interrupted_and_goes_to_the_next_caller(send):
    add(send, a="")
    send(ClaimPhase, ttl_s=10)
    send.now += 10
    assert [phase.status for phase in send(ListPhases).phases] == ["interrupted"]
    assert send(ClaimPhase).attempts == 2


def test_a_renewed_lease_holds(send):
    add(send, a="")
    send(ClaimPhase, ttl_s=10)
    send.now += 9
    send(RenewPhase, name="a", ttl_s=10)
    send.now += 9
    assert why_none(send) == "waiting"


def test_a_slow_claimant_may_finish_while_nobody_else_has_claimed(send):
    add(send, a="")
    send(ClaimPhase, ttl_s=10)
    send.now += 60
    assert send(CompletePhase, name="a").status == "done"


@pytest.mark.parametrize("message", [StartPhase, RenewPhase, CompletePhase, FailPhase])
def test_an_old_token_cannot_touch_the_next_claim(send, message):
    add(send, a="")
    old = send(ClaimPhase, ttl_s=10)
    send.now += 10
    send(ClaimPhase)
    with pytest.raises(PhaseTaken):
        send(message, name="a", token=old.token)


def test_another_owner_needs_the_token(send):
    add(send, a="")
    claim = send(ClaimPhase)
    with pytest.raises(PhaseTaken):
        send(CompletePhase, workflow="work", owner="other", name="a")
    assert send(CompletePhase, workflow="work", owner="other", name="a", token=claim.token).status == "done"


def test_done_twice_is_one_change(send):
    add(send, a="")
    send(CompletePhase, name=send(ClaimPhase).name)
    before = send.events()
    send(CompletePhase, name="a")
    assert send.events() == before


def test_a_failed_phase_is_handed_out_only_once_released(send):
    add(send, a="")
    fail(send, "a")
    assert why_none(send) == "blocked"
    send(ReleasePhase, name="a")
    assert send(ClaimPhase).name == "a"


def test_a_failure_is_an_error_that_a_later_success_recovers(send):
    add(send, a="")
    fail(send, "a")
    assert send(Status).unresolved_errors == 1
    send(CompletePhase, name=send(StartPhase, name="a").name)
    assert [(error.category, error.recovered) for error in send(ListErrors).errors] == [("transient", True)]


def test_skipping_a_failed_phase_lets_the_rest_go_on(send):
    add(send, a="", b="a")
    fail(send, "a")
    send(SkipPhase, name="a")
    assert (send(ClaimPhase).name, send(Status).unresolved_errors) == ("b", 0)


def test_the_resilient_policy_goes_on_with_independent_phases(send):
    add(send, a="", b="a", c="")
    fail(send, "a")
    assert send(ClaimPhase).name == "c"


def test_the_fail_fast_policy_stops_at_the_first_failure(project):
    with started(project, policy="fail-fast") as send:
        add(send, a="", b="", c="")
        send(CompletePhase, name=send(ClaimPhase).name)
        fail(send, "b")
        assert (why_none(send), send(Summarize).can_continue) == ("blocked", False)


def test_the_summary_reports_a_partial_failure(send):
    add(send, a="", b="", c="b", d="c")
    send(StartPhase, name="a")
    send.now += 2
    fail(send, "b")
    send.now += 3
    send(CompletePhase, name="a")
    summary = send(Summarize)
    assert [(wave.status, wave.duration_s) for wave in summary.waves] == [
        ("partial", 5),
        *[("pending", None)] * 2,
    ]
    assert (summary.successful, summary.failed, summary.blocked) == (
        ["a"],
        {"b": "connection timed out"},
        ["c", "d"],
    )
    assert (summary.can_continue, summary.requires_retry) == (True, True)


def test_work_cannot_continue_on_failures_alone(send):
    add(send, a="")
    fail(send, "a")
    assert not send(Summarize).can_continue


def test_workers_that_share_an_owner_get_each_phase_once(either):
    names = [f"p{number}" for number in range(8)]
    with either.client() as client:
        client.start(kind="build")
        for name in names:
            client.call(AddPhase(name=name))
    loop = 'while p=$(waypost phase claim --wait 60); do echo "$p"; waypost phase done "$p" || exit; done'
    results = either.together(loop, [{}] * 5)
    assert [status for status, _, _ in results] == [0] * 5
    assert sorted(name for _, claimed, _ in results for name in claimed.split()) == names


def test_a_waiting_claim_gets_a_dead_claimants_phase(served):
    served.ok("start", "build")
    served.ok("phase", "add", "api")
    served.ok("phase", "claim", "--ttl", "0.3")
    assert served.ok("phase", "claim", "--wait", "60") == "api"


def test_a_waiting_claim_never_passes_to_the_owners_next_workflow(client):
    client.start("build")
    client.call(AddPhase("old"))
    client.call(AddPhase("later", after=["old"]))
    client.call(ClaimPhase())
    with closing(Route(client.root, direct=True)) as route:
        waiting = route.call(ClaimPhase(owner=client.owner, wait_s=60))
        next(waiting)
        client.start("build", replace=True)
        client.call(AddPhase("new"))
        with pytest.raises(WorkflowFinished):
            drive(waiting)


def test_a_claim_that_had_to_wait_applies_once_when_sent_again(client):
    client.start("build")
    client.call(AddPhase("first"))
    client.call(AddPhase("second", after=["first"]))
    client.call(ClaimPhase())
    claim = ClaimPhase(owner=client.owner, wait_s=60, idempotency_key="k")
    with closing(Route(client.root, direct=True)) as route:
        waiting = route.call(claim)
        next(waiting)
        client.call(CompletePhase("first"))
        assert drive(waiting) == client.call(claim)
