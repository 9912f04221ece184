from random import Random

import pytest

from model.text import noise


@pytest.mark.parametrize(
    ("change", "text", "expected"),
    [
        (noise.capitals, "Große Straße 7", "GROSSE STRASSE 7"),
        (noise.title_case, "a man's NBA t-shirt", "A Man's NBA T-shirt"),
        (noise.without_final_punctuation, "Où es-tu ?!", "Où es-tu"),
        (noise.without_final_punctuation, "我要回家了。", "我要回家了"),
        (noise.without_final_punctuation, "3.5 km (at most)", "3.5 km (at most)"),
        (noise.without_final_punctuation, "...", "..."),
    ],
)
def test_casing_and_punctuation(change, text, expected):
    assert change(text) == expected


def test_a_swap_moves_two_neighbouring_letters_anywhere_in_the_text():
    assert {noise.swap_letters("all 12 dogs", Random(seed)) for seed in range(200)} == {
        "lal 12 dogs",
        "all 12 odgs",
        "all 12 dgos",
        "all 12 dosg",
    }


def test_a_rare_string_replaces_a_name_that_both_sides_have():
    source, target = noise.with_rare_string("A man in Rome waves.", "Ein Mann winkt in Rome.", Random(1))
    rare = noise.rare_string(Random(1))
    assert (source, target) == (f"A man in {rare} waves.", f"Ein Mann winkt in {rare}.")


@pytest.mark.parametrize("text", ["", "a", "aa", "1234 5", "a b c"])
def test_a_text_without_two_unlike_letters_together_has_no_typo(text):
    assert noise.swap_letters(text, Random(1)) == text
