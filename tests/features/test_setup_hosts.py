"""What the set-ups of all hosts have in common, and what --allow grants."""

import json
import runpy

import pytest

from support.harness import CHECKOUT
from support.taught import SKILL
from waypost.protocol.cli.grammar import all_commands
from waypost.protocol.cli.permissions import SAFE, allowed_commands

HOSTS = ["claude", "codex", "gemini", "opencode"]
THEIRS = {
    ".claude/settings.json": '{"sandbox": {"filesystem": {"allowWrite": ["/data"]}}}',
    ".codex/config.toml": '\ufeff# Mine.\nmodel = "x"\n',
    ".gemini/settings.json": '{\r\n\t"theme": "x"\r\n}',
    ".config/opencode/opencode.json": "{}",
}
HOOK_OF_0_1_0 = [{"hooks": [{"type": "command", "command": "waypost hook", "timeout": 10}]}]


@pytest.fixture
def home(direct, tmp_path):
    """A home folder with settings of the user's own for each host."""
    direct.env["HOME"] = str(folder := tmp_path / "own-home")
    for name, text in THEIRS.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_bytes(text.encode())
    return folder


def files(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if ".waypost" not in path.parts}


def standing(project, host):
    return next(each for each in project.json("setup")["hosts"] if each["host"] == host)


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
@pytest.mark.parametrize("host", HOSTS)
def test_a_set_up_tracks_no_path_or_grant_and_is_undone_whole(direct, home, host, scope):
    direct.shell("git init -q")
    before = files(home, direct.root)
    direct.ok("setup", host, "--allow", *scope)
    assert standing(direct, host)["state"] == "set up"
    shared = direct.shell("git ls-files -z --others --exclude-standard | xargs -0r cat").stdout
    assert ("waypost" in shared) == (not scope)
    assert [text for text in (str(direct.root), str(home), "phase renew") if text in shared] == []
    direct.ok("setup", host, "--undo", *scope)
    assert files(home, direct.root) == before


@pytest.mark.parametrize("text", ['\ufeffmodel = "x" # Mine.\r\n[tui]\r\na = 1', "a = 1", "a = 1\n\n"])
def test_codex_settings_keep_their_line_ends_and_come_back_exactly(direct, home, text):
    (config := home / ".codex/config.toml").write_bytes(text.encode())
    direct.ok("setup", "codex", "--allow")
    granted = config.read_bytes()
    assert b"writable_roots" in granted and granted.count(b"\r\n") in (0, granted.count(b"\n"))
    direct.ok("setup", "codex", "--undo")
    assert config.read_bytes() == text.encode()


@pytest.mark.parametrize("upgraded", [True, False])
def test_what_0_1_0_set_up_is_upgraded_and_undone(direct, home, upgraded):
    (skill := direct.root / ".claude/skills/waypost/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("<!-- Written by `waypost setup`, which overwrites changes. -->\n")
    old = {
        "model": "x",
        "hooks": {"SessionStart": HOOK_OF_0_1_0, "SubagentStart": HOOK_OF_0_1_0},
        "statusLine": {"type": "command", "command": "waypost statusline"},
    }
    (settings := direct.root / ".claude/settings.json").write_text(json.dumps(old))
    if upgraded:
        direct.ok(*standing(direct, "claude")["run"].split()[1:])
        plugin = json.loads((CHECKOUT / "plugins/claude/hooks/hooks.json").read_text())
        assert json.loads(settings.read_text())["hooks"] == plugin["hooks"]
    direct.ok("setup", "claude", "--undo")
    assert files(settings.parent) == {settings: b'{"model": "x"}'}


def test_a_teammate_without_waypost_is_not_disturbed(direct):
    direct.ok("setup", "claude", "--statusline")
    settings = json.loads((direct.root / ".claude/settings.json").read_text())
    hooks = [groups[0]["hooks"][0] for groups in settings["hooks"].values()]
    for command in {each["command"] for each in (*hooks, settings["statusLine"])}:
        done = direct.shell(f"PATH=/nowhere; {command}", shell="sh")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_allow_adds_no_second_set_of_hooks_to_the_users_own(direct, home):
    direct.ok("setup", "claude", "--user")
    direct.ok("setup", "claude", "--allow")
    assert [path.name for path in (direct.root / ".claude").iterdir()] == ["settings.local.json"]
    rules = direct.root / ".claude/settings.local.json"
    rules.write_text(rules.read_text().replace("waypost next", "waypost gone"))
    assert standing(direct, "claude")["run"] == "waypost setup claude --allow"


def test_in_the_home_folder_it_sets_up_the_user(direct, home):
    direct.ok("setup", "claude", "--allow", "-C", str(home))
    assert {"hooks", "permissions"} < json.loads((home / ".claude/settings.json").read_text()).keys()


def test_allow_refuses_to_put_grants_in_a_tracked_file(direct):
    direct.shell("git init -q; mkdir .claude; echo {} > .claude/settings.local.json; git add -f .claude")
    assert "git tracks" in direct.error("setup", "claude", "--allow")["error"]
    assert list(files(direct.root / ".claude").values()) == [b"{}\n"]


def test_the_rules_allow_nothing_that_reaches_past_workflow_state():
    commands, allowed = all_commands(), allowed_commands()
    never = "answer check doctor export hook import mcp prune recover retry run setup step verify"
    for_a_person = ["limit reset", "error resolve", "phase skip", "checkpoint restore"]
    for name in [*never.split(), *for_a_person, "lock run", "machine attach", "step forget", "step list"]:
        assert name in commands and name not in allowed
    for name, command in commands.items():
        if not any(f"{name} ".startswith(f"{start} ") for start in allowed):  # Hosts match a line's start.
            continue
        assert not (command.child or command.own_args), name
        granted = [param for param in command.params if param.name not in allowed[name]]
        assert {param.name for param in granted if param.name} == set(SAFE[name].split())
        for param in granted:
            assert param.name != "--force" and not {"FILE", "PATH", "DIR"} & {str(param.value).strip(".")}


def test_a_file_pattern_cannot_stand_for_an_option_that_needs_a_prompt(either):
    either.ok("start", "build", "--requires", "lint")
    for name in ("--force", "--machine=flow.toml", "-C.."):
        (either.root / name).touch()
    for line in ("finish --forc?", "finish *e", "start other --machin?=*", "list -?.."):
        done = either.shell(f"waypost {line}")
        assert (done.returncode, "a pattern may have become" in done.stderr) == (1, True), line
    (either.root / "--force").unlink()
    either.ok("finish", "--force")


def test_the_plugin_is_built_from_the_present_templates():
    """Mend a failure with `python plugins/build.py`."""
    built = runpy.run_path(str(CHECKOUT / "plugins/build.py"))["plugin_files"]()
    assert {name: (CHECKOUT / name).read_bytes() for name in built} == built


def test_the_skill_is_under_600_words():
    assert len(SKILL.read_text().split()) < 600


def test_the_help_of_the_bare_setup_names_each_host(direct):
    shown = direct.ok("setup", "--help")
    assert [host for host in HOSTS if f"setup {host} " not in shown] == []


def test_one_hosts_unreadable_folder_hides_no_other_host(direct):
    (direct.root / ".codex").touch()
    direct.ok("setup", "gemini")
    states = {each["host"]: each["state"] for each in direct.json("setup")["hosts"]}
    assert (states["codex"], states["gemini"]) == ("unreadable", "set up")
    direct.ok("setup", "gemini", "--undo")


def test_beside_the_plugin_a_users_grants_come_without_hooks(direct, home):
    (path := home / ".claude/settings.json").write_text('{"enabledPlugins": {"waypost@waypost": true}}')
    direct.ok("setup", "claude", "--user", "--allow")
    assert list(json.loads(path.read_text())) == ["enabledPlugins", "permissions"]
    assert {each["host"]: each["state"] for each in direct.json("setup")["hosts"]}["claude"] == "set up"


@pytest.mark.parametrize("command", ["setup gsd", "setup claude-lib", "import"])
def test_an_empty_path_does_not_stand_for_the_working_directory(direct, command):
    assert "must be filled in" in direct.error(*command.split(), "")["error"]
