"""What is measured when a model is made: its trained length, its length penalty, and its confidence's calibration."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np

from model.description import Traits
from model.search.engine import SearchConfig
from model.text.directions import Direction, direction_name
from model.translate.requests import Request, Result
from model.translate.translator import Translator
from pipeline.shards import Manifest, Texts

from ..metrics.scoring import bleu_metric
from ..metrics.untagged import untagged_lines, untagged_references
from .calibrating import calibrate

QUANTILE = 0.999
PENALTIES = (0.2, 0.6, 1.2, 2.0)
FEWEST_SENTENCES, MOST_SENTENCES = 200, 1000  # Of all directions together. On fewer, chance would choose a penalty.

Sets = Mapping[Direction, Texts]


def trained_length(manifest: Manifest) -> int:
    """The source tokens that all but one in a thousand of the training sentences stay within."""
    counts = np.array(manifest.length_histograms["source"])
    if any(is_backward for uses in manifest.serves.values() for _, is_backward in uses):
        counts += manifest.length_histograms["target"]
    return max(1, int(np.searchsorted(counts.cumsum(), QUANTILE * counts.sum())))


def samples_of(sets: Sets) -> Sets:
    """The validation sentences that are translated, once for each penalty."""
    return {direction: texts.first(math.ceil(MOST_SENTENCES / len(sets))) for direction, texts in sets.items()}


def penalties_to_try(samples: Sets, asked: float | None, own: float) -> list[float]:
    if asked is not None:
        return [asked]
    if sum(len(texts.sources) for texts in samples.values()) < FEWEST_SENTENCES:
        return [own]
    return list(dict.fromkeys([own, *PENALTIES]))


def validated_traits(sets: Sets, asked_penalty: float | None, translator: Translator) -> Traits:
    """The translator's own, with the penalty of the highest mean BLEU, and calibrated on that penalty's translations.

    Its own penalty wins a tie, and its own calibration is the prior.
    """
    samples = samples_of(sets)
    directed = {direction: translator.towards(*direction) for direction in samples}
    results = {
        penalty: {direction: _translate(directed[direction], texts, penalty) for direction, texts in samples.items()}
        for penalty in penalties_to_try(samples, asked_penalty, translator.length_penalty)
    }

    def mean_bleu(penalty: float) -> float:
        return fmean(_bleu(results[penalty][direction], texts, direction[1]) for direction, texts in samples.items())

    best = max(results, key=mean_bleu)
    calibrations = {}
    for direction, texts in samples.items():
        own = directed[direction].languages  # As the translator will look it up.
        calibrations[direction_name(own)] = calibrate(results[best][direction], texts, translator.calibration_of(own))
    return Traits(best, translator.trained_length, calibrations)


def _translate(translator: Translator, texts: Texts, penalty: float) -> list[Result]:
    requests = [Request(source, protect=False) for source in texts.sources]
    return translator.translate_requests(requests, SearchConfig(length_penalty=penalty))


def _bleu(results: list[Result], texts: Texts, language: str) -> float:
    texts = untagged_references(texts)
    references: Any = [texts.references, *texts.further_references]
    metric = bleu_metric(language, texts.references)
    return metric.corpus_score(untagged_lines(result.text for result in results), references).score
