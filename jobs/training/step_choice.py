"""Which step all workers run: the first candidate that, on every one of them, computes what the eager step does."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
import torch.distributed as dist

import model
from model.cuda.candidates import EAGER, KERNELS, MASKED, Candidate, UpdateSample, build_updater, free_memory
from model.cuda.kernels import has_kernels
from model.cuda.trial import Trial
from model.errors import describe_error
from model.hardware import card_and_versions, micro_batch_tokens
from model.training.ragged import RaggedPairs
from model.training.update import BaseUpdater, UpdateConfig, Updater
from model.transformer import Transformer
from pipeline.loader.lanes import LaneReader
from pipeline.shards import PreparedData
from pipeline.sources.downloads import cache_folder

from .config import TrainConfig
from .progress import Notice, Supervisor
from .worker_group import WorkerGroup

SAMPLED_UPDATES = 256


def candidates(config: TrainConfig, on_gpu: bool, kernels: bool) -> list[Candidate]:
    """To be tried in this order, before the eager step. A CPU has no launches to save, so there `auto` is eager."""
    static = config.step == "static" or (config.step == "auto" and on_gpu)
    plain = [MASKED] if static and not config.recompute else []
    if config.compile:
        return [replace(each, compiled=True) for each in (*plain, EAGER)]
    return [KERNELS, *plain] if plain and kernels else plain


def sample_workload(config: TrainConfig, data: PreparedData, group: WorkerGroup) -> UpdateSample:
    """From the run's first updates, wherever it resumes, so that it always has the same shapes."""
    with ThreadPoolExecutor(thread_name_prefix="sample") as ahead:
        reader = LaneReader(data, config.lanes, group.rank, group.size, ahead=ahead)
        updates = [update for _ in range(SAMPLED_UPDATES) if any(update := reader.next_pairs())]
        ahead.shutdown(cancel_futures=True)
    updates = updates or [LaneReader(data, config.lanes).next_pairs()]  # More workers than rows.
    histograms = data.manifest.length_histograms.values()
    longest = 1 + max(length for histogram in histograms for length, count in enumerate(histogram) if count)
    longest += max((len(tag) for use in config.lanes.uses for tag in (use.tag, use.target_tag)), default=0)
    lengths = [RaggedPairs.joined(update).lengths for update in updates]
    return UpdateSample(updates[:2], lengths, longest)


class StepChoice:
    """All workers call each method together."""

    def __init__(
        self,
        config: TrainConfig,
        data: PreparedData,
        update_config: UpdateConfig,
        device: torch.device,
        group: WorkerGroup,
        supervisor: Supervisor,
    ) -> None:
        self.config, self.data, self.update_config, self.device = config, data, update_config, device
        self.group, self.supervisor = group, supervisor
        self.budget = config.micro_batch_tokens or micro_batch_tokens(
            config.model, device, update_config.dtype, config.recompute
        )
        kernels = all(group.gather(has_kernels(config.model, device, update_config.dtype)))
        self._candidates = candidates(config, device.type == "cuda", kernels)
        if config.step == "static" and config.recompute:
            self._notify("Training with the eager step: the static one does not do train.recompute.")

    @property
    def candidate(self) -> Candidate:
        """The one in use, once `build` has returned."""
        return self._candidates[0] if self._candidates else EAGER

    @cached_property
    def workload(self) -> UpdateSample:
        return sample_workload(self.config, self.data, self.group)

    def build(self, transformer: Transformer) -> BaseUpdater:
        """The first step that no worker fails to pass or to make. It may lower the `budget`."""
        updater, reasons = None, []
        while self._candidates and not updater:
            failure = self.config.given_up.get(str(self.candidate))
            if not failure:
                with self.supervisor.trying(str(self.candidate)):
                    updater, failure = self._attempt(transformer)
            if failure:
                failed = self._candidates.pop(0)
                reasons.append(f"the {failed} step failed {failure}")
                transformer.zero_grad()
                free_memory(self.device)
        if reasons:
            self._notify(f"Training with the {self.candidate} step: {'; '.join(reasons)}.")
        return updater or Updater(transformer, self.update_config)

    def _attempt(self, transformer: Transformer) -> tuple[BaseUpdater | None, str | None]:
        record = self._record_of_trial()
        budget, failure = self.budget, None
        if not (record and record.exists()):
            trial = Trial(self.config.model, self.update_config, self.workload, self.budget, self.device)
            budget, failure = trial.run(self.candidate)
            if self.candidate.compiled:
                torch.compiler.reset()  # The trial's graphs would count towards its limit.
            free_memory(self.device)
        if failure := self._first_failure(failure):
            return None, failure

        updater = None
        try:
            updater = build_updater(self.candidate, transformer, self.update_config, self.workload, budget)
        except Exception as error:
            failure = describe_error(error)
        if record:
            _remember(record, passed=not failure and budget == self.budget)
        if failure := self._first_failure(failure):
            return None, failure

        self.budget = budget
        if self.group.size > 1:
            for parameter in transformer.parameters():  # As DDP does: other processors may draw other initial weights.
                dist.broadcast(parameter.detach(), 0)
        return updater, None

    def _first_failure(self, mine: str | None) -> str | None:
        if mine:
            # A CUDA error can cost a process its GPU, and a failed capture its random numbers. It then dies here,
            # while the blame is this candidate's.
            torch.rand((), device=self.device).item()
        failures = enumerate(self.group.gather(mine))
        return next((f"on worker {rank} ({failure})" for rank, failure in failures if failure), None)

    def _record_of_trial(self) -> Path | None:
        """The file that exists once this trial has been passed on a card like this one, by this very code."""
        if not (card := card_and_versions(self.device)):
            return None
        sources = [path.read_bytes() for path in sorted(Path(model.__file__).parent.rglob("*.py"))]
        step = (
            str(self.candidate),
            str(self.update_config.dtype),
            self.update_config.optimizer.name,
            self.update_config.recompute,
            self.config.piece_sharing,
        )
        sizes = self.config.model, self.update_config.tokens_per_update, self.budget
        return cache_folder() / "trials" / hashlib.sha256(repr([card, sources, step, sizes]).encode()).hexdigest()

    def _notify(self, text: str) -> None:
        if self.group.is_main:
            self.supervisor.post(Notice(text))


def _remember(record: Path, passed: bool) -> None:
    with suppress(OSError):  # Without a cache, the next workers only repeat the trial.
        if passed:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
        else:
            record.unlink(missing_ok=True)
