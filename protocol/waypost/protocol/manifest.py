"""What a drop-in declares in its `manifest.json`. This is the core's only way to a drop-in.

A manifest is data, so reading one imports nothing. It names modules relative to the drop-in's folder, and
objects as `module:name`. Each is imported when it is first needed.
"""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import msgspec

from waypost.protocol.address import dropins_folder
from waypost.protocol.families import load_module

DaemonHook = Literal[
    "recover",  # (call, dry_run) -> findings. Checks and mends the drop-in's files in `state.recover`.
    "before_use",  # (call, workflow). A command has found a workflow that has a state file.
    "before_change",  # (call, workflow, changes) -> changes. Such a workflow is about to change.
    "positions",  # (call, checkout) -> Positions. For status, top, inbox and the briefing; see `tool_folder`.
    "step_record",  # (call, path, utc_offset_s) -> RecordFile. The file of `step --state-file`.
    "step_digest",  # (files, base) -> str. The hash of a step's inputs that such a file holds.
]
ClientHook = Literal[
    "doctor",  # (cli) -> checks. They are listed under the function's name.
    "import_finds",  # (path, folder) -> bool. Whether `import FOLDER` reads this file.
    "import_reads",  # (cli, name, path, content, modified_at) -> Source, or None if it is not ours.
]


class Manifest(msgspec.Struct, forbid_unknown_fields=True):
    """The launcher reads the fields from `env_prefixes` to `output_variables` too, without this class."""

    commands: str | None = None  # The module that defines them. Their first or second word names the folder.
    runners: dict[str, str] = {}  # For each command that runs in the caller's process, its module.
    methods: dict[str, str] = {}  # For a method, or a whole family of them, the module with the handler.
    spaces: dict[str, str] = {}  # For each space of entries, the type that an imported entry must have.
    settings: dict[str, float] = {}  # Positive numbers in `waypost.toml`, with their defaults.
    hooks: dict[DaemonHook | ClientHook, str] = {}
    tool_folder: str = ""  # The hook `positions` is loaded only for a checkout that has this folder.
    preload: list[str] = []  # Modules that handlers import late. A daemon loads them as it starts.
    env_prefixes: list[str] = []  # Its commands see the caller's variables whose names begin so.
    # Variables that the launcher adds, each from a function of the caller's environment. Its module must be
    # cheap to import. The shell library does not send them.
    computed_env: dict[str, str] = {}
    output_words: list[str] = []  # A command with a word that begins so stores output, so secrets are masked.
    output_variables: list[str] = []  # The variables that such a command stores too.
    edits_checkout: bool = False  # Its commands change the checkout's files, and use no workflow.
    name: str = ""  # The folder's name, which is filled in when the manifest is read.

    def load(self, target: str) -> Any:
        """Import a `module` or a `module:name` of this drop-in."""
        module_name, _, name = target.partition(":")
        module = load_module(f"waypost.dropins.{self.name}.{module_name}")
        return getattr(module, name) if name else module

    def load_commands(self) -> None:
        if self.commands:
            self.load(self.commands)


@cache
def _names() -> list[str]:
    return sorted(name for name in os.listdir(dropins_folder()) if name[0].isalpha() and "." not in name)


@cache
def _read(name: str) -> Manifest:
    with open(f"{dropins_folder()}/{name}/manifest.json", "rb", buffering=0) as file:
        manifest = msgspec.json.decode(file.readall(), type=Manifest)
    manifest.name = name
    return manifest


def manifest_of(word: str) -> Manifest | None:
    """The manifest of the drop-in that a command's word or family names, if it names one."""
    name = word.replace("-", "_")
    return _read(name) if name in _names() else None


def manifests() -> Iterator[Manifest]:
    return map(_read, _names())


@cache
def hooks(name: DaemonHook | ClientHook) -> list[Any]:
    """What the drop-ins declare for this hook, in the order of their names."""
    return [manifest.load(manifest.hooks[name]) for manifest in manifests() if name in manifest.hooks]
