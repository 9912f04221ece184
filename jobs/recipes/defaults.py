"""Filling in what a recipe leaves open, to suit the corpus and the compute."""

import math
from dataclasses import dataclass, replace
from typing import Any

from model import limits
from model.config import PRESETS, ModelConfig
from model.errors import UserError
from model.training.schedule import paper_peak_rate

from . import scaling
from .scaling import Compute, CorpusSize, rounded
from .schema import Augment, Model, Recipe, ResolvedRecipe, ResolvedTrain

DROPOUTS = {"dropout", "word_dropout"}
AUGMENT = Augment(typos=0.75, no_final_punctuation=0.05, subword_dropout=0.04)
FEWEST_STEPS = 50
FEWEST_EPOCHS, FEWEST_TOKENS_PER_WEIGHT = 12, 5  # A model that the recipe names gets one of these, however slowly.
FASTER_HARDWARE = 4  # Under `train.minutes`, the steps last for hardware this much faster than the rule assumes.
SMALLEST_LANE, USUAL_LANES = 1024, 8
MIXED_LANE, MIXED_LANES = 512, 4  # A lane's batch is of one length, and an update of several lengths teaches more.
ADAM_RATE = 0.7  # Of Muon's.
PAPER_WARMUP = 4000
TUNING_EPOCHS, TUNING_MOST_STEPS, TUNING_WARMUP, TUNING_BATCH = 5, 100_000, 20, 2048
TUNING_RATE = {"pre": 0.5, "post": 0.15}  # Of the rate for training from scratch.
# For M2M-100 and NLLB, SIL's practice is 5,000 updates of 64 sentences at this rate.
M2M_RATE, M2M_STEPS, M2M_BATCH, M2M_EPOCHS = 2e-4, 5000, 2048, 10

SEVERAL_EMBEDDINGS = "train.piece_sharing needs one embedding for both languages and the output. Set it to false."


@dataclass(frozen=True)
class Circumstances:
    """All that the defaults depend on, besides the recipe."""

    corpus: CorpusSize
    vocab_size: int
    compute: Compute
    initial: ModelConfig | None = None  # The model to start from.


class _Train(dict[str, Any]):
    def default(self, key: str, value: Any) -> Any:
        """The recipe's own value, or else this one."""
        if self[key] is None:
            self[key] = value
        return self[key]


def model_config(section: Model) -> ModelConfig:
    return replace(PRESETS[section.preset or "tiny"], **section.model_dump(exclude={"preset"}, exclude_none=True))


def shaped_model(section: Model, weights: float) -> Model:
    """With the dimensions that neither its preset nor its own keys give."""
    if section.preset:
        return section
    if section.d_model:
        usual = scaling.shape_of_width(section.d_model)
    else:
        usual = scaling.shape_of_size(weights, width_multiple=2 * (section.heads or 1))
    return section.model_copy(update={key: getattr(section, key) or value for key, value in usual._asdict().items()})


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


def resolve(recipe: Recipe, given: Circumstances) -> ResolvedRecipe:
    train = _Train(recipe.train)
    if given.initial:
        model = inherited_model(recipe.model, given.initial)
        if given.initial.forced_tag:
            _fill_for_m2m(train, given.corpus)
        _fill_for_tuning(train, given.initial, given)
    else:
        model = _fill_from_scratch(train, _fresh_model(recipe, given), given)
    train.default("lanes", _lanes(train["tokens_per_update"], given.compute))
    config = model_config(model)
    _fill_piece_sharing(train, config, is_new=not given.initial)
    model = model.model_copy(update={key: getattr(config, key) for key in Model.model_fields if key != "preset"})
    sections: dict[str, Any] = dict(recipe) | {"model": model, "train": ResolvedTrain(**train)}
    return ResolvedRecipe.model_construct(**sections)


def _fresh_model(recipe: Recipe, given: Circumstances) -> Model:
    weights = scaling.suitable_weights(given.corpus.target_tokens, given.compute.flops(recipe.train.minutes))
    tied = recipe.model.tied_embeddings or ("all" if recipe.data.shared_vocab else "target")
    return shaped_model(recipe.model, weights).model_copy(update={"tied_embeddings": tied})


def _fill_from_scratch(train: _Train, model: Model, given: Circumstances) -> Model:
    """Returns the model with its dropout, which follows from the length of the run."""
    config = replace(model_config(model), vocab_size=given.vocab_size)
    steps = _fill_length(train, config, given)
    trained_tokens = steps * train["tokens_per_update"]
    _fill_optimizer(train, config, steps)

    overfitting = scaling.overfitting(config.matrix_weights, given.corpus.target_tokens, trained_tokens)
    share = scaling.noise_share(overfitting)
    noise = {"typos": round(share * AUGMENT.typos, 2), "subword_dropout": round(share * AUGMENT.subword_dropout, 3)}
    train.default("augment", AUGMENT.model_copy(update=noise))
    if config.norm == "post" or model.dropout is not None:  # The paper's models keep the paper's dropout.
        return model
    words = scaling.word_dropout(overfitting) if model.word_dropout is None else model.word_dropout
    return model.model_copy(update={"dropout": scaling.dropout(overfitting), "word_dropout": words})


def _fill_length(train: _Train, config: ModelConfig, given: Circumstances) -> float:
    """Returns the steps to expect, which are fewer than `train.steps` where `train.minutes` ends the run."""
    corpus_tokens, minutes = given.corpus.target_tokens, train["minutes"]
    useful = scaling.useful_tokens(corpus_tokens)
    affordable = given.compute.flops(minutes) / config.flops_per_token
    needed = 0 if minutes else min(FEWEST_EPOCHS * corpus_tokens, FEWEST_TOKENS_PER_WEIGHT * config.matrix_weights)
    tokens = min(useful, max(affordable, needed))

    batch = train.default("tokens_per_update", scaling.batch_tokens(tokens, given.compute, tokens / affordable))
    at_most = min(useful, FASTER_HARDWARE * tokens) if minutes else tokens
    steps = train.default("steps", max(FEWEST_STEPS, round(rounded(at_most / batch))))
    expected = min(steps, max(1, affordable / batch)) if minutes else steps
    train.default("checkpoint_every", _checkpoint_every(expected))
    return expected


def _fill_optimizer(train: _Train, config: ModelConfig, steps: float) -> None:
    batch, is_pre_norm = train["tokens_per_update"], config.norm == "pre"
    muon = train.default("optimizer", "muon" if is_pre_norm else "adam") == "muon"
    linear = train.default("schedule", "linear" if is_pre_norm else "inverse_sqrt") == "linear"
    # Post-norm layers need the paper's long, gentle warm-up. One that the run cuts short does not get its higher peak.
    papers_rate = paper_peak_rate(config.d_model, train["warmup"] or PAPER_WARMUP)
    train.default("warmup", scaling.warmup_steps(steps) if is_pre_norm else min(PAPER_WARMUP, math.ceil(steps / 4)))
    our_rate = rounded(scaling.peak_rate(config.d_model, batch, steps) * (1 if muon else ADAM_RATE))
    rate = train.default("learning_rate", our_rate if linear and is_pre_norm else papers_rate)
    tokens_per_weight = steps * batch / config.matrix_weights
    train.default("weight_decay", scaling.weight_decay(rate, steps, tokens_per_weight) if muon else 0.0)


def _fill_piece_sharing(train: _Train, config: ModelConfig, is_new: bool) -> None:
    has_one_embedding = config.tied_embeddings == "all"
    is_our_recipe = config.norm == "pre" and train["optimizer"] == "muon"
    if train.default("piece_sharing", is_new and is_our_recipe and has_one_embedding) and not has_one_embedding:
        raise UserError(SEVERAL_EMBEDDINGS)


def _fill_for_m2m(train: _Train, corpus: CorpusSize) -> None:
    """Where M2M-100 and NLLB differ from other models that are fine-tuned."""
    epoch = corpus.target_tokens / train.default("tokens_per_update", M2M_BATCH)
    usual_steps = max(FEWEST_STEPS, min(M2M_EPOCHS * epoch, M2M_STEPS), epoch)
    steps = train.default("steps", min(TUNING_MOST_STEPS, int(round(usual_steps, -1))))
    train.default("warmup", max(1, steps // 10))
    train.default("optimizer", "adam")
    train.default("learning_rate", M2M_RATE)


def _fill_for_tuning(train: _Train, initial: ModelConfig, given: Circumstances) -> None:
    tokens = TUNING_EPOCHS * given.corpus.target_tokens
    share_of_compute = tokens * initial.flops_per_token / given.compute.flops(train["minutes"])
    usual_batch = max(TUNING_BATCH, scaling.batch_tokens(tokens, given.compute, share_of_compute))
    batch = train.default("tokens_per_update", usual_batch)
    steps = train.default("steps", min(TUNING_MOST_STEPS, max(FEWEST_STEPS, int(round(tokens / batch, -1)))))
    train.default("checkpoint_every", _checkpoint_every(steps))

    muon = train.default("optimizer", "muon" if initial.norm == "pre" else "adam") == "muon"
    if initial.norm == "pre":
        usual_rate = (1e-2 if muon else 7e-3) * 128 / max(128, initial.d_model)
    else:
        usual_rate = paper_peak_rate(initial.d_model, PAPER_WARMUP)
    train.default("learning_rate", TUNING_RATE[initial.norm] * usual_rate)
    train.default("schedule", "linear")
    train.default("warmup", TUNING_WARMUP)
    train.default("weight_decay", 0.1 if muon else 0.0)
    train.default("augment", Augment())


def _checkpoint_every(steps: float) -> int:
    return min(1500, math.ceil(steps / 10))


def _lanes(batch: int, compute: Compute) -> int:
    """As many as leave each enough tokens: one for each GPU of many, or else a power of two."""
    fitting = max(1, min(batch // SMALLEST_LANE, limits.LANES))
    if compute.gpu and fitting >= compute.devices > USUAL_LANES:
        return compute.devices
    if not compute.gpu:  # Each further lane would take a GPU, and leave it nearly idle.
        fitting = max(fitting, min(MIXED_LANES, batch // MIXED_LANE))
    most = max(USUAL_LANES, compute.devices)
    return 2 ** (min(fitting, most).bit_length() - 1)


def reasons(recipe: ResolvedRecipe, given: Circumstances) -> list[str]:
    """What `raymt plan` says of the settings that a recipe left open."""
    corpus_tokens, compute = given.corpus.target_tokens, given.compute
    if given.initial:
        return [f"Fine-tuning keeps the model's shape, and its length follows from {corpus_tokens:,} target tokens."]
    flops = compute.flops(recipe.train.minutes)
    by_compute, by_corpus = scaling.WEIGHTS_BY_FLOPS(flops), scaling.WEIGHTS_BY_CORPUS_TOKENS(corpus_tokens)
    config = replace(model_config(recipe.model), vocab_size=given.vocab_size)
    affordable_epochs = flops / config.flops_per_token / corpus_tokens
    useful_epochs = scaling.useful_tokens(corpus_tokens) / corpus_tokens
    if affordable_epochs < useful_epochs:
        advice = "Compute is the limit: a higher train.minutes, or more hardware, should give a better model."
    else:
        advice = "The corpus is the limit: more text should give a better model, and more time would not."
    return [
        f"The budget is {compute.minutes(recipe.train.minutes):g} minutes of {compute}, or about {flops:.1e} FLOPs.",
        f"That suits {by_compute / 1e6:,.1f} million parameters, and {corpus_tokens:,} target tokens suit"
        f" {by_corpus / 1e6:,.1f} million. The default is the smaller.",
        f"For this model it buys {affordable_epochs:,.1f} epochs, and the corpus repays {useful_epochs:,.0f}.",
        "The batch, the rate and weight decay follow from the run's length; dropout and noise from its repetitions.",
        advice,
    ]
