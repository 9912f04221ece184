"""Which words translate each other, as far as the documents themselves show it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

STEM = 5  # Letters. It joins the forms of a word, and many cognates.
PRIOR_RECALL, PRIOR_LINKS = 0.6, 2.0  # Before any link is known, how often a word keeps its partner; and how firmly.
FEWEST_LINKS = 2  # That have both words of a learnt pair.
SIGNIFICANT = 12.0  # Dunning's G², at which chance is below 0.1%.
PARTNERS = 2  # Of one word.
MOST_WORDS = 60  # In a sentence that is learnt from, as its pairs of words grow with the square.
MOST_LINKS = 5000  # That are learnt from.

WORD = regex.compile(r"[\p{Han}\p{Hiragana}]|\p{Thai}{1,3}|\d+|[[\p{L}\p{M}]--\p{Han}]+|[?!:(%]", regex.VERSION1)
_ACCENTS = regex.compile(r"[\u0300-\u036f]")

Words = frozenset[str]
WordPair = tuple[str, str]


def words_of(text: str) -> Words:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))
    return frozenset(word if word.isdigit() else word[:STEM] for word in WORD.findall(plain))


class Lexicon(NamedTuple):
    """Each array has an entry for each pair of words: [2, pairs], for the source's word and the target's."""

    pairs_of: tuple[dict[str, list[int]], dict[str, list[int]]]  # The numbers of a word's pairs, on each side.
    found: NDArray[np.float64]  # The log odds of a link where the word has its partner in the other sentence.
    missed: NDArray[np.float64]  # Where it has not.


def learn_lexicon(sources: Sequence[Words], targets: Sequence[Words], links: Sequence[tuple[Words, Words]]) -> Lexicon:
    """From all sentences of each side, and those that are known to translate each other.

    A word that both sides have, such as a number or a name, is its own partner.
    """
    links = [link for link in links if max(map(len, link)) <= MOST_WORDS]
    links = links[:: len(links) // MOST_LINKS + 1]
    everywhere = _counted(sources), _counted(targets)
    linked = _counted(source for source, _ in links), _counted(target for _, target in links)
    together = Counter[WordPair]()
    repeated = [{word for word, count in counts.items() if count >= FEWEST_LINKS} for counts in linked]
    for source, target in links:
        together.update(product(source & repeated[0], target & repeated[1]))
    same = [(word, word) for word in everywhere[0].keys() & everywhere[1].keys()]
    pairs = sorted({*same, *_associated(together, linked, len(links))})

    counts, seen = _by_side(pairs, everywhere), _by_side(pairs, linked)
    chance = counts[::-1] / (np.array([[len(targets)], [len(sources)]]) + 1)
    expected = PRIOR_RECALL * np.minimum(1, counts[::-1] / counts)
    # A word of a single link would only confirm that link, right or wrong.
    seen *= seen.min(axis=0, initial=FEWEST_LINKS) >= FEWEST_LINKS
    recall = (np.array([together[pair] for pair in pairs]) + PRIOR_LINKS * expected) / (seen + PRIOR_LINKS)
    recall = np.maximum(np.minimum(recall, 0.95), chance)
    pairs_of: tuple[dict[str, list[int]], dict[str, list[int]]] = {}, {}
    for (number, pair), side in product(enumerate(pairs), (0, 1)):
        pairs_of[side].setdefault(pair[side], []).append(number)
    return Lexicon(pairs_of, np.log(recall / chance), np.log((1 - recall) / (1 - chance)))


def _counted(sentences: Iterable[Words]) -> Counter[str]:
    return Counter(word for words in sentences for word in words)


def _by_side(pairs: Sequence[WordPair], counts: tuple[Counter[str], Counter[str]]) -> NDArray[np.float64]:
    return np.array([[counts[side][pair[side]] for pair in pairs] for side in (0, 1)], np.float64)


def _associated(together: Counter[WordPair], linked: tuple[Counter[str], Counter[str]], links: int) -> list[WordPair]:
    """Competitive linking (Melamed, 2000): the strongest pairs first, while their words are free."""
    pairs = sorted(pair for pair, count in together.items() if count >= FEWEST_LINKS)
    both = np.array([together[pair] for pair in pairs], np.float64)
    source, target = _by_side(pairs, linked)
    observed = np.stack([both, source - both, target - both, links - source - target + both])
    margins = product((source, links - source), (target, links - target))
    expected = np.stack([first * second for first, second in margins]) / max(1, links)
    ratios = np.divide(observed, expected, out=np.ones_like(observed), where=observed > 0)
    strengths = (2 * (observed * np.log(ratios)).sum(axis=0) * (both > expected[0])).round(6)
    chosen, used = [], (Counter[str](), Counter[str]())
    for index in np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths >= SIGNIFICANT)].tolist():
        source_word, target_word = pairs[index]
        uses = used[0][source_word], used[1][target_word]
        if min(uses) == 0 and max(uses) < PARTNERS:
            chosen.append(pairs[index])
            used[0][source_word] += 1
            used[1][target_word] += 1
    return chosen
