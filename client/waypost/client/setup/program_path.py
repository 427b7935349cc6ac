"""The file that tells another tool's switched scripts where Waypost is.

An agent's shell may have another PATH, so the scripts need the path. They may be committed, so it is kept in
a folder beside them that git ignores. Where that folder is missing, as in a fresh clone, they look on PATH.
"""

import os
from contextlib import suppress

from waypost.client.setup import File, Wanted, check_within
from waypost.client.setup.installed import installed_script

_FOLDER = "waypost.local"
PATH_FILE = f"{_FOLDER}/path"
# Lines for `sh` that set $waypost_program.
READ_IN_SHELL = f"""\
waypost_program=waypost waypost_path_file=${{0%"${{0##*/}}"}}{PATH_FILE}
[ ! -r "$waypost_path_file" ] || IFS= read -r waypost_program <"$waypost_path_file"
"""


def wanted(scripts_folder: str, *, undo: bool) -> Wanted:
    contents = {f"{_FOLDER}/.gitignore": b"*\n", PATH_FILE: os.fsencode(installed_script("waypost")) + b"\n"}
    for name in contents:
        check_within(scripts_folder, f"{scripts_folder}/{name}")
    return {f"{scripts_folder}/{name}": None if undo else File(content) for name, content in contents.items()}


def remove_folder_if_empty(scripts_folder: str) -> None:
    with suppress(OSError):
        os.rmdir(f"{scripts_folder}/{_FOLDER}")
