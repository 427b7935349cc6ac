"""The process behind `waypost.sh`: a launcher that stays, and takes its command lines from a FIFO.

A request is NUL-terminated fields: the number of variables, the number of arguments, the working directory,
whether stdout is a terminal, the variables, the arguments. A reply is the exit status, and after `<status>+`
also stdout and stderr. After `<status>+file`, stdout is too long for that, and is in the file `output`.
The status `run<key>` tells the shell to run the command itself, under that idempotency key.
The shell learns which variables to send from the file `prefixes`, whose line is also printed at the start.

A shell may have sourced an earlier release's library. So when this format changes, rename the option that
starts the helper: such a shell then gets no helper, and runs each command itself.
"""

import os
import select
import time

from waypost.client.thin import (
    RUN_BY_HOSTS,
    WITHOUT_DAEMON,
    command_word,
    encode_run,
    exchange,
    guess_root,
    read_manifest,
    sent_env,
    sent_prefixes,
    stores_output,
    umask_env,
)
from waypost.protocol.address import (
    connect,
    dropins_folder,
    is_direct,
    new_idempotency_key,
    pid_exists,
    socket_path,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from typing import Any

    from waypost.client.shell.without_daemon import WithoutDaemon

_FIFOS = ("turn", "request", "reply")
_TICK_S = 0.1
_IDLE_S = 300.0
_LOST_TURN_S = 5.0  # A caller was killed in mid-call.
_MAX_FIFO_CHARS = 2**12  # A shell reads a FIFO byte by byte; past this, a file is quicker.
_MANIFESTS = {name: read_manifest(name) for name in os.listdir(dropins_folder())}
_PREFIXES = sent_prefixes(_MANIFESTS.values())


class _Caller:
    """Answers command lines, keeping its connections between them."""

    def __init__(self, folder: str) -> None:
        self._output_path = f"{folder}/output"
        self._has_output = False
        self._env = sent_env(os.environ, _PREFIXES)
        self._sockets: dict[str, _socket.socket] = {}
        self._without_daemon: WithoutDaemon | None = None

    def reply(self, fields: list[str]) -> bytes:
        key = new_idempotency_key()
        try:
            if self._has_output:
                self._has_output = False
                os.unlink(self._output_path)
            result = self._result(fields, key)
            stdout, stderr, status = (
                result.get("stdout", ""),
                result.get("stderr", ""),
                result.get("exit_code", 0),
            )
            if "need" not in result and "\0" not in stdout and "\0" not in stderr:
                if len(stdout) > _MAX_FIFO_CHARS:
                    with open(self._output_path, "wb") as file:
                        self._has_output = True
                        file.write(stdout.encode())
                    return f"{status}+file\0\0{stderr}\0".encode()
                return (f"{status}+\0{stdout}\0{stderr}\0" if stdout or stderr else f"{status}\0").encode()
        except (OSError, ValueError):
            pass  # The command itself words the error.
        return f"run{key}\0".encode()

    def _result(self, fields: list[str], key: str) -> "dict[str, Any]":
        end = 4 + int(fields[0])
        argv, tty = fields[end:], fields[3] == "1"
        self._adopt_env(sent_env(dict(word.split("=", 1) for word in fields[4:end]), _PREFIXES))
        os.chdir(fields[2])
        cwd = os.getcwd()
        command = command_word(argv)
        manifest = _MANIFESTS.get(command.replace("-", "_"), {})
        # The shell may have exported secrets since this process began, and a new one will see them.
        if command in (*WITHOUT_DAEMON, *RUN_BY_HOSTS) or stores_output(argv, manifest):
            return {"need": "client"}
        # This process must not wait: out of Ctrl-C's reach, it would take a lock for nobody.
        may_wait = any(word.partition("=")[0] == "--wait" for word in argv)
        timed_out = False
        try:
            if not is_direct():
                env = self._env | umask_env(command, manifest)
                line = encode_run(argv, cwd, env, key, tty, None, at_once=may_wait)
                result = self._ask(guess_root(argv, cwd, self._env), line)
                return self._ask(result["root"], line) if result.get("need") == "root" else result
        except OSError as error:
            timed_out = isinstance(error, TimeoutError)
        if may_wait:
            return {"need": "client"}

        from waypost.client.loading import speed_up_imports

        speed_up_imports()
        from waypost.client.shell.without_daemon import WithoutDaemon

        self._without_daemon = self._without_daemon or WithoutDaemon()
        return self._without_daemon.run(argv, cwd, self._env, key, tty=tty, timed_out=timed_out)

    def _adopt_env(self, env: dict[str, str]) -> None:
        if env != self._env:
            for name in self._env:
                os.environ.pop(name, None)  # A subagent's lineage may never have been there.
            os.environ.update(env)
            self._env = env

    def _ask(self, root: str, line: bytes) -> "dict[str, Any]":
        path = socket_path(root)
        sock = self._sockets.pop(path, None) or connect(path)
        if sock is None:
            raise ConnectionRefusedError
        try:
            result = exchange(sock, line)
        except OSError:
            sock.close()
            raise
        self._sockets[path] = sock
        return result


def _readable(descriptor: int, within_s: float) -> bool:
    return bool(select.select([descriptor], [], [], within_s)[0])


def _await_request(turn: int, requests: int, shell_pid: int) -> bool:
    """False when it is time to leave."""
    quiet_since = turn_seen_at = time.monotonic()
    while not _readable(requests, _TICK_S):
        now = time.monotonic()
        if _readable(turn, 0):
            turn_seen_at = now
            if now - quiet_since > _IDLE_S or not pid_exists(shell_pid):
                try:
                    os.read(turn, 1)  # Leaving only with the turn in hand, so that no call is cut off.
                except BlockingIOError:
                    continue
                return False
        elif now - turn_seen_at > _LOST_TURN_S:
            return False
    return True


def _serve(folder: str, turn: int, requests: int, replies: int, shell_pid: int) -> None:
    caller, pending, fields_read = _Caller(folder), bytearray(), 0
    while _await_request(turn, requests, shell_pid):
        chunk = os.read(requests, 2**16)
        pending += chunk
        fields_read += chunk.count(0)
        if fields_read >= 4 and fields_read == 4 + sum(map(int, pending[:64].split(b"\0")[:2])):
            reply = memoryview(caller.reply(os.fsdecode(bytes(pending)).split("\0")[:-1]))
            while reply and select.select([], [replies], [], _LOST_TURN_S)[1]:
                reply = reply[os.write(replies, reply) :]
            pending, fields_read = bytearray(), 0


def _remove(folder: str) -> None:
    for name in os.listdir(folder):
        os.unlink(f"{folder}/{name}")
    os.rmdir(folder)


def start(folder: str, shell_pid: int) -> int:
    """Make the FIFOs, close stdout to say so, and serve them."""
    prefixes = f"{' '.join(_PREFIXES)}\n".encode()
    os.write(1, prefixes)
    # The folder appears and disappears whole, under its public name.
    private = f"{folder}.{os.urandom(6).hex()}"
    os.mkdir(private, 0o700)
    descriptors = []
    try:
        for name in _FIFOS:
            os.mkfifo(f"{private}/{name}", 0o600)
            descriptors.append(os.open(f"{private}/{name}", os.O_RDWR | os.O_NONBLOCK))
        turn, requests, replies = descriptors
        os.write(turn, b"\n")
        with open(f"{private}/prefixes", "wb") as file:
            file.write(prefixes)
        os.rename(private, folder)
    except OSError:  # Most likely another subshell was first.
        _remove(private)
        return 1
    try:
        if os.getpgrp() != os.getpid():
            os.setsid()  # Out of the reach of Ctrl-C.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        # An inherited pipe, or another tool's lock, would be held for as long as this process lives.
        for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, *descriptors}:
            os.closerange(descriptor, descriptor + 1)
        _serve(folder, turn, requests, replies, shell_pid)
    finally:
        os.rename(folder, private)
        _remove(private)
    return 0
