"""The `waypost` command: send the command line to the warm daemon and print its reply.

Start-up is nearly all of a call's cost, so this imports no pure-Python module that `site` has not loaded.
Whatever it cannot settle in that one call, it leaves to the full client.
"""

import os
import sys

from waypost.client.thin import (
    RUN_BY_HOSTS,
    WITHOUT_DAEMON,
    command_word,
    decode_json,
    encode_run,
    exchange,
    guess_root,
    read_manifest,
    sent_env,
    sent_prefixes,
    stores_output,
    umask_env,
    write_output,
)
from waypost.protocol.address import (
    STATE_FOLDER,
    connect,
    find_checkout,
    is_direct,
    new_idempotency_key,
    root_of,
    socket_path,
    timeout_s,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from waypost.client.thin import RawManifest

MAX_STDIN_BYTES = 16 * 2**20
_HOST_WAIT_S = 4.0


def _quotes_secret(argv: list[str], stdin: bytes | None, manifest: "RawManifest") -> bool:
    """The daemon is not told the secrets, so only the full client can mask them."""
    from waypost.protocol.formats.credentials import secret_values

    stored = [os.environ.get(name, "") for name in manifest.get("output_variables", ())]
    text = " ".join([*argv, os.fsdecode(stdin or b""), *stored])
    return any(secret in text for secret in secret_values(os.environ))


def _computed_env(command: str, manifest: "RawManifest") -> dict[str, str]:
    """What a drop-in's command needs to know of its caller, and the daemon cannot look up."""
    env = {}
    for name, target in manifest.get("computed_env", {}).items():
        module, _, function = target.partition(":")
        loaded = __import__(f"waypost.dropins.{command.replace('-', '_')}.{module}", fromlist=[function])
        env[name] = getattr(loaded, function)(os.environ)
    return env


def _read_stdin() -> bytes:
    with open(0, "rb", closefd=False) as file:
        return file.read(MAX_STDIN_BYTES + 1)


def _input_from_host() -> bytes:
    """An agent's host waits for this process, so from now on it ends quietly once its time is up."""
    import _signal  # type: ignore[import-not-found]

    _signal.signal(_signal.SIGALRM, lambda *_: os._exit(0))
    _signal.setitimer(_signal.ITIMER_REAL, timeout_s() if os.environ.get("WAYPOST_TIMEOUT") else _HOST_WAIT_S)
    return b"" if os.isatty(0) else _read_stdin()


def _is_unused(argv: list[str], stdin: bytes) -> bool:
    """Whether the host's project has no trace of Waypost. Anything unusual is for the full client."""
    usual = ([], *(["--host", host] for host in ("codex", "gemini", "opencode")))
    if argv[1:] not in usual or os.environ.get("WAYPOST_PROJECT"):
        return False
    try:
        given = decode_json(stdin)
        top = find_checkout(os.path.realpath(given.get("workspace", {}).get("current_dir") or given["cwd"]))
    except Exception:  # Without `json` loaded, the scanner's errors have no one type.
        return False
    root = root_of(top)
    if any(os.path.lexists(f"{each}/{STATE_FOLDER}") for each in (root, top)):  # A worktree may have its own.
        return False

    from waypost.protocol.system.backup_places import places

    return not places(root)


def _run(argv: list[str]) -> int:
    if argv[:1] == ["--library-helper"]:
        from waypost.client.shell.helper import start

        return start(argv[1], int(argv[2]))
    # The bash library passes on the key of a request that its helper may have sent. Children must not see it.
    key = os.environ.pop("_WAYPOST_RESEND", "") or new_idempotency_key()
    stdin, sock, timed_out = None, None, False
    try:
        if (command := command_word(argv)) in RUN_BY_HOSTS:
            stdin = _input_from_host()
            if command == "hook":
                from waypost.client.hosts.hooks import answer

                if (reply := answer(argv, stdin)) is not None:
                    write_output(reply, "")
                    return 0
            if _is_unused(argv, stdin):  # A user-level hook runs in every project.
                return 0
        manifest = read_manifest(command)
        cwd, env = os.getcwd(), sent_env(os.environ, sent_prefixes([manifest]))
        env |= _computed_env(command, manifest) | umask_env(command, manifest)
        if command == "step":  # Whether it may be skipped depends on where its input and output go.
            from waypost.protocol.system.streams import STREAMS_VARIABLE, describe_streams

            env[STREAMS_VARIABLE] = describe_streams()
        if not is_direct() and command not in WITHOUT_DAEMON:
            sock = connect(socket_path(guess_root(argv, cwd, env)))
        result: dict[str, Any] = {"need": "client"}
        for _ in range(3):  # At most once more for the right project, and once more with stdin.
            if sock is None or (stores_output(argv, manifest) and _quotes_secret(argv, stdin, manifest)):
                break
            result = exchange(sock, encode_run(argv, cwd, env, key, os.isatty(1), stdin))
            if result.get("need") == "stdin":
                stdin = _read_stdin()
            elif result.get("need") == "root":
                sock = connect(socket_path(result["root"]))
            else:
                break
    except (OSError, ValueError) as error:
        result, timed_out = {"need": "client"}, isinstance(error, TimeoutError)
    if "need" not in result:
        write_output(result.get("stdout", ""), result.get("stderr", ""))
        return int(result.get("exit_code", 0))
    if sock is not None:
        if "wrapping" in result and sock.fileno() > 2:  # A lower number is that of a closed standard stream.
            from waypost.client import warm_wrapper

            return warm_wrapper.run(result["wrapping"], sock)
        sock.close()

    from waypost.client.loading import speed_up_imports

    speed_up_imports()
    from waypost.client.commands.full_client import run

    # The same key: the daemon may have made the change before it went away.
    return run(argv, key, stdin, timed_out=timed_out)


def _die_of_interrupt() -> int:
    """A shell ends its script after Ctrl-C only if the command died of the signal, as `sleep` does."""
    import _signal

    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.raise_signal(_signal.SIGINT)
    return 130  # The first process of a container outlives its own signal.


def main() -> "NoReturn":
    try:
        exit_code = _run(sys.argv[1:])
    except KeyboardInterrupt:
        exit_code = _die_of_interrupt()
    except BrokenPipeError:
        exit_code = 141
    except OSError as error:
        exit_code = 3
        write_output("", f"waypost: cannot print: {error.strerror}\nnext: check where the output goes\n")
    os._exit(exit_code)  # Tearing the interpreter down would cost more than the whole call.
