"""What is kept of a step outside the store, and whether it lets a call be skipped.

The store says which run was the latest, and on what inputs. That run's receipt holds the rest: what it was
asked, what it read from standard input, what it printed and what it made. Without one, the step runs.
"""

import os
from _struct import Struct

from waypost.protocol.system.contents.cache import cache_path, load_cache, remove_cache, save_cache
from waypost.protocol.system.contents.fingerprint import fingerprint, new_hash
from waypost.protocol.system.contents.inputs import Found, ReadGuard, find_inputs
from waypost.protocol.system.contents.snapshot import FileSnapshot, compare

TYPE_CHECKING = False
if TYPE_CHECKING:
    from waypost.protocol.messages.step import Check

MAX_STDOUT_BYTES = 8 * 2**20
UNREAD = "unread"  # The command was offered data on standard input, and took none.
# A receipt's file begins with the bytes taken, two flags, and the lengths of the seven fields that follow.
_HEADER = Struct("<q??7Q")


class Receipt:
    """`stdin` is UNREAD, `empty`, `idle` or a digest. `stdout` is None if it could not be kept whole."""

    def __init__(
        self,
        run: str,
        call: str,
        outputs: FileSnapshot,
        stdin: str,
        stdin_taken_bytes: int,
        stdout: bytes | None,
        mixed_output: bool,
    ) -> None:
        self.run, self.call, self.outputs = run, call, outputs
        self.stdin, self.stdin_taken_bytes = stdin, stdin_taken_bytes
        self.stdout, self.mixed_output = stdout, mixed_output


def _encode(receipt: Receipt) -> bytes:
    fields = [receipt.run.encode(), receipt.call.encode(), receipt.stdin.encode(), receipt.stdout or b""]
    fields += receipt.outputs.paths, receipt.outputs.stamps, receipt.outputs.digests
    flags = receipt.stdout is not None, receipt.mixed_output
    return b"".join([_HEADER.pack(receipt.stdin_taken_bytes, *flags, *map(len, fields)), *fields])


def _decode(content: bytes) -> Receipt | None:
    if len(content) < _HEADER.size:
        return None
    taken_bytes, has_stdout, mixed_output, *lengths = _HEADER.unpack_from(content)
    if _HEADER.size + sum(lengths) != len(content):
        return None
    layout = Struct("".join(f"{length}s" for length in lengths))
    *words, stdout, paths, stamps, digests = layout.unpack_from(content, _HEADER.size)
    run, call, stdin = (word.decode(errors="replace") for word in words)
    outputs = FileSnapshot(paths, stamps, digests)
    return Receipt(run, call, outputs, stdin, taken_bytes, stdout if has_stdout else None, mixed_output)


def _hash(*words: str) -> str:
    return new_hash(os.fsencode("\0".join(words))).hexdigest()


def _paths(root: str, checkout_name: str, name: str) -> tuple[str, str]:
    """Return the paths of the inputs' memo and the receipt.

    The hash keeps apart names that differ in case.
    """
    stem = cache_path(root, f"step-{_hash(checkout_name, name)[:32]}")
    return f"{stem}.inputs", f"{stem}.receipt"


def discard(root: str, checkout_name: str, name: str) -> None:
    for path in _paths(root, checkout_name, name):
        remove_cache(path)


class StepCache:
    """One call of a step. With a `guard`, as in the daemon, it writes nothing and may raise NeedsClient."""

    def __init__(
        self, root: str, checkout: str, checkout_name: str, step: "Check", guard: ReadGuard | None = None
    ) -> None:
        self._root, self._checkout, self._step, self._guard = root, checkout, step, guard
        self._cwd = os.path.normpath(os.path.join(checkout, step.cwd))
        self._memo_path, self._receipt_path = _paths(root, checkout_name, step.name)
        # The same words mean another command in another folder.
        self._command = _hash(os.path.relpath(self._cwd, checkout), *step.command)
        self.outputs = sorted({os.path.normpath(os.path.join(self._cwd, each)) for each in step.outputs})
        self.relative_outputs = [os.path.relpath(path, checkout) for path in self.outputs]

    def inputs(self) -> Found:
        """Raises BadInput."""
        return find_inputs(self._step.inputs, self._cwd, self._guard)

    def key(self, found: Found) -> str:
        """The hash of the inputs and the command, or the hash that a record file holds. Raises BadInput."""
        if self._step.state_file is None:
            taken = fingerprint(found, self._checkout, self._memo_path, self._guard)
        else:
            from waypost.protocol.manifest import hooks  # It loads msgspec.

            real = Found(found.began_ns, {os.path.realpath(path): each for path, each in found.files.items()})
            taken = fingerprint(real, self._checkout, self._memo_path, self._guard, hooks("step_digest")[0])
        if taken.memo and not self._guard:
            save_cache(self._memo_path, taken.memo)
        return _hash(taken.digest, self._command) if self._step.state_file is None else taken.digest

    def call(self) -> str:
        """A hash of what the call asks for beyond its inputs."""
        try:  # A new worktree at a used path has none of the old one's work.
            is_main = self._checkout == self._root
            made_at = "" if is_main else str(os.lstat(f"{self._checkout}/.git").st_mtime_ns)
        except OSError:
            made_at = ""
        return _hash(self._command, made_at, *self.relative_outputs)

    def saved(self, run: str) -> Receipt | None:
        """Return that run's receipt, even if it was for another command or other outputs."""
        receipt = _decode(load_cache(self._receipt_path, self._guard))
        return receipt if receipt and receipt.run == run else None

    def receipt(self, run: str, stdin: str | None) -> Receipt | None:
        """That run's receipt, if it answered the same call and can give this caller its output."""
        receipt = self.saved(run)
        if receipt is None or receipt.call != self.call():
            return None
        # A command that did not wait for an open pipe needs nothing from an empty one either.
        same_input = receipt.stdin in (UNREAD, stdin) or (receipt.stdin, stdin) == ("idle", "empty")
        # Colours and standard error must not end up in a file or a variable.
        is_unfit = receipt.stdout and receipt.mixed_output and not self._step.mixed_output
        can_print = self._step.quiet or not (receipt.stdout is None or is_unfit)
        return receipt if same_input and can_print else None

    def outputs_intact(self, receipt: Receipt) -> bool:
        outputs = compare(receipt.outputs, self._checkout, self._guard)
        if outputs and outputs.stamps != receipt.outputs.stamps and not self._guard:
            receipt.outputs = outputs
            save_cache(self._receipt_path, _encode(receipt))
        return outputs is not None

    def replay(self, receipt: Receipt) -> bytes:
        return b"" if self._step.quiet else receipt.stdout or b""

    def save(self, receipt: Receipt) -> None:
        """Keep a new run's receipt."""
        remove_cache(self._receipt_path)  # A rename over it would make ext4 write the new one out at once.
        save_cache(self._receipt_path, _encode(receipt))
