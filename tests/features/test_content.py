"""The digest of a checkout: what changes it, and what does not."""

import signal

import pytest

from support.repositories import add_worktree, commit_once
from waypost.client.transport.content import Covered
from waypost.protocol.errors import Unavailable
from waypost.protocol.messages.check import NotDone

COMMIT = "git add -A && git commit -qm next"


def do(project, script):
    done = project.shell(script)
    assert done.returncode == 0, done.stderr


def digest(project, *inputs, folder=""):
    checkout = str(project.root / folder)
    return Covered(checkout, checkout, inputs).digest()


@pytest.fixture
def repository(direct):
    commit_once(direct)
    do(
        direct,
        f"mkdir src; echo 1 >src/a; echo 2 >b; echo 3 >z; ln -s b link; echo '*.log' >.gitignore; {COMMIT}",
    )
    return direct


@pytest.mark.parametrize(
    "edit",
    [
        "echo 9 >src/a",
        "touch src.c src0 -- -n $'new\\nline' $'\\xff' zz",
        "rm z",
        "mv b c",
        "chmod +x b",
        "ln -sf z link",
        "rm -r src; touch src",
        "rm b; mkdir b; touch b/c",
        "echo 8 >b; git add b; echo 9 >b",
        "touch c; git add -N c",
        "git update-index --assume-unchanged b; echo 9 >b",
        "git update-index --skip-worktree b; echo 9 >b",
        "git config core.fileMode false; chmod +x b",
        "git config status.showUntrackedFiles no; touch c",
        "git config core.autocrlf input; printf 'x\\r\\n' >c",
        "git switch -qc x; echo 7 >b; git commit -qam x; git switch -q main; echo 8 >b; git commit -qam y; "
        "! git merge x",
        "git init -q inner; touch inner/c; git -C inner add c; git -C inner commit -qm c",
    ],
)
def test_an_edit_changes_it_and_committing_that_edit_does_not(repository, edit):
    before = digest(repository)
    do(repository, edit)
    edited = digest(repository)
    assert edited != before
    do(repository, "git add -A && git commit -q --allow-empty -m next")
    assert digest(repository) == edited


@pytest.mark.parametrize(
    "act",
    [
        "touch b",
        "touch src/x.log",
        "git rm -q --cached b",
        "git switch -qc other",
        "git worktree add -q inside",
    ],
)
def test_what_leaves_the_files_alone_does_not_change_it(repository, act):
    before = digest(repository)
    do(repository, act)
    assert digest(repository) == before


def test_a_sparse_checkout_follows_the_files_that_it_has(repository):
    do(repository, "git sparse-checkout set elsewhere; test ! -e src/a")
    before = digest(repository)
    do(repository, "echo 9 >b")
    edited = digest(repository)
    do(repository, COMMIT)
    assert before != edited == digest(repository)


def test_a_commit_does_not_change_it_in_a_sha256_repository(direct):
    do(direct, "rm -r .git; git init -q --object-format=sha256; touch a; ln -s a link")
    before = digest(direct)
    do(direct, COMMIT)
    assert digest(direct) == before


def test_without_git_it_is_refused(repository, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Unavailable, match="takes git"):
        digest(repository)


@pytest.mark.parametrize("on_child_exit", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_failure_of_git_is_refused(repository, on_child_exit):
    do(repository, "echo damage >.git/index")
    usual = signal.signal(signal.SIGCHLD, on_child_exit)
    try:
        with pytest.raises(Unavailable, match="git cannot list"):
            digest(repository)
    finally:
        signal.signal(signal.SIGCHLD, usual)


def test_more_ignored_inputs_than_a_pipe_holds_are_left_out(repository):
    before = digest(repository, "src")
    for number in range(800):
        (repository.root / f"src/{number:0200}.log").touch()
    assert digest(repository, "src") == before


def test_an_edit_in_a_submodule_changes_it(repository):
    do(repository, f"git init -q sub; touch sub/c; (cd sub; {COMMIT}); {COMMIT}")
    before = digest(repository)
    do(repository, "echo 1 >sub/c")
    assert digest(repository) != before


def test_inputs_cover_their_own_files_without_the_ignored_ones(repository):
    before = digest(repository, "src")
    do(repository, "echo 9 >b; touch src/x.log")
    assert digest(repository, "src") == before
    named = digest(repository, "src/x.log")
    do(repository, "echo 9 | tee src/a >src/x.log")
    assert before != digest(repository, "src")
    assert named != digest(repository, "src/x.log")


def test_a_project_inside_a_repository_covers_only_its_own_folder(repository):
    before = digest(repository, folder="src")
    do(repository, "echo 9 >b")
    assert digest(repository, folder="src") == before
    do(repository, "echo 9 >src/a")
    assert digest(repository, folder="src") != before


@pytest.mark.parametrize("folder", ["../plain", "ignored.log"])
def test_outside_git_every_file_counts(repository, folder):
    do(repository, f"mkdir {folder}")
    before = digest(repository, folder=folder)
    do(repository, f"touch {folder}/b")
    assert digest(repository, folder=folder) != before


def test_a_pass_in_a_worktree_counts_once_its_files_are_merged(repository, client):
    side = add_worktree(repository, "../side")
    workflow = client.start("build", requires=["tests"]).id
    do(side, f"echo 9 >b; waypost check tests -w {workflow} -- true; {COMMIT}")
    with pytest.raises(NotDone, match="has not passed on this checkout's files"):
        client.finish()
    do(repository, "git merge -q side")
    assert client.finish().status == "completed"


def test_a_deleted_input_voids_a_pass(repository, client, monkeypatch):
    monkeypatch.chdir(repository.root)
    client.start("build", requires=["lint"])
    assert client.check("lint", ["true"], inputs=["b"]) == 0
    do(repository, "rm b")
    with pytest.raises(NotDone, match="the files have changed since"):
        client.finish()
