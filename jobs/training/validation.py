"""Loss and greedy BLEU on the validation set, each worker taking its share of the pairs."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from sacrebleu.metrics import BLEU

from model.batch import as_trained
from model.hardware import autocast, without_cudnn_attention
from model.search.engine import SearchConfig
from model.text.directions import Direction, direction_name
from model.training import cpu_loss
from model.training.loss import Objective
from model.training.micro_batches import padded_batches
from model.translate.requests import Request
from model.translate.translator import Translator
from pipeline.loader.bucketing import bucket
from pipeline.shards import Texts

from ..metrics.scoring import bleu_metric
from ..metrics.untagged import untagged_lines, untagged_references
from .worker_group import WorkerGroup

SAMPLES = 10


class Validated(NamedTuple):
    loss: float  # Per token, without smoothing.
    bleu: float
    translations: list[str]


Results = dict[Direction, Validated]


def validate(translator: Translator, texts: Texts, group: WorkerGroup) -> Validated:
    """Where the loss is not finite, nothing is translated and BLEU is 0."""
    mine = Texts(texts.sources[group.rank :: group.size], texts.references[group.rank :: group.size])
    was_training = translator.model.training
    translator.model.eval()
    try:
        total, tokens = group.sum(summed_loss(translator, mine))
        if not np.isfinite(total):
            return Validated(total, 0.0, [])
        requests = [Request(source, protect=False, split=False) for source in mine.sources]
        results = translator.translate_requests(requests, SearchConfig(beam=1))
    finally:
        translator.model.train(was_training)
    metric = bleu_metric(translator.languages[1], texts.references)
    share = [result.text for result in results]
    shares = group.gather(share)
    translations = [shares[index % group.size][index // group.size] for index in range(len(texts.sources))]
    return Validated(total / max(tokens, 1), _bleu(metric, share, texts, group), translations)


def _bleu(metric: BLEU, translations: list[str], texts: Texts, group: WorkerGroup) -> float:
    """Of the whole set. Each worker counts the n-grams of its own share of the `translations`."""
    orders = metric.max_ngram_order
    counts = [0] * (2 * orders + 2)
    if translations:
        texts = untagged_references(texts)
        references: Any = [each[group.rank :: group.size] for each in (texts.references, *texts.further_references)]
        mine = metric.corpus_score(untagged_lines(translations), references)
        counts = [*mine.counts, *mine.totals, mine.sys_len, mine.ref_len]
    *ngrams, length, reference_length = map(int, group.sum(counts))
    return metric.compute_bleu(ngrams[:orders], ngrams[orders:], length, reference_length, metric.smooth_method).score


def validate_directions(translator: Translator, sets: Mapping[Direction, Texts], group: WorkerGroup) -> Results:
    return {direction: validate(translator.towards(*direction), texts, group) for direction, texts in sets.items()}


def mean_of(results: Results) -> tuple[float, float]:
    """The loss and BLEU. Every direction counts alike, whatever its size."""
    return fmean(each.loss for each in results.values()), fmean(each.bleu for each in results.values())


def curve_points(results: Results) -> dict[str, float]:
    loss, bleu = mean_of(results)
    points = {"valid_loss": loss, "valid_perplexity": math.exp(min(loss, 50)), "valid_bleu": bleu}
    if len(results) > 1:
        for direction, each in results.items():
            name = direction_name(direction)
            points |= {f"valid_loss/{name}": each.loss, f"valid_bleu/{name}": each.bleu}
    return points


def sample_rows(sets: Mapping[Direction, Texts], results: Results) -> list[tuple[str, str, str]]:
    """The first sources, references and translations of each direction."""
    count = math.ceil(SAMPLES / len(sets))
    rows: list[tuple[str, str, str]] = []
    for direction, texts in sets.items():
        rows += zip(texts.sources, texts.references, results[direction].translations[:count], strict=False)
    return rows


@without_cudnn_attention()
@torch.no_grad()
def summed_loss(translator: Translator, texts: Texts) -> tuple[float, int]:
    """The summed loss and the token count, of the pairs that are not too long to have been trained on."""
    model, tokenizer = translator.model, translator.tokenizer
    pairs = zip(translator.encode_sources(texts.sources), tokenizer.encode(texts.references), strict=True)
    kept = [as_trained(*pair, model.config) for pair in pairs if max(map(len, pair)) <= model.config.max_length]
    source_lengths, target_lengths = (np.array([len(pair[side]) + 1 for pair in kept], np.int64) for side in (0, 1))
    budget = translator.engine.batch_tokens
    groups = [[kept[row] for row in rows] for rows in bucket(source_lengths, target_lengths, budget, budget)]
    objective = Objective(model, smoothing=0.0)
    if model.device.type == "cpu":
        cpu_loss.apply(objective, translator.torch_engine.dtype)
    with autocast(model.device, translator.torch_engine.dtype):
        batches = padded_batches(groups, model.config, budget)
        losses = [objective(batch.to(model.device))[1] for batch in batches]
    return sum(map(float, losses), 0.0), sum(len(batch.labels) for batch in batches)
