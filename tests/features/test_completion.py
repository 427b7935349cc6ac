"""Completion, from the grammar and the store, and with Tab in the real shells."""

import pytest

from support.harness import needs_programs
from support.memory_store import Store
from support.terminal import Terminal
from waypost.protocol.cli.grammar import Invocation, Output, all_commands
from waypost.protocol.cli.pipeline import parse
from waypost.protocol.messages.checkpoint import SaveCheckpoint
from waypost.protocol.messages.phase import AddPhase

# How to start each shell, load the script, and make Enter print the line instead of running it.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        'eval "$(waypost completion bash)"; waypost() { echo "got<$*>"; }',
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        'autoload -U compinit; compinit -u; eval "$(waypost completion zsh)"; waypost() { echo "got<$*>"; }',
    ),
    "zsh-fpath": (
        ["zsh", "-f", "-i"],
        "waypost completion zsh > ~/_waypost; fpath+=~; autoload -U compinit; compinit -u; "
        'waypost() { echo "got<$*>"; }',
    ),
    "fish": (
        ["fish", "--no-config", "-i"],
        'waypost completion fish | source; function waypost; echo "got<$argv>"; end',
    ),
}


def answer(line):
    """In a project that has no store."""
    cli = Invocation(cwd="/", env={}, idempotency_key="key")
    command = parse(cli, ["completion", "words", "--", line])
    built = command.build(cli)
    if isinstance(built, Output):
        return built.stdout
    with Store() as store:
        return command.show(store.call(built), cli)


def words(printed):
    sort, *lines = printed.splitlines()
    return [line.partition("\t")[0] for line in lines] if sort == "words" else sort


@pytest.fixture
def plan(project, client):
    client.start(
        kind="plan", id="login", scope="full-implementation", vars={"TOPIC": "auth"}, description="a:b\x1b"
    )
    client.call(AddPhase(name="schema"))
    client.call(SaveCheckpoint(name="planned"))
    return project.as_caller(WAYPOST_SESSION="tester")


def test_every_command_and_option_of_the_grammar_is_offered():
    for name, command in all_commands().items():
        group, _, last = name.rpartition(" ")
        assert last in words(answer(f"waypost {group} "))
        options = {param.name for param in command.params if param.name}
        assert options <= set(words(answer(f"waypost {name} -")))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("waypost --json -w id ph", ["phase"]),
        ("waypost checkpoint save --tests ", ["pass", "fail"]),
        ("waypost limit tests p", ["pass"]),
        ("waypost start plan --description 'two words' --rep", ["--replace"]),
        ("waypost start plan --description 'not closed --rep", []),
        ("waypost checkpoint save --plan ", "files"),
        ("waypost -C ", "folders"),
        ("waypost step build --input a b ", "files"),
        ("waypost step build --input a --fo", ["--force"]),
        ("waypost retry -- ma", "commands"),
        ("waypost retry -- make --j", "files"),
        ("waypost nonsense ", []),
        ("waypost checkpoint save --plan=a --tests ", ["pass", "fail"]),
        ("waypost --workflow id ph", ["phase"]),
        ("waypost -w a -w b ", []),
    ],
)
def test_the_place_in_the_line_decides_what_is_offered(line, expected):
    assert words(answer(line)) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("waypost status -w ", ["login"]),
        ("waypost list -k ", ["plan"]),
        ("waypost read T", ["TOPIC"]),
        ("waypost transition ", ["research", "implement"]),
        ("waypost phase done ", ["schema"]),
        ("waypost diff 1 ", ["planned"]),
    ],
)
def test_names_come_from_the_store(either, plan, line, expected):
    assert words(plan.as_caller(**either.env).ok("completion", "words", line)) == expected


def test_the_lines_own_project_and_workflow_are_used(plan, direct, tmp_path):
    line = f"waypost -C '{plan.root}' read -w login "
    assert words(direct.ok("completion", "words", line, cwd=tmp_path)) == ["TOPIC"]


def test_completing_creates_nothing_where_waypost_is_unused(project):
    assert words(project.ok("completion", "words", "waypost status -w ")) == []
    assert not (project.root / ".waypost").exists()


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(served, plan, shell):
    argv, setup = SHELLS[shell]
    needs_programs(argv[0])
    (plan.root / "my plan.md").touch()
    cases = {
        "checkp\tresto\tpl\t--reset\t": "checkpoint restore planned --reset-limits",
        "read -w lo\tTO\t": "read -w login TOPIC",
        "checkpoint save --plan my\t": "checkpoint save --plan my plan.md",
    }
    # With TERM=dumb, no shell waits for the terminal to answer a query.
    with Terminal(plan, argv, TERM="dumb") as terminal:
        terminal.type(f"{setup}; waypost ready\n")
        terminal.expect("got<ready>")
        for keys, line in cases.items():
            terminal.type(f"waypost {keys}\n")
            terminal.expect(f"got<{line}>")
