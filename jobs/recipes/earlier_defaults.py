"""The defaults of the editions before the scaling rule. Their runs did not store what they took."""

import math
from typing import Any

from model.training.schedule import paper_peak_rate

from .defaults import Circumstances, model_config, resolve
from .schema import Augment, Recipe, ResolvedRecipe, Section

LARGE_CORPUS = 1_000_000  # Pairs.
AUGMENT = Augment(typos=0.75, no_final_punctuation=0.05, subword_dropout=0.04)


def resolve_as_before(recipe: Recipe, given: Circumstances) -> ResolvedRecipe:
    """Fine-tuning differed only in its batch and lanes."""
    pairs = given.corpus.pairs
    batch = 25_000 if pairs >= LARGE_CORPUS else 4096 if pairs >= 100_000 else 2048
    batch = recipe.train.tokens_per_update or batch
    lanes = next((lanes for lanes in (8, 4, 2) if batch >= 1024 * lanes), 1)
    recipe = _filled(recipe, "train", tokens_per_update=batch, lanes=lanes, piece_sharing=False)
    return resolve(recipe if given.initial else _from_scratch(recipe, given), given)


def _from_scratch(recipe: Recipe, given: Circumstances) -> Recipe:
    recipe = _filled(recipe, "model", preset="base" if given.corpus.pairs >= LARGE_CORPUS else "tiny")
    model, train = model_config(recipe.model), recipe.train
    epoch = given.corpus.target_tokens / (train.tokens_per_update or 1)
    steps = train.steps or min(100_000, max(300, int(round(12 * epoch, -2))))
    is_pre_norm = model.norm == "pre"
    is_muon = train.optimizer == "muon" if train.optimizer else is_pre_norm
    warmup = train.warmup or (200 if is_pre_norm else 4000)
    if is_pre_norm and train.schedule != "inverse_sqrt":
        rate = (1e-2 if is_muon else 7e-3) * 128 / max(128, model.d_model)
    else:
        rate = paper_peak_rate(model.d_model, warmup)
    return _filled(
        _filled(recipe, "model", dropout=model.dropout),
        "train",
        steps=steps,
        checkpoint_every=min(1500, math.ceil(steps / 10)),
        warmup=warmup,
        learning_rate=rate,
        weight_decay=0.1 if is_muon else 0.0,
        augment=AUGMENT,
    )


def _filled(recipe: Recipe, name: str, **defaults: Any) -> Recipe:
    section: Section = getattr(recipe, name)
    missing = {key: value for key, value in defaults.items() if getattr(section, key) is None}
    return recipe.model_copy(update={name: section.model_copy(update=missing)})
