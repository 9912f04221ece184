"""Importing our packages where the user has a `model`, `pipeline` or `jobs` of their own.

They are then loaded as `_raymt.model` and so on. Each of their modules gets an `__import__` that adds this prefix, so
their import statements stay as they are. raymt.py loads this file by its path, and it imports nothing of ours.
"""

import builtins
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("model", "pipeline", "jobs")
PREFIX = "_raymt"


def import_ours(name: str) -> ModuleType:
    """Under its own name, unless one of our packages' names is taken."""
    if PREFIX not in sys.modules and all(map(_is_ours, PACKAGES)):
        for package in PACKAGES:  # All at once, so that a later change of folder cannot replace one.
            import_module(package)
        return import_module(name)
    if PREFIX not in sys.modules:
        parent = sys.modules[PREFIX] = ModuleType(PREFIX)
        parent.__path__ = [str(ROOT)]
        sys.meta_path.insert(0, _PrefixFinder())
    return import_module(f"{PREFIX}.{name}")


def _is_ours(package: str) -> bool:
    try:
        spec = find_spec(package)
    except ValueError:  # A module of that name was made by hand.
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == (ROOT / package / "__init__.py").resolve())


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    package = name.partition(".")[0]
    if level or package not in PACKAGES:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{PREFIX}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{PREFIX}.{package}"]


class _PrefixLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _PrefixFinder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{PREFIX}.") else None
        if spec and spec.origin:
            spec.loader = _PrefixLoader(name, spec.origin)
        return spec
