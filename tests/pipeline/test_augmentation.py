from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from small_corpora import grammar_pairs, prepared

from pipeline.loader.augmentation import Augmentation, augmented
from pipeline.loader.bucketing import padded_budget
from pipeline.loader.lanes import Cursor, Lane, LaneConfig
from pipeline.loader.subword_dropout import split_pieces
from pipeline.loader.typos import with_typos
from pipeline.shards import IDS

ALL = Augmentation(
    capitals=0.2, title_case=0.2, typos=0.5, no_final_punctuation=0.3, rare_strings=0.2, subword_dropout=0.02
)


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


def test_a_rare_string_stands_on_both_sides(data):
    clean, noisy = texts(data, Augmentation()), texts(data, Augmentation(rare_strings=1))
    added = [
        [
            {word.strip(".,?!") for word in new.split()} - {word.strip(".,?!") for word in old.split()}
            for old, new in zip(*pairs, strict=True)
        ]
        for pairs in zip(clean, noisy, strict=True)
    ]
    assert all(source == target for source, target in added)
    assert len({word for source, _ in added for word in source}) > len(clean) / 2


def test_subword_dropout_cuts_more_finely_as_its_rate_rises_and_keeps_the_text(data):
    tokenizer = data.tokenizer().source
    sources = pq.read_table(f"{data.folder}/train")["source_ids"].combine_chunks()[5:]
    splits = [split_pieces(sources, tokenizer, rate, np.random.default_rng(1)).to_pylist() for rate in (0, 0.1, 0.5, 1)]
    text = tokenizer.decode_many(sources.to_pylist())
    assert all(tokenizer.decode_many(each) == text for each in splits)
    lengths = [sum(map(len, each)) for each in splits]
    assert splits[0] == sources.to_pylist() and lengths == sorted(set(lengths))
    assert all(len(piece) == 1 for ids in splits[-1] for piece in tokenizer.pieces(ids))


def test_the_copies_of_a_weighted_pair_are_changed_apart(data):
    lane = Lane(data, LaneConfig(1, 600, 1, {"train": 3}, augmentation=Augmentation(typos=1)), 0, Cursor())
    epoch = []
    while (batch := lane.next_pairs()) and lane.cursor.epoch == 0:
        epoch += [tuple(source) for source, _ in batch]
    assert len(epoch) == 3 * data.manifest.kept and len(set(epoch)) > 0.95 * len(epoch)


def slip(clean, typed):
    """How `typed` comes from `clean`, at two neighbouring letters."""
    for at in range(len(clean) - 1):
        before, (first, second), after = clean[:at], clean[at : at + 2], clean[at + 2 :]
        kinds = {second + first: "swap", first: "omit", first + second + second: "double"}
        kinds = {first + typed[at + 1 : at + 2]: "replace"} | kinds
        for letters, kind in kinds.items():
            if (first + second + letters).isalpha() and typed == before + letters + after != clean:
                return kind
    return "none" if typed == clean else "wrong"


def test_a_typo_is_one_slip_between_letters_encoded_as_if_it_had_been_typed(data):
    tokenizer = data.tokenizer().source
    untouchable = ["", "42 + 7", "a", "ll 😀 é́", "猫猫"]
    clean = [*untouchable, *(f"{source} 12 😀" for source, _ in grammar_pairs(300)), ""]
    typed = with_typos(pa.array(tokenizer.encode(["Cut off.", *clean]), IDS)[1:], tokenizer, np.random.default_rng(1))
    lines = tokenizer.decode_many(typed.to_pylist())
    assert tokenizer.encode(lines) == typed.to_pylist() and lines[:5] == untouchable
    slips = Counter(map(slip, clean[5:], lines[5:]))
    assert set(slips) == {"swap", "omit", "double", "replace", "none"} and slips["none"] < 15 < 90 < slips["swap"]


def test_typos_spare_characters_that_are_syllables_or_words(tmp_path):
    sources = ["我要回家了", "ねこがすきです", "고양이를 좋아해요", "кошка спит"]
    pairs = [(f"{source} {number}", f"Sentence {number}") for number in range(50) for source in sources]
    tokenizer = prepared(tmp_path, [*grammar_pairs(300), *pairs]).tokenizer()
    typed = with_typos(pa.array(tokenizer.encode(sources), IDS), tokenizer, np.random.default_rng(1))
    *spared, russian = tokenizer.decode_many(typed.to_pylist())
    assert spared == sources[:3] and russian != sources[3]
