"""A corpus that would give a wrong model is refused, with the line of the recipe that accepts it."""

import json
import re
from itertools import pairwise

import numpy as np
import pytest
from small_corpora import grammar_pairs, write_corpus

from jobs.recipes.editions import in_edition
from jobs.recipes.loading import load_recipe
from jobs.stages.prepare import inputs_of
from model.errors import UserError
from pipeline.corpus import Row
from pipeline.prepare.diagnostics import first_misaligned, flaws_of
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.prepare.scripts import is_in_other_script
from pipeline.storage.folder import Folder

PAIRS = grammar_pairs(600)
SWAPPED = [(target, source) for source, target in PAIRS]
TOKENIZED = [(source, target.replace(".", " .")) for source, target in PAIRS]
SIMPLIFIED, TRADITIONAL = "这个问题很难", "這個問題很難"
MIXED = [
    (source, f"{TRADITIONAL if n % 4 == 0 else SIMPLIFIED}{chr(0x3105 + n % 40)}")
    for n, (source, _) in enumerate(PAIRS)
]


def prepared(folder, sets, *overrides, edition=None):
    corpora = {key: write_corpus(folder, key, pairs) for key, pairs in sets.items()}
    data = {key: {"source": each.source, "target": each.target} for key, each in corpora.items()}
    settings = ["data.vocab_size=500", "data.max_ratio=99", *overrides]
    recipe = load_recipe({"languages": ["en", "de"], "data": data}, settings)
    inputs = inputs_of(in_edition(recipe, edition) if edition else recipe, folder)
    return prepare(inputs, Folder.at(folder / "data"), map_in_process)


@pytest.mark.parametrize("key", ["train", "valid", "test"])
@pytest.mark.parametrize(("pairs", "flaw"), [(SWAPPED, "sides swapped"), (TOKENIZED, "already tokenized")])
def test_a_flawed_set_is_refused_until_the_line_in_the_message_is_added(tmp_path, key, pairs, flaw):
    sets = {"train": PAIRS[:60], key: pairs[100:130]}
    with pytest.raises(UserError, match=rf"{flaw}.*{key}\.en line \d+") as refusal:
        prepared(tmp_path, sets)
    assert not (tmp_path / "data").exists()
    [accepted] = re.findall(r"this corpus `accept: (.*?)`", str(refusal.value))
    assert prepared(tmp_path, sets, f"data.accept={accepted}").manifest.kept > 20
    assert prepared(tmp_path, sets, f"data.{key}.accept={accepted}").manifest.kept > 20
    if key != "train":
        with pytest.raises(UserError, match=flaw):
            prepared(tmp_path, sets, f"data.train.accept={accepted}")


def test_one_swapped_file_among_others_is_found(tmp_path):
    for name, pairs in {"a": PAIRS[:400], "b": SWAPPED[400:]}.items():
        write_corpus(tmp_path / "files", name, pairs)
    with pytest.raises(UserError, match=r"sides swapped.*b\.en line 1 "):
        prepared(tmp_path, {"train": []}, f"data.train={json.dumps(str(tmp_path / 'files'))}")


def test_a_corpus_whose_lines_have_shifted_is_refused(tmp_path):
    sets = {"train": [(a[0], b[1]) for a, b in pairwise(PAIRS)]}
    with pytest.raises(UserError, match=r"misaligned.*train\.en line 1:.*accept: \[misaligned\]"):
        prepared(tmp_path, sets)
    assert prepared(tmp_path, sets, "data.train.accept=misaligned").manifest.kept > 400


def test_lengths_do_not_judge_a_list_of_words_or_a_sorted_corpus():
    rng = np.random.default_rng(1)
    unrelated = rng.integers(20, 200, (2, 500))
    assert first_misaligned(*unrelated) == 0
    assert first_misaligned(np.sort(unrelated[0]), unrelated[1]) is None
    assert first_misaligned(*rng.integers(2, 15, (2, 500))) is None


def test_a_corpus_that_gives_nothing_is_refused_beside_others(tmp_path):
    corpora = [write_corpus(tmp_path, name, pairs) for name, pairs in {"a": PAIRS[:60], "b": []}.items()]
    train = json.dumps([{"source": each.source, "target": each.target} for each in corpora])
    with pytest.raises(UserError, match=r"b\.en has no usable pair.*accept: \[empty\]"):
        prepared(tmp_path, {"train": []}, f"data.train={train}")


def test_a_run_of_an_earlier_edition_takes_its_corpus_as_it_did(tmp_path):
    sets = {"train": [*SWAPPED[:60], ("DER HUND", "THE DOG")], "valid": [*SWAPPED[60:90], ("Der Hund.", "The dog.")]}
    assert prepared(tmp_path, sets, edition=2).manifest.kept == 61


@pytest.mark.parametrize("languages", [("en", "hsb"), ("en", "nl"), ("en", "en-GB"), ("src", "tgt"), ("lb", "de")])
def test_a_language_that_is_taken_for_another_is_no_swap(languages):
    german = [(a[1], b[1]) for a, b in zip(PAIRS[:200], PAIRS[200:], strict=False)]
    for pairs in (PAIRS[:200], german):
        assert flaws_of([Row(*pair, "a", 1) for pair in pairs], languages).keys() <= {"language"}


def test_a_corpus_in_another_language_is_refused(tmp_path):
    sets = {"train": PAIRS[:200]}
    with pytest.raises(UserError, match=r"side in de, where es is expected.*train\.en line \d+.*accept: \[language\]"):
        prepared(tmp_path, sets, "languages=[en, es]")
    assert prepared(tmp_path, sets, "languages=[en, es]", "data.accept=language").manifest.kept > 180
    for unknown in ("hsb", "tgt", "uz"):
        assert flaws_of([Row(*pair, "a", 1) for pair in PAIRS[:200]], ("en", unknown)) == {}


def test_a_swap_is_found_through_one_language_alone():
    assert "swapped" in flaws_of([Row(*pair, "a", 1) for pair in SWAPPED[:200]], ("en", "hsb"))


def test_a_target_in_two_scripts_is_refused_unless_the_recipe_names_one(tmp_path):
    sets = {"train": MIXED[:40], "valid": [("Good morning.", "早")]}
    with pytest.raises(UserError, match=r"mixes two scripts.*25%.*zh-Hans or zh-Hant.*accept: \[scripts\]"):
        prepared(tmp_path, sets, "languages=[en, zh]")
    assert prepared(tmp_path, sets, "languages=[en, zh-Hans]").manifest.dropped == {"wrong_script": 10}
    assert prepared(tmp_path, sets, "languages=[en, zh-TW]").manifest.dropped == {"wrong_script": 30}
    assert prepared(tmp_path, sets, "languages=[en, zh-TW]", "data.accept=scripts").manifest.dropped == {}
    with pytest.raises(UserError, match="is in zh-Hans and not in zh-TW"):
        prepared(
            tmp_path, sets | {"train": [pair for pair in MIXED[:40] if SIMPLIFIED in pair[1]]}, "languages=[en, zh-TW]"
        )
    backwards = {key: [pair[::-1] for pair in pairs] for key, pairs in sets.items()}
    assert prepared(tmp_path, backwards, "languages=[zh-Hans, en]").manifest.dropped == {}


@pytest.mark.parametrize(
    ("text", "language", "is_other"),
    [
        ("Dobar dan", "sr-Cyrl", True),
        ("Добар дан", "sr-Latn", True),
        ("Microsoft Windows је ту", "sr-Cyrl", False),
        ("Dobar dan", "sr-RS", False),
        ("你好", "zh-Hant", False),
        ("Windows", "rus_Cyrl", False),
    ],
)
def test_only_a_sentence_that_is_clearly_in_the_other_script_is_dropped(text, language, is_other):
    assert is_in_other_script(text, language) == is_other
