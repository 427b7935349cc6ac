"""The opening lines that make one of GSD's scripts pass its config commands to Waypost.

Projects often commit these scripts, so the lines hold no path: see `program_path`.
"""

import codecs
import json
import textwrap

from waypost.client.setup import STAND_IN_MARK, program_path
from waypost.dropins.gsd import sessions
from waypost.dropins.gsd.commands import COMMANDS
from waypost.dropins.gsd.core import command as core
from waypost.protocol.formats.shell import quote

OFF_VARIABLE = "GSD_WITHOUT_WAYPOST"
# GSD's npm package has the first. The second is the SDK's own, and an ES module.
SDK, SDK_MODULE = "bin/gsd-sdk.js", "dist/cli.js"

_COMMENT = f"{STAND_IN_MARK}. `waypost setup gsd DIR --undo` puts the original back."

_NODE = """\
// {comment}
{load}
{{
  const args = process.argv.slice(2);
  const valued = ['--cwd', '--project-dir', '--ws', '--pick', '--default'];
  const words = args.filter((word, i) => !word.startsWith('-') && !valued.includes(args[i - 1]));
  if ({is_ours} && !process.env.{off}) {{
    const fs = {require}('fs');
    const note = {folder} + '/{path_file}';
    const program = fs.existsSync(note) ? fs.readFileSync(note, 'utf8').slice(0, -1) : 'waypost';
    const options = {{ stdio: 'inherit', env: {{ ...process.env, {variable}: {value} }} }};
    const ran = {require}('child_process').spawnSync(program, [{command}, ...args], options);
    {finish}
    if (ran.error && program !== 'waypost') {{
      console.error(`waypost: cannot run ${{program}} (${{ran.error.code}}); GSD answers instead`);
    }}
  }}
}}
"""

_LOAD_IN_MODULE = """\
import { createRequire as waypostCreateRequire } from 'node:module';
const waypostRequire = waypostCreateRequire(import.meta.url);"""

_SHELL = """\
# {comment}
case $1 in query) waypost_command=$2 ;; *) waypost_command=$1 ;; esac
case ${off}:$waypost_command in {patterns})
{read_path}
  if command -v "$waypost_program" >/dev/null; then
    waypost_status=0
    {variable}={value} \\
      "$waypost_program" gsd core "$0" "$@" || waypost_status=$?
    case $waypost_status in 0) exit 0 ;; {failed}) exit 1 ;; esac
    export {off}=1 # gsd-tools.cjs need not ask again.
  fi
esac
"""
_SHARED = {
    "comment": _COMMENT,
    "off": OFF_VARIABLE,
    "path_file": program_path.PATH_FILE,
    "read_path": textwrap.indent(program_path.READ_IN_SHELL, "  ").rstrip(),
}


def switched(path: str, original: bytes, known: str | None) -> bytes:
    """A script with its opening lines. `known` is GSD Core's rules as JSON; older releases have none."""
    if known is None:
        return _older_script(path, original)
    return _core_script(original, known) if path.endswith("/gsd_run") else _core_tools(original, known)


def _core_script(original: bytes, known: str) -> bytes:
    """GSD Core's gsd_run, which then starts node only for the calls that are left to GSD."""
    patterns = " | ".join(f":{command}" for command in core.ARGUMENT_COUNTS)
    opening = _SHELL.format(
        **_SHARED, patterns=patterns, variable=sessions.CORE_RULES, value=quote(known), failed=core.FAILED
    )
    return _with_opening(original, opening)


def _core_tools(original: bytes, known: str) -> bytes:
    """GSD Core's gsd-tools.cjs, which its hooks also load as a module."""
    commands = json.dumps(list(core.ARGUMENT_COUNTS))
    return _node_script(
        original,
        is_ours=f"require.main === module && {commands}.includes(words[words[0] === 'query' ? 1 : 0])",
        command="'gsd', 'core', __filename",
        variable=sessions.CORE_RULES,
        value=json.dumps(known),
        finish=f"if (ran.status === 0 || ran.status === {core.FAILED}) process.exit(ran.status && 1);",
    )


def _older_script(path: str, original: bytes) -> bytes:
    """The gsd-tools.cjs or gsd-sdk of a release before GSD Core, or of the fork."""
    commands = json.dumps(COMMANDS)
    is_query = f"args[0] === 'query' && {commands}.includes(words[1])"
    return _node_script(
        original,
        is_module=path.endswith(SDK_MODULE),
        is_ours=is_query if path.endswith((SDK, SDK_MODULE)) else f"{commands}.includes(words[0])",
        command="'gsd'",
        variable=sessions.BEFORE_CORE,
        value="'1'",
        finish="if (!ran.error) process.exit(ran.status ?? 1);",
    )


def _node_script(original: bytes, *, is_module: bool = False, **fields: str) -> bytes:
    if is_module:
        folder = "waypostRequire('url').fileURLToPath(new URL('.', import.meta.url))"
        fields |= {"load": _LOAD_IN_MODULE, "require": "waypostRequire", "folder": folder}
    else:
        # The directive counts only as a script's first statement.
        load = "'use strict';" if b"\n'use strict';" in original else ""
        fields |= {"load": load, "require": "require", "folder": "__dirname"}
    return _with_opening(original, _NODE.format(**_SHARED, **fields))


def _with_opening(original: bytes, opening: str) -> bytes:
    body = original.removeprefix(codecs.BOM_UTF8)
    if body.startswith(b"#!"):
        shebang, _, body = body.partition(b"\n")
        return shebang + b"\n" + opening.encode() + body
    return opening.encode() + body
