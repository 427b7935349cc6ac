"""What `waypost setup HOST` installs, as each host takes it."""

import re

import pytest

from hosts.rig import Shell, only
from support.harness import CHECKOUT, DEADLINE_S
from support.taught import example_blocks, readme_example, skill_commands

pytestmark = pytest.mark.hosts

SKILL_WORDS = "Keeps values and progress between"
NOT_GRANTED = [
    "waypost retry -- touch ran",
    "waypost read > ran",
    "waypost read && touch ran",
    "waypost export --output ran",
    "waypost start other -C ../other",
    "waypost start other '-C' ../other",
    'waypost start other -"C" ../other',
    "waypost start other -\\C ../other",
    "waypost start other --machine=../other/machine.toml",
    "waypost start other --mach'ine' ../other/machine.toml",
    "waypost start other --mach${NONE}ine ../other/machine.toml",
    "waypost start other $'--machin\\x65' ../other/machine.toml",
    "waypost start other --mach\\\nine ../other/machine.toml",
    "waypost finish --for{c,c}e",
    "waypost finish --force",
    "waypost check tests -- touch ran",
    "waypost answer last.q1 yes",
    "waypost mcp",
    "waypost prune",
    "waypost step x -- touch ran",
    'waypost step list"x" -- touch ran',
]


def trusting(host):
    """Return the options that stand for the user's trust in the project and its hooks."""
    if host.name != "codex":
        return {}
    trust = f'projects={{"{host.project.root}"={{trust_level="trusted"}}}}'
    return {"args": [*host.trust_hooks, "-c", trust]}


def elsewhere(host, place):
    """Commit the set-up, and return a new subfolder or worktree."""
    commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    host.project.shell(f"mkdir sub; {commit}; git worktree add -q ../worktree")
    return (host.project.root / place).resolve()


def asking(host):
    """Return the options under which a command runs only if a settings file allows it."""
    if host.name == "opencode":
        # The last rule counts, so `touch` is denied for as long as the order is kept.
        rules = '{"permission": {"bash": {"touch *": "allow", "*": "deny"}}}'
        (host.project.root / "opencode.json").write_text(rules)
    return {"allow": []}


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_one_command_gives_a_briefing_the_skill_and_an_identity(host, scope):
    host.project.ok("setup", host.name, *scope)
    earlier = host.project.ok("start", "earlier")
    start = Shell("waypost start plan")
    host.run(start, **trusting(host))
    assert earlier in start.context
    # Codex leaves out the descriptions of skills for a model that it does not know.
    assert ("waypost/SKILL.md" if host.name == "codex" else SKILL_WORDS) in start.context
    owners = {each["id"]: each["owner"] for each in host.project.json("list")["workflows"]}
    assert owners[start.output].startswith(f"{host.name}:")


@only("claude", "gemini", "opencode")
def test_allow_admits_what_is_taught_and_nothing_that_reaches_further(host):
    (other := host.project.root.parent / "other").mkdir()
    (other / "machine.toml").write_text("secret = 1\n")
    host.project.ok("setup", host.name, "--allow")
    taught = [Shell(each) for each in (*example_blocks("login"), *skill_commands())]
    refused = [Shell(each) for each in NOT_GRANTED]
    host.run(*taught, "waypost start last", *refused, **asking(host))
    assert [(step.command, step.result) for step in taught if is_refusal(step)] == []
    assert [(step.command, step.result) for step in refused if not is_refusal(step)] == []
    statuses = {each["kind"]: each["status"] for each in host.project.json("list", "--all")["workflows"]}
    assert statuses == {"feature": "completed", "plan": "completed", "last": "in_progress"}
    assert not (host.project.root / "ran").exists() and not (other / ".waypost").exists()


@only("claude")
def test_the_next_step_runs_as_printed_with_no_prompt(host):
    host.project.ok("setup", "claude", "--allow")
    steps = [Shell("waypost start plan --scope research-only"), Shell("waypost phase add api")]
    for _ in range(5):
        advice = Shell("waypost next")
        steps += [advice, lambda advice=advice: advice.output]
    run = host.run(*steps, **asking(host))
    assert [each["status"] for each in host.project.json("list", "--all")["workflows"]] == ["completed"], (
        run.outputs
    )


def is_refusal(step):
    words = ("approval", "permission", "denied", "blocked", "prevents you", "be checked", "Brace expansion")
    return any(word in step.result for word in words)


@only("claude")
def test_without_allow_nothing_is_granted(host):
    host.project.ok("setup", host.name)
    host.run(start := Shell("waypost start plan"), **asking(host))
    assert is_refusal(start) and host.project.json("list")["workflows"] == []


@only("claude", "codex")
@pytest.mark.parametrize("place", ["../worktree", "sub"])
def test_allow_opens_the_store_and_nothing_else_to_a_sandbox(host, place):
    root = host.project.root
    host.project.ok("setup", host.name, "--allow")
    start = Shell("waypost start plan X=1")
    host.run(start, f"touch {root}/ran", sandbox=True, cwd=elsewhere(host, place))
    assert host.project.ok("read", "-w", start.output, "X") == "1"
    assert not (root / "ran").exists() and not (root / place / ".waypost").exists()


@only("claude")
@pytest.mark.parametrize("place", ["../worktree", "sub"])
def test_the_hooks_and_rules_hold_in_a_worktree_and_a_subfolder(host, place):
    if place == "sub":  # There, Claude Code does not read the project's shared settings.
        host.project.ok("setup", "claude", "--user")
    host.project.ok("setup", "claude", "--allow")
    earlier = host.project.ok("start", "earlier")
    host.run(start := Shell("waypost start plan"), cwd=elsewhere(host, place), **asking(host))
    assert not is_refusal(start)
    assert earlier in start.context


@only("claude")
def test_the_plugin_is_valid_and_works_from_its_marketplace(host):
    for words in (
        ["validate", CHECKOUT],
        ["validate", CHECKOUT / "plugins/claude"],
        ["marketplace", "add", CHECKOUT],
        ["install", "waypost@waypost"],
    ):
        done = host.project.execute([host.program, "plugin", *words])
        assert done.returncode == 0, done.stdout + done.stderr
    earlier = host.project.ok("start", "earlier")
    host.run(step := Shell("true"))
    assert earlier in step.context and SKILL_WORDS in step.context
    assert {each["host"]: each["state"] for each in host.project.json("setup")["hosts"]}["claude"] == "set up"


def test_the_readme_leads_to_a_briefing_and_a_takeover_with_no_prompt(host):
    example, briefing = readme_example()
    options = asking(host) | trusting(host) | {"env": {"WAYPOST_TIMEOUT": str(DEADLINE_S)}}
    host.project.ok("setup", host.name, "--allow")
    workflow = host.run(*example.splitlines(), **options).outputs[0]
    resume, read = Shell(f"waypost resume -w {workflow}"), Shell("waypost read PLAN")
    host.run(resume, read, **options)
    assert all(text in resume.context for text in re.findall(r'(?:goal|note|command): (".*")', briefing))
    assert resume.command in resume.context
    assert read.output == "specs/auth.md"
