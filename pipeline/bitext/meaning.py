"""What a sentence encoder adds to a link's score.

Encoding every run of sentences would cost fifteen times the text. So each sentence is encoded once, and a run is the
sum of its sentences. Only the runs of doubtful links are then encoded as a whole. The weights were fitted, as a
conditional random field, to Text+Berg's `dev` article and to a copy of it with sentences removed and replaced.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import regex

from pipeline.encoder.embedding import Vectors

from .lattice import LONGEST, MORE_SHAPES, TILE_ROWS, Link, Point, Scores
from .scoring import Bitext

Embed = Callable[[Sequence[str]], Vectors]
Join = Callable[[list[str], int], str]  # Some sentences of a side, as one text.

# For each sentence of a link: by its fit to the other side, by the log of its length, and in any case.
FIT, LENGTH, SENTENCE = 4.8, 0.35, -1.9
LINK = -3.7
LONE_STOP, RUN_ON = -1.4, 0.9  # For a link that ends in a full stop on one side only; for merging where there is none.
WHOLE_FIT = 14.0  # For how much better two runs fit when each is encoded as a whole.
WORD_WEIGHT, LENGTH_WEIGHT = 0.07, 0.65  # The encoder has seen most of what these show.

FEW = 10  # Estimates from fewer sentences or links than this lean on what is usual.
USUAL_FIT = 0.75  # The cosine of a translation, once each side's mean is taken off.
LEAST_SEPARATION = 2.0  # Of translations from chance, in deviations of chance.
SAMPLE = 300  # Of each side's sentences, for the cosines by chance.

_FULL_STOP = regex.compile(r"\p{Sentence_Terminal}[\s\p{Pe}\p{Quotation_Mark}]*$")


def _unit(vectors: Vectors) -> Vectors:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


class Scale(NamedTuple):
    """Encoders differ in their cosines, and so do languages and subjects. A fit is 0 by chance, and 1 on average."""

    centres: tuple[Vectors, Vectors]  # [dimensions]: what all sentences of a side have in common.
    chance: float
    usual: float
    knows_the_languages: bool

    @classmethod
    def of(cls, sources: Vectors, targets: Vectors, translations: Sequence[Point]) -> "Scale":
        """From all sentences, and the places of some that are known to translate each other."""
        source_centre, target_centre = (side.sum(axis=0) / (len(side) + FEW) for side in (sources, targets))

        def centred(source_rows: slice | list[int], target_rows: slice | list[int]) -> tuple[Vectors, Vectors]:
            return _unit(sources[source_rows] - source_centre), _unit(targets[target_rows] - target_centre)

        sampled = centred(*(slice(None, None, len(side) // SAMPLE + 1) for side in (sources, targets)))
        by_chance = sampled[0] @ sampled[1].T
        chance = float(np.median(by_chance)) if min(by_chance.shape) >= 3 else 0.2
        linked = centred([row for row, _ in translations], [column for _, column in translations])
        cosines = (linked[0] * linked[1]).sum(axis=1)
        usual = float(np.median([*cosines, *[chance + USUAL_FIT * (1 - chance)] * FEW]))
        is_blind = len(cosines) >= 2 * FEW and np.median(cosines) - chance < LEAST_SEPARATION * by_chance.std()
        return cls((source_centre, target_centre), chance, max(usual, chance + 0.01), not is_blind)

    def centred(self, vectors: Vectors, side: int) -> Vectors:
        return _unit(vectors - self.centres[side])

    def fit(self, cosines: Vectors) -> Scores:
        return (cosines.astype(np.float64) - self.chance) / (self.usual - self.chance)


class MeaningScorer:
    """A `LinkScorer` of `MORE_SHAPES`. Each sentence of a link must fit the whole of the other side."""

    def __init__(self, bitext: Bitext, vectors: Sequence[Vectors], scale: Scale) -> None:
        self._bitext, self._scale = bitext, scale
        self._vectors = [np.pad(scale.centred(vectors[side], side), [(0, LONGEST), (0, 0)]) for side in (0, 1)]
        lengths = [np.array([len(sentence.text) for sentence in side], np.float32) for side in bitext]
        self._lengths = [np.pad(each / each.mean(), (0, LONGEST), constant_values=1) for each in lengths]
        stops = ([bool(_FULL_STOP.search(sentence.text)) for sentence in side] for side in bitext)
        self._stops = [np.array(each + [True] * LONGEST) for each in stops]
        self._corrections: dict[int, list[tuple[Link, float]]] = defaultdict(list)  # By the tile of rows.

    def __call__(self, rows: range, columns: range) -> Scores:
        # [LONGEST, starts, starts of the other side]: by the length of the run that the sentences must fit.
        sources, targets = self._fits(0, rows, columns), self._fits(1, columns, rows)
        scores = np.empty((len(MORE_SHAPES), len(rows), len(columns)))
        for number, (a, b) in enumerate(MORE_SHAPES):
            scores[number] = LINK + self._punctuation(rows, columns, (a, b))
            scores[number] += sum(sources[b - 1, ahead : ahead + len(rows)] for ahead in range(a))
            scores[number] += sum(targets[a - 1, ahead : ahead + len(columns)].T for ahead in range(b))
        shapes = list(MORE_SHAPES)
        for link, correction in self._corrections.get(rows.start // TILE_ROWS, ()):
            row, column = link.sources.start, link.targets.start
            if column in columns:
                shape = shapes.index((len(link.sources), len(link.targets)))
                scores[shape, row - rows.start, column - columns.start] += correction
        return scores

    def fit(self, link: Link) -> float:
        return float(self._scale.fit(self._sum(0, link.sources) @ self._sum(1, link.targets)))

    def look_closer(self, links: Sequence[Link], embed: Embed, join: Join) -> None:
        """Encodes the runs of these links, and corrects their scores."""
        merging = [link for link in links if len(link.sources) + len(link.targets) > 2]
        if not merging:
            return
        whole, summed = [], []
        for side, runs in enumerate(([link.sources for link in merging], [link.targets for link in merging])):
            sums = np.stack([self._sum(side, run) for run in runs])
            longer = [place for place, run in enumerate(runs) if len(run) > 1]
            texts = [join([self._bitext[side][at].text for at in runs[place]], side) for place in longer]
            summed.append(sums)
            whole.append(sums.copy())
            if texts:
                whole[-1][longer] = self._scale.centred(embed(texts), side)
        as_wholes, as_sums = (self._scale.fit((sources * targets).sum(axis=1)) for sources, targets in (whole, summed))
        for link, gain in zip(merging, (as_wholes - as_sums).tolist(), strict=True):
            self._corrections[link.sources.start // TILE_ROWS].append((link, WHOLE_FIT * gain))

    def _punctuation(self, rows: range, columns: range, shape: tuple[int, int]) -> Scores:
        sources, targets = (
            np.stack([stops[starts.start + ahead : starts.stop + ahead] for ahead in range(size)])
            for stops, starts, size in zip(self._stops, (rows, columns), shape, strict=True)
        )
        run_ons = (~sources[:-1]).sum(axis=0)[:, None] + (~targets[:-1]).sum(axis=0)
        return LONE_STOP * (sources[-1][:, None] != targets[-1]) + RUN_ON * run_ons

    def _fits(self, side: int, starts: range, others: range) -> Scores:
        """Each sentence's score in a link with each run of the other side."""
        near = slice(starts.start, starts.stop + LONGEST - 1)
        fits = self._scale.fit(self._vectors[side][near] @ self._sums(1 - side, others).swapaxes(1, 2))
        return FIT * fits + (SENTENCE + LENGTH * np.log(self._lengths[side][near]))[:, None]

    def _sum(self, side: int, run: range) -> Vectors:
        return self._sums(side, run[:1])[len(run) - 1, 0]

    def _sums(self, side: int, starts: range) -> Vectors:
        """Of the runs from each start: [LONGEST, starts, dimensions]. A longer sentence counts for more."""
        near = slice(starts.start, starts.stop + LONGEST - 1)
        weighted = self._vectors[side][near] * np.sqrt(self._lengths[side][near])[:, None]
        return _unit(np.stack([weighted[ahead : ahead + len(starts)] for ahead in range(LONGEST)]).cumsum(axis=0))
