"""The artifact check, which `verify` and `retry --expect` share."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from waypost.protocol.errors import Refused
from waypost.protocol.messages.verify import NEEDS_CLIENT, Artifact, Artifacts
from waypost.protocol.system.contents.inputs import NeedsClient, ReadGuard


class BadArtifact(Refused):
    kind = "bad_artifact"


def inspect(paths: Iterable[str], cwd: str, min_bytes: int, guard: ReadGuard | None = None) -> Artifacts:
    files = [_inspect(path, os.path.join(cwd, path), min_bytes, guard) for path in paths]
    return Artifacts(not any(file.problem for file in files), files)


def _inspect(path: str, place: str, min_bytes: int, guard: ReadGuard | None) -> Artifact:
    try:
        if guard:
            guard.visit(place)
        status = os.stat(place)
    except NeedsClient:
        return Artifact(path, None, NEEDS_CLIENT)
    except (FileNotFoundError, NotADirectoryError):
        return Artifact(path, None, "is missing")
    except OSError as error:
        return Artifact(path, None, f"cannot be read ({error.strerror})")
    if not stat.S_ISREG(status.st_mode):
        return Artifact(path, None, "is not a file")
    size = status.st_size
    shortfall = f"has {size} bytes, fewer than {min_bytes}" if size else "is empty"
    return Artifact(path, size, shortfall if size < min_bytes else None)


def stamps(paths: Iterable[str], cwd: str) -> dict[str, object]:
    """Return a stamp of each file that exists. It has the ctime, which no program can set back."""
    found: dict[str, object] = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(os.path.join(cwd, path))
            found[path] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return found


def written_since(before: dict[str, object], artifacts: Artifacts, cwd: str) -> Artifacts:
    """Fail, in place, each file that has not changed since its stamp in `before` was taken."""
    untouched = {path for path, _ in before.items() & stamps(before, cwd).items()}
    for file in artifacts.files:
        if file.path in untouched and not file.problem:
            file.problem, artifacts.ok = "was there before, and was not written", False
    return artifacts


def complaint(artifacts: Artifacts) -> str:
    return "; ".join(f"{file.path!r} {file.problem}" for file in artifacts.files if file.problem)
