"""The filters drop what is clearly bad, and nothing else. The sentences are model-written."""

import pyarrow as pa
import pytest
from small_corpora import grammar_pairs, write_corpus

from jobs.recipes.editions import in_edition
from jobs.recipes.loading import load_recipe
from jobs.stages.prepare import inputs_of
from model.errors import UserError
from pipeline.bitext.lexicon import words_of
from pipeline.corpus import Filters, Row, Threshold
from pipeline.filters.pairs import Pairs
from pipeline.prepare.batch_cleaning import clean
from pipeline.prepare.chunks import row_tables
from pipeline.prepare.filtering import apply_filters, mend
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.score_bands import bands_of, merged_bands
from pipeline.prepare.settings import PrepareConfig
from pipeline.storage.folder import Folder

PAIRS = grammar_pairs(400)
ALL = Filters(mojibake=True, near_copy=True, wrong_language=True, shifted=True)
FRENCH = "Nous partirons demain matin avec les enfants pour voir la mer."


def table_of(pairs, scores=None):
    scores = scores or [None] * len(pairs)
    rows = (Row(*pair, "a", line, score=score) for line, (pair, score) in enumerate(zip(pairs, scores, strict=True)))
    return pa.concat_tables(row_tables(rows))


def problems(pairs, languages=("en", "de"), filters=ALL, keep=None, scores=None, **settings):
    config = PrepareConfig(languages, accept=(), **settings)
    table = apply_filters(clean(mend(table_of(pairs, scores)), config), filters, keep, config)
    return {place: problem for place, problem in enumerate(table["problem"].to_pylist()) if problem}


def with_a_shifted_block(pairs, block):
    return [(source, pairs[n + 1][1] if n in block else target) for n, (source, target) in enumerate(pairs)]


def test_mojibake_is_mended_and_right_text_is_not():
    damaged = {"latin-1": "今天天气很好", "cp1252": "Grüße für dich", "cp1251": "Доброе утро", "macroman": "déjà fermé"}
    right = [*damaged.values(), "IRMÃ E MÃE", "naïve “quotes” – and ½ m²"]
    misread = [text.encode().decode(code_page) for code_page, text in damaged.items()]
    table = mend(table_of([("x", text) for text in misread + right]))
    assert table["target"].to_pylist() == [*damaged.values(), *right]
    assert table["mended"].to_pylist() == [True] * len(misread) + [False] * len(right)
    assert table["problem"].null_count == len(table)


def test_text_that_has_lost_a_byte_is_dropped_and_not_guessed():
    assert problems([("Outside", "AuÃ enanlagen"), ("Size", "Gr\ufffdße")]) == {0: "mojibake", 1: "mojibake"}


def test_the_matrix_has_the_words_of_each_sentence():
    texts = ["Houses, (houses) and 'HOUSEHOLDS'.", "L'été 2,5 mg?", "Straße; STRASSE", "你好，世界", "", ". ,"]
    pairs = Pairs.of(*[pa.chunked_array([texts])] * 2)
    vocabulary = list(pairs.vocabulary)
    found = [{vocabulary[column] for column in row.nonzero()[0]} for row in pairs.words[1].toarray()]
    assert found == list(map(words_of, texts))


def test_near_copies_are_dropped_but_not_names_and_short_messages():
    copies = [("The shop opens at noon.", "The shop opens at noon!"), ("We sell good red wine", "3. We sell good wine")]
    alike = [
        ("Anna Berg, Tom Falk and Eva Roth", "Anna Berg, Tom Falk und Eva Roth"),
        ("New in version %s", "Neu in Version %s"),
        ("Login App", "Login-App"),
        ("2.5 mg", "2,5 mg"),
    ]
    assert problems(copies + alike + PAIRS[:30]) == {0: "near_copy", 1: "near_copy"}
    assert problems(copies + PAIRS[:30], drop_copies=False) == {}


def test_between_variants_of_one_language_nothing_is_a_near_copy():
    assert problems([(source, source.replace(".", " too.")) for source, _ in PAIRS[:50]], ("en-US", "en-GB")) == {}


def test_chinese_and_japanese_may_share_most_of_their_characters():
    pairs = [("日本国憲法", "日本国宪法"), *[("ありがとう", "谢谢")] * 3]
    assert problems(pairs, ("ja", "zh")) == {} and problems(pairs, ("en", "zh")) == {0: "near_copy"}


def test_a_third_language_is_dropped_on_either_side():
    pairs = [(FRENCH, PAIRS[0][1]), *PAIRS[1:90], (PAIRS[90][0], FRENCH)]
    assert problems(pairs) == {0: "wrong_language", 90: "wrong_language"}


def test_a_language_that_cannot_be_identified_keeps_its_own_sentences():
    pairs = [(source, f"{FRENCH} {n}" if n % 5 == 0 else target) for n, (source, target) in enumerate(PAIRS[:95])]
    assert problems(pairs, ("en", "gsw")) == dict.fromkeys(range(0, 95, 5), "wrong_language")


def test_a_shifted_block_is_dropped_and_a_single_odd_pair_is_not():
    found = problems(with_a_shifted_block(PAIRS, {*range(100, 160), 300}))
    assert set(found.values()) == {"shifted"}
    assert set(range(102, 158)) <= found.keys() <= set(range(98, 162))


def test_a_threshold_includes_its_ends():
    scores = [0.69, 0.7, 0.9, 0.91, None]
    found = problems(PAIRS[:5], filters=Filters(), keep=Threshold(3, min=0.7, max=0.9), scores=scores)
    assert found == {0: "below_threshold", 3: "above_threshold", 4: "no_score"}


def test_every_score_lies_in_its_band_whatever_the_range():
    scores = [-250, -10, -1.5, -1, -0.05, 0, 0.3, 0.7, 0.99, 1, 1.2, 10, 87, 1e6]
    bands = merged_bands(band for score in scores * 2 for band in bands_of(table_of(PAIRS[:1], [float(score)])))
    edges = [edge for band in bands for edge in (band["low"], band["high"])]
    assert edges == sorted(edges)
    spread = [band for band in bands for _ in range(band["pairs"] // 2)]
    assert all(band["low"] <= score <= band["high"] for band, score in zip(spread, scores, strict=True))


def prepared(folder, pairs, *overrides, valid=PAIRS[-5:], edition=3):
    corpora = {"train": write_corpus(folder, "train", pairs), "valid": write_corpus(folder, "valid", valid)}
    data = {key: {"source": each.source, "target": each.target} for key, each in corpora.items()}
    recipe = load_recipe({"languages": ["en", "de"], "data": data}, ["data.vocab_size=500", *overrides])
    return prepare(inputs_of(in_edition(recipe, edition), folder), Folder.at(folder / "data"), map_in_process).manifest


def test_the_filters_are_on_by_default_and_off_for_a_run_of_an_earlier_edition(tmp_path):
    pairs = [("It is very late.", "It is very late!"), ("Greetings", "GrÃ¼ÃŸe"), *PAIRS[:300]]
    pairs = with_a_shifted_block(pairs, range(100, 130))
    manifest = prepared(tmp_path, pairs)
    [cleaning] = manifest.cleaning.values()
    assert cleaning["mended"] == 1 and cleaning["dropped"].keys() == {"near_copy", "shifted"}
    assert "train.en line 10" in manifest.warnings[0]
    assert prepared(tmp_path, pairs, "data.train.clean={shifted: false}").dropped == {"near_copy": 1}
    assert prepared(tmp_path, pairs, "data.clean=false", "data.train.clean=true").dropped == manifest.dropped
    assert prepared(tmp_path, pairs, edition=2).dropped == {}
    assert prepared(tmp_path, pairs, "data.clean.near_copy=true", edition=2).dropped == {"near_copy": 1}


def test_a_held_out_pair_with_mojibake_does_not_leak_through_its_mended_twin(tmp_path):
    pair = ("A cafÃ© near the river", "Ein CafÃ© am Fluss")
    assert prepared(tmp_path, [pair, *PAIRS[:30]], valid=[pair]).dropped == {"leak": 1}


def test_a_block_that_fills_the_last_task_is_dropped_like_any_other(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.prepare.chunks.CHUNK_ROWS", 1000)
    pairs = with_a_shifted_block(grammar_pairs(2001, seed=1), range(1250, 2000))[:2000]
    assert prepared(tmp_path, pairs).dropped["shifted"] > 700


def test_a_lost_line_is_refused_at_its_own_place(tmp_path):
    pairs = with_a_shifted_block(grammar_pairs(2001, seed=1), {*range(10, 20), *range(400, 2000)})[:2000]
    with pytest.raises(UserError, match=r"misaligned from .*train\.en line (39|40)\d:"):
        prepared(tmp_path, pairs)
