"""A new drop-in is one folder and one module of messages. No existing file has to change."""

import json
import shutil

import pytest

from support.harness import CHECKOUT

MANIFEST = {
    "commands": "commands",
    "runners": {"setup toy": "setup"},
    "methods": {"toy": "handlers"},
    "spaces": {"toys": "handlers:Colour"},
    "settings": {"toy_size": 3},
    "hooks": {"recover": "handlers:recover", "doctor": "setup:toybox"},
    "env_prefixes": ["TOY_"],
}
MESSAGES = """
from waypost.protocol.request import Targeted

class Paint(Targeted[str]):
    method = "toy.paint"
    colour: str
"""
COMMANDS = """
from waypost.protocol.cli.grammar import Command, define
from waypost.protocol.messages.toy import Paint

define(
    __name__,
    Command(
        name="toy paint",
        summary="Paint the toy.",
        example="waypost toy paint",
        build=lambda cli: cli.request(Paint, colour=cli.env.get("TOY_COLOUR", "grey")),
        show=lambda said, cli: said + "\\n",
    ),
    Command(name="setup toy", summary="Unpack the toy.", example="waypost setup toy"),
)
"""
HANDLERS = """
from waypost.daemon.engine.call import handles
from waypost.protocol.journal import Change
from waypost.protocol.messages.state import Finding
from waypost.protocol.messages.toy import Paint

Colour = str

@handles(Paint)
def paint(call, request):
    workflow = call.find(request)
    before = call.journal.entry(workflow.id, "toys", "ball")
    call.record(workflow, [Change("set", "toys", "ball", request.colour)])
    return f"{before} to {request.colour}, size {call.settings.of_dropin('toy_size'):g}"

def recover(call, dry_run):
    return [Finding("toybox", "the lid is loose", "tightened")]
"""
SETUP = """
from waypost.client.commands.doctor.checks import Result
from waypost.client.local import runs

@runs("setup toy")
def set_up(context):
    return "unpacked\\n"

def toybox(cli):
    yield Result("ok", "the toy is in its box")
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A PYTHONPATH under which Waypost has the toy's files as well as its own."""
    top = tmp_path_factory.mktemp("toy")
    for part in ("protocol", "dropins"):
        shutil.copytree(CHECKOUT / part / "waypost" / part, top / "waypost" / part)
    (top / "waypost/protocol/messages/toy.py").write_text(MESSAGES)
    (folder := top / "waypost/dropins/toy").mkdir()
    (folder / "manifest.json").write_text(json.dumps(MANIFEST))
    for name, text in {"__init__": "", "commands": COMMANDS, "handlers": HANDLERS, "setup": SETUP}.items():
        (folder / f"{name}.py").write_text(text)
    return str(top)


@pytest.fixture
def toy(project, installed):
    caller = project.as_caller(PYTHONPATH=installed)
    caller.ok("start", "play", WAYPOST_DIRECT="1")
    return caller


def test_its_command_and_variables_work_on_every_route(toy):
    assert toy.ok("toy", "paint", TOY_COLOUR="red", WAYPOST_DIRECT="1") == "None to red, size 3"
    toy.start_daemon()
    assert toy.ok("toy", "paint", TOY_COLOUR="blue") == "red to blue, size 3"
    # The subshell starts the library's helper, and the variable is never exported.
    script = (
        'source waypost.sh; TOY_COLOUR=green; echo "$(waypost toy paint)"; TOY_COLOUR=pink; waypost toy paint'
    )
    assert toy.shell(script).stdout == "blue to green, size 3\ngreen to pink, size 3\n"
    assert toy.shell(script, TMPDIR="/nonexistent").stdout == "pink to green, size 3\ngreen to pink, size 3\n"


def test_its_setting_is_read_and_checked(toy):
    (toy.root / "waypost.toml").write_text("toy_size = 7\n")
    assert toy.ok("toy", "paint", WAYPOST_DIRECT="1") == "None to grey, size 7"
    (toy.root / "waypost.toml").write_text("toy_size = 0\n")
    assert "toy_size" in toy.error("toy", "paint", WAYPOST_DIRECT="1")["error"]


def test_its_runner_and_hooks_are_called(toy):
    toy = toy.as_caller(WAYPOST_DIRECT="1")
    assert toy.ok("setup", "toy") == "unpacked"
    assert "the lid is loose" in toy.run("recover", "--dry-run").stdout
    assert "toybox    the toy is in its box" in toy.run("doctor").stdout


def test_an_import_checks_the_entries_of_its_space(toy, tmp_path):
    toy = toy.as_caller(WAYPOST_DIRECT="1")
    toy.ok("toy", "paint")
    exported = toy.ok("export") + "\n"
    (other := tmp_path / "other").mkdir()
    refused = toy.error("-C", other, "import", "-", stdin=exported.replace('"grey"', "123456"))
    assert "Expected `str`, got `int`" in refused["error"]
    assert "imported" in toy.ok("-C", other, "import", "-", stdin=exported)
