"""Fitting a model's confidence to the chrF of its translations of the validation set."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import CHRF

from model.calibration import Calibration
from model.translate.confidence import features_of
from model.translate.requests import Result
from pipeline.shards import Texts

from ..metrics.untagged import untagged, untagged_references

PRIOR_WEIGHT = 0.5  # Suits weights that differ by about 0.3 between models, and a chrF that scatters by 0.1.
# Whatever a few odd sentences suggest, a less probable or a shorter translation is never the surer one.
LOWEST = Calibration(bias=-np.inf, certainty=0.5, completeness=0.0, names=0.0, length=0.0)
SWEEPS, DECIMALS = 300, 2  # Rounding hides the last digits of the scores, which depend on the device.


def sentence_chrf(results: Sequence[Result], texts: Texts) -> list[float]:
    """From 0 to 1, against all of a sentence's references."""
    metric, texts = CHRF(), untagged_references(texts)
    return [
        metric.sentence_score(untagged(result.text), [each for each in references if each is not None]).score / 100
        for result, *references in zip(results, texts.references, *texts.further_references, strict=True)
    ]


def calibrate(results: Sequence[Result], texts: Texts, prior: Calibration) -> Calibration:
    """A logistic regression, drawn towards `prior`, so that a few sentences move it only a little."""
    rows = [
        (chrf, 1.0, *features_of(source, result))
        for source, reference, result, chrf in zip(
            texts.sources, texts.references, results, sentence_chrf(results, texts), strict=True
        )
        if result.log_probability and reference.strip()
    ]
    if not rows:
        return prior
    chrf, *features = np.array(rows).T
    inputs, weights = np.array(features), np.array(prior, dtype=float)
    # Coordinate descent. No step overshoots, since the logistic function's slope is at most a quarter.
    curvatures = (inputs**2).sum(axis=1) / 4 + PRIOR_WEIGHT
    for _ in range(SWEEPS):
        for index, curvature in enumerate(curvatures):
            errors = (1 + np.tanh(weights @ inputs / 2)) / 2 - chrf
            gradient = errors @ inputs[index] + PRIOR_WEIGHT * (weights[index] - prior[index])
            weights[index] = max(LOWEST[index], weights[index] - gradient / curvature)
    return Calibration(*(round(float(weight), DECIMALS) for weight in weights))
