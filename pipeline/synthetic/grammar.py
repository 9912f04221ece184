"""Sentence pairs with agreement (gender, number, case) and reordering (verb second, verb last)."""

import random
from typing import NamedTuple

from .lexicon import (
    ADJECTIVES,
    ADVERBS,
    BEINGS,
    CONJUNCTIONS,
    MODALS,
    NUMBERS,
    PLACES,
    PREPOSITIONS,
    THINGS,
    VERBS,
    Noun,
)

SIZES = {"test": 500, "valid": 200, "train": 20_000}
NOMINATIVE, ACCUSATIVE, DATIVE = range(3)

# By gender (p is the plural), then by case.
DEFINITE = {"m": "der den dem", "f": "die die der", "n": "das das dem", "p": "die die den"}
INDEFINITE = {"m": "ein einen einem", "f": "eine eine einer", "n": "ein ein einem"}
ENDING_AFTER_DEFINITE = {"m": "e en en", "f": "e e en", "n": "e e en", "p": "en en en"}
ENDING_OTHERWISE = {"m": "er en en", "f": "e e en", "n": "es es en", "p": "e e en"}


class Phrase(NamedTuple):
    english: str
    german: str
    plural: bool = False


class Clause(NamedTuple):
    english: str
    subject: str
    finite_verb: str
    rest: str


def _noun_phrase(rng: random.Random, nouns: list[Noun], case: int) -> Phrase:
    noun, plural, definite = rng.choice(nouns), rng.random() < 0.3, rng.random() < 0.6
    form = "p" if plural else noun.gender
    english, german = (noun.english_plural, noun.german_plural) if plural else (noun.english, noun.german)
    if plural and case == DATIVE and not german.endswith("n"):
        german += "n"
    if rng.random() < 0.4:
        english_adjective, stem = rng.choice(ADJECTIVES)
        ending = (ENDING_AFTER_DEFINITE if definite else ENDING_OTHERWISE)[form].split()[case]
        english, german = f"{english_adjective} {english}", f"{stem}{ending} {german}"
    if definite:
        articles = ["the", DEFINITE[form].split()[case]]
    elif plural:
        articles = rng.choice(NUMBERS)
    else:
        articles = ["an" if english[0] in "aeiou" else "a", INDEFINITE[form].split()[case]]
    return Phrase(f"{articles[0]} {english}", f"{articles[1]} {german}", plural)


def _clause(rng: random.Random, with_place: bool) -> Clause:
    subject, verb = _noun_phrase(rng, BEINGS, NOMINATIVE), rng.choice(VERBS)
    english, german, _ = _noun_phrase(rng, THINGS + BEINGS, ACCUSATIVE)
    if with_place:
        preposition, place = rng.choice(PREPOSITIONS), _noun_phrase(rng, PLACES, DATIVE)
        english, german = f"{english} {preposition[0]} {place.english}", f"{german} {preposition[1]} {place.german}"
    tense = rng.choice(["present", "perfect", "modal"])
    if tense == "present":
        verbs, finite = (verb.english, verb.german) if subject.plural else (verb.english_singular, verb.german_singular)
    elif tense == "perfect":
        auxiliary, finite = ("have", "haben") if subject.plural else ("has", "hat")
        verbs, german = f"{auxiliary} {verb.english_participle}", f"{german} {verb.german_participle}"
    else:
        english_modal, german_singular, german_plural = rng.choice(MODALS)
        finite = german_plural if subject.plural else german_singular
        verbs, german = f"{english_modal} {verb.english}", f"{german} {verb.german}"
    return Clause(f"{subject.english} {verbs} {english}", subject.german, finite, german)


def sentence_pair(rng: random.Random) -> tuple[str, str]:
    subordinate = rng.random() < 0.25
    main = _clause(rng, with_place=not subordinate and rng.random() < 0.5)
    english, german = main.english, f"{main.subject} {main.finite_verb} {main.rest}"
    if rng.random() < 0.3:  # The verb stays second, so the subject moves behind it.
        adverb = rng.choice(ADVERBS)
        english, german = f"{adverb[0]} {english}", f"{adverb[1]} {main.finite_verb} {main.subject} {main.rest}"
    if subordinate:  # The verb goes last.
        conjunction, second = rng.choice(CONJUNCTIONS), _clause(rng, with_place=False)
        english += f" {conjunction[0]} {second.english}"
        german += f", {conjunction[1]} {second.subject} {second.rest} {second.finite_verb}"
    return f"{english[0].upper()}{english[1:]}.", f"{german[0].upper()}{german[1:]}."


def generate() -> dict[str, list[tuple[str, str]]]:
    """The same three sets every time. No sentence is in two of them."""
    rng, pairs = random.Random(2017), dict[str, str]()
    while len(pairs) < sum(SIZES.values()):
        pairs.setdefault(*sentence_pair(rng))
    remaining = iter(pairs.items())
    return {name: [next(remaining) for _ in range(size)] for name, size in SIZES.items()}
