"""What to search for, and what a translator needs of whatever runs the model: token ids in, token ids out."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..errors import UserError

BATCH_TOKENS, USUAL_WIDTH = 2048, 5
EXTRA_TOKENS = 50  # A translation is at most this much longer than its source (section 6.1).
LENGTH_PENALTY = 0.6  # The paper's (section 6.1).
MAX_STREAMS = 4  # Each needs the GIL for part of its time, and memory for a batch.
MIN_COUNTED_TOKENS = 16  # A very short source still needs a cache for a long translation.
FLOOR = 0.3  # Evidence that is spread evenly over the source, where an average target token has 1.

Weights = NDArray[np.float64]
IdPair = tuple[list[int], list[int]]  # A source and its target, without end tokens.
# How an outside model can fail at a sentence. With the last alone, there is a translation all the same.
Fault = Literal["refused", "truncated", "chatter", "empty", "failed", "unreadable", "unknown_characters"]


def leaves_untranslated(fault: Fault | None) -> bool:
    return fault not in (None, "unknown_characters")


@dataclass(frozen=True)
class Sampling:
    seed: int = 1
    temperature: float = 1.0
    top_k: int = 0  # 0 draws from the whole vocabulary.


@dataclass(frozen=True)
class SearchConfig:
    beam: int = 4
    length_penalty: float | None = None  # None is the model's own.
    n_best: int = 1
    no_repeat_ngram: int = 0  # 0 allows any repetition.
    sampling: Sampling | None = None  # Draw `n_best` translations at random instead of searching.
    runners_up: bool = False  # An engine may add the other hypotheses that had ended when it had the n best.

    def __post_init__(self) -> None:
        for name in ("beam", "n_best", "no_repeat_ngram"):
            if not isinstance(value := getattr(self, name), Integral):
                raise UserError(f"{name} should be a whole number, not {value!r:.40}.")
        if not isinstance(self.length_penalty, Real | None):
            raise UserError(f"length_penalty should be a number, not {self.length_penalty!r:.40}.")
        if self.n_best < 1 or self.width < self.n_best:
            raise UserError(f"The beam ({self.beam}) must be at least 1, and as wide as the n-best list.")
        if self.width > limits.BEAM or not self.alpha <= limits.LENGTH_PENALTY:
            raise UserError(f"The beam can be at most {limits.BEAM:,}, and the length penalty {limits.LENGTH_PENALTY}.")
        if self.alpha < 0 or self.no_repeat_ngram < 0:
            raise UserError("The length penalty and the blocked n-gram size must be 0 or more.")
        if self.sampling and not (self.sampling.temperature > 0 and self.sampling.top_k >= 0):
            raise UserError("Sampling needs a temperature above 0, and a top-k of 0 or more.")

    @property
    def width(self) -> int:
        return self.n_best if self.sampling else self.beam

    @property
    def most_hypotheses(self) -> int:
        return self.width if self.runners_up else self.n_best

    @property
    def alpha(self) -> float:
        """The length penalty's exponent. An engine that is asked without a translator uses the paper's."""
        return LENGTH_PENALTY if self.length_penalty is None else self.length_penalty

    def fitted(self, batch_tokens: int) -> int:
        """Source tokens at once. `batch_tokens` holds up to the usual width; wider, a batch shrinks to its memory."""
        return max(1, batch_tokens * USUAL_WIDTH // max(USUAL_WIDTH, self.width))

    def penalty(self, length: int) -> float:
        return ((5 + length) / 6) ** self.alpha

    def log_probability(self, found: "Hypothesis") -> float:
        if found.log_probability is not None:
            return found.log_probability
        return found.score * self.penalty(len(found.ids) + 1)


class SpecialTokens(NamedTuple):
    start_id: int
    end_id: int
    banned: list[int]  # Never written.


class Hypothesis(NamedTuple):
    score: float  # Log-probability over the length penalty, the end token counted in both.
    ids: list[int]  # Without the end token.
    capped: bool  # The length cap ended it, not the model.
    fault: Fault | None = None
    log_probability: float | None = None  # From an engine whose score has another length penalty than ours.


class Constraint(NamedTuple):
    """A translation must hold one of the phrases."""

    phrases: tuple[tuple[int, ...], ...]
    may_go_on: bool = True  # Its last word may, with an ending or as a compound.
    replaced: tuple[int, ...] = ()  # Tokens that start the model's own words for it. It goes where they would.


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


@runtime_checkable
class ConstrainingEngine(Protocol):
    """What an engine may have besides."""

    def search_constrained(
        self,
        sources: Sequence[list[int]],
        keys: Sequence[tuple[int, ...]],
        constraints: Sequence[Sequence[Constraint]],
        config: SearchConfig,
        batch_tokens: int,
    ) -> list[list[Hypothesis]]:
        """A beam search for hypotheses that meet their source's constraints."""


def search_constrained(
    engine: Engine,
    sources: Sequence[list[int]],
    keys: Sequence[tuple[int, ...]],
    constraints: Sequence[Sequence[Constraint]],
    config: SearchConfig,
    batch_tokens: int,
) -> list[list[Hypothesis]]:
    """An engine that cannot constrain searches as usual, so the caller must look at what it gets."""
    if isinstance(engine, ConstrainingEngine):
        return engine.search_constrained(sources, keys, constraints, config, batch_tokens)
    return engine.search(sources, keys, config, batch_tokens)


def relative(evidence: Weights) -> Weights:
    """[T, S], in any unit and of either sign -> positive, with about 1 to a row."""
    positive = np.nan_to_num(evidence.astype(np.float64), posinf=0).clip(0)
    return positive * len(positive) / max(positive.sum(), 1e-9) + FLOOR / max(1, positive.shape[1])


def streams_for(threads: int) -> int:
    """How many batches to search at once on a CPU. A decoding step's operations are too small to share out well."""
    return max(streams for streams in range(1, MAX_STREAMS + 1) if threads % streams == 0)


def batches_by_length(lengths: list[int], batch_tokens: int) -> list[list[int]]:
    """Indices, longest first, in batches of at most `batch_tokens` with padding and end tokens."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batches, start = [], 0
    while start < len(order):
        padded_length = max(MIN_COUNTED_TOKENS, lengths[order[start]] + 1)
        size = max(1, batch_tokens // padded_length)
        batches.append(order[start : start + size])
        start += len(batches[-1])
    return batches
