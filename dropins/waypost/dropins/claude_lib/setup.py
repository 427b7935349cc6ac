"""setup claude-lib: the libraries are replaced by stand-ins, and the commands that use them are mended."""

import os
from pathlib import Path

from waypost.client import setup
from waypost.client.local import Local, runs
from waypost.dropins.claude_lib.mending import Mending
from waypost.protocol.address import STATE_FOLDER
from waypost.protocol.cli.grammar import Output, notes
from waypost.protocol.errors import Unavailable, UsageError

_LIBRARIES = ("state-persistence.sh", "workflow-state-machine.sh", "checkpoint-utils.sh", "error-handling.sh")
_OPTIONAL = ("library-version-check.sh",)  # It holds no state, and is switched only for speed.
_HEAD = f"""\
#!/usr/bin/env bash
# {setup.STAND_IN_MARK} claude-lib; `waypost setup claude-lib --undo` puts the original back.
# The original is the file of this name plus {setup.ORIGINAL_SUFFIX}: make your own changes there.
# The original's paths and Waypost's have to lie in the same project.
[ -n "${{CLAUDE_PROJECT_DIR-}}" ] || CLAUDE_PROJECT_DIR=$(git rev-parse --show-toplevel 2>/dev/null || pwd)
export CLAUDE_PROJECT_DIR
source "${{BASH_SOURCE[0]}}{setup.ORIGINAL_SUFFIX}"
# A teammate who has never used Waypost in this project keeps the original's functions.
if ! command -v waypost >/dev/null && ! [ -d "$CLAUDE_PROJECT_DIR/{STATE_FOLDER}" ]; then
  [ -n "${{_claude_lib_noted-}}" ] ||
    echo "note: waypost is not on PATH, so the original libraries are used" >&2
  _claude_lib_noted=1
  return 0
fi
"""


def _stand_in(library: str) -> bytes:
    folder = Path(__file__).parent / "stand_ins"
    parts = ((folder / name).read_text("utf-8").partition("\n")[2] for name in ("common.sh", library))
    return "\n".join((_HEAD, *parts)).encode()


def _libraries_in(folder: str) -> list[str]:
    """Find the libraries. Older releases keep them in one folder, and newer ones in `core` and `workflow`."""
    places = (
        f"{folder}/{part}{name}" for name in _LIBRARIES + _OPTIONAL for part in ("", "core/", "workflow/")
    )
    return [path for path in places if os.path.isfile(path)]


def _check_switchable(path: str, root: str) -> None:
    if os.path.islink(path) or not os.path.realpath(path).startswith(f"{root}/"):
        raise UsageError(
            f"{path} is a link, or lies outside the project {root}, so other projects may use it",
            hint="put a copy in its place, or name its own project with -C",
        )
    setup.original_of(path)  # A stand-in needs its original, and so does `--undo`.


@runs("setup claude-lib")
def set_up(local: Local) -> Output:
    cli = local.cli
    named = cli.path(cli.args.get("folder", cli.checkout))
    candidates = (f"{named}/.claude/lib", f"{named}/lib", named)
    paths = next(filter(None, map(_libraries_in, candidates)), [])
    if not paths:
        raise Unavailable(
            f"none of {', '.join(_LIBRARIES)} is in {candidates[0]}",
            hint="run this in the project, or name the libraries' folder: waypost setup claude-lib DIR",
        )
    undo = cli.args.get("undo", False)
    wanted: setup.Wanted = {}
    for path in paths:
        _check_switchable(path, _project_of(path, cli.checkout))
        wanted.update(setup.stand_in(path, _stand_in(os.path.basename(path)), undo=undo))
    mending = Mending(_project_of(paths[0], cli.checkout), switched=paths, undo=undo)
    # A mended command needs the switched libraries, so they are switched first and put back last.
    output = setup.carry_out(mending.wanted | wanted if undo else wanted | mending.wanted, cli)
    mending.report(output, dry_run=cli.args.get("dry_run", False))
    absent = [name for name in _LIBRARIES if not any(path.endswith(f"/{name}") for path in paths)]
    output.stderr += notes(*(f"there is no {name} to switch" for name in absent if not undo))
    return output


def _project_of(library: str, default: str) -> str:
    folder, found, _ = library.rpartition("/.claude/")
    return os.path.realpath(folder) if found else default
