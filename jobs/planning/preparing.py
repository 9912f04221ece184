"""Preparing the corpora's samples with the real passes, and scaling what comes of it to the whole corpora."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa

from model.text.tokenizer import normalize
from pipeline.corpus import Corpus
from pipeline.prepare.chunks import row_tables
from pipeline.prepare.cleaning import text_fault
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.vocabulary import usual_size
from pipeline.shards import Manifest, PreparedData, write_table
from pipeline.storage.folder import Folder

from .sampling import Sample, sample_corpora

log = logging.getLogger("raymt")

SAMPLED_PAIRS, READING_SECONDS = 60_000, 10.0
SPLIT_OFF = ("validation", "test")  # As many pairs are dropped for these from a corpus as from its sample.
VOCABULARY = "Learning the vocabulary"
SAMPLE_WARNINGS = ("cannot fill data.vocab_size", "pairs in blocks")


@dataclass(frozen=True)
class Corpora:
    """What preparing the whole corpora would give, and take."""

    manifest: Manifest  # Its counts, tokens and vocabulary are scaled. The rest is the sample's.
    sampled: int  # Pairs.
    counted: bool  # Every pair was read.
    text_bytes: int
    shard_bytes: int
    vocabulary_seconds: float
    core_seconds: float  # Of the passes whose tasks run side by side.


def prepare_sample(inputs: Inputs, scratch: Folder, out: Folder) -> Corpora:
    """Leaves prepared data in `out`. Corpora that are small enough are prepared whole, and their figures are exact."""
    samples = sample_corpora(inputs, SAMPLED_PAIRS, READING_SECONDS)
    dropped, stand_ins = Counter[str](), []
    is_partial = not all(sample.is_whole for sample in samples.values())
    pairs = sum(each.pairs for each in samples.values())
    sampled = sum(len(each.rows) for each in samples.values())
    text_bytes = round(sum(map(_text_bytes, samples.values())))
    config = inputs.config
    if is_partial:
        for number, (corpus, sample) in enumerate(samples.items()):
            stand_in, its_drops = _stand_in(inputs, corpus, sample, scratch, f"{number}.parquet")
            stand_ins.append(stand_in)
            dropped += its_drops
        config = replace(config, vocab_size=config.vocab_size or usual_size(pairs, text_bytes, config))
    with _hiding(SAMPLE_WARNINGS if is_partial else ()):
        data, seconds = _timed(replace(inputs, train=stand_ins or inputs.train, config=config), out)

    manifest = _scaled(data.manifest, samples, dropped) if is_partial else data.manifest
    if is_partial and config.vocab_size and not inputs.tokenizer:
        manifest = replace(manifest, vocab_size=config.vocab_size)
    growth = manifest.kept / data.manifest.kept
    learned_from = min(config.vocab_sample, manifest.kept) / min(config.vocab_sample, data.manifest.kept)
    stored = sum(len(out.read(name)) for name in out.files("train"))
    return Corpora(
        manifest,
        sampled,
        counted=all(sample.counted for sample in samples.values()),
        text_bytes=text_bytes,
        shard_bytes=round(stored * growth),
        # Its work is on distinct words, which grow with about the root of the text (Heaps' law).
        vocabulary_seconds=seconds.pop(VOCABULARY, 0.0) * math.sqrt(learned_from),
        core_seconds=sum(seconds.values()) * growth + sum(each.reading_seconds for each in samples.values()),
    )


def _stand_in(inputs: Inputs, corpus: Corpus, sample: Sample, folder: Folder, name: str) -> tuple[Corpus, Counter[str]]:
    """The sample as a corpus, less the pairs that can be judged here; and how many of those the whole corpus has.

    A duplicate's twin is seldom in the sample too, so the passes could not tell.
    """
    if not sample.rows:
        return corpus, Counter()
    config = replace(inputs.config, languages=inputs.languages_of(corpus))
    faults, rows = Counter[str](), []
    for row, repeated in zip(sample.rows, sample.repeated, strict=True):
        fault = row.problem or text_fault(normalize(row.source), normalize(row.target), config)
        if fault or repeated:
            faults[fault or "duplicate"] += 1
        else:
            rows.append(row)
    if not rows:  # The passes will say why.
        rows = sample.rows
        faults.clear()
    write_table(folder, name, pa.concat_tables(row_tables(rows)).select(["source", "target", "score"]))
    kept = Corpus(corpus.name, (folder / name).uri, columns=(1, 2), languages=corpus.languages, part_of=corpus.part_of)
    keep = corpus.keep and replace(corpus.keep, column="score")
    kept = replace(kept, accept=corpus.accept, filters=corpus.filters, keep=keep)
    return kept, Counter({fault: round(count * _scale(sample)) for fault, count in faults.items()})


def _scale(sample: Sample) -> float:
    return sample.pairs / max(1, len(sample.rows))


def _text_bytes(sample: Sample) -> float:
    return _scale(sample) * sum(len(f"{row.source}{row.target}".encode(errors="replace")) for row in sample.rows)


@contextmanager
def _hiding(phrases: Sequence[str]) -> Iterator[None]:
    """Warnings that are true only of the sample."""

    def is_shown(record: logging.LogRecord) -> bool:
        return not any(phrase in record.getMessage() for phrase in phrases)

    log.addFilter(is_shown)
    try:
        yield
    finally:
        log.removeFilter(is_shown)


def _timed(inputs: Inputs, out: Folder) -> tuple[PreparedData, dict[str, float]]:
    """Also the seconds of each pass over the training pairs."""
    starts: dict[str, float] = {}
    ends: dict[str, float] = {}

    def progress(label: str, *_: int | None) -> None:
        starts.setdefault(label, time.perf_counter())
        ends[label] = time.perf_counter()

    data = prepare(inputs, out, map_in_process, progress)
    return data, {label: ends[label] - start for label, start in starts.items()}


def _scaled(manifest: Manifest, samples: Mapping[Corpus, Sample], dropped: Counter[str]) -> Manifest:
    """`dropped` never reached the passes."""
    scales = dict.fromkeys(manifest.corpora, 1.0) | {corpus.name: _scale(each) for corpus, each in samples.items()}
    pairs = {name: counts["read"] for name, counts in manifest.corpora.items()}  # Replayed pairs are all there.
    pairs |= {corpus.name: sample.pairs for corpus, sample in samples.items()}
    lost = sum(scales[name] * (counts["read"] - counts["kept"]) for name, counts in manifest.corpora.items())
    scale_of_drops = lost / max(1, manifest.read - manifest.kept)
    dropped = dropped + Counter(
        {why: count if why in SPLIT_OFF else round(count * scale_of_drops) for why, count in manifest.dropped.items()}
    )
    read = sum(pairs.values())
    kept = max(1, read - dropped.total())
    shares = {name: scales[name] * counts["kept"] for name, counts in manifest.corpora.items()}
    corpora = {name: {"read": pairs[name], "kept": round(kept * shares[name] / sum(shares.values()))} for name in pairs}
    return replace(
        manifest,
        corpora=corpora,
        corpus_tokens={name: round(scales[name] * tokens) for name, tokens in manifest.corpus_tokens.items()},
        read=read,
        kept=kept,
        dropped=dict(dropped.most_common()),
        source_tokens=manifest.source_tokens * kept // manifest.kept,
        target_tokens=manifest.target_tokens * kept // manifest.kept,
    )
