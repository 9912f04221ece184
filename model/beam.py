"""Batched beam search with the paper's length penalty (section 6.1). A beam of 1 is greedy search."""

import torch
from torch import Tensor

from .decoding import Decoding
from .search import Hypothesis, SearchConfig

BLOCK = 64


def beam_search(
    decoding: Decoding, caps: Tensor, config: SearchConfig, start_id: int, end_id: int, banned: list[int]
) -> list[list[Hypothesis]]:
    """The n best hypotheses of each sentence, best first, each of 1 to caps[b] tokens.

    A sentence stops when no live beam could still win under the length penalty; or, once as many hypotheses have ended
    as the beam is wide, when none would win by ending now. Its result does not depend on the rest of the batch.
    """
    width, device = config.beam, caps.device
    finished: list[list[Hypothesis]] = [[] for _ in caps]
    active = torch.arange(len(caps), device=device)  # The sentence in each row.
    kindest_penalty = torch.tensor([config.penalty(cap + 1) for cap in caps.tolist()], device=device)
    history = torch.full((len(caps), width, 1), start_id, device=device)
    scores = torch.full((len(caps), width), -torch.inf, device=device)
    scores[:, 0] = 0  # The beams start out alike, so only one is alive.
    ended = torch.zeros_like(caps)
    to_beat = torch.full((len(caps),), -torch.inf, device=device)

    for length in range(int(caps.max()) + 1):
        log_probs = decoding.step(history[:, :, -1])
        at_cap = caps[active] == length
        forbid(log_probs, history[:, :, 1:], at_cap, end_id, banned, config.no_repeat_ngram)
        # Each beam can end once, so the best 2W candidates hold W that go on.
        candidates, parents, tokens = best_candidates(log_probs, scores, 2 * width)
        ends = tokens == end_id

        rows, ranks = (ends & candidates.isfinite())[:, :width].nonzero(as_tuple=True)
        ended.index_add_(0, active[rows], torch.ones_like(rows))
        for sentence, score, ids, capped in zip(
            active[rows].tolist(), candidates[rows, ranks].tolist(),
            history[rows, parents[rows, ranks], 1:].tolist(), at_cap[rows].tolist(), strict=True,
        ):  # fmt: skip
            found = [*finished[sentence], Hypothesis(score / config.penalty(length + 1), ids, capped)]
            finished[sentence] = sorted(found, key=lambda hypothesis: -hypothesis.score)[: config.n_best]
            if len(found) >= config.n_best:
                to_beat[sentence] = finished[sentence][-1].score if width > 1 else torch.inf

        scores, chosen = candidates.masked_fill(ends, -torch.inf).topk(width, dim=1)
        parents, tokens = parents.gather(1, chosen), tokens.gather(1, chosen)
        history = torch.cat([history.take_along_dim(parents.unsqueeze(2), dim=1), tokens.unsqueeze(2)], dim=2)
        decoding.follow(parents)

        penalty = torch.where(ended < width, kindest_penalty, config.penalty(length + 2))
        hopeful = scores[:, 0] / penalty[active] > to_beat[active]
        if not hopeful.any():
            break
        if not hopeful.all():
            rows = fill_gaps(hopeful)
            active, scores, history = active[rows], scores[rows], history[rows]
            decoding.keep(rows)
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


def best_candidates(log_probs: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """log_probs [B, W, V], scores [B, W] -> the scores, beams and tokens [B, count] of the best continuations.

    On a CPU, it is faster to look only in the blocks of tokens that have the best maxima.
    """
    size = log_probs.size(2)
    if log_probs.is_cuda or size < 2 * count * BLOCK:
        best, tokens = log_probs.topk(min(count, size), sorted=False)
        candidates, index = (best + scores.unsqueeze(2)).flatten(1).topk(count)
        return candidates, index // best.size(2), tokens.flatten(1).gather(1, index)
    whole = (size - 1) // BLOCK * BLOCK
    maxima = [log_probs[..., :whole].unflatten(2, (-1, BLOCK)).amax(3), log_probs[..., whole:].amax(2, keepdim=True)]
    blocks = torch.cat(maxima, dim=2).add_(scores.unsqueeze(2)).flatten(1).topk(count, sorted=False).indices
    beams, firsts = blocks // (whole // BLOCK + 1), blocks % (whole // BLOCK + 1) * BLOCK
    tokens = firsts.unsqueeze(2) + torch.arange(BLOCK)  # [B, count, BLOCK]; the last block may run past the end.
    found = log_probs.flatten(1).gather(1, (tokens.clamp(max=size - 1) + size * beams.unsqueeze(2)).flatten(1))
    totals = found.view_as(tokens).add_(scores.gather(1, beams).unsqueeze(2)).masked_fill_(tokens >= size, -torch.inf)
    candidates, index = totals.flatten(1).topk(count)
    return candidates, beams.gather(1, index // BLOCK), tokens.flatten(1).gather(1, index).clamp_(max=size - 1)


def fill_gaps(keep: Tensor) -> Tensor:
    """The indices where keep [B] is true, the last ones moved into the gaps so that the others stay in place."""
    count = int(keep.sum())
    rows = torch.arange(count, device=keep.device)
    rows[~keep[:count]] = keep[count:].nonzero().flatten() + count
    return rows
