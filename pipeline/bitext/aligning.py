"""The links between the sentences of documents and of their translations.

The first round knows lengths, paragraphs and the words that both sides have. Each later one also knows the pairs of
words that the links of the round before have shown (Moore, 2002).
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median

from .lattice import Link, Point, likely_links, longest_chain
from .lexicon import Words, learn_lexicon
from .scoring import Scorer, Sentence

SURE = 0.6  # The probability from which a link is kept.
SURE_TO_LEARN = 0.8
NEIGHBOURS = 10  # On each side. Unrelated text has a likeliest path too, but its links score no better than chance.
LEAST_MEAN_SCORES = (0.0, 1.0, 2.0)  # Of the neighbours, in each round. The first may have only lengths to go by.
RAREST = 3  # The most sentences that have an anchor's word.

Bitext = tuple[Sequence[Sentence], Sequence[Sentence]]


def align(bitexts: Sequence[Bitext]) -> list[list[Link]]:
    """The sure links of each pair of documents. They all learn from each other."""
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
            links[number] = _above_chance(likely_links(Scorer(bitext, lexicon, ratio), anchors[number], end), least)
            anchors[number] = [(link.sources.start, link.targets.start) for link in links[number]] or anchors[number]
    return [[link for link in own if link.probability >= SURE] for own in links]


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
    """The pairs of single sentences to learn from."""
    sure = (link for link in links if link.probability >= SURE_TO_LEARN and len(link.sources) == len(link.targets) == 1)
    pairs = ((bitext[0][link.sources.start], bitext[1][link.targets.start]) for link in sure)
    return [pair for pair in pairs if not any(sentence.is_untranslated for sentence in pair)]


def _above_chance(links: Sequence[Link], least: float) -> list[Link]:
    scores = [link.score for link in links]
    means = (fmean(scores[max(0, at - NEIGHBOURS) : at + NEIGHBOURS + 1]) for at in range(len(links)))
    return [link for link, mean in zip(links, means, strict=True) if mean >= least]
