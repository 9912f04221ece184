"""How well the static step's batches fit `base` at 25,000 tokens, and what making them costs. Needs no GPU.

python -m benchmarks.batching
"""

import tempfile
import time

import pyarrow as pa

from model.config import BASE, ModelConfig
from model.cuda.shapes import fit_layout
from model.training.ragged import RaggedPairs
from pipeline.loader.lanes import LaneConfig, LaneReader
from pipeline.shards import IDS, ROW_GROUP, Manifest, PreparedData, shard_name, write_table
from pipeline.storage.folder import Folder

from .gpu.workload import FULL, LANES, SAMPLED_UPDATES, news_pairs, news_updates, workload_of

UPDATES, SHARDS = 1000, 5
WHOLE_UPDATE = 2**20  # A budget that divides none.


def news_shards(location: str, pairs: int, config: ModelConfig) -> PreparedData:
    """Only the shards are stored, and the manifest holds only what the lanes read."""
    folder, rows = Folder.at(location), pairs // SHARDS
    for index in range(SHARDS):
        sources, targets = zip(*news_pairs(rows, config, seed=index), strict=True)
        columns = {"source_ids": pa.array(sources, IDS), "target_ids": pa.array(targets, IDS)}
        write_table(folder, shard_name(index), pa.table({**columns, "corpus": ["news"] * rows}))
    manifest = Manifest(
        fingerprint="", languages=[], vocab_size=config.vocab_size, max_length=config.max_length, corpora={},
        read=rows * SHARDS, kept=rows * SHARDS, dropped={}, source_tokens=0, target_tokens=0,
        shard_rows=[rows] * SHARDS, row_group=ROW_GROUP, valid_pairs=0, tests=[], tokens_per_word={},
        corpus_tokens={}, length_histograms={}, dropped_examples={}, cleaning={}, warnings=[],
        directions=[], serves={}, parts_of={}, test_directions=[],
    )  # fmt: skip
    return PreparedData(folder, manifest)


def fit(config: ModelConfig, lane_tokens: int, varlen: bool, count: int = UPDATES) -> tuple[int, float]:
    """The shapes met, and the real tokens' share of those computed, in updates that the shapes were not fitted to."""
    updates = news_updates(SAMPLED_UPDATES + count, config, lane_tokens)
    _, lengths, longest = workload_of(updates, config)
    layout = fit_layout(config, lengths, WHOLE_UPDATE, longest, varlen)
    met = [batch.shape for update in updates[-count:] for batch in layout.batches(update)]
    real = sum(int(RaggedPairs.joined(update).lengths.sum()) for update in updates[-count:])
    return len(set(met)), real / sum(shape.rows * (shape.source + shape.target) for shape in met)


def milliseconds(reader: LaneReader, config: ModelConfig, varlen: bool) -> tuple[float, float]:
    """Of CPU time for an update: the interpreter's, and with Arrow's decoding of the shards."""
    _, lengths, longest = workload_of([reader.next_pairs() for _ in range(SAMPLED_UPDATES)], config)
    layout = fit_layout(config, lengths, WHOLE_UPDATE, longest, varlen)
    thread_began, process_began = time.thread_time(), time.process_time()
    for _ in range(UPDATES):
        layout.batches(reader.next_pairs())
    return 1000 * (time.thread_time() - thread_began) / UPDATES, 1000 * (time.process_time() - process_began) / UPDATES


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        reader = LaneReader(news_shards(scratch, 20 * FULL.tokens, BASE), LaneConfig(LANES, FULL.tokens, seed=1))
        for name, varlen in (("One row", True), ("Masked rows", False)):
            shapes, real = fit(BASE, FULL.lane_tokens, varlen)
            interpreter, everything = milliseconds(reader, BASE, varlen)
            print(f"{name}: {shapes} shapes, {real:.1%} real tokens, {interpreter:.1f} ms ({everything:.1f} in all)")


if __name__ == "__main__":
    main()
