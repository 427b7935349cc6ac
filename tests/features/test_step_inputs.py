import os
import subprocess
import time

import pytest

from support.harness import until
from waypost.protocol.messages.step import Check
from waypost.protocol.system.contents.cache import cache_path, save_cache
from waypost.protocol.system.contents.fingerprint import fingerprint, is_settled
from waypost.protocol.system.contents.inputs import (
    MAX_SERVED_BYTES,
    MAX_SERVED_ENTRIES,
    BadInput,
    NeedsClient,
    ReadGuard,
    find_inputs,
)
from waypost.protocol.system.contents.step_cache import StepCache

TREE = [
    "a.py",
    ".hidden.py",
    "src/b.py",
    "src/c.txt",
    "src/.env",
    "src/deep/d.py",
    "app/[id].tsx",
    "app/i.tsx",
]


@pytest.fixture
def root(project):
    for name in [*TREE, ".git/HEAD", ".waypost/state.db"]:
        (project.root / name).parent.mkdir(exist_ok=True)
        (project.root / name).write_text(name)
    return project.root


def found(root, pattern, guard=None):
    return {os.path.relpath(path, root) for path in find_inputs([pattern], str(root), guard).files}


def take(root, *inputs, guard=None):
    return fingerprint(find_inputs(inputs, str(root), guard), str(root), cache_path(root, "memo"), guard)


def key_of(root, *inputs, cwd=".", command=("make",)):
    step = Check("s", inputs=list(inputs), command=list(command), cwd=cwd)
    cache = StepCache(str(root), str(root), "", step)
    return cache.key(cache.inputs())


def memorise(root, *inputs):
    save_cache(cache_path(root, "memo"), until(lambda: take(root, *inputs).memo))


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        (".", set(TREE)),
        ("*.py", {"a.py"}),
        (".*.py", {".hidden.py"}),
        ("**/*.py", {"a.py", "src/b.py", "src/deep/d.py"}),
        ("src/", {"src/b.py", "src/c.txt", "src/.env", "src/deep/d.py"}),
        ("*/?.[pt]*", {"src/b.py", "src/c.txt", "app/i.tsx"}),
        ("*/deep", {"src/deep/d.py"}),
        ("app/[id].tsx", {"app/[id].tsx"}),
        ("./src/../a.py", {"a.py"}),
        (".git/HEAD", {".git/HEAD"}),
    ],
)
def test_the_daemon_and_the_client_find_the_same_files(root, pattern, files):
    assert found(root, pattern) == found(root, pattern, ReadGuard(str(root))) == files


@pytest.mark.parametrize("pattern", ["", "nope", "*.nope", "empty", "pipe", "dangling", "a.py/x"])
def test_what_is_no_file_matches_nothing(root, pattern):
    (root / "empty").mkdir()
    os.mkfifo(root / "pipe")
    (root / "dangling").symlink_to("nope")
    with pytest.raises(BadInput):
        found(root, pattern)


def test_links_are_followed_but_not_round_a_loop(root):
    (root / "app/shared").symlink_to("../src/deep")
    (root / "app/self").symlink_to(".")
    (root / "app/itself").symlink_to("itself")
    assert found(root, "app") == {"app/[id].tsx", "app/i.tsx", "app/shared/d.py"}
    assert found(root, "app/shared/../b.py") == {"src/b.py"}


@pytest.mark.parametrize(
    "pattern",
    [
        *("src/**/*.py", "./**/*.py", "src/**/deep/*.py", "*/**/d.py", "src/*/*.py", "src/**/*/?.py"),
        *("src/[^b].*", "src/[!b].*", "src/[a-b].*", "src/[[:digit:][:upper:]].*", "src/[[:punct:]].*"),
    ],
)
def test_a_glob_matches_the_files_that_bash_does(root, pattern):
    for name in ("lib/r.py", "lib/deep/d.py", "src/1.py", "src/^.py", "src/Z.md"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    for name, target in {"l": "../lib", "deep/l": "../../lib", "here": ".", "itself": "itself"}.items():
        (root / "src" / name).symlink_to(target)
    script = f"shopt -s globstar || exit; LC_ALL=C; echo {pattern}"
    bash = subprocess.run(["bash", "-c", script], cwd=root, capture_output=True, text=True)
    if bash.returncode:
        pytest.skip("this bash has no globstar")
    assert found(root, pattern) == set(map(os.path.normpath, bash.stdout.split()))


@pytest.mark.parametrize("pattern", ["../x", "/x", "out/x", "out/*", "*/x", "many", "large"])
def test_the_daemon_leaves_large_and_outside_inputs_to_the_client(root, pattern):
    (root / "out").symlink_to(root.parent)
    (root / "large").write_bytes(bytes(MAX_SERVED_BYTES + 1))
    (root / "many").mkdir()
    for number in range(MAX_SERVED_ENTRIES * (pattern == "many")):
        (root / f"many/{number}").touch()
    with pytest.raises(NeedsClient):
        take(root, pattern, guard=ReadGuard(str(root)))


def test_the_key_ignores_spelling_order_and_times(root):
    key = take(root, "a.py", "src").digest
    os.utime(root / "a.py", (1, 1))
    assert take(root, "./src/", str(root / "a.py"), "*.py").digest == key


def test_the_key_covers_names_words_and_the_working_directory(root):
    keys = [key_of(root, "src"), key_of(root, ".", cwd="src")]
    keys += [key_of(root, "src", command=words) for words in (["a", "b"], ["a b"], ["ab"])]
    (root / "src/b.py").rename(root / "src/bb.py")
    keys.append(key_of(root, "src"))
    (root / "src/bb.py").chmod(0o755)
    assert len({*keys, key_of(root, "src")}) == 7


def test_unchanged_files_are_not_read_again(root):
    (root / "large").write_bytes(bytes(MAX_SERVED_BYTES + 1))
    key = take(root, "large").digest
    memorise(root, "large")
    assert take(root, "large", guard=ReadGuard(str(root))).digest == key


def test_an_edit_that_keeps_size_and_mtime_is_seen(root):
    key, before = take(root, "a.py").digest, (root / "a.py").stat()
    memorise(root, "a.py")
    (root / "a.py").write_text("A.PY")
    os.utime(root / "a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert take(root, "a.py").digest != key


def test_a_file_written_in_this_tick_is_not_trusted_by_its_stamp(root, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: (root / "a.py").stat().st_ctime_ns + 4_000_000)
    assert take(root, "a.py").memo is None


def test_whole_second_times_take_longer_to_settle():
    assert is_settled(5 * 10**9 + 1, now_ns=6 * 10**9)
    assert not is_settled(5 * 10**9, now_ns=6 * 10**9)


def test_a_cut_cache_is_ignored(root):
    key = take(root, "a.py").digest
    memorise(root, "a.py")
    os.truncate(cache_path(root, "memo"), 90)
    assert take(root, "a.py").digest == key
