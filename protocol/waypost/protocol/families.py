"""Finding the modules of a package by name, so that a short-lived process loads only what it uses."""

import os
import sys
from functools import cache
from types import ModuleType


def load_module(name: str) -> ModuleType:
    __import__(name)
    return sys.modules[name]


@cache
def families(package: str) -> tuple[str, ...]:
    """List the names of a package's modules and folders."""
    names = os.listdir(load_module(package).__path__[0])
    return tuple(sorted(name.removesuffix(".py") for name in names if name[0].isalpha()))


def load_family(package: str, family: str, entry: str = "") -> ModuleType | None:
    """Load a family's module, or return None if there is none. For a folder, that is its module `entry`."""
    if family not in families(package):
        return None
    module = load_module(f"{package}.{family}")
    return load_family(module.__name__, entry) if hasattr(module, "__path__") else module


def load_families(package: str) -> None:
    for family in families(package):
        load_family(package, family)
