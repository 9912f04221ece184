import random

import pyarrow as pa
import pytest

from model.text.tokenizer import normalize
from pipeline.prepare.near_leaks import SentenceSet
from pipeline.prepare.sentence_keys import sentence_keys

SAME = [
    ("Take 2 tablets (5 mg) a day.", "TAKE 10 TABLETS, 2.5 MG A DAY"),
    ("Send an e-mail", "„Send an email!“"),
    ("Die Straße", "DIE STRASSE"),
    ("η οδος", "Η ΟΔΟΣ"),
    ("kırmızı iz", "KIRMIZI İZ"),
    ("Всего 5 книг", "всего 12 книг."),
    ("每天服用2片。", "每天服用１０片！"),
    ("كتاب ٣", "كتاب ١٢؟"),
    ("3.14", "3.14"),
]
DIFFERENT = [("3.14", "2.71"), ("...", "?"), ("schon", "schön"), ("कम", "काम"), ("ไม่", "ไม้"), ("两片", "三片")]


@pytest.mark.parametrize("pair", SAME + DIFFERENT)
def test_a_key_leaves_out_only_case_punctuation_and_digits(pair):
    first, second = sentence_keys(pa.array(pair)).to_pylist()
    assert (first == second) == (pair in SAME)


def test_the_sums_of_letters_miss_nothing_that_the_keys_find():
    rng = random.Random(0)
    letters = [*"aAsSßẞiIİıσΣςжЖ的𐐀𐐨́ -.,7٣«🦊"]
    drawn = ("".join(rng.choices(letters, k=rng.randint(1, 5))) for _ in range(4000))
    texts = [*filter(None, map(normalize, drawn)), *(pair[0] for pair in SAME + DIFFERENT)]
    held_out = [*texts[:100], *(pair[1] for pair in SAME + DIFFERENT)]
    wanted = set(sentence_keys(pa.array(held_out)).to_pylist())
    expected = [key in wanted for key in sentence_keys(pa.array(texts)).to_pylist()]
    chunked = pa.chunked_array([pa.array(texts)[:700], [], pa.array(texts)[700:]], pa.string())
    assert SentenceSet.of(["", *held_out]).holds(chunked).tolist() == expected
    assert 200 < sum(expected) < 3000
