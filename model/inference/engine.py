"""What a translator needs of whatever runs the model: token ids in, token ids out."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .search import Hypothesis, SearchConfig

Weights = NDArray[np.float64]
IdPair = tuple[list[int], list[int]]  # A source and its target, without end tokens.

FLOOR = 0.3  # Evidence that is spread evenly over the source, where an average target token has 1.


class Engine(Protocol):
    """Both methods take any number of sentences, run at most `batch_tokens` at once, and answer in order."""

    max_length: int  # Of a source, in tokens. The translator cuts longer ones.
    batch_tokens: int  # What suits the device, where a call names none.

    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        """The hypotheses for each source. Its key, its place in the input, seeds sampling."""

    def evidence(self, pairs: Sequence[IdPair], batch_tokens: int) -> list[Weights]:
        """For each pair [T, S], as `relative` scales it: how much each source token speaks for each target token.

        An engine that cannot tell gives `relative` of zeros, which leaves alignment to the words' spelling and order.
        """


def relative(evidence: Weights) -> Weights:
    """[T, S], in any unit and of either sign -> positive, with about 1 to a row."""
    positive = np.nan_to_num(evidence.astype(np.float64), posinf=0).clip(0)
    return positive * len(positive) / max(positive.sum(), 1e-9) + FLOOR / max(1, positive.shape[1])
