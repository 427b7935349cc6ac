"""What a new user runs first."""

import re
import sys
import sysconfig
import zipfile

from support.harness import BIN, CHECKOUT, Project
from support.taught import readme_example


def test_the_demo_collides_on_a_shared_file_and_not_on_waypost(project):
    done = project.execute(["bash", CHECKOUT / "examples/race.sh"])
    assert done.returncode == 0, done.stderr
    assert re.findall(r"(\d) of 8 instances", done.stdout) == ["7", "0"]


def test_the_demo_shares_a_lock_between_worktrees_and_hands_over(direct):
    done = direct.execute(["bash", CHECKOUT / "examples/handoff.sh"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "waypost read BRANCH\n  login\n" in done.stdout
    assert 'its next command: "pytest tests/test_logout.py"' in done.stdout


def test_a_wheel_runs_the_readme_example_outside_the_checkout(project, tmp_path):
    outside = Project(tmp_path)
    built = outside.execute([BIN / "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = wheel.namelist()
    assert "waypost/__init__.py" not in names
    assert {"waypost", "waypost.sh"} <= {name.rpartition("/")[2] for name in names if "/scripts/" in name}

    example, briefing = readme_example()
    where = "python -c 'import waypost.daemon as d; print(d.__file__)'"
    script = f"set -e\ngit init -qb main\n{example}\n{where}\nWAYPOST_SESSION=next waypost prime"
    done = project.shell(script, PYTHONPATH=str(tmp_path / "site"), CLAUDE_CODE_SESSION_ID="4f1c")
    workflow, plan, package, shown = done.stdout.split("\n", 3)
    assert (plan, package) == ("specs/auth.md", str(tmp_path / "site/waypost/daemon/__init__.py"))
    assert re.sub(r"\d+s ago", "9h ago", shown).replace(workflow, "plan-7kq2md").endswith(briefing)


def test_the_command_starts_from_an_install_path_with_spaces(tmp_path):
    # The new environment borrows pip and the build tools from this one, so nothing is downloaded.
    outside, place = Project(tmp_path), tmp_path / "my tools"
    assert outside.execute([sys.executable, "-m", "venv", "--without-pip", place]).returncode == 0
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", CHECKOUT]
    borrowed = outside.as_caller(PYTHONPATH=sysconfig.get_path("purelib"))
    installed = borrowed.execute([place / "bin/python", "-m", "pip", *install])
    assert installed.returncode == 0, installed.stderr
    assert borrowed.execute([place / "bin/waypost", "--version"]).stdout.startswith("waypost ")
