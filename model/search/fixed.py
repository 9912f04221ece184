"""Beam search and sampling with their bookkeeping on the device, so that a whole step is one CUDA graph.

They find what `search.beam` and `search.sampling` do. The host only asks, now and then, whether all have ended.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..batch import Side
from ..cuda.decoding import FixedDecoding
from ..cuda.graphs import Program, run
from .beam import top_candidates
from .cache import mean_probability
from .engine import Hypothesis, Sampling, SearchConfig, SpecialTokens
from .sampling import draw, uniform_numbers

STEPS_BETWEEN_READS = 4
BLOCK = 128


class FixedSearch(ABC):
    """For batch after batch of B `sentences`. Steps past a batch's end change no result."""

    def __init__(
        self,
        members: Sequence[FixedDecoding],
        sentences: int,
        positions: int,
        config: SearchConfig,
        special: SpecialTokens,
    ) -> None:
        device = members[0].model.device
        self.members, self.positions, self.config = members, positions, config
        self.forced_tag = members[0].model.config.forced_tag
        self.start_id, self.end_id = special.start_id, special.end_id
        self.banned = torch.tensor(special.banned, dtype=torch.int64, device=device)
        self.penalties = torch.tensor(
            [config.penalty(length) for length in range(positions + 2)], dtype=torch.float64, device=device
        )

        integers = partial(torch.zeros, dtype=torch.int64, device=device)
        self.caps = integers(sentences)
        self.length = integers(1)  # Of the hypotheses so far.
        self.searching = torch.ones(sentences, dtype=torch.bool, device=device)
        self.tokens = integers(sentences, config.width)
        self.history = integers(sentences, config.width, positions)
        self.scores = torch.zeros(sentences, config.width, device=device)
        self.found_scores = self.penalties.new_zeros(sentences, config.most_hypotheses)
        self.found_lengths = integers(sentences, config.most_hypotheses)
        self.found_ids = integers(sentences, config.most_hypotheses, positions)

    def start(self, source: Side, caps: list[int], keys: Sequence[tuple[int, ...]]) -> None:
        """A new batch. Each cap is below `positions`; the keys are for sampling."""
        for member in self.members:
            member.start(source)
        self.caps.copy_(torch.tensor(caps))
        self.length.zero_()
        self.searching.fill_(True)
        self.tokens.fill_(self.start_id)
        self.scores.zero_()
        self.found_scores.fill_(-torch.inf)
        self.found_lengths.zero_()

    def force(self, tags: Tensor) -> None:
        """After `start`, for a model with a forced tag: read the start token, and go on from tags [B, 1]."""
        for member in self.members:
            member.step(self.tokens, self.length)
        self.tokens.copy_(tags)

    @abstractmethod
    def _choose(self, logits: Tensor, normalizers: Tensor, at_cap: Tensor) -> None:
        """Set the next `tokens`, record what has ended, and update `searching`. A sentence `at_cap` [B, 1] must end.

        The log-probabilities are logits [B, W, V] less normalizers [B, W]. Materializing them takes much of a step.
        """

    def step(self) -> Iterator[Tensor]:
        """A program with nothing to sum."""
        position = self.length + 1 if self.forced_tag else self.length
        each = [member.step(self.tokens, position) for member in self.members]
        logits, normalizers = each[0]
        if len(each) > 1:
            logits = mean_probability([of_member - normalizer.unsqueeze(2) for of_member, normalizer in each])
            normalizers = torch.zeros_like(normalizers)
        self._forbid(logits)
        self._choose(logits, normalizers, (self.length == self.caps).unsqueeze(1))
        self.searching &= self.length < self.caps
        self.history.index_copy_(2, self.length, self.tokens.unsqueeze(2))
        self.length.add_(1).clamp_(max=self.positions - 1)
        yield from ()

    def finish(self, step: Program) -> list[list[Hypothesis]]:
        """`step` is this search's own, captured or not."""
        while self.searching.any():
            for _ in range(STEPS_BETWEEN_READS):
                run(step)
        columns = (each.tolist() for each in (self.caps, self.found_scores, self.found_lengths, self.found_ids))
        return [
            [
                Hypothesis(score, ids[:length], length == cap)
                for score, length, ids in zip(*found, strict=True)
                if length
            ]
            for cap, *found in zip(*columns, strict=True)
        ]

    def _forbid(self, logits: Tensor) -> None:
        logits.index_fill_(2, self.banned, -torch.inf)
        logits[..., self.end_id].masked_fill_(self.length == 0, -torch.inf)
        ngram = self.config.no_repeat_ngram
        if 0 < ngram <= self.positions:
            seen = self.history.unfold(2, ngram, 1)
            places = torch.arange(self.positions, device=seen.device)
            latest = self.history.index_select(2, (self.length - ngram + 1 + places[: ngram - 1]).clamp(min=0))
            repeats = (seen[..., :-1] == latest.unsqueeze(2)).all(dim=3) & (places[ngram - 1 :] < self.length)
            logits.scatter_add_(2, seen[..., -1], logits.new_zeros(repeats.shape).masked_fill_(repeats, -torch.inf))

    def _penalty(self, more: int) -> Tensor:
        return self.penalties.index_select(0, self.length + more)


class FixedBeamSearch(FixedSearch):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.beams = torch.arange(self.config.beam, device=self.caps.device)
        self.ended = torch.zeros_like(self.caps)

    def start(self, source: Side, caps: list[int], keys: Sequence[tuple[int, ...]]) -> None:
        super().start(source, caps, keys)
        self.scores[:, 1:] = -torch.inf  # The beams start out alike, so only one is alive.
        self.ended.zero_()

    def _choose(self, logits: Tensor, normalizers: Tensor, at_cap: Tensor) -> None:
        width, offsets = self.config.beam, self.scores - normalizers
        # Each beam can end once, so the best 2W candidates hold W that go on.
        candidates, parents, tokens = _best_candidates(logits, offsets, 2 * width)
        ends = tokens == self.end_id
        self._record(
            torch.where(at_cap, logits[..., self.end_id] + offsets, candidates[:, :width]),
            torch.where(at_cap, self.beams, parents[:, :width]),
            at_cap | ends[:, :width],
        )

        chosen = ends.long().argsort(dim=1, stable=True)[:, :width]
        parents = parents.gather(1, chosen)
        self.scores.copy_(candidates.masked_fill(ends, -torch.inf).gather(1, chosen))
        self.tokens.copy_(tokens.gather(1, chosen))
        self.history.copy_(_rows(self.history, parents))
        for member in self.members:
            member.follow(parents)

        if width == 1:
            self.searching &= self.ended == 0
        penalty = torch.where(self.ended < width, self.penalties.index_select(0, self.caps + 1), self._penalty(2))
        self.searching &= self.scores[:, 0] / penalty > self.found_scores[:, self.config.n_best - 1]

    def _record(self, candidates: Tensor, parents: Tensor, ends: Tensor) -> None:
        """Merges those of the candidates [B, W] that end into the n best."""
        ends = ends & candidates.isfinite() & self.searching.unsqueeze(1)
        self.ended += ends.sum(dim=1)
        scores = torch.cat(
            [self.found_scores, (candidates.double() / self._penalty(1)).masked_fill(~ends, -torch.inf)], 1
        )
        lengths = torch.cat([self.found_lengths, ends * self.length], dim=1)
        ids = torch.cat([self.found_ids, _rows(self.history, parents)], dim=1)
        best = scores.argsort(dim=1, descending=True, stable=True)[:, : self.config.most_hypotheses]
        self.found_scores.copy_(scores.gather(1, best))
        self.found_lengths.copy_(lengths.gather(1, best))
        self.found_ids.copy_(_rows(ids, best))


class FixedSampling(FixedSearch):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.is_not_end = torch.arange(self.members[0].model.config.vocab_size, device=self.caps.device) != self.end_id
        self.sampling = self.config.sampling or Sampling()
        self.uniform = self.scores.new_zeros(len(self.caps), self.positions, self.config.width)
        self.found_ids = self.history

    def start(self, source: Side, caps: list[int], keys: Sequence[tuple[int, ...]]) -> None:
        super().start(source, caps, keys)
        self.uniform.copy_(uniform_numbers(self.sampling, keys, self.positions, self.config.width))

    def _choose(self, logits: Tensor, normalizers: Tensor, at_cap: Tensor) -> None:
        log_probs = (logits - normalizers.unsqueeze(2)).masked_fill_(at_cap.unsqueeze(2) & self.is_not_end, -torch.inf)
        tokens = draw(log_probs, self.uniform.index_select(1, self.length).squeeze(1), self.sampling)
        self.scores += log_probs.gather(2, tokens).squeeze(2)
        self.tokens.copy_(tokens.squeeze(2))
        ends = (self.tokens == self.end_id) & (self.found_lengths == 0) & self.searching.unsqueeze(1)
        self.found_scores.copy_(torch.where(ends, self.scores.double() / self._penalty(1), self.found_scores))
        self.found_lengths += ends * self.length
        self.searching &= (self.found_lengths == 0).any(dim=1)


def _best_candidates(logits: Tensor, offsets: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """`top_candidates` in one pass over the logits: the best tokens lie in the blocks that have the best maxima."""
    size = logits.size(2)
    if size < count * BLOCK:
        return top_candidates(logits, offsets, count)
    whole = (size - 1) // BLOCK * BLOCK
    maxima = torch.cat([logits[..., :whole].unflatten(2, (-1, BLOCK)).amax(3), logits[..., whole:].amax(2, True)], 2)
    blocks = (maxima + offsets.unsqueeze(2)).flatten(1).topk(count, sorted=False).indices.unsqueeze(2)
    places = (blocks % maxima.size(2) * BLOCK + torch.arange(BLOCK, device=logits.device)).flatten(1)
    beams, tokens = (blocks // maxima.size(2)).expand(-1, -1, BLOCK).flatten(1), places.clamp(max=size - 1)
    scores = logits.flatten(1).gather(1, beams * size + tokens) + offsets.gather(1, beams)
    candidates, best = scores.masked_fill_(places >= size, -torch.inf).topk(count)
    return candidates, beams.gather(1, best), tokens.gather(1, best)


def _rows(x: Tensor, rows: Tensor) -> Tensor:
    """x [B, W, T], rows [B, n] -> [B, n, T]."""
    return x.take_along_dim(rows.unsqueeze(2), dim=1)
