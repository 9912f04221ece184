"""Which MODEL arguments name an outside model. Asking imports nothing that our own models do without."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from model.text.directions import Directions
from model.translate.translator import Translator

from ...recipes.model_names import HUB, REGISTRY, is_endpoint
from .. import IMPORTED_TYPES, hub
from . import needs_weights

if TYPE_CHECKING:
    from ...recipes.schema import Endpoint


class OutsideModel(Protocol):
    @property
    def directions(self) -> Directions: ...

    @property
    def folder(self) -> Path | None:
        """Its files, if it runs on our own machines."""

    def identity(self) -> dict[str, str]:
        """All that its translations depend on, besides the text and the search."""

    def translator(self, precision: str = "auto") -> Translator: ...


def outside_type(folder: Path) -> str | None:
    """The `model_type` of a folder that `transformers` wrote, unless raymt imports that type."""
    try:
        kind = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, TypeError, KeyError):
        return None
    return None if kind in IMPORTED_TYPES else str(kind)


def _type_at(location: str) -> str | None:
    """Of a model on the hub, this fetches the config alone."""
    if location.startswith(HUB):
        return outside_type(hub.fetch_config(location))
    if "://" in location or location.startswith(REGISTRY):
        return None
    return outside_type(_local(location))


def refuse_outside(location: str) -> None:
    """For whatever needs a model's weights."""
    if is_endpoint(location):
        raise needs_weights(location)
    if kind := _type_at(location):
        raise needs_weights(f"{location} holds a {kind} model, so it")


def load_outside(locations: Sequence[str], precision: str) -> Translator | None:
    """None for a model whose weights raymt reads, and for an ensemble, which needs them."""
    outside = open_outside(locations[0]) if len(locations) == 1 else None
    return outside.translator(precision) if outside else None


def open_outside(location: "str | Endpoint") -> OutsideModel | None:
    """None for a model whose weights raymt reads. No endpoint is called, and no weights are loaded."""
    if not isinstance(location, str) or is_endpoint(location):
        from .endpoint import EndpointModel, as_endpoint

        return EndpointModel(as_endpoint(location))
    if not _type_at(location):
        return None
    from .seq2seq import Seq2SeqModel, read_config

    if not location.startswith(HUB):
        return Seq2SeqModel(location, _local(location))
    folder = hub.fetch_config(location)
    read_config(location, folder)  # Refuses what cannot translate, before its weights are downloaded.
    hub.fetch_outside(location, folder)
    return Seq2SeqModel(location, folder, revision=folder.name)


def _local(location: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(location)))
