"""The types of what `raymt.evaluate` and `raymt.compare` return, which is what the commands print with --json."""

from typing import NotRequired, TypedDict

from ..metrics.scoring import Scores


class Evaluation(Scores):
    preservation: NotRequired[dict[str, float]]  # The shares kept, of the kinds of text that the sources have.
    robustness: NotRequired[dict[str, float]]  # BLEU under each kind of noise.


class Estimate(TypedDict):
    score: float
    interval: float  # Half the width of the 95% interval.


class PairedScores(TypedDict):
    a: Estimate
    b: Estimate
    p_value: float
    signature: str


class Difference(TypedDict):
    line: int
    chrf_gain: float  # Of B over A.
    source: NotRequired[str]
    reference: str
    a: str
    b: str


class Comparison(TypedDict):
    a: str
    b: str
    sentences: int
    bleu: PairedScores
    chrf: PairedScores
    examples: list[Difference]
