import re

from pipeline.synthetic import lexicon
from pipeline.synthetic.grammar import generate

SETS = generate()


def test_the_sets_are_repeatable_and_share_no_sentence():
    assert generate() == SETS
    assert len(SETS["test"]) == 500
    sources = [source for pairs in SETS.values() for source, _ in pairs]
    assert len(set(sources)) == len(sources)


def test_the_grammar_has_two_hundred_words_before_inflection():
    kinds = [words for name, words in vars(lexicon).items() if name.isupper()]
    assert len({entry[0] for words in kinds for entry in words}) >= 200


def test_agreement_and_reordering():
    german = "\n".join(target for _, target in SETS["train"])
    for phrase in ("ein kleiner Hund", "einen kleinen", "das kleine", "hinter den Häusern", "unter der Brücke"):
        assert phrase in german.replace("Ein ", "ein ")
    assert not re.search(r"(?i)\b(eine|die|das) (\w+e[rs]? )?Hund\b", german)
    assert re.search(r"^Heute hat der \w+ ", german, re.MULTILINE)
    assert re.search(r", weil .* gesehen hat\.$", german, re.MULTILINE)
