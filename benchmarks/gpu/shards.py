"""The workload as prepared data, for what reads it through the lanes."""

import pyarrow as pa

from model.config import ModelConfig
from pipeline.shards import IDS, ROW_GROUP, Manifest, PreparedData, shard_name, write_table
from pipeline.storage import Folder

from .workload import news_pairs

SHARDS = 5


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
        length_histograms={}, dropped_examples={}, warnings=[],
    )  # fmt: skip
    return PreparedData(folder, manifest)
