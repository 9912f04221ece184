import numpy as np
import pyarrow.parquet as pq
import pytest
from small_corpora import grammar_pairs, prepared

from pipeline.augmentation import Augmentation, augmented
from pipeline.bucketing import padded_budget
from pipeline.lanes import Cursor, Lane, LaneConfig

ALL = Augmentation(capitals=0.2, title_case=0.2, typos=0.5, no_final_punctuation=0.3)


@pytest.fixture(scope="module", params=[True, False], ids=["one vocabulary", "two"])
def data(tmp_path_factory, request):
    return prepared(tmp_path_factory.mktemp("data"), grammar_pairs(700), shared_vocab=request.param)


def texts(data, shares, max_length=1000):
    tokenizer, table = data.tokenizer(), pq.read_table(f"{data.folder}/train").combine_chunks()
    rows = augmented(table, shares, tokenizer, max_length, np.random.default_rng(1)).to_pylist()
    return [(tokenizer.source.decode(row["source_ids"]), tokenizer.decode(row["target_ids"])) for row in rows]


def test_capitals_and_missing_punctuation_carry_over_to_the_target(data):
    clean = texts(data, Augmentation())
    assert texts(data, Augmentation(capitals=1)) == [(source.upper(), target.upper()) for source, target in clean]
    bare = [(source.rstrip(".?!"), target.rstrip(".?!")) for source, target in clean]
    assert texts(data, Augmentation(no_final_punctuation=1)) == bare != clean


@pytest.mark.parametrize("name", ["typos", "title_case"])
def test_typos_and_title_case_meet_their_share_of_the_sources_and_no_target(data, name):
    clean, noisy = (np.array(texts(data, Augmentation(**{name: share}))) for share in (0, 0.3))
    assert (clean != noisy).mean(axis=0).tolist() == [pytest.approx(0.3, abs=0.06), 0]


def test_a_pair_that_would_grow_too_long_stays_as_it_was(data):
    tokenizer, clean = data.tokenizer(), texts(data, Augmentation())
    loud = texts(data, Augmentation(capitals=1))
    lengths = [max(len(tokenizer.source.encode([a])[0]), len(tokenizer.encode([b])[0])) for a, b in loud]
    limit = int(np.median(lengths))
    expected = [new if length <= limit else old for old, new, length in zip(clean, loud, lengths, strict=True)]
    assert texts(data, Augmentation(capitals=1), limit) == expected != loud


def test_a_lane_draws_anew_in_each_epoch_keeps_its_budget_and_resumes_anywhere(data):
    config = LaneConfig(1, 600, 1, window=200, augmentation=ALL)
    lane, seen = Lane(data, config, 0, Cursor()), [set(), set(), set()]
    while lane.cursor.epoch < 2:
        resumed, pairs = Lane(data, config, 0, lane.cursor), lane.next_pairs()
        batch = [(tuple(source), tuple(target)) for source, target in pairs]
        assert batch == [(tuple(source), tuple(target)) for source, target in resumed.next_pairs()]
        assert pairs.lengths[1].sum() <= 600 and len(pairs) * pairs.lengths.max() <= padded_budget(600)
        seen[lane.cursor.epoch] |= set(batch)
    assert len(seen[0]) == len(seen[1]) == data.manifest.kept
    assert 0 < len(seen[0] & seen[1]) < data.manifest.kept / 4
