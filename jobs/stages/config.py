"""Resolving a recipe against the prepared data, once, into what the later stages work from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from model.config import ModelConfig
from model.description import CONFIG, migrate_description
from model.errors import UserError
from model.text.directions import Directions
from model.text.tokenizer import Tokenizer
from model.training.schedule import OptimizerConfig
from pipeline.loader.augmentation import Augmentation
from pipeline.loader.direction_sampling import uses_of
from pipeline.loader.lanes import LaneConfig
from pipeline.shards import Manifest, PreparedData

from ..recipes.corpora import named_entries, switched_off
from ..recipes.defaults import Circumstances, model_config, resolve
from ..recipes.earlier_defaults import resolve_as_before
from ..recipes.editions import SCALING_EDITION
from ..recipes.loading import SYNTHETIC
from ..recipes.scaling import Compute, CorpusSize
from ..recipes.schema import ADDRESSES, Recipe, ResolvedRecipe
from ..recipes.taken_defaults import DerivedDefaults, derived_defaults, resolve_again
from ..runs.directions import model_directions, tags_of
from ..runs.folder import INITIAL, RunFolder
from ..training.config import CheckpointConfig, TrainConfig
from .replay import replay_weights

SWITCHED_OFF = "switched_off"  # Unlike any other weight, 0 changes the prepared data.


@dataclass(frozen=True)
class RunConfig:
    recipe: ResolvedRecipe
    circumstances: Circumstances
    derived_defaults: DerivedDefaults
    data: PreparedData
    train: TrainConfig

    @property
    def directions(self) -> Directions:
        """Of the model that the run makes."""
        return self.train.directions

    @property
    def settings(self) -> dict[str, Any]:
        """By their dotted keys."""
        sections = self.recipe.model_dump(mode="json", include={"model", "train", "average", "search"})
        dotted = {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}
        return data_settings(self.recipe) | dotted | {"data.weights": self.train.lanes.weights}


def configure(run: RunFolder, recipe: Recipe, manifest: Manifest | None = None) -> RunConfig:
    """`manifest` is that of the whole corpus, where the prepared data is only a sample of it."""
    data = _prepared_data(run, recipe)
    manifest = manifest or data.manifest
    initial, initial_directions = None, None
    if recipe.init_from:
        description = migrate_description((run.out / INITIAL).read_json(CONFIG), run.out / INITIAL / CONFIG)
        initial, initial_directions = ModelConfig(**description["model"]), Directions.stored(description)
    # A run of an earlier edition has stored no compute, and its defaults take no notice of it.
    compute = Compute(**run.state.get("compute", {"devices": 1, "gpu": False}))
    has_scaling = run.state["edition"] >= SCALING_EDITION
    size = _effective_size(recipe, manifest) if has_scaling and not initial else epoch_size(recipe, manifest)
    circumstances = Circumstances(size, manifest.vocab_size, compute, initial)
    rule = partial(resolve if has_scaling else resolve_as_before, given=circumstances)
    stored = run.state.get("derived_defaults")
    resolved = resolve_again(recipe, rule, stored) if stored else rule(recipe)
    directions = model_directions(recipe.all_directions, initial_directions, data.tokenizer())
    train = _train_config(run, resolved, data, directions, initial)
    if has_scaling and recipe.train.warmup is None:  # The hardware may be far slower than the rule assumes.
        train = replace(train, optimizer=replace(train.optimizer, timed_warmup=True))
    return RunConfig(resolved, circumstances, derived_defaults(recipe, resolved), data, train)


def corpus_size(manifest: Manifest) -> CorpusSize:
    """A pair counts once for each direction that it serves."""
    examples = sum(manifest.examples.values())
    return CorpusSize(examples, manifest.target_tokens * examples // manifest.kept)


def _own_weights(recipe: Recipe) -> dict[str, float]:
    return {name: entry.weight for name, entry in named_entries(recipe).items()}


def epoch_size(recipe: Recipe, manifest: Manifest) -> CorpusSize:
    """The corpus, with only as much of a replayed sample as one epoch shows."""
    whole, unseen_pairs, unseen_tokens = corpus_size(manifest), 0.0, 0.0
    for name, weight in replay_weights(manifest, _own_weights(recipe), recipe.data.replay).items():
        unseen_pairs += (1 - weight) * manifest.corpora[name]["kept"]
        unseen_tokens += (1 - weight) * manifest.corpus_tokens[name]
    return CorpusSize(max(1, round(whole.pairs - unseen_pairs)), max(1, round(whole.target_tokens - unseen_tokens)))


def _effective_size(recipe: Recipe, manifest: Manifest) -> CorpusSize:
    """Unequal weights repeat some pairs more, as if the corpus were smaller (Kish's effective sample size)."""
    weights = _own_weights(recipe)
    parts = [(weights.get(manifest.parts_of.get(name, name), 1), n["kept"]) for name, n in manifest.corpora.items()]
    pairs = sum(weight * kept for weight, kept in parts) ** 2 / sum(weight**2 * kept for weight, kept in parts)
    size, share = corpus_size(manifest), pairs / sum(kept for _, kept in parts)
    return CorpusSize(max(1, round(share * size.pairs)), max(1, round(share * size.target_tokens)))


def data_settings(recipe: Recipe) -> dict[str, Any]:
    """Without the corpora's addresses, which may change while their text does not, and may hold credentials."""
    settings = {f"data.{key}": value for key, value in recipe.data.model_dump(exclude=ADDRESSES).items()}
    start = "a model" if recipe.init_from else None
    languages = ", ".join("-".join(direction) for direction in recipe.all_directions)
    return {"languages": languages, "init_from": start, SWITCHED_OFF: switched_off(recipe) or None} | settings


def score_label(recipe: Recipe) -> str:
    synthetic = any((corpus.path or "").startswith(SYNTHETIC) for corpus in recipe.data.train if corpus.weight)
    return " (synthetic data)" if synthetic else ""


def _prepared_data(run: RunFolder, recipe: Recipe) -> PreparedData:
    if (data := PreparedData.open(run.data_folder)) is None:
        raise UserError(f"{run.out} has no prepared data. Run `raymt prepare` or `raymt run` first.")
    settings = data_settings(recipe)
    stored = run.state.get("data_settings", {})
    for key, before in ({SWITCHED_OFF: None} | stored if stored else {}).items():
        if settings[key] != before:
            raise UserError(
                f"{run.out} was prepared with {key}={before}, not {settings[key]}."
                " Restore that, choose another --out, or add --overwrite to start again."
            )
    return data


def _model_config(recipe: Recipe, manifest: Manifest, tokenizer: Tokenizer, initial: ModelConfig | None) -> ModelConfig:
    model = model_config(recipe.model)
    if initial:  # A learned table of positions keeps its size.
        longest = initial.max_length if initial.positions == "learned" else manifest.max_length
        initial = replace(initial, vocab_size=tokenizer.vocab_size)  # It may have been fitted to the corpus.
        return replace(initial, dropout=model.dropout, word_dropout=model.word_dropout, max_length=longest)
    return replace(
        model,
        vocab_size=tokenizer.vocab_size,
        source_vocab_size=None if tokenizer.source is tokenizer else tokenizer.source.vocab_size,
        start_id=tokenizer.start_id,
        end_id=tokenizer.end_id,
        max_length=manifest.max_length,
    )


def _train_config(
    run: RunFolder, recipe: ResolvedRecipe, data: PreparedData, directions: Directions, initial: ModelConfig | None
) -> TrainConfig:
    train, manifest, tokenizer = recipe.train, data.manifest, data.tokenizer()
    weights = _own_weights(recipe)
    weights |= replay_weights(manifest, weights, recipe.data.replay)
    has_uses = directions.tagged or manifest.directions
    return TrainConfig(
        out=run.out,
        data=run.data_folder,
        initial=run.out / INITIAL if initial else None,
        directions=directions,
        model=_model_config(recipe, manifest, tokenizer, initial),
        optimizer=OptimizerConfig(
            name=train.optimizer,
            learning_rate=train.learning_rate,
            warmup=train.warmup,
            schedule=train.schedule,
            steps=train.steps,
            weight_decay=train.weight_decay,
            clip_norm=train.clip_norm,
        ),
        lanes=LaneConfig(
            lanes=train.lanes,
            tokens_per_update=train.tokens_per_update,
            seed=train.seed,
            weights=weights,
            spread_copies=run.state["spread_copies"],
            augmentation=Augmentation(**dict(train.augment)),
            uses=uses_of(manifest, weights, train.temperature, *tags_of(directions, tokenizer)) if has_uses else (),
        ),
        checkpoints=CheckpointConfig(
            every=train.checkpoint_every,
            minutes=train.checkpoint_minutes,
            keep_last=max(train.keep_last, recipe.average.last),
            keep_best=train.keep_best,
        ),
        label_smoothing=train.label_smoothing,
        piece_sharing=train.piece_sharing,
        precision=train.precision,
        compile=train.compile is True,
        micro_batch_tokens=train.micro_batch_tokens,
        patience=train.patience,
        minutes=train.minutes,
        recompute=train.recompute,
        bf16_all_reduce=train.all_reduce == "bf16",
        step=train.step,
    )
