"""Resolving a recipe against the prepared data, once, into what the later stages work from."""

from dataclasses import dataclass, replace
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

from ..recipes.corpora import named_entries
from ..recipes.defaults import CorpusSize, model_config, resolve
from ..recipes.loading import SYNTHETIC
from ..recipes.schema import ADDRESSES, Recipe, ResolvedRecipe
from ..recipes.taken_defaults import DerivedDefaults, derived_defaults, resolve_again
from ..runs.directions import model_directions, tags_of
from ..runs.folder import INITIAL, RunFolder
from ..training.config import CheckpointConfig, TrainConfig


@dataclass(frozen=True)
class RunConfig:
    recipe: ResolvedRecipe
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


def configure(run: RunFolder, recipe: Recipe, size: CorpusSize | None = None) -> RunConfig:
    """`size` is that of the whole corpus, where the prepared data is only a sample of it."""
    data = _prepared_data(run, recipe)
    size = size or corpus_size(data.manifest)
    initial, initial_directions = None, None
    if recipe.init_from:
        description = migrate_description((run.out / INITIAL).read_json(CONFIG), run.out / INITIAL / CONFIG)
        initial, initial_directions = ModelConfig(**description["model"]), Directions.stored(description)
    if stored := run.state.get("derived_defaults"):
        resolved = resolve_again(recipe, size, initial, stored)
    else:
        resolved = resolve(recipe, size, initial)
    directions = model_directions(recipe.all_directions, initial_directions)
    train = _train_config(run, resolved, data, directions, initial)
    return RunConfig(resolved, derived_defaults(recipe, resolved), data, train)


def corpus_size(manifest: Manifest) -> CorpusSize:
    """A pair counts once for each direction that it serves."""
    examples = sum(manifest.examples.values())
    return CorpusSize(examples, manifest.target_tokens * examples // manifest.kept)


def data_settings(recipe: Recipe) -> dict[str, Any]:
    """Without the corpora's addresses, which may change while their text does not, and may hold credentials."""
    settings = {f"data.{key}": value for key, value in recipe.data.model_dump(exclude=ADDRESSES).items()}
    start = "a model" if recipe.init_from else None
    languages = ", ".join("-".join(direction) for direction in recipe.all_directions)
    return {"languages": languages, "init_from": start} | settings


def score_label(recipe: Recipe) -> str:
    synthetic = any((corpus.path or "").startswith(SYNTHETIC) for corpus in recipe.data.train)
    return " (synthetic data)" if synthetic else ""


def _prepared_data(run: RunFolder, recipe: Recipe) -> PreparedData:
    if (data := PreparedData.open(run.data_folder)) is None:
        raise UserError(f"{run.out} has no prepared data. Run `raymt prepare` or `raymt run` first.")
    settings = data_settings(recipe)
    for key, before in run.state.get("data_settings", {}).items():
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
    weights = {name: entry.weight for name, entry in named_entries(recipe).items()}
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
            uses=uses_of(manifest, weights, train.temperature, tags_of(directions, tokenizer)) if has_uses else (),
        ),
        checkpoints=CheckpointConfig(
            every=train.checkpoint_every,
            minutes=train.checkpoint_minutes,
            keep_last=max(train.keep_last, recipe.average.last),
            keep_best=train.keep_best,
        ),
        label_smoothing=train.label_smoothing,
        precision=train.precision,
        compile=train.compile is True,
        micro_batch_tokens=train.micro_batch_tokens,
        patience=train.patience,
        minutes=train.minutes,
        recompute=train.recompute,
        bf16_all_reduce=train.all_reduce == "bf16",
        step=train.step,
    )
