"""How to reach a project and its daemon. The launcher imports this, so it imports next to nothing."""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from collections.abc import Mapping

STATE_FOLDER = ".waypost"
DEFAULT_TIMEOUT_S = 30.0
UMASK_VARIABLE = "_WAYPOST_UMASK"

# Remainders by a large prime make a short, stable name without the cost of importing hashlib.
_PRIME = 0xB7E151628AED2A6ABF715955


def dropins_folder() -> str:
    """The folder that holds the drop-ins. In a development install, `waypost` spans several folders."""
    folders = (f"{path}/dropins" for path in sys.modules["waypost"].__path__)
    return next(filter(os.path.isdir, folders))


def find_root(cwd: str, named: str | None = None) -> str:
    """The folder that holds the store of a caller in `cwd`."""
    return root_of(find_checkout(cwd, named))


def find_checkout(cwd: str, named: str | None = None, env: "Mapping[str, str]" = os.environ) -> str:
    """The folder that was named, else the nearest one upward with `.waypost` or `.git`, else `cwd`."""
    if named is not None:
        return os.path.realpath(os.path.join(cwd, named))
    folder = cwd
    while folder != "/":
        if is_git_checkout(folder) or (
            os.access(f"{folder}/{STATE_FOLDER}", os.F_OK) and not _is_home_or_temporary(folder, env)
        ):
            return folder
        folder = folder.rpartition("/")[0] or "/"
    return cwd


def is_git_checkout(folder: str) -> bool:
    """Whether a folder is a git checkout. An empty `.git`, which Codex's sandbox shows, does not count."""
    return os.access(f"{folder}/.git/objects", os.F_OK) or read_git_file(f"{folder}/.git").startswith(
        "gitdir: "
    )


def _is_home_or_temporary(folder: str, env: "Mapping[str, str]") -> bool:
    places = (env.get("HOME"), env.get("TMPDIR"), "/tmp", "/var/tmp")
    return any(place and is_same_folder(folder, place) for place in places)


def folder_id(path: str) -> str:
    """Return an id that is the same for every path to one folder. It is empty if there is no such folder."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    # On macOS device numbers change at a restart, and a sandbox's settings may name the socket.
    return f"{getattr(status, 'st_birthtime', status.st_dev)}-{status.st_ino}"


def is_same_folder(one: str, other: str) -> bool:
    return one == other or folder_id(one) == folder_id(other) != ""


def root_of(checkout: str, own: str | None = None) -> str:
    """The folder that holds the store of a checkout's repository.

    That is the main checkout, or git's own folder where none is on record, as in a bare repository.
    `own` is the checkout's `linked_git_folder`, if the caller has that already.
    """
    own = own or linked_git_folder(checkout)
    if own is None:
        return checkout
    common = common_git_folder(own)
    if not os.access(f"{common}/objects", os.F_OK):
        return checkout
    parent, name = os.path.split(common)
    if name == ".git" or linked_git_folder(parent) == common:
        return parent
    for line in read_git_file(f"{common}/config").splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "worktree":  # A submodule's checkout.
            main = os.path.realpath(os.path.join(common, value.strip().strip('"')))
            return main if linked_git_folder(main) == common else checkout
    return common


def linked_git_folder(checkout: str) -> str | None:
    """Where the `.git` file of a worktree or a submodule points. None if `.git` is no such file."""
    label, _, path = read_git_file(f"{checkout}/.git").rstrip("\r\n").partition(" ")
    return os.path.realpath(os.path.join(checkout, path)) if label == "gitdir:" else None


def common_git_folder(own: str) -> str:
    """The git folder that all worktrees share, given the real path of the git folder of one."""
    link = read_git_file(f"{own}/commondir").rstrip("\r\n")
    if link == "../..":  # As git writes it. The parents of a real path are real, and `realpath` is slow.
        return os.path.dirname(os.path.dirname(own))
    return os.path.realpath(os.path.join(own, link))


def read_git_file(path: str) -> str:
    """The start of one of git's small files; empty if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe must not hold up the daemon.
        try:
            return os.fsdecode(os.read(descriptor, 2**14).partition(b"\0")[0])
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def socket_folder() -> str:
    """Return the sockets' folder. It ignores TMPDIR and XDG_RUNTIME_DIR, which differ between sandboxes."""
    return os.environ.get("WAYPOST_SOCKET_DIR") or f"/tmp/waypost-{os.geteuid()}"


def project_key(root: str) -> str:
    return f"{int.from_bytes(os.fsencode(root)) % _PRIME:024x}"


def socket_path(root: str) -> str:
    """Return the socket's path. It is named for the folder's inode, unless a service listens by its path."""
    by_path = service_socket_path(root)
    if os.access(by_path, os.F_OK) or not (identity := folder_id(root)):
        return by_path
    return f"{socket_folder()}/{project_key(identity)}.sock"


def service_socket_path(root: str) -> str:
    """Return the socket named for the project's path, which outlasts a restart. Services and 0.1.0 use it."""
    return f"{socket_folder()}/{project_key(root)}.sock"


def backup_folder(root: str) -> str:
    state = os.environ.get("XDG_STATE_HOME", "")
    state = state if os.path.isabs(state) else os.path.expanduser("~/.local/state")
    return f"{state}/waypost/backups/{project_key(root)}"


def is_private_folder(path: str) -> bool:
    """Whether `path` is a real folder, ours, and closed to everyone else."""
    status = os.lstat(path)
    return status.st_uid == os.geteuid() and status.st_mode & 0o170077 == 0o040000


def _peer_credentials(sock: "_socket.socket") -> bytes:
    import _socket

    return sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)


def peer_uid(sock: "_socket.socket") -> int:
    if sys.platform == "darwin":
        credentials = sock.getsockopt(0, 1, 76)  # SOL_LOCAL, LOCAL_PEERCRED: struct xucred
    else:
        credentials = _peer_credentials(sock)
    return int.from_bytes(credentials[4:8], sys.byteorder)  # The second field of both structs.


def peer_pid(sock: "_socket.socket") -> int:
    """Return the pid at the other end of a socket, or 0 if it is in another pid namespace."""
    if sys.platform == "darwin":
        credentials = sock.getsockopt(0, 2, 4)  # SOL_LOCAL, LOCAL_PEERPID
    else:
        credentials = _peer_credentials(sock)
    return int.from_bytes(credentials[:4], sys.byteorder)


def connect(path: str) -> "_socket.socket | None":
    """A non-blocking socket to this user's daemon at `path`, or None when none can be reached."""
    import _socket  # The hook that runs before every shell command needs no socket.

    try:
        sock = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    except OSError:
        return None
    try:
        if is_private_folder(path.rpartition("/")[0]):
            sock.setblocking(False)
            sock.connect(path)
            if peer_uid(sock) == os.geteuid():
                return sock
    except OSError:
        pass
    sock.close()
    return None


def is_direct() -> bool:
    return os.environ.get("WAYPOST_DIRECT", "").lower() not in ("", "0", "false", "no")


def timeout_s() -> float:
    """How long a caller waits for an answer. Raises ValueError when WAYPOST_TIMEOUT is no duration."""
    seconds = float(os.environ.get("WAYPOST_TIMEOUT") or DEFAULT_TIMEOUT_S)
    if not 0 < seconds <= 86_400:
        raise ValueError(seconds)
    return seconds


def own_umask() -> int:
    """It can be read only by setting it. A file that another thread makes meanwhile is private."""
    os.umask(umask := os.umask(0o077))
    return umask


def new_idempotency_key() -> str:
    # The time comes first so that keys land side by side in the store's index.
    return f"{time.time_ns():x}{os.urandom(8).hex()}"


def pid_exists(pid: int) -> bool:
    """Whether a process exists. Use it only where there is no kernel lock to test. EPERM counts as yes."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
