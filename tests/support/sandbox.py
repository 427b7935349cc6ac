"""Running a program as an agent's sandbox would."""

import shutil
import subprocess

import pytest

# The kernel itself refuses sockets, as it does under an agent's sandbox: a seccomp filter, then exec.
WITHOUT_SOCKETS = """
import ctypes, os, struct, sys
calls = {
    "x86_64": {"socket": 41, "connect": 42, "bind": 49},
    "aarch64": {"socket": 198, "connect": 203, "bind": 200},
}
program = [(0x20, 0, 0, 0)]
for name in sys.argv[1].split(","):
    program += [(0x15, 0, 1, calls[os.uname().machine][name]), (0x06, 0, 0, 0x00050001)]
program.append((0x06, 0, 0, 0x7FFF0000))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0
assert prctl(22, word(2), struct.pack("HP", len(program), ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""

UNSHARE = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount"]
# A shell script that makes the folder $0 read-only, as Codex does outside its workspace, and runs "$@".
READ_ONLY = 'mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"; exec "$@"'


def needs_mounts(unshare=UNSHARE):
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not available")
