"""Pairs that a model wrote, test sets that are split off, and a vocabulary for each language."""

from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from small_corpora import grammar_pairs, inputs_for, prepared

from model.errors import UserError
from pipeline.corpus import Generated, Row
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.storage.folder import Folder

PAIRS = grammar_pairs(1200)


def stored(data):
    tokenizer, rows = data.tokenizer(), pq.read_table(f"{data.folder}/train").to_pylist()
    return {(tokenizer.source.decode(r["source_ids"]), tokenizer.decode(r["target_ids"])): r["corpus"] for r in rows}


def with_generated(folder, pairs, tag="", only=False, **settings):
    generated = Generated("made", "key", lambda: (Row(*pair, "file", 1) for pair in pairs), tag)
    inputs = replace(
        inputs_for(folder, PAIRS[:600], valid=None, **settings), generated=[generated], generated_only=only
    )
    return prepare(inputs, Folder.at(folder / "data"), map_in_process)


def test_generated_pairs_are_cleaned_then_tagged_and_never_validate(tmp_path):
    valid = prepared(tmp_path / "plain", PAIRS[:600], valid=None).valid()
    faulty = [("Same words.", "Same words."), ("", "Leer."), ("A leak.", valid.references[0])]
    data = with_generated(tmp_path / "mixed", PAIRS[600:] + faulty, tag="↩")
    assert data.valid() == valid
    made = {pair for pair, corpus in stored(data).items() if corpus == "made"}
    assert made == {(f"↩ {source}", target) for source, target in PAIRS[600:]}
    assert data.manifest.dropped == {"validation": len(valid.sources), "copy": 1, "empty": 1, "leak": 1}


@pytest.mark.parametrize(
    ("pairs", "flaw"), [([pair[::-1] for pair in PAIRS[600:]], "swapped"), ([], "empty")], ids=["swapped", "empty"]
)
def test_flawed_generated_pairs_are_refused_as_any_others(tmp_path, pairs, flaw):
    with pytest.raises(UserError, match=rf"The corpus made .*A model wrote one side.*data.accept=\[{flaw}\]"):
        with_generated(tmp_path, pairs, accept=())
    assert with_generated(tmp_path, pairs, accept=(flaw,)).manifest.kept > 500


def test_replaced_references_still_supply_the_validation_set(tmp_path):
    data = with_generated(tmp_path, [(source, f"{target} Ja.") for source, target in PAIRS[:600]], only=True)
    valid, manifest = data.valid(), data.manifest
    assert set(zip(valid.sources, valid.references, strict=True)) < set(PAIRS) and set(stored(data).values()) == {
        "made"
    }
    assert not {source for source, _ in stored(data)} & set(valid.sources)
    assert manifest.dropped["replaced"] == 600 and manifest.read == manifest.kept + sum(manifest.dropped.values())


def test_a_split_off_test_set_is_apart_from_training_and_validation_as_the_corpus_grows(tmp_path):
    small, large = (prepared(tmp_path / str(n), PAIRS[:n], valid=None, test_pairs=30) for n in (600, 1200))
    for data in (small, large):
        test = set(data.test_sets("held-out")["en", "de"].sources)
        assert 15 < len(test) == data.manifest.dropped["test"] < 50
        assert not test & {*data.valid().sources, *(source for source, _ in [*stored(small), *stored(data)])}


def test_each_language_can_have_its_own_vocabulary(tmp_path):
    data = prepared(tmp_path, PAIRS, shared_vocab=False)
    source, target = set(data.tokenizer().source.vocabulary()), set(data.tokenizer().vocabulary())
    assert "▁the" in source - target and "▁der" in target - source
    assert set(stored(data)) == set(PAIRS)
