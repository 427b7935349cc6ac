import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.harness import BIN, Project, kill_daemon
from waypost.protocol.errors import Unavailable

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("quick"), derandomize=False, max_examples=5000)
settings.load_profile("quick")

# In a background job or under nohup these are ignored, which the programs under test would inherit.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler)

HOST_PREFIXES = ("CLAUDE", "CODEX_", "CURSOR_", "GEMINI_", "OPENCODE", "SANDBOX_")
# TMPDIR may hold the developer's own backups, which `doctor --remove-orphans` would find.
OUTSIDE_PREFIXES = (*HOST_PREFIXES, "WAYPOST_", "GSD_", "SHIPYARD_", "XDG_", "GIT_", "TMPDIR")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Its own HOME and socket folder, no host's ids, and no daemon left behind."""
    for name in list(os.environ):
        if name.startswith(OUTSIDE_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or every call would compile Waypost anew.
    (tmp_path / "home").mkdir()
    sockets = tempfile.mkdtemp(prefix="wp", dir="/tmp")  # A socket's path has to be short.
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("WAYPOST_SOCKET_DIR", sockets)
    monkeypatch.setenv("CLAUDE_CODE_TMPDIR", str(tmp_path))  # The real one may hold the developer's backups.
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    yield
    for folder, _, names in os.walk(tmp_path):
        if Path(folder).name == ".waypost" and "daemon.lock" in names:
            with suppress(Unavailable, OSError):  # Some tests spoil the folder on purpose.
                kill_daemon(Path(folder).parent)
    shutil.rmtree(sockets, ignore_errors=True)


@pytest.fixture
def project(tmp_path):
    """A project in which Waypost has never run."""
    root = tmp_path.resolve() / "project"
    (root / ".git/objects").mkdir(parents=True)
    return Project(root)


@pytest.fixture
def served(project):
    """A project whose daemon is running."""
    project.start_daemon()
    return project


@pytest.fixture
def direct(project):
    """A project used in direct mode."""
    return project.as_caller(WAYPOST_DIRECT="1")


@pytest.fixture
def other(tmp_path):
    """A second project, used in direct mode."""
    root = tmp_path.resolve() / "other"
    (root / ".git/objects").mkdir(parents=True)
    return Project(root, WAYPOST_DIRECT="1")


@pytest.fixture(params=["served", "direct"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def client(direct):
    """The Python API on the real engine and store, in this process: the quickest way to test a method."""
    with direct.client(owner="tester") as client:
        yield client
