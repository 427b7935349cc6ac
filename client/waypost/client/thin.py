"""What the launcher and the bash library's helper share: sending a command line to the daemon, and printing.

Every call loads this module, so it imports as little as the launcher does.
"""

import _json
import os
import sys

from waypost.protocol import VERSION
from waypost.protocol.address import (
    UMASK_VARIABLE,
    dropins_folder,
    find_root,
    folder_id,
    own_umask,
    timeout_s,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    RawManifest = Mapping[str, Any]

WITHOUT_DAEMON = ("daemon", "doctor", "service")  # These must work when it does not, and must not wake it.
RUN_BY_HOSTS = ("hook", "statusline")
SENT_NAMES = (
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PID",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "CURSOR_CONVERSATION_ID",
    "CLAUDE_PROJECT_DIR",
    "HOME",
    "TMPDIR",
)


class _JsonSettings:
    """The settings that `json`'s C scanner asks for."""

    strict = True
    parse_int, parse_float, parse_constant = int, float, float

    def __getattr__(self, hook: str) -> None:
        """No hooks, whichever this version of Python has: 3.15 added one."""


def decode_json(content: bytes) -> "Any":
    return _json.make_scanner(_JsonSettings())(content.decode(), 0)[0]  # type: ignore[arg-type]


def encode_json(value: object) -> str:
    """Return one line of JSON. It uses the C encoder alone, since importing `json` adds half to a call."""
    encode = _json.make_encoder(None, repr, _json.encode_basestring_ascii, None, ":", ",", False, False, True)
    return "".join(encode(value, 0)) + "\n"


def read_manifest(command: str) -> "RawManifest":
    """The manifest of the drop-in that this command word names. It is empty for any other word."""
    name = command.replace("-", "_")
    path = f"{dropins_folder()}/{name}/manifest.json"
    if not (name.isidentifier() and os.access(path, os.R_OK)):
        return {}
    with open(path, "rb", buffering=0) as file:
        manifest: RawManifest = decode_json(file.readall().strip())
    return manifest


def sent_prefixes(manifests: "Iterable[RawManifest]") -> tuple[str, ...]:
    return ("WAYPOST_", *[prefix for each in manifests for prefix in each.get("env_prefixes", ())])


def sent_env(env: "Mapping[str, str]", prefixes: tuple[str, ...]) -> dict[str, str]:
    """The few variables that a served command can see."""
    sent = {name: env[name] for name in env if name.startswith(prefixes) or name in SENT_NAMES}
    return sent | lineage_env(sent)


def umask_env(command: str, manifest: "RawManifest") -> dict[str, str]:
    """Return the caller's umask, if the daemon may make files in the checkout for this command."""
    return {UMASK_VARIABLE: str(own_umask())} if manifest or command == "recover" else {}


def lineage_env(env: "Mapping[str, str]") -> dict[str, str]:
    """Return the variable that places a Codex subagent under its parent, or nothing for another caller."""
    conversation, thread = env.get("CODEX_SESSION_ID"), env.get("CODEX_THREAD_ID")
    if not conversation or not thread or conversation == thread:
        return {}
    from waypost.protocol.system.lineage import codex_lineage

    return {"WAYPOST_CODEX_ID": codex_lineage(conversation, thread)}


def guess_root(argv: list[str], cwd: str, env: "Mapping[str, str]") -> str:
    """Without the grammar this may be wrong; the daemon then names the right project."""
    if "-C" in argv[:-1] and "--" not in argv[: argv.index("-C")]:
        return find_root(cwd, argv[argv.index("-C") + 1])
    return find_root(cwd, env.get("WAYPOST_PROJECT") or None)


def command_word(argv: list[str]) -> str:
    """The first word after any common options."""
    words = iter(argv)
    for word in words:
        if word in ("-C", "-w", "-k", "--workflow", "--kind"):
            next(words, None)
        elif not word.startswith("-"):
            return word
    return ""


def stores_output(argv: list[str], manifest: "RawManifest") -> bool:
    """Whether the command may store another's words or output, which can quote the caller's secrets."""
    if words := manifest.get("output_words"):
        return any(word.startswith(tuple(words)) for word in argv)
    command = command_word(argv)
    return (
        command == "check"
        or (command == "error" and "log" in argv)
        or (command == "phase" and "fail" in argv)
    )


def encode_run(
    argv: list[str],
    cwd: str,
    env: "Mapping[str, str]",
    key: str,
    tty: bool,
    stdin: bytes | None,
    *,
    at_once: bool = False,
) -> bytes:
    """Raises ValueError for text that is not UTF-8."""
    text = _json.encode_basestring
    variables = ",".join([f"{text(name)}:{text(value)}" for name, value in env.items()])
    return (
        f'{{"jsonrpc":"2.0","id":1,"method":"cli.run","params":{{"version":"{VERSION}",'
        f'"idempotency_key":"{key}","argv":[{",".join(map(text, argv))}],"cwd":{text(cwd)},'
        f'"cwd_id":"{folder_id(cwd)}","env":{{{variables}}},"tty":{"true" if tty else "false"},'
        f'"at_once":{"true" if at_once else "false"},'
        f'"stdin":{"null" if stdin is None else text(stdin.decode())}}}}}\n'
    ).encode()


def exchange(sock: "Any", line: bytes) -> "dict[str, Any]":
    """The result of `cli.run`. Raises what `reply_to` does."""
    result: dict[str, Any] = reply_to(sock, line).get("result", {"need": "client"})
    return result


def reply_to(sock: "Any", line: bytes) -> "Any":
    """Raises TimeoutError, and another OSError when the daemon goes away."""
    sock.settimeout(timeout_s())
    sock.sendall(line)
    chunks = [sock.recv(2**16)]
    while not chunks[-1].endswith(b"\n"):
        if not chunks[-1]:
            raise ConnectionResetError
        chunks.append(sock.recv(2**20))
    return decode_json(b"".join(chunks))


def prepare_process() -> None:
    """Get ready to carry out a command here."""
    # After `>&-`, a lock or a socket would get that number, and a child's output would land in it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    os.environ.update(lineage_env(os.environ))


def write_output(stdout: str, stderr: str) -> None:
    for stream, text in ((sys.stdout, stdout), (sys.stderr, stderr)):
        if text and stream:
            stream.buffer.write(text.encode(errors="surrogateescape"))
            stream.buffer.flush()
