"""Which step all workers run: the fastest that, on every one of them, computes what the eager step does."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import torch
import torch.distributed as dist

from model.cuda.candidates import EAGER, KERNELS, MASKED, Candidate, Workload, build_updater, free_memory
from model.cuda.kernels import has_kernels
from model.cuda.trial import TIMED_UPDATES, Outcome, Trial
from model.errors import describe_error
from model.hardware import micro_batch_tokens
from model.learning.ragged import RaggedPairs
from model.learning.update import BaseUpdater, UpdateConfig, Updater
from model.transformer import Transformer
from pipeline.lanes import LaneReader
from pipeline.shards import PreparedData

from .plan import Notice, Plan, Supervisor
from .team import Team

SAMPLED_UPDATES = 256


def candidates(plan: Plan, on_gpu: bool, varlen: bool) -> list[Candidate]:
    """On a CPU, `auto` is eager: there are no launches to save, and a timed choice would spoil exact resuming."""
    static = [KERNELS, MASKED] if varlen else [MASKED]
    if plan.step == "eager" or plan.recompute or (plan.step == "auto" and not on_gpu):
        plain = [EAGER]
    else:
        plain = static if plan.step == "static" else [EAGER, *static]
    if plan.compile:
        return [replace(each, compiled=True) for each in plain if each != KERNELS]
    if plan.try_compiling and on_gpu:  # It takes minutes, so only the likeliest is tried.
        return [*plain, replace(plain[-1], compiled=True)]
    return plain


def sample_workload(plan: Plan, data: PreparedData, team: Team) -> Workload:
    """From the run's first updates, wherever it resumes, so that it always has the same shapes."""
    with ThreadPoolExecutor(thread_name_prefix="sample") as ahead:
        reader = LaneReader(data, plan.lanes, team.rank, team.size, ahead=ahead)
        updates = [update for _ in range(SAMPLED_UPDATES) if any(update := reader.next_pairs())]
        ahead.shutdown(cancel_futures=True)
    updates = updates or [LaneReader(data, plan.lanes).next_pairs()]  # More workers than rows.
    histograms = data.manifest.length_histograms.values()
    longest = 1 + max(length for histogram in histograms for length, count in enumerate(histogram) if count)
    lengths = [RaggedPairs.joined(update).lengths for update in updates]
    return Workload(updates[:TIMED_UPDATES], lengths, longest)


class StepChoice:
    """All workers call each method together."""

    def __init__(
        self,
        plan: Plan,
        data: PreparedData,
        config: UpdateConfig,
        device: torch.device,
        team: Team,
        supervisor: Supervisor,
    ) -> None:
        self.plan, self.data, self.config, self.device = plan, data, config, device
        self.team, self.supervisor = team, supervisor
        self.candidate = EAGER
        self.budget = plan.micro_batch_tokens or micro_batch_tokens(plan.model, device, config.dtype, plan.recompute)

    @cached_property
    def workload(self) -> Workload:
        return sample_workload(self.plan, self.data, self.team)

    def choose(self) -> None:
        varlen = all(self.team.gather(has_kernels(self.plan.model, self.device, self.config.dtype)))
        options = candidates(self.plan, self.device.type == "cuda", varlen)
        if self.plan.step == "static" and self.plan.recompute:
            self._notify("Training with the eager step: the static one does not do train.recompute.")
        if options == [EAGER]:
            return
        trial = Trial(self.plan.model, self.config, self.workload, self.budget, self.device)
        with self.supervisor.trying():
            by_rank = self.team.gather([trial.run(option, timed=len(options) > 1) for option in options])
        free_memory(self.device)
        outcomes: dict[Candidate, tuple[Outcome, ...]] = dict(zip(options, zip(*by_rank, strict=True), strict=True))
        failures = {option: _first([each.failure for each in outcomes[option]]) for option in options}
        if passed := [option for option in options if not failures[option]]:
            self.candidate = min(passed, key=lambda option: max(each.seconds for each in outcomes[option]))
            self.budget = outcomes[self.candidate][self.team.rank].budget
        self._explain({option: failure for option, failure in failures.items() if failure and option != self.candidate})

    def build(self, model: Transformer) -> BaseUpdater:
        """The chosen step for the run's own model; or, if any worker cannot make it, the eager one."""
        if self.candidate.static:
            if updater := self._build_static(model):
                return updater
            model.zero_grad()
            free_memory(self.device)
        return Updater(model, replace(self.config, compile=self.candidate.compiled))

    def _build_static(self, model: Transformer) -> BaseUpdater | None:
        mine = None
        with self.supervisor.trying():
            try:
                updater = build_updater(self.candidate, model, self.config, self.workload, self.budget)
            except Exception as error:
                mine = describe_error(error)
            failure = _first(self.team.gather(mine))
        if failure:
            failed, self.candidate = self.candidate, EAGER
            self._explain({failed: failure})
            return None
        if self.team.size > 1:
            for parameter in model.parameters():  # As DDP does: other processors may draw other initial weights.
                dist.broadcast(parameter.detach(), 0)
        return updater

    def _explain(self, failures: dict[Candidate, str]) -> None:
        if failures:
            reasons = "; ".join(f"the {option} step failed {failure}" for option, failure in failures.items())
            self._notify(f"Training with the {self.candidate} step: {reasons}.")

    def _notify(self, text: str) -> None:
        if self.team.leads:
            self.supervisor.post(Notice(text))


def _first(failures: list[str | None]) -> str | None:
    return next((f"on worker {rank} ({failure})" for rank, failure in enumerate(failures) if failure), None)
