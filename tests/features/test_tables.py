"""Tables at a terminal, and plain text everywhere else."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from support.terminal import drawn, plain
from waypost.client.views.layout import Column, fields, table
from waypost.protocol.messages.phase import AddPhase

HOSTILE = "[red]x[/red] :smile: \x1b]0;title\x07 \x9b2J \u202e\nnext"
SHOWN = r"[red]x[/red] :smile: \x1b]0;title\x07 \x9b2J \u202e\nnext"


@pytest.fixture
def plan(client):
    return client.start(kind="plan", description="add login", vars={"TOPIC": "auth"}).id


def test_list_is_a_table_at_a_terminal(either, plan):
    heading, row = plain(drawn(either, "list", WAYPOST_SESSION="tester")).splitlines()
    assert heading.split() == ["ID", "KIND", "STATUS", "IDLE", "OWNER", "DESCRIPTION"]
    assert row.startswith(plan)
    assert row[heading.index("OWNER") :].split() == ["you", "add", "login"]


def test_list_in_a_pipe_is_plain_and_served(served, plan):
    done = served.run("list", PYTHONPROFILEIMPORTTIME="1")
    assert done.stdout.split("\t")[:4] == [plan, "plan", "in_progress", "-"]
    assert "waypost.client.launcher" in done.stderr
    assert "msgspec" not in done.stderr


def test_json_is_json_at_a_terminal_too(served, plan):
    assert json.loads(drawn(served, "list", "--json"))["workflows"][0]["id"] == plan


def test_an_empty_list_says_so_and_creates_nothing(project):
    assert "No unfinished workflows" in drawn(project, "list")
    assert not (project.root / ".waypost").exists()


def test_no_color_leaves_no_escape_sequence(direct, plan):
    assert "\x1b[" in drawn(direct, "list")
    assert "\x1b" not in drawn(direct, "list", NO_COLOR="1")


@pytest.mark.parametrize("command", ["list", "status", "history", "phase list"])
def test_users_text_is_shown_and_never_obeyed(direct, command):
    with direct.client(owner=HOSTILE) as client:
        started = client.start(kind="plan", description=HOSTILE)
        client.call(AddPhase(name="api", description=HOSTILE))
    named = [] if command == "list" else ["-w", started.id]
    written = drawn(direct, *command.split(), *named, columns=250, NO_COLOR="1")
    assert SHOWN in written
    assert written.replace("\r\n", "").isprintable()


def test_a_narrow_terminal_cuts_the_description_and_not_the_id(direct, client):
    started = client.start(kind="a-rather-long-kind-of-work", description="長い説明 " * 40)
    lines = plain(drawn(direct, "list", columns=80)).splitlines()
    assert lines[1].startswith(started.id)
    assert lines[1].endswith("…")
    assert max(map(cell_len, lines)) <= 80


def test_history_at_a_terminal_names_keys_but_not_values(direct, plan):
    shown = plain(drawn(direct, "history", "-w", plan, columns=160))
    assert "workflow.start" in shown
    assert "TOPIC" in shown
    assert "auth" not in shown


@given(st.lists(st.tuples(st.text(), st.text(), st.text()), min_size=1, max_size=5), st.integers(30, 200))
def test_a_table_fits_whatever_it_holds(rows, width):
    columns = (Column("A", 10), Column("B", 10, optional=True), Column("C", 10, right=True))
    lines = list(table(columns, rows, width))
    assert len(lines) == len(rows) + 1
    assert max(line.cell_len for line in lines) <= width


def test_a_long_field_is_folded_and_loses_nothing():
    text = "word " * 30 + "x" * 100
    lines = [line.plain for line in fields([("Name", text)], 40)]
    assert max(map(len, lines)) <= 40
    assert "".join("".join(lines).split()) == "Name" + text.replace(" ", "")


def test_status_shows_a_person_what_is_required_and_what_was_forced(direct):
    direct.ok("start", "fix", "--id", "w", "--requires", "lint")
    direct.ok("finish", "--force")
    shown = dict(line.split(None, 1) for line in plain(drawn(direct, "status", "-w", "w")).splitlines())
    assert shown["Requires"] == "lint" and "lint" in shown["Forced"]


def test_status_leaves_a_long_next_command_on_one_line(client, direct):
    client.start("build", id="w" * 40)
    client.call(AddPhase("one"))
    lines = plain(drawn(direct, "status", "-w", "w" * 40, columns=50)).splitlines()
    assert lines[-1].split(None, 1) == ["Next", direct.json("status", "-w", "w" * 40)["next"]]
