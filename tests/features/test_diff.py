"""Comparing revisions and checkpoints."""

import pytest

from support.terminal import drawn, plain
from waypost.protocol.messages.checkpoint import SaveCheckpoint
from waypost.protocol.messages.machine import Transition
from waypost.protocol.messages.phase import AddPhase, SkipPhase


@pytest.fixture
def plan(direct, client):
    client.start(kind="plan", scope="full-implementation", vars={"KEPT": "same", "OLD": "x", "N": 1})
    return direct.as_caller(WAYPOST_SESSION="tester")


def lines(project, *args):
    return [line.split("\t") for line in project.ok("diff", *args).splitlines()]


def test_diff_lists_what_was_added_changed_and_removed(either, client, plan):
    client.write(set={"NEW": "a\tb", "N": "1"}, unset=["OLD"])
    assert lines(either.as_caller(WAYPOST_SESSION="tester"), "1", "2") == [
        ["changed", "N", "1", '"1"'],
        ["added", "NEW", "-", r'"a\tb"'],
        ["removed", "OLD", '"x"', "-"],
    ]


def test_checkpoints_are_compared_by_name(client, plan):
    client.call(SaveCheckpoint(name="before"))
    client.call(Transition(state="research"))
    client.call(SaveCheckpoint(name="after"))
    client.write(set={"LATER": "1"})
    assert lines(plan, "before", "after") == [["changed", "workflow:state", '"initialize"', '"research"']]


def test_one_point_is_compared_with_the_present(client, plan):
    client.finish()
    workflow = client.list(all=True).workflows[0].id
    assert lines(plan, "1", "-w", workflow) == [
        ["changed", "workflow:status", '"in_progress"', '"completed"']
    ]


def test_a_value_that_came_back_is_no_difference(client, plan):
    client.write(set={"N": 2})
    client.write(set={"N": 1})
    assert lines(plan, "1", "3") == []


def test_an_append_is_a_difference_in_either_direction(client, plan):
    client.write(set={"FILES": ["a"]})
    client.write(append={"FILES": ["b"]})
    assert lines(plan, "2", "3") == [["changed", "FILES", '["a"]', '["a","b"]']]
    assert lines(plan, "3", "2") == [["changed", "FILES", '["a","b"]', '["a"]']]


def test_true_differs_from_one_and_null_from_missing(client, plan):
    client.write(set={"N": True, "NOTHING": None})
    assert plan.json("diff", "1")["differences"] == [
        {"space": "var", "key": "N", "before": 1, "after": True},
        {"space": "var", "key": "NOTHING", "after": None},
    ]


def test_a_phase_is_compared_field_by_field(client, plan):
    client.call(AddPhase(name="docs"))
    client.call(SkipPhase(name="docs"))
    found = {name: values for _, name, *values in lines(plan, "2", "3")}
    assert found["phase:docs.status"][1] == '"skipped"'
    assert "phase:docs.name" not in found


def test_a_checkpoint_named_like_a_revision_is_not_guessed_at(client, plan):
    client.call(SaveCheckpoint(name="1"))
    assert "@1 for the revision, or @2" in plan.error("diff", "1")["recovery"]
    assert lines(plan, "@1", "@2") == []


@pytest.mark.parametrize(("point", "kind"), [("0", "usage"), ("9", "usage"), ("nope", "unknown_checkpoint")])
def test_an_unknown_point_is_refused(plan, point, kind):
    assert plan.error("diff", point)["kind"] == kind


def test_text_of_many_lines_is_compared_line_by_line_at_a_terminal(client, plan):
    client.write(set={"TEXT": "one\ntwo"})
    client.write(set={"TEXT": "one\n\x1b[2Jthree"})
    assert plain(drawn(plan, "diff", "2", "3")).splitlines()[-3:] == [" one", "-two", r"+\x1b[2Jthree"]
