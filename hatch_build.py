"""Chooses how the `waypost` command is installed."""

import os
import sys

from hatchling.metadata.plugin.interface import MetadataHookInterface

MAX_SHEBANG_BYTES = 127


def entry_points(python: str) -> dict[str, str]:
    """Return no entry point where the plain script, which starts faster, will do.

    pip puts the interpreter's path on that script's `#!` line as it is, so a space in it, or too long a one,
    gives a command that cannot start. Installers wrap an entry point properly, and prefer it to the script.
    """
    shebang = os.fsencode(f"#!{python}\n")
    if len(shebang.split()) == 1 and len(shebang) <= MAX_SHEBANG_BYTES:
        return {}
    return {"waypost": "waypost.client.launcher:main"}


class Scripts(MetadataHookInterface):
    def update(self, metadata: dict[str, object]) -> None:
        metadata["scripts"] = entry_points(sys.executable)
