"""How setup claude-lib mends commands that keep their id in a shared file, and what stops unmended ones."""

import os
import re

import pytest

from support.claude_libraries import LIBRARIES, PRELUDE, Commands, install
from support.pages import bash_blocks
from waypost.dropins.claude_lib.scripts import racy_uses

SOURCES = "".join(f"source .claude/lib/{name}\n" for name in LIBRARIES)
DRAFT = f"""# Draft a text

```bash
echo "$TOPIC" > "$HOME/draft_arg_path.txt"
```

```bash
export CLAUDE_PROJECT_DIR=$PWD
{SOURCES}
RUN_ID="draft_$(date +%s)"
POINTER="${{CLAUDE_PROJECT_DIR}}/.claude/tmp/draft_state_id.txt"
mkdir -p .claude/tmp
echo "$RUN_ID" > "$POINTER"
STATE_FILE=$(init_workflow_state "$RUN_ID")
append_workflow_state SAVED "$(cat "$HOME/draft_arg_path.txt")"
```

Then:

```bash
export CLAUDE_PROJECT_DIR=$PWD
POINTER="${{CLAUDE_PROJECT_DIR}}/.claude/tmp/draft_state_id.txt"  # From the block before.
source ".claude/tmp/workflow_$(cat "$POINTER").sh"
{SOURCES}
setup_bash_error_trap /draft "$WORKFLOW_ID"
echo 'export SEEN=1' >> "$STATE_FILE"
echo "$SAVED"
rm -f "$CLAUDE_PROJECT_DIR"/.claude/tmp/draft_state_id.txt
```
"""


def write(project, text=DRAFT, name="commands/draft.md"):
    install(project)
    path = project.root / ".claude" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))
    return path


def mended(project):
    path = write(project)
    project.ok("setup", "claude-lib")
    return bash_blocks(path.read_text())


def begin(project, steps, owner):
    done = project.shell(steps[0] + steps[1], TOPIC=owner, WAYPOST_SESSION=owner)
    assert done.returncode == 0, done.stderr


def test_instances_that_start_together_each_keep_their_own_workflow(served):
    owners = [{"TOPIC": f"t{number}", "CLAUDE_CODE_SESSION_ID": f"s{number}"} for number in range(4)]
    for block in mended(served):
        done = served.together(block, owners)
        assert [(status, stderr) for status, _, stderr in done] == [(0, "")] * 4
    assert [stdout for _, stdout, _ in done] == [f"t{number}\n" for number in range(4)]


def test_subagents_of_one_session_each_keep_their_own_arguments(served):
    owners = [
        {"TOPIC": each, "CLAUDE_CODE_SESSION_ID": "s", "WAYPOST_CLAUDE_ID": f"s/{each}"} for each in "ab"
    ]
    for block in mended(served):
        done = served.together(block, owners)
    assert [stdout for _, stdout, _ in done] == ["a\n", "b\n"]


def test_a_teammate_without_waypost_gets_the_original_functions_and_the_shared_file(project):
    reading = next(line for line in mended(project)[2].splitlines() if "own_id_file" in line)
    script = f'{PRELUDE}{reading}\nappend_workflow_state A 1; echo "${{POINTER##*/}}"'
    done = project.shell(script, PATH=os.defpath)
    assert (done.stdout, done.stderr.count("not on PATH")) == ("the original ran\ndraft_state_id.txt\n", 1)
    (project.root / ".waypost").mkdir()
    assert project.shell(script, PATH=os.defpath).returncode == 1


def test_a_mended_block_follows_a_takeover_and_otherwise_refuses(direct):
    steps = mended(direct)
    begin(direct, steps, "a")
    refused = direct.shell(steps[2], WAYPOST_SESSION="b")
    assert (refused.returncode, refused.stdout, "waypost adopt" in refused.stderr) == (1, "", True)
    direct.ok("adopt", re.search(r"draft_\d+", refused.stderr)[0], WAYPOST_SESSION="b")
    assert direct.shell(steps[2], WAYPOST_SESSION="b").stdout == "a\n"


def test_a_mended_block_refuses_between_one_owners_instances_until_one_is_named(served):
    steps = mended(served)
    begin(served, steps, "a")
    begin(served, steps, "a")
    refused = served.shell(steps[2], WAYPOST_SESSION="a")
    assert (refused.returncode, refused.stdout, "WAYPOST_WORKFLOW" in refused.stderr) == (1, "", True)
    named = re.search(r"draft_\d+", refused.stderr)[0]
    assert served.shell(steps[2], WAYPOST_SESSION="a", WAYPOST_WORKFLOW=named).stdout == "a\n"


@pytest.mark.parametrize(
    "text", [DRAFT, "\ufeff" + DRAFT.replace("\n", "\r\n"), "\udce9" + DRAFT.replace("```", "~~~").rstrip()]
)
def test_mending_can_be_rehearsed_repeated_and_undone_after_later_edits(direct, text):
    path = write(direct, text)
    original = path.read_bytes()
    rehearsal = direct.ok("setup", "claude-lib", "--dry-run")
    assert '.claude/commands/draft.md:14\n- RUN_ID="draft_$(date +%s)"\n+ RUN_ID=' in rehearsal
    assert path.read_bytes() == original
    report = direct.json("setup", "claude-lib")
    assert [edit["line"] for edit in report["edits"]] == [4, 14, 15, 19, 26, 36]
    assert report["not_mended"] == racy_uses(str(direct.root)) == []
    assert direct.ok("setup", "claude-lib") == "nothing to change"
    path.write_bytes(path.read_bytes() + b"\nMore.")
    direct.ok("setup", "claude-lib", "--undo")
    assert path.read_bytes() == original + b"\nMore."


def test_what_cannot_be_mended_is_listed_and_left_alone(direct, tmp_path):
    write(direct)
    texts = {
        "commands/alone.md": "```bash\ncat tmp/alone_state_id.txt\nls -t workflow_*.sh | head -1\n```\n",
        "scripts/show.sh": "cat .claude/tmp/draft_state_id.txt\n",
    }
    paths = {write(direct, text, name): text for name, text in texts.items()}
    (shared := tmp_path / "shared.md").write_text("```bash\ncat tmp/draft_state_id.txt\n```\n")
    (direct.root / ".claude/commands/linked.md").symlink_to(shared)
    paths[shared] = shared.read_text()
    listed = re.findall(r"not mended: \.claude/(\S+)", direct.run("setup", "claude-lib").stderr)
    assert listed == [
        "commands/alone.md:2",
        "commands/alone.md:3",
        "commands/linked.md:2",
        "scripts/show.sh:1",
    ]
    assert {path: path.read_text() for path in paths} == paths


@pytest.mark.parametrize(
    "use",
    [
        'setup_bash_error_trap /plan "$WORKFLOW_ID"',
        "append_workflow_state A 1 || :",
        "load_workflow_state plan_1 || :",
        "sm_transition research || :",
    ],
)
def test_an_unmended_block_is_stopped_before_it_writes_to_another_owners_workflow(served, use):
    commands = Commands(served)
    commands.ok("init_workflow_state plan_1", WAYPOST_SESSION="other")
    commands.ok("init_workflow_state plan_2")
    before = commands.state_file().read_text()
    done = served.shell(f'source "$1"\n{PRELUDE}{use}\necho B=1 >>"$STATE_FILE"', commands.state_file())
    assert (done.returncode, "yours is plan_2" in done.stderr) == (1, True)
    assert commands.state_file().read_text() == before


def test_another_owners_workflow_loads_for_a_caller_without_one_or_when_it_is_named(served):
    commands = Commands(served)
    commands.ok("init_workflow_state plan_1", WAYPOST_SESSION="other")
    script = "load_workflow_state plan_1; append_workflow_state A $1"
    commands.ok(script, "1")
    commands.ok("init_workflow_state plan_2;" + script, "2", WAYPOST_WORKFLOW="plan_1")
    assert served.ok("read", "-w", "plan_1", "A") == "2"
