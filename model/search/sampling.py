"""Drawing translations at random. Each sentence has its own random numbers, so its batch does not matter."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .beam import fill_gaps, forbid
from .cache import Decoding
from .engine import Hypothesis, Sampling, SearchConfig


def sample(
    decoding: Decoding,
    caps: Tensor,
    config: SearchConfig,
    start_id: int,
    end_id: int,
    banned: list[int],
    keys: Sequence[tuple[int, ...]],
) -> list[list[Hypothesis]]:
    """`n_best` draws for each sentence, in the order drawn. keys[b] and the seed decide sentence b's."""
    sampling, width, steps = config.sampling or Sampling(), config.width, int(caps.max()) + 1
    draws = uniform_numbers(sampling, keys, steps, width).to(caps.device)
    results: dict[tuple[int, int], Hypothesis] = {}
    active = torch.arange(len(caps), device=caps.device)
    history = torch.full((len(caps), width, 1), start_id, device=caps.device)
    scores = torch.zeros(len(caps), width, device=caps.device)
    ended = torch.zeros_like(scores, dtype=torch.bool)

    for length in range(steps):
        log_probs = decoding.step(history[:, :, -1])
        at_cap = caps[active] == length
        forbid(log_probs, history[:, :, 1:], at_cap, end_id, banned, config.no_repeat_ngram)
        tokens = draw(log_probs, draws[active, length], sampling)
        scores += log_probs.gather(2, tokens).squeeze(2)
        ends = (tokens.squeeze(2) == end_id) & ~ended
        for row, column in ends.nonzero().tolist():
            score = float(scores[row, column]) / config.penalty(length + 1)
            ids = history[row, column, 1:].tolist()
            results[int(active[row]), column] = Hypothesis(score, ids, bool(at_cap[row]))
        ended |= ends
        rows = torch.as_tensor(fill_gaps(~ended.all(dim=1).cpu().numpy()), device=caps.device)
        if not len(rows):
            break
        active, scores, ended = active[rows], scores[rows], ended[rows]
        history = torch.cat([history, tokens], 2)[rows]
        decoding.keep(rows)
    return [[results[b, w] for w in range(width) if (b, w) in results] for b in range(len(caps))]


def uniform_numbers(sampling: Sampling, keys: Sequence[tuple[int, ...]], steps: int, width: int) -> Tensor:
    """[B, steps, W], each sentence's from its own key."""
    numbers = [np.random.default_rng([sampling.seed, *key]).random((steps, width), np.float32) for key in keys]
    return torch.from_numpy(np.stack(numbers))


def draw(log_probs: Tensor, uniform: Tensor, sampling: Sampling) -> Tensor:
    """log_probs [B, W, V], uniform [B, W] in [0, 1) -> tokens [B, W, 1]."""
    if 0 < sampling.top_k < log_probs.size(2):
        log_probs = log_probs.masked_fill(log_probs < log_probs.topk(sampling.top_k).values[..., -1:], -torch.inf)
    cumulative = (log_probs / sampling.temperature).softmax(dim=2).cumsum(dim=2)
    # In (0, total], so a token of probability 0 is never the first to reach it.
    tokens = torch.searchsorted(cumulative, (1 - uniform.unsqueeze(2)) * cumulative[..., -1:])
    return tokens.clamp_(max=log_probs.size(2) - 1)
