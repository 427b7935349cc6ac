"""The `retry` command."""

import os
import time

from waypost.client import child
from waypost.client.by_name import ListErrors, LogError, ResolveErrors, Status
from waypost.client.child import Ending
from waypost.client.child.stdin import RepeatedStdin
from waypost.client.child.stdout import MAX_HELD_BYTES, HeldStdout
from waypost.client.commands.retry.rules import Plan
from waypost.client.wrapper import Wrapper
from waypost.protocol.errors import NoWorkflow, WaypostError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from waypost.client.commands.retry.failures import Failure
    from waypost.protocol.request import Targeted


def run(wrapper: Wrapper) -> int:
    retrying = _Retry(wrapper)
    try:
        return retrying.run()
    finally:
        retrying.close()


def _workflow(wrapper: Wrapper) -> "dict[str, Any]":
    """A caller may have no workflow. One with several is refused, since the policy would be a guess."""
    try:
        workflow = wrapper.send(Status(**wrapper.args["target"]))
    except NoWorkflow:
        return {}
    return workflow if workflow["status"] == "in_progress" else {}


class _Retry:
    def __init__(self, wrapper: Wrapper) -> None:
        self._wrapper = wrapper
        self._args = wrapper.args
        self._workflow = _workflow(wrapper)
        self._plan = Plan(**{"policy": self._workflow.get("policy", Plan.policy)} | self._args)
        self._stdin = RepeatedStdin(save="stdin" in self._args)
        self._stdout = HeldStdout()
        self._error_ids: list[int] = []
        self._runs = 0

    def close(self) -> None:
        self._stdin.close()

    def run(self) -> int:
        ending = self._attempts()
        fallback = self._plan.allowed_fallback if ending.status and not ending.stopped_by else None
        if fallback and not self._obstacle():
            from shutil import which

            self._stdout.set_aside()
            self._wrapper.say("running the fallback")
            ending, failure = self._run([which("bash") or "sh", "-c", fallback], is_last=True)
            if failure:
                self._report("the fallback", ending, failure, "giving up")
        else:
            fallback = None
        self._stdout.release()
        if not ending.status and (error_ids := self._earlier_errors() + self._error_ids):
            note = "the fallback succeeded" if fallback else f"attempt {self._runs} succeeded"
            self._record(ResolveErrors(ids=list(dict.fromkeys(error_ids)), recovered=True, note=note))
        self._wrapper.report = {
            "attempts": self._runs - bool(fallback),
            "fallback": bool(fallback),
            "exitCode": ending.status,
        }
        return ending.pass_on()

    @property
    def _command_id(self) -> str:
        """A hash of the command and its folder, cut short so that it keeps no secret argument."""
        from hashlib import sha256  # Only a failure pays for it.

        wrapper = self._wrapper
        words = [
            os.path.relpath(wrapper.cwd, wrapper.root),
            *wrapper.command,
            "",
            *self._args.get("expect", ()),
        ]
        return sha256(os.fsencode("\0".join(words))).hexdigest()[:8]

    def _earlier_errors(self) -> list[int]:
        """The unresolved errors that an earlier `retry` of the same command has left."""
        if not self._workflow.get("unresolved_errors"):
            return []
        listed = self._record(ListErrors(resolved=False, source="retry")).get("errors", ())
        return [each["id"] for each in listed if each.get("context", {}).get("command") == self._command_id]

    def _attempts(self) -> Ending:
        while True:
            is_last = self._runs + 1 >= self._plan.attempts and not self._plan.allowed_fallback
            ending, failure = self._run(self._wrapper.command, is_last=is_last)
            if failure is None:
                return ending
            reason = self._plan.reason_to_stop(self._runs, failure.category, failure.stated_wait_s)
            reason = self._obstacle() or reason
            if not reason:
                self._stdout.set_aside()
            pause_s = self._plan.pause_after(self._runs, failure.stated_wait_s)
            self._report(f"attempt {self._runs}", ending, failure, reason or f"next in {pause_s:g}s")
            if reason:
                return ending
            time.sleep(pause_s)

    def _obstacle(self) -> str | None:
        """Rewind the input, and say what keeps another run from starting as the first did."""
        if not self._stdin.rewind():
            return "it may have read the piped input: pass --stdin to repeat that, or < /dev/null"
        if self._stdout.held is None:
            return "its output was too long to hold back: let the command write the file itself"
        return None

    def _run(self, command: list[str], *, is_last: bool) -> "tuple[Ending, Failure | None]":
        """There is no failure to judge when the command succeeded, or was told to stop."""
        self._runs += 1
        timeout_s = self._plan.timeout_of(self._runs)
        env = {"WAYPOST_ATTEMPT": str(self._runs)}
        hold = self._stdout.is_captured and not is_last
        expected, cwd = self._args.get("expect", ()), self._wrapper.cwd
        before = {}
        if expected:
            from waypost.protocol.system.contents.artifacts import stamps

            before = stamps(expected, cwd)
        ending = child.run(
            command,
            env,
            timeout_s=timeout_s,
            keep_output=True,
            keep_stdout_bytes=MAX_HELD_BYTES if hold else 0,
            hold_stdout=hold,
        ).never_success_if_stopped()
        if hold:
            self._stdout.held = ending.stdout
        if ending.stopped_by or not (ending.status or expected):
            return ending, None

        from waypost.client.commands.retry import failures  # A plain success does not pay for this.

        if ending.status:
            return ending, failures.of_command(ending, timeout_s)
        return failures.of_artifacts(expected, cwd, self._args.get("min_bytes", 1), before) or (ending, None)

    def _report(self, what: str, ending: Ending, failure: "Failure", outlook: str) -> None:
        from waypost.protocol.formats.text import printable

        cause = f"status {ending.status}" if ending.output and not ending.timed_out else failure.message
        self._wrapper.say(
            f"{what} failed: {printable(cause)} ({failure.category}, {failure.type}); {outlook}"
        )
        # The arguments and the rest of the output stay out of the record, since they may hold secrets.
        program = printable(os.path.basename(os.fsencode(self._wrapper.command[0])).decode(errors="replace"))
        context = {"program": program, "command": self._command_id, "run": what, "status": ending.status}
        error = LogError(
            message=failure.message,
            category=failure.category,
            type=failure.type,
            location=failure.location,
            source="retry",
            context=context,
            retry_count=self._runs - 1,
        )
        if logged := self._record(error):
            self._error_ids.append(logged["id"])

    def _record(self, request: "Targeted[Any]") -> "dict[str, Any]":
        """Trouble with the record, such as a full disk, must not hide the command's status."""
        if not self._workflow:
            return {}
        request.workflow = self._workflow["id"]
        try:
            return self._wrapper.send(request)
        except WaypostError as error:
            self._wrapper.say(f"the error history of {self._workflow['id']} was not updated: {error}")
            return {}
