"""Train Transformer translation models with Ray and MLflow, from Python. docs/python.md is the manual.

    report = raymt.run("multi30k", out="runs/a", overrides={"train.steps": 200})
    raymt.load("models:/multi30k@champion").translate(["A dog runs."])

Whatever the user can put right raises `UserError`.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

# ruff: noqa: F401
if TYPE_CHECKING:
    from jobs.interface.evaluating import Comparison, Evaluation, compare, evaluate
    from jobs.interface.loading import load, read_glossary
    from jobs.interface.training import Report, finetune, run
    from jobs.interface.translating import LineNotice, translate_file
    from model.errors import UserError
    from model.inference.notices import (
        CutShort,
        InflectedTerm,
        LeftOut,
        LostPlaceholders,
        Notice,
        TranslatedInParts,
        UnusedTerm,
    )
    from model.inference.requests import Link, Request, Result
    from model.inference.search import Sampling, SearchConfig
    from model.inference.translator import Translator
    from model.text.glossary import Glossary, Term

    __version__: str

# The same names. Each is imported when it is first used, since the `raymt` command starts here and needs none.
_NAMES = {
    "jobs.interface.evaluating": ["Comparison", "Evaluation", "compare", "evaluate"],
    "jobs.interface.loading": ["load", "read_glossary"],
    "jobs.interface.training": ["Report", "finetune", "run"],
    "jobs.interface.translating": ["LineNotice", "translate_file"],
    "model.errors": ["UserError"],
    "model.inference.notices": [
        "CutShort",
        "InflectedTerm",
        "LeftOut",
        "LostPlaceholders",
        "Notice",
        "TranslatedInParts",
        "UnusedTerm",
    ],
    "model.inference.requests": ["Link", "Request", "Result"],
    "model.inference.search": ["Sampling", "SearchConfig"],
    "model.inference.translator": ["Translator"],
    "model.text.glossary": ["Glossary", "Term"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
_ROOT = Path(__file__).resolve().parent


def _import_ours(name: str) -> ModuleType:
    """A plain import would find the user's own model.py, pipeline.py or jobs.py before our packages."""
    path = _ROOT / "jobs" / "interface" / "private_names.py"
    spec = importlib.util.spec_from_file_location("private_names", path)
    assert spec and spec.loader
    private_names = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(private_names)
    return private_names.import_ours(name)


if not TYPE_CHECKING:  # Or a type checker would accept any name.
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _import_ours("jobs.version").VERSION
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_import_ours(_MODULE_OF[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


def _main() -> None:
    """The `raymt` command. In a Ray job, the user's folder is first on the path, and may hold a model.py."""
    sys.path.insert(0, str(_ROOT))
    from jobs.cli import main

    main()
