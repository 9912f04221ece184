"""Beam search for translations that hold given phrases, by dynamic beam allocation (Post and Vilar 2018).

Hypotheses that have met as many constraints form a bank, and the beam is shared out among the banks. So a phrase stands
where the model likes it best, and the words around it are the model's.

A model would write a word that it does not know anywhere, and its own word as well. So its own is forbidden, and a
share of that word's probability goes to the phrase.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .beam import fill_gaps, forbid
from .cache import Decoding
from .engine import Constraint, Hypothesis, SearchConfig, SpecialTokens

OWN_TOKENS = 4  # A hypothesis goes on with so many of the model's best tokens, and with each that a phrase needs.
LOG_SHARE = -7.0  # Of the replaced word's probability. It is small, so that a known phrase chooses its own article.
LOOKAHEAD = 5  # A hypothesis is dropped if it could not win even with so many more tokens for free.


class _Progress(NamedTuple):
    unmet: tuple[Constraint, ...]
    begun: tuple[int, ...] = ()  # The start of a phrase.
    ends_word: bool = False


class _Beam(NamedTuple):
    score: float
    progress: _Progress
    ids: tuple[int, ...] = ()
    parent: int = 0

    @property
    def bank(self) -> tuple[int, int]:
        return -len(self.progress.unmet), len(self.progress.begun)


def _after(progress: _Progress, token: int) -> _Progress:
    unmet = progress.unmet
    for begun in ((*progress.begun, token), (token,)):
        for index, constraint in enumerate(unmet):
            if begun in constraint.phrases:
                return _Progress(unmet[:index] + unmet[index + 1 :], ends_word=not constraint.may_go_on)
        if any(phrase[: len(begun)] == begun for constraint in unmet for phrase in constraint.phrases):
            return _Progress(unmet, begun)
    return _Progress(unmet)


def _needed(progress: _Progress) -> frozenset[int]:
    """The tokens that go on with a phrase, or else start one."""
    done = len(progress.begun)
    phrases = (phrase for constraint in progress.unmet for phrase in constraint.phrases)
    return frozenset(phrase[done] for phrase in phrases if phrase[:done] == progress.begun)


class _Sentence:
    """Its search, which depends on no other sentence's."""

    def __init__(self, constraints: Sequence[Constraint], cap: int, config: SearchConfig, end_id: int) -> None:
        self.config, self.end_id = config, end_id
        self.cap = cap + sum(max(map(len, constraint.phrases)) for constraint in constraints)
        written = {token for each in constraints for phrase in each.phrases for token in phrase}
        self.forbidden = {token for each in constraints for token in each.replaced} - written
        self.tokens = sorted(written.union(*(each.replaced for each in constraints)))
        self.beams = [_Beam(0.0, _Progress(tuple(constraints)))]
        self.finished: list[Hypothesis] = []
        self._after, self._needed = cache(_after), cache(_needed)

    def step(self, own: list[list[int]], own_scores: list[list[float]], token_scores: list[list[float]]) -> None:
        """For each beam: its best tokens, their log-probabilities, and those of `self.tokens`."""
        n_best = self.config.n_best
        to_beat = self.finished[n_best - 1].score if len(self.finished) >= n_best else -np.inf
        least, candidates = to_beat * self.config.penalty(len(self.beams[0].ids) + LOOKAHEAD), []
        for parent, beam in enumerate(self.beams):
            choices = self._choices(beam.progress, dict(zip(self.tokens, token_scores[parent], strict=False)))
            for token, score in zip(own[parent], own_scores[parent], strict=True):
                if token not in self.forbidden:
                    choices.setdefault(token, score)
            for token, score in choices.items():
                total = beam.score + score
                if token == self.end_id and total > -np.inf:
                    self._finish(beam, total)
                elif total > least:
                    candidates.append(_Beam(total, self._after(beam.progress, token), (*beam.ids, token), parent))
        self.beams = self._allocated(candidates)

    def _choices(self, progress: _Progress, scores: dict[int, float]) -> dict[int, float]:
        """The tokens that a phrase needs next."""
        choices = {token: scores[token] for token in self._needed(progress)}
        for constraint in () if progress.begun else progress.unmet:
            share = max((scores[token] for token in constraint.replaced), default=-np.inf) + LOG_SHARE
            for first, *_ in constraint.phrases:
                choices[first] = max(choices[first], share)
        return choices

    def _finish(self, beam: _Beam, score: float) -> None:
        is_capped = len(beam.ids) == self.cap
        if not beam.progress.unmet or (is_capped and not self.finished):
            penalty = self.config.penalty(len(beam.ids) + 1)
            found = Hypothesis(score / penalty, list(beam.ids), is_capped)
            self.finished = sorted([*self.finished, found], key=lambda each: -each.score)[: self.config.most_hypotheses]

    def _allocated(self, candidates: list[_Beam]) -> list[_Beam]:
        """The best of each bank, then the second best, and so on. The fullest bank is sure of a place."""
        fullest, sizes = max((beam.bank for beam in candidates), default=None), Counter[tuple[int, int]]()
        ranked = []
        for beam in sorted(candidates, key=lambda beam: -beam.score):
            rank = sizes[bank := beam.bank]
            ranked.append((-1 if bank == fullest and not rank else rank, beam))
            sizes[bank] += 1
        return [beam for _, beam in sorted(ranked, key=lambda pair: pair[0])[: self.config.beam]]


def constrained_search(
    decoding: Decoding,
    caps: Tensor,
    config: SearchConfig,
    special: SpecialTokens,
    constraints: Sequence[Sequence[Constraint]],
    inside_word: Tensor,
) -> list[list[Hypothesis]]:
    """As `beam_search`. A phrase's tokens do not count against the cap. inside_word [V]: tokens that go on a word."""
    start_id, end_id, banned = special
    sentences = [_Sentence(own, cap, config, end_id) for own, cap in zip(constraints, caps.tolist(), strict=True)]
    active, tensor = sentences, partial(torch.tensor, device=caps.device)
    most_tokens = max(len(sentence.tokens) for sentence in sentences)
    phrase_tokens = tensor([[*each.tokens, *[end_id] * (most_tokens + 1 - len(each.tokens))] for each in sentences])

    def rows() -> list[list[_Beam]]:
        """Places that no hypothesis has are filled, and ignored."""
        return [[*each.beams, *each.beams[:1] * (config.beam - len(each.beams))] for each in active]

    history = torch.full((len(sentences), config.beam, 1), start_id, device=caps.device)
    while True:
        log_probs = decoding.step(history[:, :, -1])
        at_cap = tensor([each.cap == history.size(2) - 1 for each in active])
        forbid(log_probs, history[:, :, 1:], at_cap, end_id, banned, config.no_repeat_ngram)
        ends_word = tensor([[beam.progress.ends_word for beam in beams] for beams in rows()])
        log_probs[ends_word] = log_probs[ends_word].masked_fill(inside_word, -torch.inf)
        scores, tokens = log_probs.topk(min(OWN_TOKENS, log_probs.size(2)))
        token_scores = log_probs.take_along_dim(phrase_tokens.unsqueeze(1), dim=2)
        for sentence, *found in zip(active, tokens.tolist(), scores.tolist(), token_scores.tolist(), strict=True):
            sentence.step(*found)

        kept = fill_gaps(np.array([bool(each.beams) for each in active])).tolist()
        if not kept:
            return [sentence.finished for sentence in sentences]
        if len(kept) < len(active):
            active, history, phrase_tokens = [active[row] for row in kept], history[kept], phrase_tokens[kept]
            decoding.keep(tensor(kept))
        parents, last = tensor([[(beam.parent, beam.ids[-1]) for beam in beams] for beams in rows()]).unbind(2)
        history = torch.cat([history.take_along_dim(parents.unsqueeze(2), dim=1), last.unsqueeze(2)], dim=2)
        decoding.follow(parents)
