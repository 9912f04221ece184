"""The cleaning pass, on Arrow tables. Arrow finds the few rows that `normalize` and `text_fault` must look at."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from model.text.tokenizer import normalize
from pipeline.corpus import Filters, Flaw, Threshold
from pipeline.shards import Band, CorpusCleaning

from .batch_flaws import flaws_in, shifted_rows
from .chunks import table_rows
from .cleaning import (
    LONGEST_TOKEN,
    Drops,
    count_drops,
    is_kept,
    marked,
    sides_of_one_script,
    text_fault,
    where,
    with_columns,
)
from .filtering import apply_filters, mend, score_kind
from .held_out import HeldOutSplit, text_keys
from .intake import Chunk
from .runner import Pass
from .score_bands import bands_of, merged_bands
from .settings import PrepareConfig
from .shuffle import KEYED, Scatter, Slice, deduplicate
from .work_folder import WorkFolder

# Characters that `normalize` leaves alone whatever stands beside them: Latin, Greek, Cyrillic, punctuation, kana,
# Chinese and Hangul, all without their combining marks.
STABLE = (
    " -~\u00a1-\u02ff\u0391-\u03ce\u0400-\u0482\u1ea0-\u1ef9\u2010-\u2027\u2030-\u205e\u20ac"
    "\u3001-\u3029\u3041-\u3096\u30a1-\u30fc\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff5e"
)
MAY_CHANGE = f"[^{STABLE}]|  |^ | $"


class CorpusRole(NamedTuple):
    """A corpus's part in the preparation."""

    name: str
    generated: bool = False
    tag: str = ""
    replaced: bool = False  # By generated pairs. It still offers pairs for validation.
    languages: tuple[str, str] | None = None  # Where they may differ from the recipe's.
    accept: tuple[Flaw, ...] = ()  # Beyond what the recipe accepts of all.
    filters: Filters = Filters()
    keep: Threshold | None = None

    @property
    def is_filtered(self) -> bool:
        return self.filters != Filters() or self.keep is not None


class ChunkToClean(NamedTuple):
    chunk: Chunk
    first_of_corpus: bool

    @property
    def rows(self) -> int:
        return self.chunk.rows

    @property
    def text_bytes(self) -> int:
        return self.chunk.text_bytes


@dataclass(frozen=True)
class Cleaned:
    slices: list[Slice]
    drops: Drops
    readable: list[int]  # The corpora of which it read a pair.
    suspicions: list[tuple[int, str, str]]  # The corpus, the kind and the message.
    candidates: dict[int, list[tuple[int, str, str]]]  # To be held out, by corpus: the source's key and both sides.
    mended: dict[int, int]  # Pairs, by corpus.
    bands: dict[int, list[Band]]
    first_shifted: dict[int, str]  # Its file and line.


def summary_of(corpus: int, role: CorpusRole, cleaned: Sequence[Cleaned], drops: Drops) -> CorpusCleaning:
    """`drops` are those of all passes."""
    return CorpusCleaning(
        dropped=dict(drops.by_corpus.get(corpus, Counter()).most_common()),
        mended=sum(receipt.mended.get(corpus, 0) for receipt in cleaned),
        score=score_kind(role.filters, role.keep),
        bands=merged_bands(band for receipt in cleaned for band in receipt.bands.get(corpus, [])),
    )


def read_chunks(chunks: Sequence[ChunkToClean], work: WorkFolder) -> pa.Table:
    tables = []
    for chunk, first_of_corpus in chunks:
        table = chunk.read(work)
        corpus, first = np.full(len(table), chunk.corpus, np.int32), np.full(len(table), first_of_corpus)
        tables.append(with_columns(table, corpus=corpus, first_of_corpus=first))
    return pa.concat_tables(tables, promote_options="default")  # Only some have `similarity`.


def normalized(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    def of(array: pa.Array) -> pa.Array:
        may_change = pc.match_substring_regex(array, MAY_CHANGE)
        changed = [normalize(text) for text in array.filter(may_change).to_pylist()]
        return pc.replace_with_mask(array, may_change, pa.array(changed, pa.string())) if changed else array

    return pa.chunked_array([of(array) for array in texts.chunks], pa.string())


def _text_faults(sources: pa.ChunkedArray, targets: pa.ChunkedArray, config: PrepareConfig) -> pa.Array:
    lengths = np.stack([pc.utf8_length(side).to_numpy() for side in (sources, targets)])
    doubtful = (lengths.min(axis=0) == 0) | (lengths.max(axis=0) > LONGEST_TOKEN * config.max_length)
    doubtful |= (lengths[0] == lengths[1]) | config.check_language | bool(sides_of_one_script(config))
    pairs = zip(sources.filter(doubtful).to_pylist(), targets.filter(doubtful).to_pylist(), strict=True)
    faults = pa.array([text_fault(source, target, config) for source, target in pairs], pa.string())
    return pc.replace_with_mask(pa.nulls(len(sources), pa.string()), pa.array(doubtful), faults)


def _text_keys(texts: pa.ChunkedArray) -> NDArray[np.uint64]:
    """`held_out.text_keys`."""
    encoded = (text for array in texts.chunks for text in array.view(pa.binary()).to_pylist())
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(texts))


def clean(table: pa.Table, config: PrepareConfig) -> pa.Table:
    """Adds the normalized sides, their faults and their keys."""
    sources, targets = normalized(table["source"]), normalized(table["target"])
    source_keys, target_keys = _text_keys(sources), _text_keys(targets)
    sides = np.stack([source_keys, target_keys], axis=1)
    if config.directions:  # The same pair read the other way is a duplicate; the same text in other languages is not.
        sides = np.sort(sides ^ text_keys(config.languages), axis=1)
    both = sides.view("V16").ravel().tolist()
    return with_columns(
        table,
        readable=table["problem"].is_null(),
        problem=pc.coalesce(table["problem"], _text_faults(sources, targets, config)),
        normal_source=sources,
        normal_target=targets,
        key=np.fromiter((xxhash.xxh3_64_intdigest(pair, config.seed) for pair in both), np.uint64, len(both)),
        source_key=source_keys,
        target_key=target_keys,
    )


def _by_corpus(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    corpora, starts, counts = np.unique(table["corpus"].to_numpy(), return_index=True, return_counts=True)
    for corpus, start, rows in zip(corpora.tolist(), starts, counts, strict=True):
        yield corpus, table.slice(start, rows)


def _clean_each(table: pa.Table, config: PrepareConfig, roles: Sequence[CorpusRole]) -> pa.Table:
    """Each corpus in its own languages, and with its own filters."""
    cleaned = []
    for corpus, rows in _by_corpus(with_columns(table, mended=np.zeros(len(table), bool))):
        role = roles[corpus]
        own = replace(config, languages=role.languages or config.languages, accept=(*config.accept, *role.accept))
        normal = clean(mend(rows) if role.filters.mojibake else rows, own)
        cleaned.append(apply_filters(normal, role.filters, role.keep, own))
    return pa.concat_tables(cleaned)


@dataclass(frozen=True)
class CleanedWriter:
    scatter: Scatter
    roles: Sequence[CorpusRole]
    config: PrepareConfig
    splits: Sequence[HeldOutSplit]  # Of each corpus that is not generated.

    def __call__(self, number: int, table: pa.Table) -> Cleaned:
        corpora, readable = table["corpus"].to_numpy(), table["readable"].to_numpy()
        found, kept = list[tuple[int, str, str]](), list[pa.Table]()
        candidates, mended, bands, first_shifted = {}, {}, {}, {}
        for corpus, rows in _by_corpus(table):
            role = self.roles[corpus]
            kept.append(self._keyed(rows, role))
            if not role.generated:
                candidates[corpus] = _candidates(rows, self.splits[corpus])
            mended[corpus], bands[corpus] = int(rows["mended"].to_numpy().sum()), bands_of(rows)
            for row in table_rows(rows.filter(shifted_rows(rows)).slice(0, 1)):
                first_shifted[corpus] = f"{row.file} line {row.line}"
            flaws = flaws_in(rows, role.languages or self.config.languages, self.config.all_targets, role.is_filtered)
            found += [(corpus, kind, text) for kind, text in flaws.items()]
        scattered = self.scatter(number, deduplicate(pa.concat_tables(kept)))
        table = marked(table, {"replaced": np.array([role.replaced for role in self.roles])[corpora]})
        if self.scatter.listing:
            self.scatter.listing.write_dropped(self.scatter.step, number, table)
        drops = count_drops(table)
        drops.merge(scattered.drops)
        readable_corpora = np.unique(corpora[readable]).tolist()
        return Cleaned(scattered.slices, drops, readable_corpora, found, candidates, mended, bands, first_shifted)

    def _keyed(self, table: pa.Table, role: CorpusRole) -> pa.Table:
        table = with_columns(table, source=table["normal_source"], target=table["normal_target"])
        table = where(table.select(KEYED.names), is_kept(table) & (not role.replaced))
        if role.tag:
            return with_columns(table, source=pc.binary_join_element_wise(role.tag, table["source"], " "))
        return table


def _candidates(table: pa.Table, split: HeldOutSplit) -> list[tuple[int, str, str]]:
    rows = np.flatnonzero(is_kept(table))
    is_offered = np.zeros(len(table), dtype=bool)
    is_offered[rows[split.offered(table["source_key"].to_numpy()[rows])]] = True
    offered = table.select(["source_key", "source", "target"]).filter(is_offered).to_pylist()
    return list({row["source_key"]: tuple(row.values()) for row in reversed(offered)}.values())


def cleaning_pass(
    scatter: Scatter, roles: Sequence[CorpusRole], config: PrepareConfig, splits: Sequence[HeldOutSplit]
) -> Pass:
    return Pass(
        scatter.step,
        scatter.work,
        source="Corpora",
        read=partial(read_chunks, work=scatter.work),
        transforms={"clean": partial(_clean_each, config=config, roles=roles)},
        write=CleanedWriter(scatter, roles, config, splits),
    )
