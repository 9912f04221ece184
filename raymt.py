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
    from jobs.api.evaluating import Comparison, Evaluation, compare, evaluate
    from jobs.api.loading import load, read_glossary
    from jobs.api.training import Report, finetune, run
    from jobs.api.translating import LineNotice, translate_file
    from model.errors import UserError
    from model.search.engine import Sampling, SearchConfig
    from model.text.glossary import Glossary, Term
    from model.translate.requests import (
        Added,
        Copied,
        CutShort,
        DocumentNotice,
        InflectedTerm,
        InsertedTerm,
        LeftOut,
        Link,
        LostPlaceholders,
        Missing,
        ModelFault,
        Notice,
        Repetition,
        Request,
        Result,
        TranslatedInParts,
        UnlikelyTerm,
        Untranslated,
        UnusedTerm,
        UnusualLength,
    )
    from model.translate.translator import Translator

# The same names. Each is imported when it is first used, since the `raymt` command starts here and needs none.
_NAMES = {
    "jobs.api.evaluating": ["Comparison", "Evaluation", "compare", "evaluate"],
    "jobs.api.loading": ["load", "read_glossary"],
    "jobs.api.training": ["Report", "finetune", "run"],
    "jobs.api.translating": ["LineNotice", "translate_file"],
    "model.errors": ["UserError"],
    "model.translate.requests": [
        "Added",
        "Copied",
        "CutShort",
        "DocumentNotice",
        "InflectedTerm",
        "InsertedTerm",
        "LeftOut",
        "Link",
        "LostPlaceholders",
        "Missing",
        "ModelFault",
        "Notice",
        "Repetition",
        "Request",
        "Result",
        "TranslatedInParts",
        "UnlikelyTerm",
        "Untranslated",
        "UnusedTerm",
        "UnusualLength",
    ],
    "model.search.engine": ["Sampling", "SearchConfig"],
    "model.translate.translator": ["Translator"],
    "model.text.glossary": ["Glossary", "Term"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
_ROOT = Path(__file__).resolve().parent


def _import_ours(name: str) -> ModuleType:
    """A plain import would find the user's own model.py, pipeline.py or jobs.py before our packages."""
    path = _ROOT / "jobs" / "api" / "private_names.py"
    spec = importlib.util.spec_from_file_location("private_names", path)
    assert spec and spec.loader
    private_names = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(private_names)
    return private_names.import_ours(name)


__version__: str = _import_ours("jobs.version").VERSION  # This also settles whose model, pipeline and jobs are.

if not TYPE_CHECKING:  # Or a type checker would accept any name.
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_import_ours(_MODULE_OF[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


def _main() -> None:
    """The `raymt` command. In a Ray job, the user's folder is first on the path, and may hold a model.py."""
    sys.path.insert(0, str(_ROOT))
    from jobs.cli.main import main

    main()
