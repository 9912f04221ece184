"""Train Transformer translation models with Ray and MLflow, from Python. docs/python.md is the manual.

    report = raymt.run("multi30k", out="runs/a", overrides={"train.steps": 200})
    raymt.load("models:/multi30k@champion").translate(["A dog runs."])

Whatever the user can put right raises `UserError`.
"""

import importlib.util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["Comparison", "Evaluation", "Report", "UserError", "compare", "evaluate", "finetune", "load", "run"]


def _import_ours(name: str) -> ModuleType:
    """A plain import would find the user's own model.py, pipeline.py or jobs.py before our packages."""
    path = Path(__file__).resolve().parent / "jobs" / "interface" / "private_names.py"
    spec = importlib.util.spec_from_file_location("private_names", path)
    assert spec and spec.loader
    spec.loader.exec_module(private_names := importlib.util.module_from_spec(spec))
    return private_names.import_ours(name)


if TYPE_CHECKING:
    from jobs.interface.functions import (
        Comparison,
        Evaluation,
        Report,
        UserError,
        compare,
        evaluate,
        finetune,
        load,
        run,
    )
else:
    _functions = _import_ours("jobs.interface.functions")
    globals().update({name: getattr(_functions, name) for name in __all__})

__version__: str = _import_ours("jobs.version").VERSION
