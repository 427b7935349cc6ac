"""Shipyard's checkpoints, which are git tags with the time in their names."""

import re
import subprocess
import time

from waypost.protocol.errors import Unavailable
from waypost.protocol.messages.shipyard import BadArguments, Checkpoint

_PREFIX = "shipyard-checkpoint-"
_STAMP = "%Y%m%dT%H%M%SZ"
# The second form is that of /shipyard:cancel, in local time.
_NAME = r"(?:(?P<label>.*)-)?(?:(?P<utc>[0-9]{8}T[0-9]{6}Z)|(?P<local>[0-9]{8}-[0-9]{6}))"


class Repository:
    """The git repository that holds a folder. Methods raise Unavailable when git is missing or fails."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def exists(self) -> bool:
        return self._git("rev-parse", "--git-dir", check=False) != ""

    def tag(self, label: str, now: float) -> str:
        name = f"{_PREFIX}{label}-{_stamp(now)}"
        self._git("tag", "-a", name, "-m", f"Shipyard checkpoint: {label}")
        return name

    def checkpoints(self) -> dict[str, Checkpoint]:
        """Map each checkpoint tag to its label and time, in order of name."""
        names = self._git("tag", "--list", "--no-column", f"{_PREFIX}*").split() if self.exists() else []
        return {name: _checkpoint(name) for name in sorted(names)}

    def prune(self, before: float) -> int:
        cutoff = _stamp(max(before, 0))
        old = [name for name, found in self.checkpoints().items() if "" < found.stamp < cutoff]
        if old:
            self._git("update-ref", "--stdin", stdin="".join(f"delete refs/tags/{name}\n" for name in old))
        return len(old)

    def uncommitted(self) -> str | None:
        """Name what the work tree has that is not committed, if anything."""
        status = self._git("--no-optional-locks", "status", "--porcelain", "-unormal", check=False)
        if any(not line.startswith("??") for line in status.splitlines()):
            return "uncommitted changes"
        return "untracked files" if status else None

    def _git(self, *args: str, check: bool = True, stdin: str = "") -> str:
        try:
            done = subprocess.run(
                ["git", *args], cwd=self._folder, input=stdin, capture_output=True, errors="replace"
            )
        except FileNotFoundError:
            raise Unavailable("git is not installed", hint="install it, or put it on PATH") from None
        if check and done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            raise Unavailable(f"git {args[0]} failed", hint="fix that and run it again", cause=reason)
        return done.stdout


def clean_label(text: str) -> str:
    """Drop the characters that a label may not hold. Raises BadArguments when none is left."""
    if label := re.sub(r"[^A-Za-z0-9._-]", "", text or "auto").removeprefix("-")[:64]:
        return label
    raise BadArguments("label must contain at least one alphanumeric character, dot, underscore, or hyphen")


def _stamp(at: float) -> str:
    return time.strftime(_STAMP, time.gmtime(at))


def _checkpoint(tag: str) -> Checkpoint:
    name = tag.removeprefix(_PREFIX)
    found = re.fullmatch(_NAME, name)
    if found is None:
        return Checkpoint(name)
    try:
        stamp = found["utc"] or _stamp(time.mktime(time.strptime(found["local"], "%Y%m%d-%H%M%S")))
    except (ValueError, OverflowError):
        return Checkpoint(name)
    return Checkpoint(found["label"] or name, stamp)
