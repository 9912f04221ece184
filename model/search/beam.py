"""Batched beam search with the paper's length penalty (section 6.1). A beam of 1 is greedy search."""

from functools import partial

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from .cache import Decoding
from .engine import Hypothesis, SearchConfig

BLOCK = 64


def beam_search(
    decoding: Decoding, caps: Tensor, config: SearchConfig, start_id: int, end_id: int, banned: list[int]
) -> list[list[Hypothesis]]:
    """The n best hypotheses of each sentence, best first, each of 1 to caps[b] tokens.

    A sentence stops when no live beam could still win under the length penalty; or, once as many hypotheses have ended
    as the beam is wide, when none would win by ending now. Its result does not depend on the rest of the batch.
    """
    width, limits = config.beam, caps.cpu().numpy()
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    # The bookkeeping is in NumPy, where a small operation costs a fraction of PyTorch's and no GPU is waited for.
    active = np.arange(len(limits))  # The sentence in each row.
    largest_penalty = np.array([config.penalty(cap + 1) for cap in limits.tolist()])
    history = np.full((len(limits), width, 1), start_id, np.int64)
    scores = np.full((len(limits), width), -np.inf, np.float32)
    scores[:, 0] = 0  # The beams start out alike, so only one is alive.
    ended, to_beat = np.zeros_like(limits), np.full(len(limits), -np.inf)
    tensor = partial(torch.as_tensor, device=caps.device)

    for length in range(limits.max() + 1):
        log_probs = decoding.step(tensor(history[:, :, -1]))
        at_cap = limits[active] == length
        forbid(log_probs, tensor(history[:, :, 1:]), tensor(at_cap), end_id, banned, config.no_repeat_ngram)
        # Each beam can end once, so the best 2W candidates hold W that go on.
        best = best_candidates(log_probs, tensor(scores), 2 * width)
        candidates, parents, tokens = (each.numpy(force=True) for each in best)
        ends = tokens == end_id

        for row, rank in np.argwhere((ends & np.isfinite(candidates))[:, :width]).tolist():
            sentence, ids = active[row], history[row, parents[row, rank], 1:].tolist()
            score = float(candidates[row, rank]) / config.penalty(length + 1)
            found = [*finished[sentence], Hypothesis(score, ids, bool(at_cap[row]))]
            finished[sentence] = sorted(found, key=lambda hypothesis: -hypothesis.score)[: config.most_hypotheses]
            ended[sentence] += 1
            if len(found) >= config.n_best:
                to_beat[sentence] = finished[sentence][config.n_best - 1].score if width > 1 else np.inf

        rows = np.arange(len(active))[:, None]
        chosen = rows, ends.argsort(axis=1, kind="stable")[:, :width]
        scores = np.where(ends, -np.inf, candidates)[chosen]
        history = np.concatenate([history[rows, parents[chosen]], tokens[chosen][:, :, None]], axis=2)
        decoding.follow(tensor(parents[chosen]))

        penalty = np.where(ended < width, largest_penalty, config.penalty(length + 2))
        can_improve = scores[:, 0] / penalty[active] > to_beat[active]
        if not can_improve.any():
            break
        if not can_improve.all():
            kept = fill_gaps(can_improve)
            active, scores, history = active[kept], scores[kept], history[kept]
            decoding.keep(tensor(kept))
    return finished


def forbid(log_probs: Tensor, history: Tensor, at_cap: Tensor, end_id: int, banned: list[int], ngram: int) -> None:
    """Rule out, in log_probs [B, W, V], what may not follow history [B, W, T]."""
    length = history.size(2)
    log_probs[:, :, [*banned, end_id] if length == 0 else banned] = -torch.inf  # No empty translation.
    if 0 < ngram <= length:
        seen = history.unfold(2, ngram, 1)
        repeats = (seen[..., :-1] == history[:, :, None, length - ngram + 1 :]).all(dim=-1)
        log_probs.scatter_add_(2, seen[..., -1], torch.where(repeats, -torch.inf, 0.0))
    if at_cap.any():
        log_probs[at_cap, :, :end_id] = -torch.inf
        log_probs[at_cap, :, end_id + 1 :] = -torch.inf


def top_candidates(log_probs: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """log_probs [B, W, V], scores [B, W] -> the scores, beams and tokens [B, count] of the best continuations."""
    best, tokens = log_probs.topk(min(count, log_probs.size(2)), sorted=False)
    candidates, index = (best + scores.unsqueeze(2)).flatten(1).topk(count)
    return candidates, index // best.size(2), tokens.flatten(1).gather(1, index)


def best_candidates(log_probs: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """`top_candidates`. On a CPU, it is faster to look only in the blocks of tokens that have the best maxima."""
    size = log_probs.size(2)
    if log_probs.is_cuda or size < 2 * count * BLOCK:
        return top_candidates(log_probs, scores, count)
    whole = (size - 1) // BLOCK * BLOCK
    sentences = np.arange(len(scores))[:, None]
    maxima = [log_probs[..., :whole].unflatten(2, (-1, BLOCK)).amax(3), log_probs[..., whole:].amax(2, keepdim=True)]
    blocks = torch.cat(maxima, dim=2).add_(scores.unsqueeze(2)).flatten(1).topk(count, sorted=False).indices
    beams, block = np.divmod(blocks.numpy(), whole // BLOCK + 1)
    firsts = np.minimum(block * BLOCK, size - BLOCK)  # The last block is read with the end of the one before it.
    found = sliding_window_view(log_probs.numpy(), BLOCK, axis=2)[sentences, beams, firsts]  # [B, count, BLOCK]
    found += scores.numpy()[sentences, beams][:, :, None]
    found[block * BLOCK > firsts, : whole + BLOCK - size] = -np.inf
    candidates, index = torch.from_numpy(found).flatten(1).topk(count)
    which, offsets = np.divmod(index.numpy(), BLOCK)
    return candidates, torch.from_numpy(beams[sentences, which]), torch.from_numpy(firsts[sentences, which] + offsets)


def fill_gaps(keep: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The indices where keep [B] is true, the last ones moved into the gaps so that the others stay in place."""
    count = int(keep.sum())
    rows = np.arange(count, dtype=np.int64)
    rows[~keep[:count]] = np.flatnonzero(keep[count:]) + count
    return rows
