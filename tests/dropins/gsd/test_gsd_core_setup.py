"""setup gsd on a small stand-in for GSD Core, which has its layout and the modules that setup reads."""

import json
import shutil

import pytest

from support.damage import snapshot
from support.harness import BIN

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="GSD runs on node")

FILES = {
    "gsd_run": '#!/bin/sh\nexec node "${0%/*}/gsd-tools.cjs" "$@"\n',
    "gsd-tools.cjs": """\
const { cmdConfigGet, cmdConfigSet } = require('./lib/config.cjs');
if (require.main === module) {
  console.error('answered by GSD');
  const [command, key, value] = process.argv.slice(2).filter((word) => word !== 'query');
  ({ 'config-get': cmdConfigGet, 'config-set': cmdConfigSet })[command]?.('.', key, value);
}
""",
    "lib/config.cjs": """\
const fs = require('fs');
const root = '.planning/config.json', pointer = '.planning/active-workstream';
const workstream = fs.existsSync(pointer) && fs.readFileSync(pointer, 'utf8').trim();
const file = workstream ? `.planning/workstreams/${workstream}/config.json` : root;
const load = (path) => (fs.existsSync(path) ? JSON.parse(fs.readFileSync(path)) : {});
const find = (path, key) => key.split('.').reduce((parent, name) => parent?.[name], load(path));
const show = (value) => JSON.stringify(value, null, 2);
exports.cmdConfigGet = (cwd, key) => {
  const value = find(file, key) ?? find(root, key) ?? { 'next.size': 7 }[key];
  if (key === 'next.checked') process.exit(1);
  if (value === undefined) throw Object.assign(new Error(), { name: 'ExitError' });
  fs.writeSync(1, show(value));
};
exports.cmdConfigSet = (cwd, key, text) => {
  if (key === 'next.checked') process.exit(1);
  const [parent, name] = key.split('.'), value = JSON.parse(text);
  fs.writeFileSync(file, show({ [parent]: { [name]: value ?? undefined } }) + '\\n');
  fs.writeSync(1, value === null ? `${key} unset` : show({ updated: true, key, value }));
};
""",
    "lib/secrets.cjs": "exports.isSecretKey = () => false;",
    "lib/config-schema.cjs": "exports.getCapabilityConfigSchema = () => ({ 'next.on': {type: 'boolean'} });",
    "shared/config-schema.manifest.json": json.dumps(
        {"validKeys": ["workflow.auto_advance", "next.size", "next.checked", "next.unset"]}
    ),
}
BY_GSD = "answered by GSD\n"


def install(host_folder):
    folder = host_folder / "gsd-core/bin"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "gsd_run").chmod(0o755)
    return folder


def test_both_scripts_answer_by_the_installed_rules_and_leave_the_rest_to_gsd(served):
    folder = install(served.root / ".claude")
    (served.root / ".planning").mkdir()
    served.ok("setup", "gsd", ".")
    for script in ([folder / "gsd_run"], ["node", folder / "gsd-tools.cjs"]):
        expected = {
            "config-set next.on true --raw": (0, "next.on=true", ""),
            "config-get next.size": (0, "7", ""),
            "config-get next.unset": (1, "", "Error: Key not found: next.unset\n"),
            "config-set next.checked 1": (1, "", BY_GSD),
            "commit config-get": (0, "", BY_GSD),
        }
        for line, result in expected.items():
            done = served.execute([*script, "query", *line.split()])
            assert (done.returncode, done.stdout, done.stderr) == result, line


def test_tracked_files_hold_no_path_and_work_for_someone_without_waypost(project):
    folder = install(project.root / ".codex")
    (project.root / ".planning").mkdir()
    project.ok("setup", "gsd", ".")
    listed = project.shell("git init -q && git add .codex && git ls-files").stdout.split()
    tracked = "".join((project.root / name).read_text() for name in listed)
    assert "gsd core" in tracked
    assert str(BIN) not in tracked and str(project.root) not in tracked

    shutil.rmtree(folder / "waypost.local")
    (only_node := project.root / "bin").mkdir()
    (only_node / "node").symlink_to(shutil.which("node"))
    done = project.execute([folder / "gsd_run", "config-get", "next.size"], PATH=str(only_node))
    assert (done.stdout, done.stderr) == ("7", BY_GSD)


def test_a_users_install_is_found_from_the_home_folder_and_undone(project, tmp_path):
    folder = install(tmp_path / "user/.config/opencode")
    before = snapshot(folder)
    assert "gsd_run" in project.ok("setup", "gsd", str(tmp_path / "user"))
    project.ok("setup", "gsd", str(tmp_path / "user"), "--undo")
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("lib/config.cjs", "updated: true", "changed: true", "differ from GSD's own"),
        ("lib/config.cjs", "value ?? undefined", "value", "differ from GSD's own"),
        ("shared/config-schema.manifest.json", "auto_advance", "renamed", "did not reach Waypost"),
        ("lib/secrets.cjs", "isSecretKey", "renamed", "isSecretKey is not a function"),
    ],
)
def test_a_release_that_cannot_be_matched_fails_and_is_left_as_it_was(project, name, old, new, cause):
    folder = install(project.root / ".claude")
    (folder / name).write_text(FILES[name].replace(old, new))
    before = snapshot(folder)
    assert cause in project.error("setup", "gsd", ".")["error"]
    assert snapshot(folder) == before
