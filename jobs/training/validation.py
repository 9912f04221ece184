"""Loss and greedy BLEU on the validation set, each worker taking its share of the pairs."""

from typing import Any, NamedTuple

import numpy as np
import torch

from model.cpu import loss as cpu_loss
from model.hardware import autocast
from model.inference.search import BATCH_TOKENS, SearchConfig
from model.inference.translator import Translator
from model.learning.loss import Objective
from model.learning.micro_batches import padded_batches
from pipeline.bucketing import bucket
from pipeline.shards import Texts

from ..metrics.scoring import bleu_metric
from .team import Team


class Validated(NamedTuple):
    loss: float  # Per token, without smoothing.
    bleu: float
    translations: list[str]


def validate(translator: Translator, texts: Texts, team: Team) -> Validated:
    """Where the loss is not finite, nothing is translated and BLEU is 0."""
    mine = Texts(*(side[team.rank :: team.size] for side in texts))
    was_training = translator.model.training
    translator.model.eval()
    try:
        total, tokens = team.sum(summed_loss(translator, mine))
        if not np.isfinite(total):
            return Validated(total, 0.0, [])
        lines = translator.translate_block(mine.sources, SearchConfig(beam=1), split=False)
        shares = team.gather([line.best[0].text for line in lines])
    finally:
        translator.model.train(was_training)
    translations = [shares[index % team.size][index // team.size] for index in range(len(texts.sources))]
    references: Any = [texts.references, *texts.further_references]
    bleu = bleu_metric(translator.languages[1], texts.references).corpus_score(translations, references).score
    return Validated(total / max(tokens, 1), bleu, translations)


@torch.no_grad()
def summed_loss(translator: Translator, texts: Texts) -> tuple[float, int]:
    """The summed loss and the token count, of the pairs that are not too long to have been trained on."""
    model, tokenizer = translator.model, translator.tokenizer
    pairs = zip(tokenizer.source.encode(texts.sources), tokenizer.encode(texts.references), strict=True)
    kept = [pair for pair in pairs if max(map(len, pair)) <= model.config.max_length]
    source_lengths, target_lengths = (np.array([len(pair[side]) + 1 for pair in kept], np.int64) for side in (0, 1))
    groups = [
        [kept[row] for row in rows] for rows in bucket(source_lengths, target_lengths, BATCH_TOKENS, BATCH_TOKENS)
    ]
    objective, total = Objective(model, smoothing=0.0), 0.0
    if model.device.type == "cpu":
        cpu_loss.apply(objective, translator.dtype)
    with autocast(model.device, translator.dtype):
        for batch in padded_batches(groups, model.config, BATCH_TOKENS):
            total += float(objective(batch.to(model.device))[1])
    return total, int(target_lengths.sum())
