"""A digest of the sources that a model was trained on, which it carries so that no score is taken on them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError

from model.errors import UserError
from model.text.tokenizer import normalize
from pipeline.shards import PreparedData

from .sentence_keys import sentence_keys

TRAINING_SOURCES = "training_sources.safetensors"
# With this many, it has 80 MB, and takes 0.5% of all other sentences for trained on. So any further ones are left out.
MOST_SENTENCES = 20_000_000


def _hashes(normalized: Sequence[str]) -> NDArray[np.uint32]:
    keys = sentence_keys(pa.array(normalized, pa.string())).cast(pa.binary()).to_pylist()
    return np.fromiter(map(xxhash.xxh32_intdigest, keys), np.uint32, len(keys))


def _checksum(hashes: NDArray[np.uint32]) -> NDArray[np.uint8]:
    return np.frombuffer(xxhash.xxh3_64_digest(hashes.tobytes()), np.uint8)


def _sources(data: PreparedData) -> Iterator[list[str]]:
    tokenizer, manifest = data.tokenizer(), data.manifest
    has_backward = any(backward for corpus in manifest.corpora for _, backward in manifest.served_by(corpus))
    for shard in data.shards():
        yield tokenizer.source.decode_many(shard["source_ids"].to_pylist())
        if has_backward:
            yield tokenizer.decode_many(shard["target_ids"].to_pylist())


@dataclass(frozen=True, eq=False)
class TrainingSources:
    """Sentences that differ only in case, punctuation or digits count as one."""

    hashes: NDArray[np.uint32]  # Sorted.

    @classmethod
    def none(cls) -> "TrainingSources":
        return cls(np.empty(0, np.uint32))

    @classmethod
    def of(cls, data: PreparedData) -> "TrainingSources":
        parts, count = [], 0
        for sources in _sources(data):
            parts.append(_hashes(sources))
            if (count := count + len(sources)) >= MOST_SENTENCES:
                break
        return cls(np.unique(np.concatenate(parts)))

    @classmethod
    def parse(cls, content: bytes, where: object) -> "TrainingSources":
        with suppress(SafetensorError, KeyError):
            stored = safetensors.numpy.load(content)
            if np.array_equal(stored["checksum"], _checksum(stored["hashes"])):
                return cls(stored["hashes"])
        raise UserError(f"{where} is damaged. Copy it again from the model that it belongs to.")

    @classmethod
    def load(cls, model: Path) -> "TrainingSources | None":
        """None for an imported model, and one of an earlier release."""
        path = model / TRAINING_SOURCES
        return cls.parse(path.read_bytes(), path) if path.is_file() else None

    def serialized(self) -> bytes:
        return safetensors.numpy.save({"hashes": self.hashes, "checksum": _checksum(self.hashes)})

    def union(self, other: "TrainingSources") -> "TrainingSources":
        return TrainingSources(np.union1d(self.hashes, other.hashes))

    def contains(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        hashes = _hashes(list(map(normalize, texts)))
        return self.hashes.searchsorted(hashes, "right") > self.hashes.searchsorted(hashes, "left")
