"""From what can be seen of a translation to the chrF that it can be expected to have, from 0 to 1."""

import math
from typing import NamedTuple


class Features(NamedTuple):
    """Each is about 0 for a middling sentence, and higher for a better one. translate/confidence.py measures them."""

    certainty: float  # The model's log-probability for each letter.
    completeness: float  # Negative for a translation that is shorter than its source suggests.
    names: float  # How much of the source is names and numbers that came through.
    length: float  # Of the source. One wrong word spoils less of a long sentence.


class Calibration(NamedTuple):
    """The weights of a logistic regression. The defaults are for a model that has none of its own."""

    bias: float = -0.5
    certainty: float = 0.7
    completeness: float = 0.6
    names: float = 1.0
    length: float = 0.05

    def expected_chrf(self, features: Features) -> float:
        bias, *weights = self
        logit = bias + sum(weight * value for weight, value in zip(weights, features, strict=True))
        return (1 + math.tanh(logit / 2)) / 2  # The logistic function, in a form that cannot overflow.
