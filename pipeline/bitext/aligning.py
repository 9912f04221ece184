"""The links between the sentences of documents and of their translations.

The first round knows lengths, paragraphs and the words that both sides have. Each later one also knows the pairs of
words that the links of the round before have shown (Moore, 2002). A sentence encoder, if there is one, has
the last two rounds.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from . import meaning
from .lattice import MORE_SHAPES, Link, Point, Scores, compatible, likely_links, longest_chain
from .lexicon import Lexicon, Words, learn_lexicon
from .meaning import Embed, Join, MeaningScorer, Scale
from .scoring import Bitext, Scorer, Sentence, Weighing

SURE = 0.6  # The probability from which a link is kept.
SURE_TO_LEARN = 0.8
NEIGHBOURS = 10  # On each side. Unrelated text has a likeliest path too, but its links score no better than chance.
LEAST_MEAN_SCORES = (0.0, 1.0, 2.0)  # Of the neighbours, in each round. The first may have only lengths to go by.
RAREST = 3  # The most sentences that have an anchor's word.
# With an encoder, what doubt is left is mostly where to cut a passage that is translated either way.
SURE_WITH_ENCODER = 0.3
LEAST_FIT, LEAST_MEAN_FIT = 0.25, 0.5  # Of a link, and of its neighbours.
DOUBT = 0.01  # A link whose probability is further than this from 0 and 1 gets a closer look.


class _Learnt(NamedTuple):
    links: list[list[Link]]
    anchors: list[list[Point]]
    lexicon: Lexicon
    ratio: float


def align(bitexts: Sequence[Bitext]) -> list[list[Link]]:
    """The sure links of each pair of documents. They all learn from each other."""
    return [[link for link in own if link.probability >= SURE] for own in _by_words(bitexts).links]


def align_by_meaning(bitexts: Sequence[Bitext], embed: Embed, join: Join) -> list[list[Link]] | None:
    """As `align`. None if the encoder does not recognize the translations that the words have shown."""
    texts = [[each.text for bitext in bitexts for each in bitext[side]] for side in (0, 1)]
    if not all(texts):
        return [[] for _ in bitexts]
    learnt, vectors = _by_words(bitexts), list(map(embed, texts))
    starts = [[0, *accumulate(len(bitext[side]) for bitext in bitexts)] for side in (0, 1)]
    known = [
        (starts[0][number] + row, starts[1][number] + column)
        for number, bitext in enumerate(bitexts)
        for row, column in _sure_places(bitext, learnt.links[number])
    ]
    scale = Scale.of(vectors[0], vectors[1], known)
    if not scale.knows_the_languages:
        return None
    sources, targets = (np.split(vectors[side], starts[side][1:-1]) for side in (0, 1))
    weighing = Weighing(MORE_SHAPES, meaning.WORD_WEIGHT, meaning.LENGTH_WEIGHT)

    def links_of(number: int, bitext: Bitext) -> list[Link]:
        by_words = Scorer(bitext, learnt.lexicon, learnt.ratio, weighing)
        by_meaning = MeaningScorer(bitext, (sources[number], targets[number]), scale)

        def score(rows: range, columns: range) -> Scores:
            return by_words(rows, columns) + by_meaning(rows, columns)

        end = len(bitext[0]), len(bitext[1])
        possible = likely_links(score, learnt.anchors[number], end, MORE_SHAPES, DOUBT)
        by_meaning.look_closer([link for link in possible if link.probability < 1 - DOUBT], embed, join)
        anchors = [(link.sources.start, link.targets.start) for link in possible if link.probability > SURE]
        links = compatible(likely_links(score, anchors, end, MORE_SHAPES, SURE_WITH_ENCODER))
        fitting = _above_chance([link._replace(score=by_meaning.fit(link)) for link in links], LEAST_MEAN_FIT)
        return [link for link in fitting if link.score >= LEAST_FIT]

    return [links_of(number, bitext) if all(bitext) else [] for number, bitext in enumerate(bitexts)]


def _by_words(bitexts: Sequence[Bitext]) -> _Learnt:
    sources, targets = ([each.words for bitext in bitexts for each in bitext[side]] for side in (0, 1))
    anchors = list(map(_anchors, bitexts))
    links: list[list[Link]] = [[] for _ in bitexts]
    ratio = _first_ratio(bitexts)
    for least in LEAST_MEAN_SCORES:
        known = [pair for bitext, own in zip(bitexts, links, strict=True) for pair in _translations(bitext, own)]
        lexicon = learn_lexicon(sources, targets, [(source.words, target.words) for source, target in known])
        ratio = _ratio(known) if known else ratio
        for number, bitext in enumerate(bitexts):
            end = len(bitext[0]), len(bitext[1])
            score = Scorer(bitext, lexicon, ratio, Weighing())
            links[number] = _above_chance(likely_links(score, anchors[number], end), least)
            anchors[number] = [(link.sources.start, link.targets.start) for link in links[number]] or anchors[number]
    return _Learnt(links, anchors, lexicon, ratio)


def _anchors(bitext: Bitext) -> list[Point]:
    """Where both sides have a rare word equally often."""
    sources, targets = (_places([sentence.words for sentence in side]) for side in bitext)
    rare = (word for word, places in sources.items() if len(places) == len(targets.get(word, ())) <= RAREST)
    return longest_chain([point for word in rare for point in zip(sources[word], targets[word], strict=True)])


def _places(sentences: Sequence[Words]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, words in enumerate(sentences):
        for word in words:
            places[word].append(place)
    return places


def _first_ratio(bitexts: Sequence[Bitext]) -> float:
    """Of the sentences' mean lengths, since one side may lack whole chapters."""
    source, target = (fmean([len(each.text) for bitext in bitexts for each in bitext[side]] or [1]) for side in (0, 1))
    return target / source


def _ratio(pairs: Sequence[tuple[Sentence, Sentence]]) -> float:
    return median(len(target.text) / len(source.text) for source, target in pairs)


def _translations(bitext: Bitext, links: Sequence[Link]) -> list[tuple[Sentence, Sentence]]:
    return [(bitext[0][row], bitext[1][column]) for row, column in _sure_places(bitext, links)]


def _sure_places(bitext: Bitext, links: Sequence[Link]) -> list[Point]:
    """Of the pairs of single sentences to learn from."""
    sure = (link for link in links if link.probability >= SURE_TO_LEARN and len(link.sources) == len(link.targets) == 1)
    places = ((link.sources.start, link.targets.start) for link in sure)
    return [(a, b) for a, b in places if not (bitext[0][a].is_untranslated or bitext[1][b].is_untranslated)]


def _above_chance(links: Sequence[Link], least: float) -> list[Link]:
    scores = [link.score for link in links]
    means = (fmean(scores[max(0, at - NEIGHBOURS) : at + NEIGHBOURS + 1]) for at in range(len(links)))
    return [link for link, mean in zip(links, means, strict=True) if mean >= least]
