"""The `step` command, where there are many files to hash, no daemon, or a command to run."""

import os
import time

from waypost.client.by_name import Begin, Check, End
from waypost.client.commands.step.intake import Intake
from waypost.client.thin import write_output
from waypost.client.wrapper import Wrapper
from waypost.protocol.address import own_umask
from waypost.protocol.errors import Refused, UsageError, WaypostError
from waypost.protocol.holder import Holder, wait_for
from waypost.protocol.system.contents.fingerprint import touched
from waypost.protocol.system.contents.inputs import BadInput, Found
from waypost.protocol.system.contents.snapshot import take_snapshot
from waypost.protocol.system.contents.step_cache import MAX_STDOUT_BYTES, UNREAD, Receipt, StepCache
from waypost.protocol.system.streams import is_output_mixed

_ENCLOSING = "WAYPOST_STEP_HOLDERS"


class MissingOutput(Refused):
    kind = "missing_output"


def run(wrapper: Wrapper) -> int:
    wanted = Check(**wrapper.args["step"])
    wanted.mixed_output = is_output_mixed()
    if wanted.state_file and not _is_below(os.path.realpath(wanted.state_file), wrapper.checkout):
        raise UsageError(
            f"the state file {wanted.state_file} is outside the project {wrapper.checkout}",
            hint="name its project with -C DIR",
        )
    return _Step(wrapper, wanted).carry_out()


def _is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(os.path.join(folder, ""))


def _why_not_to_keep(stdout: bytes | None) -> str | None:
    if stdout is None:
        return f"its output was cut off, or is over {MAX_STDOUT_BYTES // 2**20} MiB; --quiet needs none"
    if not stdout:
        return None

    from waypost.protocol.formats.credentials import mask, secret_values

    if mask(text := os.fsdecode(stdout), secret_values(os.environ)) != text:  # A masked copy would be wrong.
        return "its output seems to hold a credential, which is never kept; --quiet needs none"
    return None


class _Step:
    def __init__(self, wrapper: Wrapper, wanted: Check) -> None:
        self._wrapper, self._args, self._wanted = wrapper, wrapper.args, wanted
        self._cache = StepCache(wrapper.root, wrapper.checkout, wrapper.args["checkout_name"], wanted)
        self._enclosing = os.environ.get(_ENCLOSING, "").split()

    def carry_out(self) -> int:
        found = self._cache.inputs()  # Before the holder, so that a wrong pattern creates nothing.
        waited_for = stale = None
        with Holder(self._wrapper.root) as holder:
            if self._wrapper.root in found.folders:  # The holder may just have made `.waypost` in it.
                found = self._cache.inputs()
            while True:
                key = self._cache.key(found)
                with Intake() as intake:
                    begin = Begin(
                        name=self._wanted.name,
                        key=key,
                        holder=holder.id,
                        # The key leaves out standard input, so an earlier failure may have had other data.
                        cooldown_s=0 if intake.has_data else self._args["cooldown_s"],
                        waited_for=None if intake.has_data else waited_for,
                        force=self._args["force"],
                        stale=stale,
                        outputs=self._cache.relative_outputs,
                        within=self._enclosing,
                        state_file=self._wanted.state_file,
                        umask=own_umask(),
                        utc_offset_s=time.localtime().tm_gmtoff,
                    )
                    verdict = self._wrapper.send(begin)
                    if warning := verdict.get("warning"):
                        self._wrapper.say(warning)
                    if verdict["action"] == "run":
                        return self._run(found, key, holder, intake)
                    if (run := verdict.get("run")) and self._skip(run, intake, is_foreign=run == key):
                        write_output("", self._args["skipped"]["stderr"])
                        self._wrapper.report = self._args["skipped"]["data"]
                        return 0
                stale = run or stale
                if other := verdict.get("holder"):
                    waited_for = other
                    self._wait(other)
                    found = self._cache.inputs()

    def _skip(self, run: str, intake: Intake, *, is_foreign: bool) -> bool:
        """Replay the recorded run, if that has the same effect as running the command again."""
        if is_foreign and not self._cache.saved(run) and not intake.has_data and self._looks_made():
            # Another tool did the work and left no receipt. From here on, its outputs are watched.
            self._keep(run, stdin="idle")
        receipt = self._cache.receipt(run, intake.content)
        if receipt is None or not self._cache.outputs_intact(receipt):
            return False
        intake.drop(receipt.stdin_taken_bytes)
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(self._cache.replay(receipt))
        return True

    def _looks_made(self) -> bool:
        return all(
            os.listdir(path) if os.path.isdir(path) else os.path.exists(path) for path in self._cache.outputs
        )

    def _wait(self, holder_id: str) -> None:
        from waypost.client.views.progress import progress

        name = self._wanted.name
        if holder_id in self._enclosing:
            raise UsageError(f"step {name} would wait for itself", hint="give the inner step another name")
        self._wrapper.say(f"step {name}, or one with the same output, is running elsewhere; waiting for it")
        with progress(f"waiting for step {name}"):
            wait_for(self._wrapper.root, holder_id)

    def _run(self, found: Found, key: str, holder: Holder, intake: Intake) -> int:
        from waypost.client import child

        name = self._wanted.name
        ending = child.run(
            self._wanted.command,
            {_ENCLOSING: " ".join([*self._enclosing, holder.id])},
            keep_stdout_bytes=MAX_STDOUT_BYTES,
            inherits=holder.descriptors,
        ).never_success_if_stopped()
        missing = [] if ending.status else [each for each in self._wanted.outputs if not os.path.exists(each)]
        change = doubt = None
        if not ending.status and not missing:
            change = self._change_of_inputs(found, key)
            doubt = change or self._keep_run(holder.id, intake, ending.stdout)
        end = End(
            name=name,
            holder=holder.id,
            exit_code=MissingOutput.exit_code if missing else ending.status,
            interrupted=ending.stopped_by is not None,
            inputs_changed=change is not None,
            umask=own_umask(),
            utc_offset_s=time.localtime().tm_gmtoff,
        )
        try:
            self._wrapper.send(end)
        except WaypostError as error:
            # The command may have filled the disk or cleaned `.waypost` away. Its status matters more.
            doubt = f"its outcome was not recorded: {error}"
        if missing:
            raise MissingOutput(
                f"step {name} exited 0 without making {', '.join(map(repr, missing))}",
                hint="correct the command or --output",
            )
        if doubt:
            self._wrapper.say(f"step {name} will run again, since {doubt}")
        self._wrapper.report = {"name": name, "ran": True, "exitCode": ending.status}
        return ending.pass_on()

    def _change_of_inputs(self, before: Found, key: str) -> str | None:
        """Return the reason, if any, to think that the inputs changed while the command ran."""
        try:
            after = self._cache.inputs()
            is_same = self._cache.key(after) == key
        except BadInput:
            is_same = False
        if not is_same:
            return "its inputs changed while it ran"
        # Outputs and the state file are meant to be written, and so are the folders that they are in.
        own = [*self._cache.outputs, *filter(None, [self._wanted.state_file])]
        written_in = set(map(os.path.dirname, own))
        for path in touched(before, after):
            if path not in written_in and not any(_is_below(path, each) for each in own):
                return (
                    f"the input {os.path.relpath(path)!r} was written while it ran; "
                    "if the command itself does that, name it under --output too"
                )
        return None

    def _keep_run(self, run: str, intake: Intake, stdout: bytes | None) -> str | None:
        """Write the receipt of a successful run, or say why a skip could not stand for it."""
        if any("/dev/fd/" in word or "/proc/self/fd/" in word for word in self._wanted.command):
            return "it was given a pipe such as <(...); save the data in a file, and name that under --input"
        stdin, taken_bytes = UNREAD if intake.is_unread() else intake.content, intake.taken_bytes()
        if stdin is None or taken_bytes is None:
            return "its standard input was still being written; redirect it from a file or from /dev/null"
        flaw = _why_not_to_keep(stdout)
        doubt = self._keep(run, stdin, taken_bytes, None if flaw else stdout)
        return doubt or (None if self._wanted.quiet else flaw)

    def _keep(self, run: str, stdin: str, taken_bytes: int = 0, stdout: bytes | None = b"") -> str | None:
        try:
            outputs = take_snapshot(self._cache.outputs, self._wrapper.checkout)
        except OSError as error:
            return f"its output {error.filename!r} cannot be read: {error.strerror}"
        self._cache.save(
            Receipt(run, self._cache.call(), outputs, stdin, taken_bytes, stdout, self._wanted.mixed_output)
        )
        return None
