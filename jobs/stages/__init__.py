"""The stages of a run. Each skips what is done, and commits by writing its manifest last."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..runs.run import Run


class Stage(StrEnum):
    """In their order."""

    PREPARE = "prepare"
    TRAIN = "train"
    AVERAGE = "average"
    EVALUATE = "evaluate"
    REGISTER = "register"

    def load(self) -> Callable[["Run"], None]:
        """Imported only now, so that a mistake in the recipe is reported before torch, Ray and MLflow have loaded."""
        match self:
            case Stage.PREPARE:
                from .prepare import prepare_stage as function
            case Stage.TRAIN:
                from .train import train_stage as function
            case Stage.AVERAGE:
                from .average import average_stage as function
            case Stage.EVALUATE:
                from .evaluate import evaluate_stage as function
            case Stage.REGISTER:
                from .register import register_stage as function
        return function
