import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from small_corpora import grammar_pairs, prepared

from pipeline import shards
from pipeline.corpus import Corpus
from pipeline.loader.bucketing import bucket, padded_budget
from pipeline.loader.lanes import Cursor, Lane, LaneConfig, LaneReader
from pipeline.prepare import passes as prepare
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    pairs = grammar_pairs(700)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "ROW_GROUP", 32)
        patch.setattr(prepare, "ROW_GROUP", 32)
        patch.setattr(prepare, "SHARD_ROWS", 250)
        return prepared(tmp_path_factory.mktemp("lanes"), {"a": pairs[:400], "b": pairs[400:]})


def plain(batch):
    return [(tuple(source.tolist()), tuple(target.tolist())) for source, target in batch]


def corpus_of_each_pair(data):
    rows = pq.read_table(f"{data.folder}/train").to_pylist()
    return {(tuple(row["source_ids"]), tuple(row["target_ids"])): row["corpus"] for row in rows}


def epoch_batches(data, config, epoch):
    for index in range(config.lanes):
        lane = Lane(data, config, index, Cursor(epoch))
        while (batch := list(lane.next_pairs())) and lane.cursor.epoch == epoch:
            yield plain(batch)


@pytest.mark.parametrize("seed", range(12))
def test_an_epoch_holds_each_pair_once_and_no_batch_exceeds_its_budget(data, seed):
    rng = random.Random(seed)
    lanes = rng.randint(1, 9)
    config = LaneConfig(lanes, lanes * rng.randint(60, 900), seed, window=rng.choice([17, 100, 10_000]))
    batches = list(epoch_batches(data, config, rng.randrange(5)))
    assert Counter(pair for batch in batches for pair in batch) == Counter(list(corpus_of_each_pair(data)))
    for batch in batches:
        assert sum(len(target) + 1 for _, target in batch) <= config.batch_tokens
        assert len(batch) * max(len(side) + 1 for pair in batch for side in pair) <= padded_budget(config.batch_tokens)


def test_the_budget_counts_padding():
    lengths = np.array([2] * 25 + [100] + [2] * 25)
    batches = bucket(lengths, lengths, tokens=200, budget=200)
    assert sorted(np.concatenate(batches)) == list(range(51))
    assert all(len(rows) * lengths[rows].max() <= 200 for rows in batches)


def test_epochs_and_seeds_differ(data):
    first = list(epoch_batches(data, LaneConfig(2, 400, 1), 0))
    assert first == list(epoch_batches(data, LaneConfig(2, 400, 1), 0))
    assert first != list(epoch_batches(data, LaneConfig(2, 400, 1), 1))
    assert first != list(epoch_batches(data, LaneConfig(2, 400, 2), 0))


def test_weights_apply_when_reading(data):
    corpus = corpus_of_each_pair(data)
    batches = epoch_batches(data, LaneConfig(2, 400, 1, {"a": 0.5, "b": 3}), 0)
    seen = Counter(corpus[pair] for batch in batches for pair in batch)
    assert seen["b"] == 900 and 160 < seen["a"] < 240


@pytest.mark.parametrize("workers", [2, 3, 4, 5, 11])
def test_an_update_is_the_same_on_any_number_of_workers_and_after_resuming(data, workers):
    config = LaneConfig(4, 1200, 3, window=60)
    alone = LaneReader(data, config)
    for _ in range(7):
        alone.next_update()
    cursors = [alone.cursors[lane] for lane in range(4)]
    team = [LaneReader(data, config, rank, workers, cursors) for rank in range(workers)]
    for _ in range(20):
        expected = sorted(pair for batch in alone.next_update() for pair in plain(batch))
        assert sorted(pair for reader in team for batch in reader.next_update() for pair in plain(batch)) == expected
    assert alone.cursors[0].epoch >= 1


def test_fewer_pairs_than_lanes(tmp_path):
    reader = LaneReader(prepared(tmp_path, grammar_pairs(3)), LaneConfig(8, 800, 1))
    updates = [reader.next_update() for _ in range(3)]
    assert all(len(update) == 8 and all(update) for update in updates)
    assert len({pair for update in updates for batch in update for pair in plain(batch)}) == 3


def test_batches_of_news_are_nine_tenths_real_tokens(shared_data, tmp_path):
    news = Corpus(
        "news", source=f"{shared_data}/train-ende/news*.en.gz", target=f"{shared_data}/train-ende/news*.de.gz"
    )
    inputs = Inputs(PrepareConfig(("en", "de"), vocab_size=8000), Fetcher({}), [news])
    data = prepare.prepare(inputs, Folder.at(tmp_path), map_in_process)
    assert data.manifest.warnings == []
    for config in (LaneConfig(8, 25_000, 1), LaneConfig(4, 4096, 1)):
        real, padded = np.zeros(2), np.zeros(2)
        for batch in epoch_batches(data, config, 0):
            lengths = np.array([(len(source) + 1, len(target) + 1) for source, target in batch])
            real, padded = real + lengths.sum(axis=0), padded + lengths.max(axis=0) * len(batch)
        assert (real / padded).min() >= 0.9


@pytest.mark.parametrize("start", [Cursor(), Cursor(2, 1, 1)])
def test_reading_ahead_changes_nothing_and_leaves_no_reading_to_the_caller(data, start, monkeypatch):
    config = LaneConfig(2, 600, 1, window=100)
    at_once = Lane(data, config, 1, start)
    expected = [(plain(list(at_once.next_pairs())), at_once.cursor) for _ in range(40)]
    load, readers = Lane._load, set()

    def noting_thread(self, *place):
        readers.add(threading.current_thread())
        return load(self, *place)

    monkeypatch.setattr(Lane, "_load", noting_thread)
    with ThreadPoolExecutor() as ahead:
        lane = Lane(data, config, 1, start, ahead)
        assert [(plain(list(lane.next_pairs())), lane.cursor) for _ in range(40)] == expected
    assert lane.cursor.epoch > start.epoch and readers and threading.current_thread() not in readers


@pytest.mark.parametrize("spread", [True, False])
def test_the_copies_of_a_weighted_pair_reach_a_batch_each(data, spread):
    batches = list(epoch_batches(data, LaneConfig(1, 1500, 1, {"b": 10}, spread_copies=spread), 0))
    corpus, reached = corpus_of_each_pair(data), Counter(pair for batch in batches for pair in set(batch))
    assert sum(map(len, batches)) == 400 + 10 * 300
    assert ({count for pair, count in reached.items() if corpus[pair] == "b"} == {10}) == spread
