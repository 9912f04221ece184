"""Choosing a model's length penalty on the validation set."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from model.search.engine import SearchConfig
from model.text.directions import Direction
from model.translate.requests import Request
from model.translate.translator import Translator
from pipeline.shards import Texts

from ..metrics.scoring import bleu_metric
from ..metrics.untagged import untagged_lines, untagged_references

CANDIDATES = (0.2, 0.6, 1.2, 2.0)
FEWEST_SENTENCES, MOST_SENTENCES = 200, 1000  # Of all directions together. On fewer, chance would choose.


def samples_of(sets: Mapping[Direction, Texts]) -> dict[Direction, Texts]:
    """The sentences to choose on, if there are enough."""
    samples = {direction: texts.first(math.ceil(MOST_SENTENCES / len(sets))) for direction, texts in sets.items()}
    return samples if sum(len(texts.sources) for texts in samples.values()) >= FEWEST_SENTENCES else {}


def best_length_penalty(sets: Mapping[Direction, Texts], translator: Translator) -> float:
    """The one with the highest mean BLEU. The translator's own wins a tie."""
    if not (samples := samples_of(sets)):
        return translator.length_penalty

    def mean_bleu(length_penalty: float) -> float:
        search = SearchConfig(length_penalty=length_penalty)
        return fmean(_bleu(translator.towards(*direction), texts, search) for direction, texts in samples.items())

    return max(dict.fromkeys([translator.length_penalty, *CANDIDATES]), key=mean_bleu)


def _bleu(translator: Translator, texts: Texts, search: SearchConfig) -> float:
    results = translator.translate_requests([Request(source, protect=False) for source in texts.sources], search)
    texts = untagged_references(texts)
    references: Any = [texts.references, *texts.further_references]
    metric = bleu_metric(translator.languages[1], texts.references)
    return metric.corpus_score(untagged_lines(result.text for result in results), references).score
