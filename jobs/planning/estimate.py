"""Adding up a run's time, memory and disk from their parts."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import torch

from model.search.engine import LENGTH_PENALTY
from model.text.directions import Direction, direction_name
from model.transformer import Transformer
from pipeline.shards import Texts
from pipeline.storage.folder import Folder

from ..console import log, progress_bar
from ..ray.session import is_private, threads_in_environment, usable_cores
from ..recipes.defaults import reasons
from ..recipes.schema import ADDRESSES, Recipe
from ..runs.folder import RunFolder
from ..runs.stage import Stage
from ..stages.compute import compute_of, remember_compute
from ..stages.config import RunConfig, configure, epoch_size
from ..stages.destination import default_out
from ..stages.encoder import without_encoder
from ..stages.finetuning import with_initial_model
from ..stages.prepare import check_inputs, downloading, inputs_of
from ..training import traits
from ..training.config import TrainConfig
from . import overhead
from .forecast import Forecast
from .preparing import Corpora, prepare_sample
from .workers import Workers, known_nodes, time_workers

NOISY_PASSES = 4


def forecast(recipe: Recipe, out: Folder | None = None) -> Forecast:
    """Of a run from the start. All is done in a temporary folder; of `out`, only the free space is asked."""
    check_inputs(recipe)
    with (
        tempfile.TemporaryDirectory(prefix="raymt-plan-") as name,
        RunFolder.open(Folder.at(name) / "run", recipe) as run,
    ):
        scratch = Path(name)
        remember_compute(run, recipe, compute_of(recipe.train, known_nodes()))
        corpora = _prepare(run, recipe, scratch)
        config = configure(run, recipe, corpora.manifest)
        train_config = config.train
        if not recipe.init_from:  # A sample may not fill its vocabulary.
            train_config = replace(
                train_config, model=replace(train_config.model, vocab_size=corpora.manifest.vocab_size)
            )
        with torch.device("meta"):
            parameters = sum(parameter.numel() for parameter in Transformer(train_config.model).parameters())
        sentence_tokens = corpora.manifest.target_tokens / corpora.manifest.kept
        workers = time_workers(recipe, train_config, parameters, sentence_tokens, scratch)
        return _Estimate(config, train_config, corpora, workers, parameters).forecast(out or default_out(recipe))


def _prepare(run: RunFolder, recipe: Recipe, scratch: Path) -> Corpora:
    synthetic = scratch / "synthetic"
    synthetic.mkdir()
    with progress_bar() as bar:
        log.info("Sampling the corpora.")
        if recipe.data.encoder:
            log.warning("The plan leaves out the sentence encoder: its time, and the pairs that it would drop.")
        inputs = inputs_of(without_encoder(recipe), synthetic, downloading(bar.update), run.state["vocab_limit"])
        inputs = replace(with_initial_model(inputs, run, recipe), generated_only=False)
        return prepare_sample(inputs, Folder.at(scratch / "samples"), run.data_folder)


@dataclass(frozen=True)
class _Estimate:
    config: RunConfig
    train_config: TrainConfig
    corpora: Corpora
    workers: Workers
    parameters: int

    def forecast(self, out: Folder) -> Forecast:
        manifest, workers, tokens = self.corpora.manifest, self.workers, self.train_config.lanes.tokens_per_update
        seconds = {str(stage): round(seconds, 1) for stage, seconds in self._stage_seconds().items()}
        return Forecast(
            pairs=manifest.kept,
            parameters=self.parameters,
            steps=self.steps,
            seconds=round(sum(seconds.values()), 1),
            memory_bytes=self.memory_bytes,
            disk_bytes=self.disk_bytes,
            gpu_memory_bytes=workers.each.gpu_bytes,
            stage_seconds=seconds,
            pairs_read=manifest.read,
            pairs_sampled=self.corpora.sampled,
            dropped=manifest.dropped,
            examples={direction_name(direction): count for direction, count in manifest.examples.items()},
            vocab_size=manifest.vocab_size,
            epochs=round(self.steps * tokens / epoch_size(self.config.recipe, manifest).target_tokens, 2),
            workers=workers.count,
            hardware=workers.each.hardware,
            tokens_per_second=round(tokens / self.update_seconds, 1),
            projected=bool(workers.projected),
            reasons=reasons(self.config.recipe, self.config.circumstances),
            notes=list(self._notes(out)),
            settings=self._settings(),
        )

    @property
    def sentence_tokens(self) -> float:
        return self.corpora.manifest.target_tokens / self.corpora.manifest.kept

    @property
    def update_seconds(self) -> float:
        """Batches are made in the background: on the cores that train, or while a GPU does."""
        workers = self.workers
        batching = workers.each.batching_seconds * self.train_config.lanes.tokens_per_update / self.sentence_tokens
        if workers.cores:
            return workers.update_seconds + batching / workers.cores
        return max(workers.update_seconds, batching / workers.count)

    @property
    def steps(self) -> int:
        steps, minutes = self.train_config.optimizer.steps, self.train_config.minutes
        return min(steps, math.ceil(60 * minutes / self.update_seconds)) if minutes else steps

    @property
    def validations(self) -> int:
        return math.ceil(self.steps / self.train_config.checkpoints.every)

    def _tokens(self, sets: Mapping[Direction, Texts], most: int | None = None) -> int:
        """Of the references."""
        tokenizer = self.config.data.tokenizer()
        return sum(len(ids) + 1 for texts in sets.values() for ids in tokenizer.encode(texts.references[:most]))

    def _tokens_for_traits(self) -> int:
        samples = traits.samples_of(self.config.data.valid_sets())
        penalties = traits.penalties_to_try(samples, self.config.recipe.search.length_penalty, LENGTH_PENALTY)
        return len(penalties) * self._tokens(samples)

    def _stage_seconds(self) -> dict[Stage, float]:
        recipe, data, workers, each = self.config.recipe, self.config.data, self.workers, self.workers.each
        sets = [data.valid_sets(), *map(data.test_sets, data.manifest.tests)]
        validating = self._tokens(sets[0]) * (each.loss_seconds + each.greedy_seconds)  # As are all, on one worker.
        noisy = sets[1] if len(sets) > 1 else sets[0]
        searched = sum(map(self._tokens, sets)) * (2 if recipe.init_from else 1)
        searched += NOISY_PASSES * self._tokens(noisy, math.ceil(recipe.scores.noisy_sentences / len(noisy)))
        evaluating = searched * each.beam_seconds + self._tokens(sets[0]) * each.loss_seconds
        averages = min(recipe.average.last, self.validations) - 1 if recipe.average.choose else 0
        # The driver scores alone: on one GPU, or on all its cores.
        driver = (threads_in_environment() or usable_cores()) * workers.count / workers.cores if workers.cores else 1
        tasks = min(usable_cores(), math.ceil(self.corpora.manifest.read / overhead.TASK_PAIRS))
        training = self.steps * self.update_seconds + self.validations * validating / workers.count
        work = {
            Stage.PREPARE: self.corpora.vocabulary_seconds + self.corpora.core_seconds / tasks,
            Stage.TRAIN: each.setup_seconds + min(training, 60 * (self.train_config.minutes or math.inf)),
            Stage.AVERAGE: (averages * validating + self._tokens_for_traits() * each.beam_seconds) / driver,
            Stage.EVALUATE: evaluating / driver,
        }
        return {stage: work.get(stage, 0.0) + overhead.IMPORTS[stage] * each.import_seconds for stage in Stage}

    @property
    def checkpoint_bytes(self) -> int:
        """The weights and Adam's two moments. Muon keeps one for the layers' matrices."""
        model = self.train_config.model
        matrices = model.matrix_weights - model.vocab_size * model.d_model
        return 4 * (3 * self.parameters - (matrices if self.train_config.optimizer.name == "muon" else 0))

    @property
    def memory_bytes(self) -> int:
        manifest, lanes, workers = self.corpora.manifest, self.train_config.lanes, self.workers
        in_lanes = min(manifest.kept, lanes.window * lanes.lanes) / manifest.kept
        windows = overhead.LANE_BYTES_A_TOKEN * in_lanes * (manifest.source_tokens + manifest.target_tokens)
        training = workers.count * (workers.each.memory_bytes + overhead.WORKER_BYTES) + windows
        saving = 2 * self.checkpoint_bytes  # A copy of the tensors, and their files' bytes.
        preparing = overhead.TASK_BYTES_A_PAIR * min(manifest.read, usable_cores() * overhead.TASK_PAIRS)
        return round(overhead.DRIVER_AND_RAY_BYTES + max(training + saving, preparing))

    @property
    def disk_bytes(self) -> int:
        config = self.train_config.checkpoints
        models = 2 if self.train_config.initial else 1
        checkpoints = min(self.validations, config.keep_last + config.keep_best + 1)  # One more is being written.
        results = self.corpora.shard_bytes + checkpoints * self.checkpoint_bytes + models * 4 * self.parameters
        return round(max(results, overhead.WORK_BYTES_A_BYTE * self.corpora.text_bytes))

    def _settings(self) -> dict[str, Any]:
        recipe = self.config.recipe
        sections = recipe.model_dump(mode="json", include={"model", "train", "average", "search"}, exclude_none=True)
        data = recipe.data.model_dump(mode="json", exclude=ADDRESSES) | {"vocab_size": self.corpora.manifest.vocab_size}
        return {"name": recipe.name, "directions": list(map(list, recipe.all_directions)), "data": data} | sections

    def _notes(self, out: Folder) -> Iterator[str]:
        recipe, corpora, workers = self.config.recipe, self.corpora, self.workers
        if workers.projected:
            yield f"These workers are not here, so their figures are projected {workers.projected}."
        elif not is_private():
            yield "The cluster was not asked: its nodes are taken to be like this machine."
            yield "If it has more hardware than is counted here, the run will choose larger defaults."
        elif self.memory_bytes > psutil.virtual_memory().available:
            yield "That is more memory than is free here. Lower train.workers, or choose a smaller model."
        if corpora.sampled < corpora.manifest.read:
            size = "were counted" if corpora.counted else "were not read to their end, so their size is estimated too"
            yield f"The drops are scaled from a sample of {corpora.sampled:,} pairs. The corpora {size}."
        if recipe.train.step == "static" or recipe.train.compile is True or not workers.cores:
            yield "The times are those of the eager step, uncompiled."
        if any(entry.weight for entry in (*recipe.data.back_translation, *recipe.data.distillation)):
            yield "The pairs of data.back_translation and data.distillation, and writing them, are not counted."
        if recipe.train.patience:
            yield "train.patience may end the training sooner."
        if out.is_local and self.disk_bytes > _free_bytes(Path(out.uri)):
            yield f"That is more disk than is free for {out}. Free some, or choose another --out."


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(each for each in (path, *path.parents) if os.path.exists(each))).free
