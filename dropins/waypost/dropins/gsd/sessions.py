"""Which GSD the caller has, and the workstream that it has recorded for the caller's session.

Both may lie outside the project, where the daemon reads nothing. The launcher therefore runs
`describe` and sends the result along, so this module imports only `os`.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

POINTERS = "GSD_SESSION_POINTERS"  # Set by the launcher, to the result of `describe`.
BEFORE_CORE = "GSD_BEFORE_CORE"  # Set by the switch in a release that is older than GSD Core.
CORE_RULES = "GSD_CORE_RULES"  # Set by the switch in GSD Core.
CORE_FOLDER, OLDER_FOLDER = "gsd-core", "get-shit-done"

_HOST_FOLDERS = (".claude", ".codex", ".gemini", ".cursor", ".opencode", ".config/opencode")
_SINCE_CORE = "CLAUDE_CODE_SESSION_ID"
_SESSION_VARIABLES = (  # The first one that is set names the session.
    "GSD_SESSION_KEY",
    "CODEX_THREAD_ID",
    "CLAUDE_SESSION_ID",
    _SINCE_CORE,
    "CLAUDE_CODE_SSE_PORT",
    "OPENCODE_SESSION_ID",
    "GEMINI_SESSION_ID",
    "CURSOR_SESSION_ID",
    "WINDSURF_SESSION_ID",
    "TERM_SESSION_ID",
    "WT_SESSION",
    "TMUX_PANE",
    "ZELLIJ_SESSION_NAME",
)


def _file_name(text: str) -> str:
    """As in GSD, each run of characters other than ASCII letters, digits and `._-` becomes one `_`."""
    spaced = "".join(each if each.isascii() and (each.isalnum() or each in "._-") else " " for each in text)
    return "_".join(spaced.split()).strip("_")[:160]


def _release(env: "Mapping[str, str]") -> str:
    """The folder name of the GSD that passed the call on, or else of the project's or the user's install."""
    if BEFORE_CORE in env or CORE_RULES in env:
        return CORE_FOLDER if CORE_RULES in env else OLDER_FOLDER
    project = os.getcwd()
    while project and not os.path.isdir(f"{project}/.planning"):
        project = project.rpartition("/")[0]
    for folder in (project or ".", env.get("HOME", ".")):
        for release in (CORE_FOLDER, OLDER_FOLDER):
            if any(os.access(f"{folder}/{host}/{release}/bin", os.F_OK) for host in _HOST_FOLDERS):
                return release
    return CORE_FOLDER


def _session_key(env: "Mapping[str, str]", release: str) -> str:
    for variable in _SESSION_VARIABLES:
        if (name := _file_name(env.get(variable, ""))) and (
            variable != _SINCE_CORE or release == CORE_FOLDER
        ):
            return f"{variable.lower().replace('_', '-')}-{name}"
    for terminal in (env.get("TTY", ""), env.get("SSH_TTY", ""), _terminal()):
        if name := _file_name(terminal):
            return f"tty-{name.removeprefix('dev_')}"
    return ""


def _terminal() -> str:
    try:
        return os.ttyname(0)
    except OSError:
        return ""


def read_pointer(path: str) -> str:
    """The workstream name in a pointer file. Empty if there is no such file."""
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return " ".join(file.read(4096).decode(errors="replace").removeprefix("\ufeff").split())


def describe(env: "Mapping[str, str]") -> str:
    """Lines that give the release, the session's key if there is one, and each `PROJECT WORKSTREAM` pointer.

    All projects are listed, because hashing this one's path would cost the launcher an import.
    """
    release = _release(env)
    if not (key := _session_key(env, release)):
        return release
    folder = f"{env.get('TMPDIR') or env.get('TMP') or env.get('TEMP') or '/tmp'}/gsd-workstream-sessions"
    projects = os.listdir(folder) if os.access(folder, os.R_OK) else []
    pointers = ((project, read_pointer(f"{folder}/{project}/{key}")) for project in projects)
    return "\n".join([release, key, *(f"{project} {name}" for project, name in pointers if name)])


def is_core(description: str) -> bool:
    return description.partition("\n")[0] == CORE_FOLDER


def has_session(description: str) -> bool:
    return "\n" in description


def workstream_in(description: str, planning: str) -> str:
    """The workstream that the result of `describe` names for a `.planning` folder. Empty if none."""
    import hashlib

    project = hashlib.sha1(os.fsencode(os.path.realpath(planning)), usedforsecurity=False).hexdigest()[:16]
    return description.partition(f"\n{project} ")[2].partition("\n")[0]
