"""A model's weights under the names that other programs give them."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from model.config import ModelConfig
from model.errors import UserError
from pipeline.storage.atomic import atomic_write, clear_partials

POSITIONS = 2048  # Exports hold a table of positions, where our own model computes them.


def uneven_heads(config: ModelConfig) -> list[str]:
    """The settings by which the heads do not add up to the model's width, which other programs assume."""
    widths = {"d_k": config.key_width, "d_v": config.value_width}
    return [f"model.{key}={width}" for key, width in widths.items() if width * config.heads != config.d_model]


def require(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise UserError(f"This needs {package}. In raymt's folder, run: pip install '.[export]'") from error


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which appears at `path` only when it is complete."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} exists already. Delete it, or choose another --out.")
    try:
        clear_partials(path.absolute())
        with atomic_write(path.absolute()) as unfinished:
            unfinished.mkdir(parents=True)
            yield unfinished
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Check the folder and the free space.") from error
