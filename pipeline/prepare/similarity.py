"""The similarity of each pair's two sides, by a sentence encoder.

Pairs are scored in blocks, and a block's scores are kept under the hash of its text. The text also decides where blocks
end, so adding or removing a line changes only the blocks beside it. No batch crosses a block, so no score depends on
how the work was shared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from model.errors import UserError
from model.text.tokenizer import normalize
from pipeline.corpus import Corpus, Encoder
from pipeline.encoder.embedding import similarities
from pipeline.encoder.store import Store
from pipeline.filters.mojibake import mended
from pipeline.storage.checksums import sealed

from .chunks import Unpacked, deserialize, serialize
from .line_ranges import LineRange
from .runner import TaskScheduler
from .work_folder import WorkFolder

STEP, UNSCORED = "similarity", "unscored"  # In the work folder.
FEWEST_PAIRS, FURTHER_PAIRS, MOST_PAIRS = 64, 192, 1024  # In a block: at least, beyond that on average, and at most.
MOST_TASKS = 4000  # For the encoders. In a larger corpus, each has several blocks.
LABEL = "Scoring similarity"

Unscored = Unpacked | LineRange


@dataclass(frozen=True)
class Scored:
    """A chunk whose table also has the column `similarity`, which is null for an unreadable or empty pair."""

    chunk: Unscored
    number: int  # Of its scores in the work folder.

    @property
    def corpus(self) -> int:
        return self.chunk.corpus

    @property
    def rows(self) -> int:
        return self.chunk.rows

    @property
    def text_bytes(self) -> int:
        return self.chunk.text_bytes

    def read(self, work: WorkFolder) -> pa.Table:
        scores = np.frombuffer(work.read(f"{STEP}/{self.number}"), "<f8")
        return self.chunk.read(work).append_column("similarity", pa.array(scores, mask=np.isnan(scores)))


class _Block(NamedTuple):
    key: str
    rows: list[int]  # In the chunk.
    pairs: list[tuple[str, str]]


class _Lookup(NamedTuple):
    """One task: a chunk, whose scores are to be found in the store."""

    scored: Scored
    encoder: Encoder
    mends: bool
    blocks_per_task: int


class _Scoring(NamedTuple):
    """One task for an encoder: some blocks, whose text is a stretch of a file in the work folder."""

    encoder: Encoder
    name: str
    start: int
    size: int
    pairs: int


def with_similarity(
    chunks: Sequence[Unscored], corpora: Sequence[Corpus], schedule: TaskScheduler
) -> list[Unscored | Scored]:
    """Those of a corpus that has a threshold get their scores. No model is loaded if the store has them all."""
    wanted = {number: chunk for number, chunk in enumerate(chunks) if corpora[chunk.corpus].filters.similarity}
    if not wanted:
        return list(chunks)
    blocks = sum(chunk.rows for chunk in wanted.values()) // (FEWEST_PAIRS + FURTHER_PAIRS)
    finished = set(schedule.work.finished(STEP))
    lookups = []
    for number, chunk in wanted.items():
        corpus = corpora[chunk.corpus]
        assert corpus.encoder, "A threshold on similarity needs an encoder."
        if number not in finished:
            mends = corpus.filters.mojibake
            lookups.append(_Lookup(Scored(chunk, number), corpus.encoder, mends, blocks // MOST_TASKS + 1))
    if missing := _look_up(lookups, schedule):
        _score([task for tasks in missing.values() for task in tasks], schedule)
        if _look_up([lookups[index] for index in missing], schedule):
            store = Store(lookups[0].encoder, STEP).folder
            raise UserError(f"Scores went missing from {store}. Set RAYMT_SCORES to a folder that all nodes share.")
    schedule.work.folder.delete(UNSCORED)
    return [Scored(chunk, number) if number in wanted else chunk for number, chunk in enumerate(chunks)]


def _look_up(lookups: Sequence[_Lookup], schedule: TaskScheduler) -> dict[int, list[_Scoring]]:
    """What is left to score, for each that the store could not answer."""
    found = {}
    for index, tasks in schedule.runner.map(partial(_gather, schedule.work), lookups) if lookups else ():
        found[index] = tasks
        schedule.progress("Looking for kept scores", len(found), len(lookups))
    return {index: tasks for index, tasks in sorted(found.items()) if tasks}


def _score(tasks: Sequence[_Scoring], schedule: TaskScheduler) -> None:
    done, total = 0, sum(task.pairs for task in tasks)
    schedule.progress(LABEL, done, total)
    for index, _ in schedule.runner.map_with_encoder(partial(_score_blocks, schedule.work), tasks):
        done += tasks[index].pairs
        schedule.progress(LABEL, done, total)


def _gather(work: WorkFolder, lookup: _Lookup) -> list[_Scoring]:
    """Writes the chunk's scores if the store has them all, and else the text of the blocks that it lacks."""
    table = lookup.scored.chunk.read(work)
    blocks = list(_blocks(table, lookup.mends))
    kept = Store(lookup.encoder, STEP).get_many([block.key for block in blocks])
    scores, missing = np.full(len(table), np.nan, "<f8"), {}
    for block, content in zip(blocks, kept, strict=True):
        if content is None:
            missing[block.key] = block
        else:
            scores[block.rows] = np.frombuffer(content, "<f8")
    if missing:
        return _write_unscored(list(missing.values()), lookup, work)
    work.folder.write(f"{STEP}/{lookup.scored.number}", sealed(scores.tobytes()))
    work.write_receipt(STEP, lookup.scored.number, len(table))
    return []


def _blocks(table: pa.Table, mends: bool) -> Iterator[_Block]:
    """Of the pairs that can be scored, as they will be trained on."""
    sides = (mended(table[side]) if mends else table[side] for side in ("source", "target"))
    sources, targets = (map(normalize, side.to_pylist()) for side in sides)
    rows, pairs, key = list[int](), list[tuple[str, str]](), xxhash.xxh3_128()
    for row, (source, target, problem) in enumerate(zip(sources, targets, table["problem"].to_pylist(), strict=True)):
        if problem or not source or not target:
            continue
        text = f"{source}\t{target}\n".encode()
        rows.append(row)
        pairs.append((source, target))
        key.update(text)
        may_end = len(rows) >= FEWEST_PAIRS and xxhash.xxh3_64_intdigest(text) % FURTHER_PAIRS == 0
        if may_end or len(rows) == MOST_PAIRS:
            yield _Block(key.hexdigest(), rows, pairs)
            rows, pairs, key = [], [], xxhash.xxh3_128()
    if rows:
        yield _Block(key.hexdigest(), rows, pairs)


def _write_unscored(blocks: Sequence[_Block], lookup: _Lookup, work: WorkFolder) -> list[_Scoring]:
    name, start = f"{UNSCORED}/{lookup.scored.number}", 0
    tasks, stretches = [], []
    for first in range(0, len(blocks), lookup.blocks_per_task):
        rows = [(block.key, *pair) for block in blocks[first : first + lookup.blocks_per_task] for pair in block.pairs]
        table = pa.table(list(zip(*rows, strict=True)), names=["key", "source", "target"])
        stretches.append(sealed(serialize(table)))
        tasks.append(_Scoring(lookup.encoder, name, start, len(stretches[-1]), len(table)))
        start += len(stretches[-1])
    work.folder.write_from(name, lambda: stretches)
    return tasks


def _score_blocks(work: WorkFolder, task: _Scoring) -> None:
    store = Store(task.encoder, STEP)
    rows = deserialize(work.read(task.name, task.start, task.size)).to_pylist()
    for key, block in groupby(rows, lambda row: row["key"]):
        if store.get(key) is None:  # Another run may have scored it meanwhile.
            sources, targets = zip(*((row["source"], row["target"]) for row in block), strict=True)
            store.put(key, similarities(task.encoder, sources, targets).astype("<f8").tobytes())
