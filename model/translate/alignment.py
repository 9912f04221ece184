"""Word alignments, from an engine's evidence of which source token each target token comes from.

The evidence is summed over words, and joined with what no model is needed to know: that words spelled alike belong
together, and that neighbours tend to stay neighbours (the HMM of Vogel et al. 1996, run in both directions).
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

from .. import limits
from ..search.engine import Weights
from ..text.casing import Casing, casing_of, usual_form, with_initial_capital
from ..text.invisible import without_invisible
from ..text.tokenizer import Tokenizer, normalize
from ..text.words import WORD, WORD_CHARACTER, Span, Words, has_letters, piece_spans
from .context import Backend, Route
from .requests import Link

# Chosen on newstest2017, against another aligner's links; see benchmarks/content/alignment.py.
ALIKE, SHARED_LETTERS = 0.3, 1.0  # Evidence from spelling alone, and the log of the factor by which it adds to other.
UNLIKE_KINDS = 2.0  # The log of the factor against a link between a word and a punctuation mark.
LONG_WORD = 0.7  # A source word's evidence is divided by its tokens to this power,
POPULAR_WORD = 0.3  # and by all that it has to this one.
JUMP, STAY = 1.2, 0.5  # A jump of d words too many has the weight (1 + d) ** -JUMP. Staying at a word has STAY of that.
UNALIGNED = 0.2  # The weight of no word at all, where an average word has 1.
LINKED = 0.4
SAME_WORD, ANY_WORD = 0.55, 0.3  # The weights from which a neighbour belongs to a slot too, and a word at all.

NO_SPACE_BEFORE = {*".,;:!?)]", "'s"}  # Tokenized text has a space before these, which the model never saw there.
PART = regex.compile(rf"'s$|{WORD_CHARACTER}+(?:[-.,'’]{WORD_CHARACTER}+)*|{WORD.pattern}", regex.V1)


class WordPair(NamedTuple):
    source: Words
    target: Words
    tag: list[int]  # Goes before the source's tokens.


def word_weights(backend: Backend, pairs: Sequence[WordPair]) -> list[Weights]:
    """For each pair [target words, source words], from 0 to 1: how likely it is that the two are linked."""
    found = [np.zeros((len(pair.target.spans), len(pair.source.spans))) for pair in pairs]
    tokenizer = backend.tokenizer
    sources = tokenizer.source.encode([pair.source.text for pair in pairs])
    targets = tokenizer.encode([pair.target.text for pair in pairs])
    rows = [row for row, weights in enumerate(found) if weights.size and sources[row] and targets[row]]
    evidence = backend.evidence([pairs[row].tag for row in rows], [(sources[row], targets[row]) for row in rows])
    for row, of_tokens in zip(rows, evidence, strict=True):
        source, target, _ = pairs[row]
        in_source = _membership(source, tokenizer.source.pieces(sources[row]))
        in_target = _membership(target, tokenizer.pieces(targets[row]))
        of_words = _normalize_rows(in_target) @ of_tokens @ in_source.T / in_source.sum(axis=1).clip(1) ** LONG_WORD
        found[row] = _in_both_directions(_with_spelling(of_words + 1e-6, source, target))
    return found


def _membership(words: Words, pieces: list[str]) -> Weights:
    """[words, tokens], 1 where they overlap."""
    own, tokens = np.array(words.spans), np.array(piece_spans(words.text, pieces))
    return ((own[:, :1] < tokens[:, 1]) & (tokens[:, 0] < own[:, 1:])).astype(np.float64)


def _normalize_rows(weights: Weights) -> Weights:
    return weights / weights.sum(axis=1, keepdims=True).clip(1e-30)


def _with_spelling(evidence: Weights, source: Words, target: Words) -> Weights:
    sources, targets = ([span.of(side.text) for span in side.spans] for side in (source, target))
    columns: dict[str, int] = {}
    for word in sources:
        for gram in _trigrams(word):
            columns.setdefault(gram, len(columns))

    def grams_of(words: list[str]) -> tuple[Weights, Weights]:
        has = np.zeros((len(words), len(columns)))
        for row, word in enumerate(words):
            has[row, [columns[gram] for gram in _trigrams(word) if gram in columns]] = 1
        return has, np.array([len(_trigrams(word)) for word in words])

    in_source, source_grams = grams_of(sources)
    in_target, target_grams = grams_of(targets)
    alike = 2 * in_target @ in_source.T / np.add.outer(target_grams, source_grams)  # Dice's coefficient.
    unlike = np.not_equal.outer(*(list(map(has_letters, side)) for side in (targets, sources)))
    return (evidence + ALIKE * alike**2) * np.exp(SHARED_LETTERS * alike - UNLIKE_KINDS * unlike)


@lru_cache(maxsize=2**14)
def _trigrams(word: str) -> frozenset[str]:
    padded = f" {word.lower()} "
    return frozenset(padded[start : start + 3] for start in range(len(padded) - 2))


def _in_both_directions(evidence: Weights) -> Weights:
    shares = _normalize_rows(evidence / evidence.sum(axis=0) ** POPULAR_WORD)
    return (_posteriors(shares) + _posteriors(_normalize_rows(shares.T)).T) / 2


def _posteriors(emissions: Weights) -> Weights:
    """[steps, states] -> the same, by the forward-backward algorithm. An unaligned step keeps the state that it had."""
    steps, states = emissions.shape
    places = np.arange(states, dtype=np.float64)
    distances = places - places[:, None]
    transitions = _normalize_rows((1 + abs(distances - 1)) ** -JUMP * np.where(distances == 0, STAY, 1))
    skip = UNALIGNED / states
    aligned, forward, backward = np.empty((3, steps, states))
    before = arriving = (1 + places) ** -JUMP
    for step in range(steps):
        here = arriving * emissions[step]
        either = here + before * skip
        total = either.sum()
        aligned[step], forward[step] = here / total, either / total
        before, arriving = forward[step], forward[step] @ transitions
    backward[-1] = (states - places) ** -JUMP
    for step in range(steps - 1, 0, -1):
        earlier = transitions @ (emissions[step] * backward[step]) + backward[step] * skip
        backward[step - 1] = earlier / earlier.sum()
    return aligned * backward / (forward * backward).sum(axis=1, keepdims=True)


def linked_words(weights: Sequence[Weights] | Weights) -> list[list[int]]:
    """For each target word, the source words that it is linked to."""
    return [np.flatnonzero(row > LINKED).tolist() for row in weights]


def best_cut(weights: Weights, at: int) -> Weights:
    """For each place among the target's words [T + 1], how well it agrees with a cut before source word `at`."""
    leaning = weights[:, :at].sum(axis=1) - weights[:, at:].sum(axis=1)
    scores = np.concatenate([[0], leaning.cumsum()])
    if at:  # Of two places that agree as well, the one next to the same word.
        scores[1:] += weights[:, at - 1] / 2
    if at < weights.shape[1]:
        scores[:-1] += weights[:, at : at + 2].max(axis=1) / 2
    return scores


def align_lines(
    backend: Backend, route: Route, sources: Sequence[str], targets: Sequence[str], first: int
) -> list[tuple[Link, ...]]:
    """The word alignment of each source and its given target. Errors number the lines from `first`."""
    tokenizer = backend.tokenizer
    source_language, target_language = route.languages
    lengths = zip(map(len, tokenizer.source.encode(sources)), map(len, tokenizer.encode(targets)), strict=True)
    limits.check_scored(map(max, lengths), "tokens", first)
    read = [_words(line, tokenizer.source, source_language) for line in sources]
    written = [_words(line, tokenizer, target_language) for line in targets]
    pairs = [WordPair(source, target, route.tag) for (source, _), (target, _) in zip(read, written, strict=True)]
    found = []
    for (_, rows), (_, columns), weights in zip(written, read, word_weights(backend, pairs), strict=True):
        linked = (
            (columns[source], row) for row, own in zip(rows, linked_words(weights), strict=True) for source in own
        )
        found.append(tuple(sorted({Link(i, j) for i, j in linked if i is not None and j is not None})))
    return found


def _words(line: str, tokenizer: Tokenizer, language: str) -> tuple[Words, list[int | None]]:
    """The line as the model knows text, its words and punctuation marks, and the spaced word that each speaks for.

    A full stop speaks for none: two words are not linked merely because each ends its sentence.
    """
    casing = casing_of(line, language)
    text, spans, numbers = "", list[Span](), list[int | None]()
    for number, chunk in enumerate(line.split()):
        chunk = normalize(without_invisible(chunk))
        if casing in (Casing.CAPITALS, Casing.TITLE):
            chunk = WORD.sub(lambda word: usual_form(word[0], casing, tokenizer, language), chunk)
            if number == 0:
                chunk = with_initial_capital(chunk, language)
        if text and chunk and chunk not in NO_SPACE_BEFORE and text[-1] not in "([":
            text += " "
        parts = list(PART.finditer(chunk))
        has_word = has_letters(chunk)
        spans += [Span(len(text) + part.start(), len(text) + part.end()) for part in parts]
        numbers += [None if has_word and not has_letters(part[0]) else number for part in parts]
        text += chunk
    return Words(text, spans), numbers
