"""Real projects, processes and sockets for the tests."""

import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from waypost.client import Client
from waypost.protocol.address import socket_path
from waypost.protocol.system.folder import Folder

BIN = Path(sys.executable).parent
CHECKOUT = Path(__file__).parents[2]
DEADLINE_S = 120


def needs_programs(*words):
    """Skip where a program that these words call for is not installed. `.ci/run` installs them all."""
    for name in set(re.findall(r"\b(?:zsh|fish|socat|jq)\b(?= |$)", " ".join(map(os.fsdecode, words)))):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")


def until(condition):
    """Wait for something that the system offers no notification of, and return it."""
    deadline = time.monotonic() + DEADLINE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        select.select([], [], [], 0.01)
    return found


def has_daemon(root):
    with closing(Folder(str(root))) as folder:
        return folder.has_daemon()


def kill_daemon(root, number=signal.SIGKILL):
    """Signal the daemon of a test's own project, if it has one, and wait until it has gone."""
    with closing(Folder(str(root))) as folder:
        until(lambda: not folder.has_daemon() or folder.daemon_pid())
        if folder.has_daemon() and (pid := folder.daemon_pid()):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
            until(lambda: not folder.has_daemon() or folder.daemon_pid() != pid)


def other_version(folder, version):
    """A PYTHONPATH under which Waypost has another version number."""
    package = folder / version / "waypost" / "protocol"
    shutil.copytree(CHECKOUT / "protocol/waypost/protocol", package)
    (package / "__init__.py").write_text(f'VERSION = "{version}"\n')
    return str(folder / version)


class Project:
    """A project folder. Keyword arguments in upper case are environment variables for that call."""

    def __init__(self, root, **env):
        self.root = Path(root)
        self.env = env

    def as_caller(self, **env):
        return Project(self.root, **self.env | env)

    def _options(self, cwd, env):
        return {"cwd": cwd or self.root, "env": {**os.environ, **self.env, **env}}

    def execute(self, argv, *, stdin="", cwd=None, **env):
        """Run any program. Output is decoded without translating line ends."""
        needs_programs(*argv[:3])
        data = stdin.encode() if isinstance(stdin, str) else stdin
        done = subprocess.run(
            argv, input=data, capture_output=True, timeout=DEADLINE_S, **self._options(cwd, env)
        )
        done.stdout, done.stderr = (
            each.decode(errors="surrogateescape") for each in (done.stdout, done.stderr)
        )
        return done

    def run(self, *args, **options):
        return self.execute([BIN / "waypost", *args], **options)

    def ok(self, *args, **options):
        """The output, less its last newline, of a command that must succeed."""
        done = self.run(*args, **options)
        assert done.returncode == 0, (done.returncode, done.stdout, done.stderr)
        return done.stdout.removesuffix("\n")

    def json(self, *args, **options):
        return json.loads(self.ok("--json", *args, **options))

    def error(self, *args, **options):
        """The JSON report of a command that must fail."""
        done = self.run("--json", *args, **options)
        assert done.returncode != 0, done.stdout
        report = json.loads(done.stdout)
        assert report["exitCode"] == done.returncode
        return report

    def shell(self, script, *args, shell="bash", **options):
        return self.execute([shell, "-c", script, shell, *args], **options)

    def popen(self, argv, *, cwd=None, **env):
        needs_programs(*argv[:3])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(argv, text=True, **pipes, **self._options(cwd, env))

    def together(self, script, envs):
        """Run one bash script for each environment, all at once. Returns (status, stdout, stderr) each."""
        running = [self.popen(["bash", "-c", f"read -r _; {script}"], **env) for env in envs]
        for process in running:
            process.stdin.write("go\n")
            process.stdin.flush()
        outputs = [process.communicate(timeout=DEADLINE_S) for process in running]
        return [(process.returncode, *output) for process, output in zip(running, outputs, strict=True)]

    def client(self, **options):
        options.setdefault("direct", bool(self.env.get("WAYPOST_DIRECT")))
        return Client(self.root, **options)

    def start_daemon(self, **env):
        """Returns its pid."""
        return self.json("daemon", "start", **env)["pid"]

    def kill_daemon(self, number=signal.SIGKILL):
        kill_daemon(self.root, number)

    @property
    def socket_path(self):
        return socket_path(str(self.root))

    def connect(self):
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(DEADLINE_S)
        if error := sock.connect_ex(self.socket_path):
            sock.close()
            raise OSError(error, os.strerror(error))
        return sock

    def send(self, data):
        """Send raw bytes to the daemon, and return every reply."""
        with self.connect() as sock, sock.makefile("rb") as replies:
            sock.sendall(data)
            sock.shutdown(socket.SHUT_WR)
            return [json.loads(line) for line in replies]

    def rpc(self, method, **params):
        (reply,) = self.send(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        )
        return reply
