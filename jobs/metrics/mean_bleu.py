"""A paired bootstrap of the mean BLEU over several test sets, which sacreBLEU's own test does not offer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU

from pipeline.shards import Texts

from .scoring import bleu_metric

RESAMPLES, SEED = 1000, 12345  # As sacreBLEU's.


class PairedSet(NamedTuple):
    texts: Texts
    language: str  # The target.
    a: list[str]
    b: list[str]


def mean_bleu_p_value(sets: Sequence[PairedSet]) -> float:
    """Each set is resampled by itself. As in sacreBLEU, the differences are centred, and held to the real one."""
    random = np.random.default_rng(SEED)
    differences = np.zeros(1 + RESAMPLES)  # The real one, and then each resample's.
    for each in sets:
        metric, size = bleu_metric(each.language, each.texts.references), len(each.a)
        a, b = (_statistics(metric, lines, each.texts) for lines in (each.a, each.b))
        for index, rows in enumerate([np.arange(size), *random.choice(size, (RESAMPLES, size))]):
            differences[index] += (_bleu(b[rows].sum(0)) - _bleu(a[rows].sum(0))) / len(sets)
    real, resampled = abs(differences[0]), abs(differences[1:])
    if real == 0:
        return 1.0
    more_extreme = np.sum(resampled - resampled.mean() > real)
    return float((1 + more_extreme) / (1 + RESAMPLES))


def _statistics(metric: BLEU, lines: list[str], texts: Texts) -> NDArray[np.int64]:
    """[sentences, 10]: the two lengths, then the matches and the totals of each n-gram size."""
    sides: Any = [texts.references, *texts.further_references]
    scores = (
        metric.corpus_score([line], [[side[index]] for side in sides if side[index] is not None])
        for index, line in enumerate(lines)
    )
    return np.array([[each.sys_len, each.ref_len, *each.counts, *each.totals] for each in scores])


def _bleu(sums: NDArray[np.int64]) -> float:
    length, reference_length, *ngrams = sums.tolist()
    return BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, smooth_method="exp").score
