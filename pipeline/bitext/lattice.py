"""The probability of each link between two sequences of sentences, by the forward-backward algorithm in a band.

A point (i, j) has i source and j target sentences behind it. A link, or a sentence that is left out, leads to the next.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The share of links with so many source and target sentences.
SHAPES = {
    (1, 1): 0.75,
    **dict.fromkeys([(1, 2), (2, 1)], 0.08),
    (2, 2): 0.015,
    **dict.fromkeys([(1, 3), (3, 1)], 0.012),
    **dict.fromkeys([(2, 3), (3, 2), (1, 4), (4, 1)], 0.003),
}
MORE_SHAPES = SHAPES | dict.fromkeys([(3, 3), (2, 4), (4, 2), (1, 5), (5, 1)], 0.0007)  # Only an encoder finds these.
LONGEST = 5  # Sentences on one side of a link.
OMISSION = math.log(0.03)
MARGIN = 30  # Sentences on either side of the line through the anchors.
DRIFT = 60  # The most that is added between distant anchors, where the path wanders as a random walk does.
WIDEST = 500  # The most that is added in all, where one side has many more sentences between two anchors.
TILE_ROWS, TILE_COLUMNS = 32, 512  # That are scored at once.

Point = tuple[int, int]
Scores = NDArray[np.float64]
Shapes = Mapping[tuple[int, int], float]
# Given where links start in the source and in the target, their log odds against chance: [shapes, rows, columns].
LinkScorer = Callable[[range, range], Scores]


class Link(NamedTuple):
    sources: range
    targets: range
    probability: float
    score: float


def longest_chain(points: Sequence[Point]) -> list[Point]:
    """The most points that advance on both sides."""
    ordered = sorted(set(points), key=lambda point: (point[0], -point[1]))
    ends: list[int] = []  # For each length, the chain's last point that has the lowest column.
    before = []
    for index, (_, column) in enumerate(ordered):
        length = bisect_left(ends, column, key=lambda end: ordered[end][1])
        before.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    chain, index = [], ends[-1] if ends else -1
    while index >= 0:
        chain.append(ordered[index])
        index = before[index]
    return chain[::-1]


def band(anchors: Sequence[Point], end: Point) -> list[range]:
    """The columns of each row's points. A tile's rows have the same, and overlap with the next tile's."""
    rows, columns = np.array([(0, 0), *(anchor for anchor in anchors if anchor[0] > 0), end]).T
    every_row = np.arange(end[0] + 1)
    gap = np.minimum(rows.searchsorted(every_row, "right"), len(rows) - 1) - 1
    centre = np.interp(every_row, rows, columns)
    drift = np.minimum(np.sqrt(np.diff(rows)), DRIFT)
    surplus = np.minimum(abs(np.diff(columns) - np.diff(rows)) + drift, WIDEST)[gap]
    lows = np.maximum(centre - surplus, columns[gap]) - MARGIN
    highs = np.minimum(centre + surplus, columns[gap + 1]) + MARGIN
    result = []
    for first in range(0, len(every_row), TILE_ROWS):
        near = slice(max(0, first - 1), first + TILE_ROWS + 1)
        tile = range(max(0, int(lows[near].min())), min(end[1], int(highs[near].max())) + 1)
        result += [tile] * min(TILE_ROWS, len(every_row) - first)
    return result


def likely_links(
    score: LinkScorer, anchors: Sequence[Point], end: Point, shapes: Shapes = SHAPES, least: float = 0.501
) -> list[Link]:
    """Those with a probability above `least`, by their first row. Above a half, no two can overlap or cross."""
    if 0 in end:
        return []
    columns = band(anchors, end)
    sizes, priors = list(shapes), np.log(list(shapes.values()))
    weights = list(_weights(score, columns, priors))
    forward = _forward(weights, columns, shapes)
    total = forward[-1][-1]
    links = []
    for row, onward in _backward(weights, columns, shapes):
        log_probabilities = forward[row] + onward - total
        for shape, offset in np.argwhere(log_probabilities > math.log(least)).tolist():
            column = columns[row][offset]
            sides = range(row, row + sizes[shape][0]), range(column, column + sizes[shape][1])
            own = float(weights[row][shape, offset] - priors[shape])
            links.append(Link(*sides, math.exp(log_probabilities[shape, offset]), own))
    return links[::-1]


def compatible(links: Sequence[Link]) -> list[Link]:
    """In order. Of links that overlap or cross, the likeliest stays."""
    chosen: list[Link] = []
    for link in sorted(links, key=lambda link: -link.probability):
        at = bisect_left(chosen, link.sources.start, key=lambda other: other.sources.start)
        neighbours = pairwise([*chosen[max(0, at - 1) : at], link, *chosen[at : at + 1]])
        if all(a.sources.stop <= b.sources.start and a.targets.stop <= b.targets.start for a, b in neighbours):
            chosen.insert(at, link)
    return chosen


def _weights(score: LinkScorer, columns: Sequence[range], priors: Scores) -> Iterator[NDArray[np.float32]]:
    """For each row, [shapes, columns]."""
    for first in range(0, len(columns), TILE_ROWS):
        rows, tile = range(first, min(first + TILE_ROWS, len(columns))), columns[first]
        pieces = [score(rows, tile[start : start + TILE_COLUMNS]) for start in range(0, len(tile), TILE_COLUMNS)]
        yield from (np.concatenate(pieces, axis=2) + priors[:, None, None]).astype(np.float32).swapaxes(0, 1)


def _forward(weights: Sequence[NDArray[np.float32]], columns: Sequence[range], shapes: Shapes) -> list[Scores]:
    """The log weight of all paths to each point."""
    rows: list[Scores] = []
    for row, own in enumerate(columns):
        arriving = np.full((len(shapes) + 1, len(own)), -np.inf)
        for shape, (sources, targets) in enumerate(shapes):
            if (earlier := row - sources) >= 0:
                _place(rows[earlier] + weights[earlier][shape], columns[earlier].start + targets, arriving[shape], own)
        if row:
            _place(rows[-1] + OMISSION, columns[row - 1].start, arriving[-1], own)
        else:
            arriving[-1, 0] = 0.0
        rows.append(_with_omissions(np.logaddexp.reduce(arriving)))
    return rows


def _backward(
    weights: Sequence[NDArray[np.float32]], columns: Sequence[range], shapes: Shapes
) -> Iterator[tuple[int, Scores]]:
    """From the last row on, the log weight of all paths to the end that begin with each link: [shapes, columns]."""
    rows: dict[int, Scores] = {}
    for row, own in reversed(list(enumerate(columns))):
        leaving = np.full((len(shapes) + 1, len(own)), -np.inf)
        for shape, (sources, targets) in enumerate(shapes):
            if (later := row + sources) in rows:
                _place(rows[later], columns[later].start - targets, leaving[shape], own)
        leaving[:-1] += weights[row]
        if rows:
            _place(rows[row + 1] + OMISSION, columns[row + 1].start, leaving[-1], own)
        else:
            leaving[-1, -1] = 0.0
        rows[row] = _with_omissions(np.logaddexp.reduce(leaving)[::-1])[::-1]
        rows.pop(row + LONGEST, None)
        yield row, leaving[:-1]


def _place(values: Scores, start: int, into: Scores, columns: range) -> None:
    """`values` begin at the column `start`. Those outside `columns` are left out."""
    low, high = max(start, columns.start), min(start + len(values), columns.stop)
    if low < high:
        into[low - columns.start : high - columns.start] = values[low - start : high - start]


def _with_omissions(row: Scores) -> Scores:
    """Adds the paths that go on along the row, leaving out target sentences."""
    costs = OMISSION * np.arange(len(row))
    return np.logaddexp.accumulate(row - costs) + costs
