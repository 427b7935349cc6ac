"""setup claude."""

import json
import os

import pytest

from support.pages import bash_blocks

HOOK = "command -v waypost >/dev/null || exit 0; waypost hook"
THEIRS = {
    "permissions": {"allow": ["Bash(make *)"]},
    "hooks": {
        "SessionStart": [{"matcher": "startup", "hooks": [{"type": "command", "command": "./greet é"}]}],
        "Stop": [],
    },
    "statusLine": {"type": "command", "command": "./line"},
}
SAVED = {
    "indented": json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n",
    "compact": json.dumps(THEIRS, separators=(",", ":")),
    "windows": "\ufeff" + json.dumps(THEIRS, indent="\t").replace("\n", "\r\n"),
    "no hooks": '{\n    "model": "x"\n}\n',
    "empty": "",
    "empty object": "{}",
    "empty hooks": '{"hooks": {"SessionStart": []}}\n',
}


@pytest.fixture
def settings(project):
    (project.root / ".claude").mkdir()
    return project.root / ".claude/settings.json"


def commands(settings, event):
    groups = json.loads(settings.read_bytes())["hooks"][event]
    return [hook["command"] for group in groups for hook in group["hooks"]]


@pytest.mark.parametrize("event", ["SessionStart", "SubagentStart"])
def test_the_hook_that_it_adds_runs(direct, settings, event):
    direct.ok("setup", "claude")
    workflow = direct.ok("start", "plan", CLAUDE_CODE_SESSION_ID="a")
    (command,) = commands(settings, event)
    given = json.dumps({"hook_event_name": event, "session_id": "a"})
    assert workflow in direct.shell(command, shell="sh", stdin=given, WAYPOST_TIMEOUT="60").stdout


def test_it_keeps_what_is_there(project, settings):
    settings.write_text(SAVED["indented"])
    assert "has a status line already" in project.run("setup", "claude", "--statusline").stderr
    merged = json.loads(settings.read_text())
    assert commands(settings, "SessionStart") == ["./greet é", HOOK]
    merged["hooks"] = {
        event: [group for group in merged["hooks"][event] if HOOK not in str(group)]
        for event in THEIRS["hooks"]
    }
    assert merged == THEIRS


@pytest.mark.parametrize("style", SAVED)
def test_undo_gives_the_file_back_byte_for_byte(project, settings, style):
    settings.write_bytes(SAVED[style].encode())
    project.ok("setup", "claude", "--statusline")
    assert HOOK in commands(settings, "SubagentStart")
    project.ok("setup", "claude", "--undo")
    assert settings.read_bytes() == SAVED[style].encode()
    assert os.listdir(settings.parent) == ["settings.json"]


def test_undo_keeps_what_was_added_to_a_file_that_began_empty(project, settings):
    settings.write_text("{}")
    project.ok("setup", "claude")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"model": "x"}))
    project.ok("setup", "claude", "--undo")
    assert json.loads(settings.read_text()) == {"model": "x"}
    assert os.listdir(settings.parent) == ["settings.json"]


def test_undo_leaves_nothing_where_there_was_nothing(project):
    project.ok("setup", "claude")
    project.ok("setup", "claude", "--statusline")
    project.ok("setup", "claude", "--undo")
    assert os.listdir(project.root) == [".git"]


def test_undo_keeps_a_hook_that_the_user_put_beside_ours(project, settings):
    project.ok("setup", "claude")
    edited = json.loads(settings.read_text())
    edited["hooks"]["SessionStart"][0]["hooks"].append({"type": "command", "command": "./mine"})
    settings.write_text(json.dumps(edited))
    project.ok("setup", "claude", "--undo")
    assert commands(settings, "SessionStart") == ["./mine"]


def test_a_second_run_changes_nothing_even_where_the_command_was_adjusted(project, settings):
    project.ok("setup", "claude")
    settings.write_text(settings.read_text().replace(HOOK, "/opt/bin/waypost hook", 1))
    assert project.json("setup", "claude")["changes"] == []


def test_a_dry_run_changes_nothing(project):
    assert len(project.json("setup", "claude", "--dry-run")["changes"]) == 2
    assert os.listdir(project.root) == [".git"]


@pytest.mark.parametrize(
    "content", [b"{oops", b"[]", b'{"hooks":[]}', b'{"hooks":{"SessionStart":1}}', b"\xff"]
)
def test_settings_that_cannot_be_read_are_left_alone(project, settings, content):
    settings.write_bytes(content)
    assert str(settings) in project.error("setup", "claude")["error"]
    assert settings.read_bytes() == content
    assert os.listdir(settings.parent) == ["settings.json"]


def test_a_skill_of_the_users_own_comes_back_at_undo(project):
    skill = project.root / ".claude/skills/waypost/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("mine")
    project.ok("setup", "claude")
    project.ok("setup", "claude", "--undo")
    assert skill.read_text() == "mine"


def test_the_commands_that_the_skill_teaches_run(direct):
    direct.ok("setup", "claude")
    skill = (direct.root / ".claude/skills/waypost/SKILL.md").read_text()
    done = direct.shell("set -e\n" + bash_blocks(skill)[0])
    assert (done.returncode, "specs/auth.md" in done.stdout.split()) == (0, True)


@pytest.mark.parametrize("linked", [".claude", ".claude/settings.json", ".claude/skills"])
def test_a_link_that_leads_out_of_the_project_is_refused(project, tmp_path, linked):
    shared = tmp_path / "elsewhere/.claude"
    (shared / "skills").mkdir(parents=True)
    (shared / "settings.json").write_text(SAVED["indented"])
    (project.root / linked).parent.mkdir(exist_ok=True)
    (project.root / linked).symlink_to(shared.parent / linked)
    assert "leads outside" in project.error("setup", "claude")["error"]
    assert {path.name for path in shared.rglob("*")} == {"skills", "settings.json"}
    assert (shared / "settings.json").read_text() == SAVED["indented"]
