import os
import shutil

import pytest

from support.damage import snapshot
from support.harness import BIN

# Stand-ins for GSD's scripts, which say that they were the ones to answer.
SCRIPT = "#!/usr/bin/env node\n'use strict';\nconsole.log('own', (function () { return !this; })());\n"
MODULE = "#!/usr/bin/env node\nimport { argv } from 'node:process';\nconsole.log('own', argv.length > 2);\n"
pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="GSD runs on node")


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def install(tmp_path, monkeypatch):
    """As GSD's installer leaves it: gsd-sdk is a link on PATH into the npm package."""
    top = tmp_path / "it's installed"
    put(top / ".claude/get-shit-done/bin/gsd-tools.cjs", SCRIPT)
    put(top / ".claude/get-shit-done/workflows/plan.md", "A=$(gsd-sdk query config-get a)\n")
    (top / "bin").mkdir()
    (top / "bin/gsd-sdk").symlink_to(put(top / "package/bin/gsd-sdk.js", SCRIPT))
    monkeypatch.setenv("PATH", f"{top}/bin{os.pathsep}{os.environ['PATH']}")
    return top


def tools(project, install, *words):
    return project.execute(["node", install / ".claude/get-shit-done/bin/gsd-tools.cjs", *words])


def test_both_tools_reach_waypost_and_keep_their_own_output(served, install):
    served.ok("setup", "gsd", str(install / ".claude"))
    served.ok("setup", "gsd", str(install / "package"))
    assert tools(served, install, "--cwd", ".", "config-set", "a", "007", "--raw").stdout == "a=007"
    assert served.execute(["gsd-sdk", "query", "config-get", "a"]).stdout == '"007"\n'
    assert served.execute(["gsd-sdk", "query", "config-get", "absent"]).returncode == 1


def test_other_commands_stay_with_gsd_and_in_strict_mode(served, install):
    served.ok("setup", "gsd", str(install / ".claude"))
    served.ok("setup", "gsd", str(install / "package"))
    assert tools(served, install, "commit", "config-set").stdout == "own true\n"
    for words in (["query", "config-set-model-profile"], ["run", "config-get"]):
        assert served.execute(["gsd-sdk", *words]).stdout == "own true\n"


def test_the_sdks_own_package_is_routed(served, tmp_path):
    put(tmp_path / "sdk/package.json", '{"type": "module"}')
    put(tmp_path / "sdk/dist/query/config-query.js", "")
    script = put(tmp_path / "sdk/dist/cli.js", MODULE)
    served.ok("setup", "gsd", str(tmp_path / "sdk"))
    assert served.execute([script, "query", "config-get", "context_window"]).stdout == "200000\n"
    assert served.execute([script, "query", "state.load"]).stdout == "own true\n"


def test_gsd_answers_again_once_waypost_is_gone(project, install, tmp_path):
    launcher = shutil.copy(BIN / "waypost", tmp_path)
    project.execute([launcher, "setup", "gsd", install / ".claude"])
    os.unlink(launcher)
    done = tools(project, install, "config-get", "a")
    assert (done.stdout, "cannot run" in done.stderr) == ("own true\n", True)


def test_a_dry_run_names_the_files_and_changes_none(project, install):
    before = snapshot(install)
    assert "bin/gsd-tools.cjs" in project.ok("setup", "gsd", str(install), "--dry-run")
    assert snapshot(install) == before


def test_a_second_run_changes_nothing_and_undo_restores_everything(project, install):
    before = snapshot(install)
    project.ok("setup", "gsd", str(install))
    assert project.ok("setup", "gsd", str(install)) == "nothing to change"
    project.ok("setup", "gsd", str(install), "--undo")
    assert snapshot(install) == before


def test_after_an_update_of_gsd_undo_restores_the_newer_script(project, install):
    project.ok("setup", "gsd", str(install))
    script = put(install / ".claude/get-shit-done/bin/gsd-tools.cjs", "// newer\n")
    project.ok("setup", "gsd", str(install))
    project.ok("setup", "gsd", str(install), "--undo")
    assert script.read_text() == "// newer\n"


def test_calls_that_cannot_be_routed_are_reported(project, install):
    (install / "bin/gsd-sdk").unlink()
    put(install / "bin/gsd-sdk", "#!/bin/sh\n")
    assert "those calls stay with GSD" in project.run("setup", "gsd", str(install)).stderr


def test_a_folder_without_gsd_is_refused(project):
    assert "no gsd-tools.cjs" in project.error("setup", "gsd", ".")["error"]


def test_the_gsd_sdk_on_path_is_left_alone_and_the_advice_routes_it(project, install):
    before = snapshot(install / "package")
    advice = project.run("setup", "gsd", str(install / ".claude")).stderr
    assert snapshot(install / "package") == before
    assert "gsd-sdk.js" in project.shell(advice.partition("to route them too: ")[2]).stdout
    assert project.run("setup", "gsd", str(install / ".claude")).stderr == ""


def test_a_script_that_a_link_places_outside_the_folder_is_refused(project, install):
    (project.root / "get-shit-done").symlink_to(install / ".claude/get-shit-done")
    before = snapshot(install)
    assert "leads outside" in project.error("setup", "gsd", ".")["error"]
    assert snapshot(install) == before


def test_the_forks_prompts_gain_the_override_step_and_keep_the_users_edits(served, install):
    workflows = install / ".claude/get-shit-done/workflows"
    put(workflows / "yolo.md", "")
    original = '<process>\r\nnode "$GSD/bin/gsd-tools.cjs" init\r\n</process>\r\n'
    prompt = put(workflows / "plan-phase.md", original)
    by_hand = put(workflows / "verify-work.md", "waypost gsd yolo-state override\n")
    put(workflows / "execute-phase.md", "Rewritten.\n")
    assert "execute-phase.md for `yolo-state override`" in served.run("setup", "gsd", str(install)).stderr
    assert by_hand.read_text() == "waypost gsd yolo-state override\n"

    served.ok("gsd", "yolo-state", "write", "--start-phase", "1")
    step = prompt.read_text().partition("```bash")[2].partition("```")[0]
    assert served.shell(step, GSD=str(workflows.parent), ARGUMENTS="2").stdout == '{"cleared":true}'

    prompt.write_bytes(prompt.read_bytes() + b"Mine.")
    served.ok("setup", "gsd", str(install), "--undo")
    assert prompt.read_bytes() == f"{original}Mine.".encode()


def test_undo_keeps_a_switched_script_whose_original_is_gone(project, install):
    project.ok("setup", "gsd", str(install / ".claude"))
    (install / ".claude/get-shit-done/bin/gsd-tools.cjs.before-waypost").unlink()
    before = snapshot(install)
    assert "is missing" in project.error("setup", "gsd", str(install / ".claude"), "--undo")["error"]
    assert snapshot(install) == before
