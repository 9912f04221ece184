"""Bringing the run.json of an earlier release up to date. Only this file knows what those lacked.

Every release so far wrote the same `format_version`, so each migration leaves alone what is up to date already.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, cast

from ..recipes.editions import FIRST_EDITION
from ..recipes.schema import Augment
from .records import State


def _add_edition(state: dict[str, Any]) -> None:
    state.setdefault("edition", FIRST_EDITION)


def _add_spread_copies(state: dict[str, Any]) -> None:
    """Training that began before a pair's copies were kept apart goes on in its own order."""
    state.setdefault("spread_copies", "training" not in state)


def _add_augmentation(state: dict[str, Any]) -> None:
    """A kind of noise that the record does not name was not used."""
    if training := state.get("training"):
        training["train.augment"] = dict.fromkeys(Augment.model_fields, 0.0) | training.get("train.augment", {})
        training.setdefault("model.word_dropout", 0.0)


def _add_piece_sharing(state: dict[str, Any]) -> None:
    if training := state.get("training"):
        training.setdefault("train.piece_sharing", False)


def _add_empty_records(state: dict[str, Any]) -> None:
    for key in ("lineage", "versions", "constant_defaults"):
        state.setdefault(key, {})


MIGRATIONS: list[Callable[[dict[str, Any]], None]] = [
    _add_edition,
    _add_spread_copies,
    _add_augmentation,
    _add_piece_sharing,
    _add_empty_records,
]


def migrated(stored: Mapping[str, Any]) -> State:
    """A copy. It is for the holder of the folder's lock to write it."""
    state = deepcopy(dict(stored))
    for migrate in MIGRATIONS:
        migrate(state)
    return cast(State, state)
