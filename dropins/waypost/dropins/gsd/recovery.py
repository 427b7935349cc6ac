"""GSD's part of `recover`: restoring a damaged or deleted config.json."""

import os
from contextlib import suppress
from glob import glob

from waypost.daemon.engine.call import Call
from waypost.dropins.gsd.config_file import NAME, ConfigFile
from waypost.dropins.gsd.formats.config import Config, mend
from waypost.dropins.gsd.formats.errors import UnreadableConfig
from waypost.protocol.errors import WaypostError
from waypost.protocol.messages.gsd import PLANNING
from waypost.protocol.messages.state import Finding


def _config_folders(call: Call) -> list[str]:
    """The folders with a config: the usual ones, and any other that has been used, as in a monorepo."""
    places = ("", "*/", "workstreams/*/", "*/workstreams/*/")
    paths = [path for place in places for path in glob(f"{PLANNING}/{place}{NAME}", root_dir=call.checkout)]
    paths += [path for path in call.files.kept_paths() if PLANNING in path.split("/")]
    folders = set()
    for path in paths:
        with suppress(WaypostError):  # A link that leads outside the project is skipped.
            folder = call.files.resolve(os.path.dirname(path))
            is_plain = os.path.isfile(real := call.files.resolve(path)) or not os.path.exists(real)
            if os.path.basename(path) == NAME and is_plain and os.path.isdir(folder):
                folders.add(folder)
    return sorted(folders)


def _mend(call: Call, file: ConfigFile, damaged: bytes | None, problem: str, dry_run: bool) -> Finding:
    if kept := call.files.kept(file.path):
        content, action = kept, "restore its last good version"
    elif mended := mend(damaged or b""):
        content, action = mended, "remove its comments and trailing commas"
    else:
        # An empty config would let GSD run on with defaults that nobody chose.
        advice = "no good version is known: mend it by hand, take it from git, or delete it to start again"
        return Finding(file.path, problem, advice, mendable=False)
    finding = Finding(file.path, problem, action)
    if not dry_run:
        file.lock()
        finding.kept = None if damaged is None else call.files.set_aside(file.path)
        file.replace(content)
    return finding


def recover(call: Call, dry_run: bool) -> list[Finding]:
    findings = []
    for folder in _config_folders(call):
        file = ConfigFile(call, folder)
        found = call.files.read(file.path)
        try:
            Config.parse(found)
        except UnreadableConfig as error:
            findings.append(_mend(call, file, found, error.details["cause"], dry_run))
        if found is None and call.files.kept(file.path):
            findings.append(_mend(call, file, None, "it is missing", dry_run))
    return findings
