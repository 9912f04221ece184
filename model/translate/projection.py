"""Carrying a sentence's elements and points over to its translation, by the word alignment.

Each element gets the one span that agrees best with the alignment, inside with inside and outside with outside (Zenkel
et al. 2021). It is chosen within its parent's and apart from its siblings', so the result is always properly nested.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..search.engine import Weights
from ..text.content import Close, Open
from ..text.passage import Boundary
from ..text.words import Span, is_spaced_letter, is_unspaced
from .alignment import best_cut
from .restoring import TargetWord
from .sentence import SourceWord

ProjectedItem = TargetWord | Open | Close | Span  # A span is a point of the passage.

UNALIGNED = 0.1  # What it costs an element to take in a word that is aligned to nothing.
SPLIT_WORD = 0.3  # And to start or end at a hyphen or an apostrophe.


@dataclass
class MarkupNode:
    """An element, a point, or the whole sentence. An element that goes on beyond the sentence lacks that mark."""

    source: range  # Of words.
    opening: Open | Span | None = None
    closing: Close | None = None
    children: list["MarkupNode"] = field(default_factory=list)
    target: range = range(0)


def project(
    source: Sequence[SourceWord], boundaries: Sequence[Boundary], points: Sequence[Span], target: list[TargetWord]
) -> Iterator[ProjectedItem]:
    """The target's words in order, with each boundary's mark and each point among them."""
    weights = np.array([word.weights for word in target]).reshape(len(target), len(source))
    root = _tree(source, boundaries, points)
    root.target = range(len(target))
    stack: list[MarkupNode | ProjectedItem] = [root]  # A stack, since elements may nest deeper than Python's calls.
    while stack:
        node = stack.pop()
        if not isinstance(node, MarkupNode):
            yield node
            continue
        _place_children(node, weights, source, target)
        inside: list[MarkupNode | ProjectedItem | None] = [node.opening]
        done = node.target.start
        for child in sorted(node.children, key=lambda child: (child.target.start, child.target.stop)):
            inside += [*target[done : child.target.start], child]
            done = child.target.stop
        inside += [*target[done : node.target.stop], node.closing]
        stack += [each for each in reversed(inside) if each is not None]


def _tree(words: Sequence[SourceWord], boundaries: Sequence[Boundary], points: Sequence[Span]) -> MarkupNode:
    """An element holds each word that it touches, unless an earlier sibling has it."""
    starts, ends = [word.span.start for word in words], [word.span.end for word in words]
    events = sorted([*boundaries, *((point.start, point) for point in points)], key=lambda event: event[0])
    path, taken = [MarkupNode(range(0))], 0
    for offset, mark in events:
        if isinstance(mark, Close):
            taken = max(taken, bisect_left(starts, offset))
            node = path.pop()
            node.closing, node.source = mark, range(node.source.start, taken)
            if not path:  # It was opened before the sentence.
                path.append(MarkupNode(range(0), children=[node]))
            continue
        taken = max(taken, bisect_right(ends, offset))
        path[-1].children.append(MarkupNode(range(taken, taken), mark))
        if isinstance(mark, Open):
            path.append(path[-1].children[-1])
    for node in path:
        node.source = range(node.source.start, len(words))
    return path[0]


def _place_children(
    parent: MarkupNode, weights: Weights, source: Sequence[SourceWord], target: list[TargetWord]
) -> None:
    low, high = parent.target.start, parent.target.stop
    free = np.zeros(len(target), bool)
    free[low:high] = True
    may_cut = np.zeros(len(target) + 1, bool)
    may_cut[low : high + 1] = True

    def goes_beyond(node: MarkupNode) -> bool:
        return node.opening is None or (isinstance(node.opening, Open) and node.closing is None)

    placed = set()
    for child in sorted(parent.children, key=lambda child: (not goes_beyond(child), len(child.source))):
        span = _best_span(child, parent, free, weights, target) if child.source else None
        if span is None and goes_beyond(child):
            span = range(low, low) if child.opening is None else range(high, high)
        if span is not None:
            child.target = span
            free[span.start : span.stop] = False
            may_cut[span.start + 1 : span.stop] = False
            placed.add(id(child))
            if span and goes_beyond(child):  # Nothing may come between it and the sentence's edge.
                may_cut[low if child.opening is None else high] = False

    earliest = low  # The rest keep their order, as time stamps must.
    for child in (child for child in parent.children if id(child) not in placed):
        scores = _cut_scores(child.source.start, parent, weights, source, target)
        allowed = np.flatnonzero(may_cut[earliest:]) + earliest
        earliest = int(allowed[scores[allowed].argmax()]) if len(allowed) else earliest
        child.target = range(earliest, earliest)


def _best_span(
    node: MarkupNode, parent: MarkupNode, free: NDArray[np.bool_], weights: Weights, target: list[TargetWord]
) -> range | None:
    low, high = parent.target.start, parent.target.stop
    if not free.any():
        return None
    if node.source == parent.source:
        return parent.target
    inside = weights[:, node.source.start : node.source.stop].sum(axis=1)
    gains = np.where(free, 2 * inside - weights.sum(axis=1) - UNALIGNED, -2.0 * len(target))
    totals = np.concatenate([[0], gains.cumsum()])
    edges = np.array([SPLIT_WORD * _splits_a_word(target, cut) for cut in range(len(target) + 1)])
    scores = (totals - edges)[None, :] - (totals + edges)[:, None]  # [start, stop]
    taken = np.concatenate([[0], (~free).cumsum()])
    allowed = np.triu(taken[None, :] == taken[:, None], 1)
    if node.opening is None:
        allowed[np.arange(len(allowed)) != low] = False
    elif node.closing is None:
        allowed[:, np.arange(len(allowed)) != high] = False
    if not allowed.any():
        return None
    start, stop = np.unravel_index(np.where(allowed, scores, -np.inf).argmax(), scores.shape)
    return range(start, stop)


def _splits_a_word(target: list[TargetWord], cut: int) -> bool:
    if not 0 < cut < len(target) or target[cut].gap:
        return False
    left, right = target[cut - 1].text[-1], target[cut].text[0]
    return all(side in "-'’" or is_spaced_letter(side) for side in (left, right))


def _cut_scores(
    at: int, parent: MarkupNode, weights: Weights, source: Sequence[SourceWord], target: list[TargetWord]
) -> Weights:
    """For each place among the target's words, how well it matches the place before source word `at`."""
    places = np.arange(len(target) + 1.0)
    if at <= parent.source.start:
        return -places
    if at >= parent.source.stop:
        return places
    is_before_space = [bool(word.gap) or is_unspaced(word.text[0]) for word in target]
    is_alike = np.append(np.equal(is_before_space, bool(source[at].gap)), False)
    return best_cut(weights, at) + is_alike - [_splits_a_word(target, cut) for cut in range(len(places))]
