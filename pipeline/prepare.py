"""From corpora to prepared data. The driver only reads; tasks clean, deduplicate and tokenize."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from model.errors import UserError
from model.text.tokenizer import Tokenizer

from . import held_out, reading
from .chunks import Chunk, CleanedChunk, clean_chunk, cut_chunks, serialize
from .cleaning import Drops
from .corpus import Corpus, Generated, Row
from .fingerprints import significant
from .settings import RELEASED_SETTINGS, PrepareConfig
from .sharding import SHARD_ROWS, HeldOutKeys, Shard, WrittenShard, vocabulary_from, write_shard
from .shards import MANIFEST, ROW_GROUP, VALID, Manifest, PreparedData, Texts, test_set_name, write_table
from .sources.downloads import Fetcher
from .storage import Folder, StorageError

log = logging.getLogger("raymt")

FEW_VALID_PAIRS = 50

# Runs a function on each item, and yields (index, result) in any order.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class Inputs:
    config: PrepareConfig
    fetcher: Fetcher
    train: Sequence[Corpus]
    valid: Corpus | None = None
    tests: Mapping[str, Corpus] = field(default_factory=dict)
    tokenizer: Tokenizer | None = None  # The user's own, or that of the model to start from.
    generated: Sequence[Generated] = ()
    generated_only: bool = False  # `train` then only supplies the validation set, if that is to be split off.

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the prepared data would. Fetches whatever is remote."""

        def of(corpus: Corpus) -> str:
            return reading.fingerprint(corpus, self.config.languages, self.fetcher)

        described = {
            "config": significant(self.config, RELEASED_SETTINGS),
            "train": [(corpus.name, of(corpus)) for corpus in self.train],
            "valid": self.valid and of(self.valid),
            "tests": {name: of(corpus) for name, corpus in self.tests.items()},
            "tokenizer": self.tokenizer
            and [hashlib.sha256(file).hexdigest() for file in self.tokenizer.files.values()],
            "generated": [(each.name, each.fingerprint, each.tag) for each in self.generated],
            "generated_only": self.generated_only,
        }
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()

    def texts(self, corpus: Corpus) -> Texts:
        return held_out.collect(reading.read_rows(corpus, self.config.languages, self.fetcher), corpus.name)


def map_in_process(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """The plain mapper, which defines what `map_on_ray` must return."""
    return enumerate(map(function, items))


def prepare(inputs: Inputs, out: Folder, mapper: Mapper, progress: Progress = lambda *_: None) -> PreparedData:
    """Replace whatever `out` holds. The manifest comes last, so an unfinished folder never passes for data."""
    out.delete(MANIFEST)
    out.delete("")
    try:
        data = _Preparation(inputs, out, mapper, progress).run()
        data.commit()
    except BaseException:
        with suppress(StorageError):
            replace(out, patient=False).delete("")
        raise
    return data


class _Preparation:
    def __init__(self, inputs: Inputs, out: Folder, mapper: Mapper, progress: Progress) -> None:
        self.inputs, self.config, self.out, self.work = inputs, inputs.config, out, out / "work"
        self.mapper, self.progress = mapper, progress
        self.drops = Drops()
        self.read: Counter[str] = Counter()
        self.warnings: dict[object, str] = {}

    def run(self) -> PreparedData:
        inputs, config, work = self.inputs, self.config, self.work
        given_valid = inputs.valid and inputs.texts(inputs.valid)
        tests = {name: inputs.texts(corpus) for name, corpus in inputs.tests.items()}
        chunks: list[Chunk] = []
        for corpus in inputs.train:
            rows = reading.read_rows(corpus, config.languages, inputs.fetcher)
            chunks += self._stage(rows, Chunk(len(chunks), corpus.name, True, replaced=inputs.generated_only))
        self._require_pairs()
        split = held_out.Split.of(self.read.total(), 0 if given_valid else config.valid_pairs, config.test_pairs)
        for each in inputs.generated:
            chunks += self._stage(each.rows(), Chunk(len(chunks), each.name, True, generated=True, tag=each.tag))
        pairs = self.read.total()

        count = -(-pairs // SHARD_ROWS)
        clean = partial(clean_chunk, work=work, config=config, shards=count, split=split)
        cleaned: list[CleanedChunk] = self._map("Cleaning", clean, chunks)
        for chunk, result in zip(chunks, cleaned, strict=True):
            work.delete(f"raw-{chunk.number}")
            self.drops.merge(result.drops)
            for kind, text in result.suspicions.items():
                self._warn((chunk.corpus, kind), f"The corpus {chunk.corpus} {text}")
        self._require_pairs()

        split_valid, split_test = split.sets(pair for chunk in cleaned for pair in chunk.candidates)
        valid = given_valid or split_valid
        if not valid.sources:
            raise UserError("No pair of data.train is fit to validate, and generated ones never do. Give data.valid.")
        if split_test.sources:
            tests.setdefault(held_out.SPLIT_TEST, split_test)
        if not given_valid and len(valid.sources) < min(FEW_VALID_PAIRS, config.valid_pairs / 4):
            self._warn("valid", f"Only {len(valid.sources)} pairs were split off for validation. Give data.valid.")
        sets = [valid, *tests.values()]
        keys = HeldOutKeys(
            split_off=held_out.raw_keys(split_valid.sources),
            split_test=held_out.raw_keys(split_test.sources),
            sources=held_out.raw_keys(source for texts in sets for source in texts.sources),
            targets=held_out.raw_keys(target for texts in sets for target in texts.references),
        )
        offsets = np.array([result.offsets for result in cleaned])
        shards = [Shard(number, offsets[:, number : number + 2]) for number in range(count)]

        tokenizer = inputs.tokenizer
        if tokenizer is None:
            learn = partial(vocabulary_from, work=work, held_out=keys, pairs=pairs, config=config)
            [(tokenizer, warnings)] = self._map("Learning the vocabulary", learn, [shards])
            for warning in warnings:
                self._warn(warning, warning)

        write = partial(write_shard, work=work, held_out=keys, tokenizer=tokenizer, out=self.out, config=config)
        written: list[WrittenShard] = self._map("Tokenizing", write, shards)
        for shard in written:
            self.drops.merge(shard.drops)
        self._require_pairs()

        work.delete("")
        for name, content in tokenizer.files.items():
            self.out.write(name, content)
        write_table(self.out, VALID, held_out.held_out_table(valid, tokenizer, "valid"))
        for index, (name, texts) in enumerate(tests.items()):
            write_table(self.out, test_set_name(index), held_out.held_out_table(texts, tokenizer, name))
        return PreparedData(self.out, self._manifest(written, tokenizer, len(valid.sources), list(tests)))

    def _stage(self, rows: Iterator[Row], first: Chunk) -> list[Chunk]:
        """One corpus into the work folder."""
        chunks, unreadable = list[Chunk](), Drops()
        for table in cut_chunks(rows, unreadable):
            chunks.append(first._replace(number=first.number + len(chunks), first_of_corpus=not chunks))
            self.work.write(f"raw-{chunks[-1].number}", serialize(table))
            self.read[first.corpus] += len(table)
            self.progress("Reading", self.read.total(), None)
        self.read[first.corpus] += unreadable.counts.total()
        self.drops.merge(unreadable)
        if not chunks:
            self._warn((first.corpus, "empty"), f"The corpus {first.corpus} has no usable pair.")
        return chunks

    def _map(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        results: dict[int, Any] = {}
        self.progress(label, 0, len(items))
        for index, result in self.mapper(function, items):
            results[index] = result
            self.progress(label, len(results), len(items))
        return [results[index] for index in range(len(items))]

    def _warn(self, key: object, message: str) -> None:
        if key not in self.warnings:
            self.warnings[key] = message
            log.warning(message)

    def _require_pairs(self) -> None:
        if self.read.total() == self.drops.counts.total():
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.drops.counts.most_common())
            raise UserError(
                f"No training pair is left of the {self.read.total():,} in {', '.join(self.read)}"
                f" (dropped: {reasons or 'none'}). Check the files, and the recipe's `languages` and `data` settings."
            )

    def _manifest(
        self, written: list[WrittenShard], tokenizer: Tokenizer, valid_pairs: int, tests: list[str]
    ) -> Manifest:
        histograms = np.sum([shard.histograms for shard in written], axis=0)
        words = np.sum([shard.words for shard in written], axis=0)
        tokens = histograms @ np.arange(histograms.shape[1])
        kept = sum((Counter(shard.corpora) for shard in written), Counter[str]())
        sides = ("source", "target")
        return Manifest(
            fingerprint=self.inputs.fingerprint,
            languages=list(self.config.languages),
            vocab_size=tokenizer.vocab_size,
            max_length=self.config.max_length,
            corpora={name: {"read": read, "kept": kept[name]} for name, read in self.read.items()},
            read=self.read.total(),
            kept=kept.total(),
            dropped=dict(self.drops.counts.most_common()),
            source_tokens=int(tokens[0]) + kept.total(),
            target_tokens=int(tokens[1]) + kept.total(),
            shard_rows=[sum(shard.corpora.values()) for shard in written],
            row_group=ROW_GROUP,
            valid_pairs=valid_pairs,
            tests=tests,
            tokens_per_word=dict(zip(sides, (tokens / words).round(3).tolist(), strict=True)),
            length_histograms=dict(zip(sides, histograms.tolist(), strict=True)),
            dropped_examples=dict(self.drops.examples),
            warnings=list(self.warnings.values()),
        )
