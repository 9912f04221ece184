"""Which words translate each other, as far as the documents themselves show it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex
from numpy.typing import NDArray
from scipy.sparse import csr_array

STEM = 5  # Letters. It joins the forms of a word, and many cognates.
PRIOR_RECALL, PRIOR_LINKS = 0.6, 2.0  # Before any link is known, how often a word keeps its partner; and how firmly.
FEWEST_LINKS = 2  # That have both words of a learnt pair.
SIGNIFICANT = 12.0  # Dunning's G², at which chance is below 0.1%.
PARTNERS = 2  # Of one word.
MOST_WORDS = 60  # In a sentence that is learnt from, as its pairs of words grow with the square.
MOST_LINKS = 5000  # That are learnt from.

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}]|\p{Thai}{1,3}|\d+|[[\p{L}\p{M}]--\p{Han}]+|[?!:(%]", regex.VERSION1)
_ACCENTS = regex.compile(r"[\u0300-\u036f]")

Words = frozenset[str]
WordPair = tuple[str, str]


def words_of(text: str) -> Words:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))
    return frozenset(word if word.isdigit() else word[:STEM] for word in _WORD.findall(plain))


class Lexicon(NamedTuple):
    """Each array has an entry for each pair of words: [2, pairs], for the source's word and the target's."""

    pairs_of: tuple[dict[str, list[int]], dict[str, list[int]]]  # The numbers of a word's pairs, on each side.
    found: NDArray[np.float64]  # The log odds of a link where the word has its partner in the other sentence.
    missed: NDArray[np.float64]  # Where it has not.


class _Together(NamedTuple):
    """How many links have each source word with each target word, of the words that are in several."""

    numbers: tuple[dict[str, int], dict[str, int]]  # In the order of the alphabet.
    counts: csr_array

    @classmethod
    def of(cls, links: Sequence[tuple[Words, Words]], linked: tuple[Counter[str], Counter[str]]) -> "_Together":
        numbers, has_word = [], []
        for side, counts in enumerate(linked):
            repeated = sorted(word for word, count in counts.items() if count >= FEWEST_LINKS)
            numbers.append(own := {word: number for number, word in enumerate(repeated)})
            rows = ([own[word] for word in link[side] if word in own] for link in links)
            has_word.append(incidence(rows, len(own)).astype(np.int32))
        return cls((numbers[0], numbers[1]), (has_word[0].T @ has_word[1]).tocsr().sorted_indices())

    def counts_of(self, pairs: Sequence[WordPair]) -> NDArray[np.float64]:
        places = np.array([[self.numbers[side].get(pair[side], -1) for pair in pairs] for side in (0, 1)], int)
        counts, is_known = np.zeros(len(pairs)), places.min(axis=0) >= 0
        if is_known.any():
            counts[is_known] = self.counts[*places[:, is_known]]
        return counts


def incidence(rows: Iterable[Iterable[int]], columns: int) -> csr_array:
    """A matrix that is true in these columns of each row."""
    lists = pa.array(map(list, rows), pa.list_(pa.int32()))
    indices, offsets = lists.values.to_numpy(), lists.offsets.to_numpy()
    return csr_array((np.ones(len(indices), bool), indices, offsets), (len(lists), columns), copy=True)


def learn_lexicon(sources: Sequence[Words], targets: Sequence[Words], links: Sequence[tuple[Words, Words]]) -> Lexicon:
    """From all sentences of each side, and those that are known to translate each other.

    A word that both sides have, such as a number or a name, is its own partner.
    """
    links = [link for link in links if max(map(len, link)) <= MOST_WORDS]
    links = links[:: len(links) // MOST_LINKS + 1]
    everywhere = _counted(sources), _counted(targets)
    linked = _counted(source for source, _ in links), _counted(target for _, target in links)
    together = _Together.of(links, linked)
    same = [(word, word) for word in everywhere[0].keys() & everywhere[1].keys()]
    pairs = sorted({*same, *_associated(together, linked, len(links))})

    counts, seen = _by_side(pairs, everywhere), _by_side(pairs, linked)
    chance = counts[::-1] / (np.array([[len(targets)], [len(sources)]]) + 1)
    expected = PRIOR_RECALL * np.minimum(1, counts[::-1] / counts)
    # A word of a single link would only confirm that link, right or wrong.
    seen *= seen.min(axis=0, initial=FEWEST_LINKS) >= FEWEST_LINKS
    recall = (together.counts_of(pairs) + PRIOR_LINKS * expected) / (seen + PRIOR_LINKS)
    recall = np.maximum(np.minimum(recall, 0.95), chance)
    pairs_of: tuple[dict[str, list[int]], dict[str, list[int]]] = {}, {}
    for (number, pair), side in product(enumerate(pairs), (0, 1)):
        pairs_of[side].setdefault(pair[side], []).append(number)
    return Lexicon(pairs_of, np.log(recall / chance), np.log((1 - recall) / (1 - chance)))


def _counted(sentences: Iterable[Words]) -> Counter[str]:
    return Counter(word for words in sentences for word in words)


def _by_side(pairs: Sequence[WordPair], counts: tuple[Counter[str], Counter[str]]) -> NDArray[np.float64]:
    return np.array([[counts[side][pair[side]] for pair in pairs] for side in (0, 1)], np.float64)


def _associated(together: _Together, linked: tuple[Counter[str], Counter[str]], links: int) -> list[WordPair]:
    """Competitive linking (Melamed, 2000): the strongest pairs first, while their words are free."""
    counts, words = together.counts.tocoo(), [list(numbers) for numbers in together.numbers]
    is_repeated = counts.data >= FEWEST_LINKS
    both, numbers = counts.data[is_repeated].astype(np.float64), [axis[is_repeated] for axis in counts.coords]
    source, target = (np.array([linked[side][word] for word in words[side]], float)[numbers[side]] for side in (0, 1))
    observed = np.stack([both, source - both, target - both, links - source - target + both])
    margins = product((source, links - source), (target, links - target))
    expected = np.stack([first * second for first, second in margins]) / max(1, links)
    ratios = np.divide(observed, expected, out=np.ones_like(observed), where=observed > 0)
    strengths = (2 * (observed * np.log(ratios)).sum(axis=0) * (both > expected[0])).round(6)
    chosen, used = [], (Counter[str](), Counter[str]())
    for index in np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths >= SIGNIFICANT)].tolist():
        source_word, target_word = words[0][numbers[0][index]], words[1][numbers[1][index]]
        uses = used[0][source_word], used[1][target_word]
        if min(uses) == 0 and max(uses) < PARTNERS:
            chosen.append((source_word, target_word))
            used[0][source_word] += 1
            used[1][target_word] += 1
    return chosen
