"""shipyard checkpoint and setup shipyard."""

import json
import os
import re

import pytest

from support.damage import snapshot

CHECKPOINT = ("shipyard", "checkpoint")


@pytest.fixture
def repository(project):
    project.shell("git init -q; echo one > file; git add file; git commit -q -m first").check_returncode()
    return project


def tags(project):
    return project.shell("git tag").stdout.split()


def test_a_checkpoint_is_an_annotated_tag_with_a_clean_label(repository):
    said = repository.ok(*CHECKPOINT, "-pre <build>;")
    (tag,) = tags(repository)
    assert re.fullmatch(r"shipyard-checkpoint-prebuild-\d{8}T\d{6}Z", tag)
    assert said == f"Checkpoint created: {tag}"
    assert "Shipyard checkpoint: prebuild" in repository.shell("git tag -n").stdout


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ("touch -t 200001010000 file", ""),
        ("echo two >> file; touch new", "Warning: Git worktree has uncommitted changes"),
        ("touch new", "Warning: Git worktree has untracked files"),
    ],
)
def test_a_dirty_tree_gets_a_warning(repository, change, warning):
    repository.shell(change)
    done = repository.run(*CHECKPOINT)
    assert (done.returncode, done.stderr.partition("\n")[0]) == (0, warning)


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["<>"], 1, "Error: label must contain"),
        (["--prune", "x"], 1, "Error: --prune argument must be a positive integer, got 'x'"),
        (["a..b"], 3, "Error: git tag failed"),
    ],
)
def test_a_failure_makes_no_tag(repository, args, status, message):
    done = repository.run(*CHECKPOINT, *args)
    assert (done.returncode, done.stderr[: len(message)], tags(repository)) == (status, message, [])


def test_outside_git_there_is_only_a_warning(project, tmp_path):
    done = project.run(*CHECKPOINT, GIT_CEILING_DIRECTORIES=str(tmp_path))
    assert (done.returncode, done.stderr) == (
        0,
        "Warning: Not in a git repository; skipping checkpoint tag\n",
    )


def test_pruning_removes_only_old_checkpoints(repository):
    old = ["shipyard-checkpoint-a-20200101T000000Z", "shipyard-checkpoint-20200101-120000"]
    kept = [
        "shipyard-checkpoint-20200101T000000Z-29990101T000000Z",
        "shipyard-checkpoint-x",
        "v-20200101T000000Z",
    ]
    repository.shell('for tag; do git tag "$tag"; done', *old, *kept)
    assert repository.ok(*CHECKPOINT, "--prune") == "Pruned 2 checkpoint(s) older than 30 days"
    assert tags(repository) == kept


@pytest.fixture
def plugin(tmp_path):
    folder = tmp_path / "the plugin"
    (folder / "scripts").mkdir(parents=True)
    for name in ("state-read", "state-write", "checkpoint", "clean"):
        (folder / f"scripts/{name}.sh").write_text(f"echo {name} of STATE.json\n")
        (folder / f"scripts/{name}.sh").chmod(0o755)
    (folder / "skills/tdd").mkdir(parents=True)
    (folder / "skills/tdd/SKILL.md").write_text("---\nname: tdd\ndescription: It's $(touch ran) first\n---\n")
    return folder


def test_the_scripts_reach_waypost_without_it_on_path(direct, plugin):
    (direct.root / ".shipyard").mkdir()
    direct.ok("setup", "shipyard", plugin)
    written = direct.execute([plugin / "scripts/state-write.sh", "--phase", "4"], PATH=os.defpath)
    read = direct.execute(["bash", plugin / "scripts/state-read.sh"], PATH=os.defpath)
    assert written.stdout.startswith("STATE.json updated")
    context = json.loads(read.stdout)["hookSpecificOutput"]["additionalContext"]
    assert "Phase: 4" in context and "- `shipyard:tdd` - It's $(touch ran) first\n" in context


def test_a_clone_holds_no_path_and_works_with_or_without_waypost(direct, plugin, tmp_path):
    (direct.root / ".shipyard").mkdir()
    direct.ok("setup", "shipyard", plugin)
    direct.shell("git init -q; git add -A; git commit -qm x; git clone -q . ../clone", cwd=plugin)
    command = [tmp_path / "clone/scripts/state-write.sh", "--phase", "4"]
    assert "/bin/waypost" not in command[0].read_text()
    assert direct.execute(command, PATH=os.defpath).stdout == "state-write of STATE.json\n"
    assert direct.execute(command).stdout.startswith("STATE.json updated")


def test_an_older_release_keeps_state_md(direct, plugin):
    (direct.root / ".shipyard").mkdir()
    (plugin / "scripts/state-write.sh").write_text("echo STATE.md\n")
    direct.ok("setup", "shipyard", plugin)
    assert direct.execute([plugin / "scripts/state-write.sh", "--phase", "4"]).stdout.startswith("STATE.md")


def test_setup_can_be_rehearsed_repeated_and_undone(project, plugin):
    before = snapshot(plugin)
    assert "would update" in project.ok("setup", "shipyard", plugin, "--dry-run")
    assert snapshot(plugin) == before
    project.ok("setup", "shipyard", plugin)
    assert (plugin / "scripts/clean.sh").read_text() == "echo clean of STATE.json\n"
    assert project.ok("setup", "shipyard", plugin) == "nothing to change"
    project.ok("setup", "shipyard", plugin, "--undo")
    assert snapshot(plugin) == before


@pytest.mark.parametrize("undo", [[], ["--undo"]])
def test_setup_refuses_a_stand_in_whose_original_is_gone(project, plugin, undo):
    project.ok("setup", "shipyard", plugin)
    (plugin / "scripts/state-write.sh.before-waypost").unlink()
    before = snapshot(plugin)
    assert "is missing" in project.error("setup", "shipyard", plugin, *undo)["error"]
    assert snapshot(plugin) == before


def test_setup_refuses_another_folder(project):
    assert "is not a copy of Shipyard" in project.error("setup", "shipyard", ".")["error"]


def test_setup_refuses_scripts_that_are_linked_to_another_copy(project, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    for name in ("state-read", "state-write", "checkpoint"):
        (shared / f"{name}.sh").write_text("theirs")
    (project.root / "scripts").symlink_to(shared)
    assert "leads outside" in project.error("setup", "shipyard", ".")["error"]
    assert {path.read_text() for path in shared.iterdir()} == {"theirs"}
