"""A run's corpora and held-out sets, as the inputs that MLflow shows."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from model.text.directions import Direction
from pipeline.shards import PreparedData, Texts
from pipeline.storage.addresses import public

from ..recipes.corpora import named_entries
from ..recipes.schema import CorpusEntry, GeneratedEntry, Recipe

DIGEST_LENGTH = 16


class Dataset(NamedTuple):
    name: str
    digest: str
    context: str  # MLflow's word for its use: training, validation or testing.
    location: str
    pairs: int


def datasets_of(recipe: Recipe, data: PreparedData) -> Iterator[Dataset]:
    """A held-out set's digest is that of its text. The corpora are cleaned as one, and share a fingerprint."""
    manifest, entries = data.manifest, named_entries(recipe)
    for name, counts in manifest.corpora.items():
        location = _location(entries.get(manifest.parts_of.get(name, name)), recipe, data)
        yield Dataset(name, manifest.fingerprint[:DIGEST_LENGTH], "training", location, counts["kept"])
    yield _held_out("valid", "validation", data.valid_sets(), _location(recipe.data.valid, recipe, data))
    for name in manifest.tests:
        yield _held_out(name, "testing", data.test_sets(name), _location(recipe.data.test.get(name), recipe, data))


def _held_out(name: str, context: str, sets: Mapping[Direction, Texts], location: str) -> Dataset:
    text = json.dumps([[texts.sources, texts.references, *texts.further_references] for texts in sets.values()])
    digest = hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]
    return Dataset(name, digest, context, location, sum(len(texts.sources) for texts in sets.values()))


def _location(
    entry: CorpusEntry | GeneratedEntry | list[CorpusEntry] | None, recipe: Recipe, data: PreparedData
) -> str:
    """Of its first file. What was split off or generated is only in the prepared data."""
    first = entry[0] if isinstance(entry, list) else entry
    if not isinstance(first, CorpusEntry):
        return str(data.folder)
    location = first.path or first.source or ""
    download = recipe.data.downloads.get(location)
    return public(download.url if download else location)
