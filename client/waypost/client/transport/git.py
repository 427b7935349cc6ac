"""Asking git about a checkout. Importing `subprocess` would take longer than all the calls of a `check`."""

import _signal  # type: ignore[import-not-found]
import os
import select

from waypost.protocol.errors import Unavailable

# Each of these settings, the other way round, lets git overlook an edit.
_SETTINGS = ("-c", "core.fileMode=true", "-c", "core.trustctime=true", "-c", "core.checkStat=default")
# Git sets these for its hooks. They would point every call at one repository, or at a half-made index.
_REDIRECTING = (b"GIT_DIR", b"GIT_WORK_TREE", b"GIT_INDEX_FILE", b"GIT_COMMON_DIR")
_CHUNK_BYTES = 2**16
_FATAL = 128


class Git:
    """One git command, which runs beside this process. Use it in a `with`, so that it is waited for."""

    def __init__(self, folder: str, *words: str) -> None:
        """Raises Unavailable if there is no git."""
        env = {name: value for name, value in os.environb.items() if name not in _REDIRECTING}
        (stdin, self._feed), (self._stdout, stdout), (self._stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._open = {self._feed, self._stdout, self._stderr}
        self._pid: int | None = None
        theirs = (stdin, stdout, stderr)
        try:
            self._pid = os.posix_spawnp(
                "git",
                ["git", "--no-optional-locks", *_SETTINGS, "-C", folder, *words],
                env,
                file_actions=[(os.POSIX_SPAWN_DUP2, each, number) for number, each in enumerate(theirs)],
                setsigdef=[_signal.SIGPIPE],  # Python ignores it.
            )
        except FileNotFoundError:
            raise Unavailable(
                "listing a checkout's files takes git", hint="install git, or put it on PATH"
            ) from None
        finally:
            for descriptor in theirs:
                os.close(descriptor)
            if self._pid is None:
                self._wait()

    def __enter__(self) -> "Git":
        return self

    def __exit__(self, *details: object) -> None:
        self._wait()

    def output(self) -> bytes:
        """Wait for its end, and return what it printed. Raises Unavailable if it failed."""
        status, output, complaint = self.finish()
        if status:
            raise Unavailable(
                f"git cannot list the checkout's files: {os.fsdecode(complaint).strip()[:500]}",
                hint="mend that, so that `git status` works",
            )
        return output

    def finish(self, stdin: bytes = b"") -> tuple[int, bytes, bytes]:
        """Wait for its end, and return its exit status, stdout and stderr."""
        printed: dict[int, list[bytes]] = {self._stdout: [], self._stderr: []}
        unsent, poller = memoryview(stdin), select.poll()
        for descriptor in self._open:
            poller.register(descriptor, select.POLLOUT if descriptor == self._feed else select.POLLIN)
        while self._open:
            for descriptor, _ in poller.poll():
                if descriptor == self._feed:
                    is_open = bool(unsent := self._send(unsent))
                else:
                    printed[descriptor].append(chunk := os.read(descriptor, _CHUNK_BYTES))
                    is_open = bool(chunk)
                if not is_open:
                    poller.unregister(descriptor)
                    self._open.remove(descriptor)
                    os.close(descriptor)
        output, complaint = map(b"".join, printed.values())
        if (status := self._wait()) is None:
            status = _FATAL if complaint else 0
        return status, output, complaint

    def _send(self, unsent: memoryview) -> memoryview:
        """Write as much as a ready pipe is sure to take, and return the rest."""
        try:
            return unsent[os.write(self._feed, unsent[: select.PIPE_BUF]) :]
        except BrokenPipeError:
            return unsent[:0]

    def _wait(self) -> int | None:
        """Return the exit status. A process that ignores SIGCHLD is not told it."""
        while self._open:
            os.close(self._open.pop())
        pid, self._pid = self._pid, None
        try:
            return None if pid is None else os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except ChildProcessError:
            return None
