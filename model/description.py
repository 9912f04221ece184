"""A model folder's config.json. Reading it needs no PyTorch, so a wrong folder is refused before that slow import."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError

from .calibration import Calibration
from .config import ModelConfig
from .errors import Migration, NewerFormat, UserError, migrate
from .search.engine import LENGTH_PENALTY, SearchConfig
from .text.directions import Directions
from .text.tokenizer import TOKENIZER

FORMAT_VERSION = 1
WEIGHTS, CONFIG = "model.safetensors", "config.json"


class Traits(NamedTuple):
    """What was measured when a model was made. They go wherever it does, and `Translator` has a field for each."""

    length_penalty: float = LENGTH_PENALTY
    trained_length: int | None = None
    calibrations: Mapping[str, Calibration] = {}  # By the name of the direction.

    @classmethod
    def stored(cls, description: Mapping[str, Any]) -> "Traits":
        """From a model's config.json or an export's raymt.json, after `add_traits`."""
        length = description["trained_length"]
        if length is not None and (not isinstance(length, int) or length < 1):
            raise ValueError(f"trained_length is {length!r}, and not a number of tokens")
        calibrations = {name: Calibration(**weights) for name, weights in description["calibrations"].items()}
        if not all(math.isfinite(weight) for calibration in calibrations.values() for weight in calibration):
            raise ValueError("a weight of calibrations is not finite")
        return cls(SearchConfig(length_penalty=float(description["length_penalty"])).alpha, length, calibrations)

    def description(self) -> dict[str, Any]:
        """The inverse of `stored`."""
        return self._asdict() | {"calibrations": {name: each._asdict() for name, each in self.calibrations.items()}}


def _add_word_dropout(description: dict[str, Any]) -> dict[str, Any]:
    """The first release trained without it."""
    return description | {"model": {"word_dropout": 0.0, **description["model"]}}


def _add_tokenizer_checksums(description: dict[str, Any]) -> dict[str, Any]:
    """The first release stored none, so its tokenizers are checked by their sizes alone."""
    return {"sha256": {}, **description}


def add_traits(description: dict[str, Any]) -> dict[str, Any]:
    """An imported model has none of its own, and one of an earlier release lacks some."""
    return Traits().description() | description


def _add_forced_tag(description: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases read no model that has one."""
    return description | {"model": {"forced_tag": False, **description["model"]}}


MIGRATIONS: list[Migration] = [_add_word_dropout, _add_tokenizer_checksums, add_traits, _add_forced_tag]


class DamagedModel(UserError):
    """A model folder does not hold what was written. `fault` says how, without the cure."""

    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.fault}. Copy the folder again; or, in a run, `raymt average` makes it from the checkpoints."


@contextmanager
def naming_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (NewerFormat, DamagedModel):
        raise
    except (UserError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise DamagedModel(f"The model in {folder} is damaged ({reason})") from error


def migrate_description(stored: dict[str, Any], where: object) -> dict[str, Any]:
    """The content of a config.json, in today's shape."""
    return migrate(stored, FORMAT_VERSION, where, MIGRATIONS)


def read_description(folder: Path) -> tuple[ModelConfig, dict[str, Any]]:
    """The model's dimensions, and the whole file."""
    for name in (CONFIG, WEIGHTS, TOKENIZER):
        if not (folder / name).is_file():
            raise UserError(f"{folder} is not a model folder: it has no {name}. A run leaves one in runs/NAME/model.")
    with naming_damage(folder):
        description = migrate_description(json.loads((folder / CONFIG).read_bytes()), folder / CONFIG)
        return ModelConfig(**description["model"]), description


def read_directions(folder: Path) -> Directions:
    _, description = read_description(folder)
    with naming_damage(folder):
        return Directions.stored(description)


def read_traits(folder: Path) -> Traits:
    _, description = read_description(folder)
    with naming_damage(folder):
        return Traits.stored(description)


def read_length_penalty(folder: Path) -> float:
    return read_traits(folder).length_penalty
