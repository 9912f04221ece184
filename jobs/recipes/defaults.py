"""Filling in what a recipe leaves open, to suit the corpus. Nothing here depends on the cluster."""

import math
from dataclasses import dataclass, replace
from typing import Any

from model.config import PRESETS, ModelConfig
from model.errors import UserError
from model.training.schedule import paper_peak_rate

from .schema import Augment, Model, Recipe, ResolvedRecipe, ResolvedTrain

LARGE_CORPUS = 1_000_000  # Pairs. From here on, the defaults are the paper's base model.
EPOCHS, FEWEST_STEPS, MOST_STEPS = 12, 300, 100_000
TUNING_EPOCHS, TUNING_FEWEST_STEPS, TUNING_WARMUP = 5, 50, 20
TUNING_RATE = {"pre": 0.5, "post": 0.15}  # Of the rate for training from scratch.
SMALLEST_LANE, MOST_LANES = 1024, 8
AUGMENT = Augment(typos=0.75, no_final_punctuation=0.05, subword_dropout=0.04)
DROPOUTS = {"dropout", "word_dropout"}


@dataclass(frozen=True)
class CorpusSize:
    pairs: int
    target_tokens: int


def model_config(section: Model) -> ModelConfig:
    return replace(PRESETS[section.preset or "tiny"], **section.model_dump(exclude={"preset"}, exclude_none=True))


def _fresh_model(recipe: Recipe, size: CorpusSize) -> Model:
    tied = recipe.model.tied_embeddings or ("all" if recipe.data.shared_vocab else "target")
    preset = recipe.model.preset or ("base" if size.pairs >= LARGE_CORPUS else "tiny")
    return recipe.model.model_copy(update={"preset": preset, "tied_embeddings": tied})


def inherited_model(section: Model, initial: ModelConfig) -> Model:
    """The model to start from decides everything but dropout."""
    asked = section.model_dump(exclude={"preset", *DROPOUTS}, exclude_none=True)
    if section.preset:
        asked = {key: getattr(PRESETS[section.preset], key) for key in ("d_model", "d_ff")} | asked
    for key, value in asked.items():
        if value != getattr(initial, key):
            raise UserError(
                f"The model in init_from has {key}={getattr(initial, key)}, and the recipe asks for {value}."
                " Under `model`, set nothing but dropout and word_dropout."
            )
    values = {key: getattr(initial, key) for key in Model.model_fields if key != "preset"}
    return Model(**values | section.model_dump(include=DROPOUTS, exclude_none=True))


def _tokens_per_update(size: CorpusSize) -> int:
    if size.pairs < 100_000:
        return 2048
    if size.pairs < LARGE_CORPUS:
        return 4096
    return 25_000


def _lanes(tokens_per_update: int) -> int:
    """The largest power of two that leaves each lane enough tokens."""
    fitting = max(1, tokens_per_update // SMALLEST_LANE)
    return min(MOST_LANES, 2 ** (fitting.bit_length() - 1))


def resolve(recipe: Recipe, size: CorpusSize, initial: ModelConfig | None = None) -> ResolvedRecipe:
    model = inherited_model(recipe.model, initial) if initial else _fresh_model(recipe, size)
    config = model_config(model)
    model = model.model_copy(update={key: getattr(config, key) for key in Model.model_fields if key != "preset"})

    train = dict(recipe.train)

    def default(key: str, value: Any) -> Any:
        if train[key] is None:
            train[key] = value
        return train[key]

    tokens = default("tokens_per_update", _tokens_per_update(size))
    default("lanes", _lanes(tokens))
    epoch = size.target_tokens / tokens
    if initial:
        steps = default("steps", min(MOST_STEPS, max(TUNING_FEWEST_STEPS, round(TUNING_EPOCHS * epoch, -1))))
    else:
        steps = default("steps", min(MOST_STEPS, max(FEWEST_STEPS, round(EPOCHS * epoch, -2))))
    train["steps"] = steps = int(steps)
    default("checkpoint_every", min(1500, math.ceil(steps / 10)))

    # Post-norm layers need the paper's long, gentle warm-up.
    muon = default("optimizer", "muon" if config.norm == "pre" else "adam") == "muon"
    fast_rate = (1e-2 if muon else 7e-3) * 128 / max(128, config.d_model)
    if initial:
        usual = fast_rate if config.norm == "pre" else paper_peak_rate(config.d_model, 4000)
        default("learning_rate", TUNING_RATE[config.norm] * usual)
        default("schedule", "linear")
        default("warmup", TUNING_WARMUP)
    linear = default("schedule", "linear" if config.norm == "pre" else "inverse_sqrt") == "linear"
    warmup = default("warmup", 200 if config.norm == "pre" else 4000)
    default("learning_rate", fast_rate if linear and config.norm == "pre" else paper_peak_rate(config.d_model, warmup))
    default("weight_decay", 0.1 if muon else 0.0)
    default("augment", Augment() if initial else AUGMENT)
    sections: dict[str, Any] = dict(recipe) | {"model": model, "train": ResolvedTrain(**train)}
    return ResolvedRecipe.model_construct(**sections)
