"""The training loop of one worker. It needs no Ray: alone, or in any torch.distributed process group, it trains."""

import math
import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext
from copy import deepcopy
from typing import NamedTuple

import safetensors.torch
import torch

from model.cpu.kernels import library
from model.errors import UserError
from model.folder import WEIGHTS
from model.hardware import choose_dtype, decoding_dtype, micro_batch_tokens
from model.inference.translator import Translator
from model.learning.update import UpdateConfig, Updater
from model.transformer import Transformer
from pipeline.lanes import LaneReader
from pipeline.shards import PreparedData

from .checkpoints import Checkpoint, Checkpoints
from .curves import DETAIL_EVERY, Curves, Step, diverged
from .feed import Feed
from .plan import Notice, Plan, Progress, Record, Samples, Saved, Started, Supervisor, Validation
from .team import Team
from .validation import validate

CPU = torch.device("cpu")
POLL_SECONDS = 5
SAMPLES = 10


class Vote(NamedTuple):
    """Summed over the workers at each step, so that all take the same decisions. Only rank 0 reads the clock."""

    tokens: float
    out_of_memory: float
    stop: float = 0
    save: float = 0
    poll: float = 0
    seconds: float = 0


def train(
    plan: Plan, data: PreparedData, supervisor: Supervisor | None = None, device: torch.device = CPU, node: str = ""
) -> Progress:
    """Train from the newest whole checkpoint until the plan ends or the supervisor stops it, and checkpoint there."""
    with closing(Loop(plan, data, supervisor or Supervisor(), device, node or socket.gethostname())) as loop:
        return loop.run()


class Loop:
    def __init__(self, plan: Plan, data: PreparedData, supervisor: Supervisor, device: torch.device, node: str) -> None:
        self.plan, self.supervisor, self.team = plan, supervisor, Team()
        self.checkpoints, self.valid = Checkpoints(plan.out), data.valid()
        dtype, on_gpu = choose_dtype(plan.precision, device), device.type == "cuda"

        torch.manual_seed(plan.lanes.seed)
        self.model = Transformer(plan.model).to(device)
        if plan.optimizer.name == "muon" and plan.model.norm == "pre":
            self.model.zero_init()
        update = UpdateConfig(
            plan.optimizer, plan.lanes.tokens_per_update, plan.label_smoothing, plan.lanes.seed, dtype, plan.compile,
            plan.recompute, plan.bf16_all_reduce,
        )  # fmt: skip
        self.updater = Updater(self.model, update)
        self.progress = self._restore()
        self.progress.workers, self.progress.nodes = self.team.size, len(set(self.team.gather(node)))

        source, target = data.manifest.languages
        self.translator = Translator(
            self.model, data.tokenizer(), (source, target), decoding_dtype(plan.precision, device)
        )
        self.curves = Curves(self.team, supervisor, self.progress, dtype)
        self.flush_every = DETAIL_EVERY if on_gpu else 1
        reader = LaneReader(data, plan.lanes, self.team.rank, self.team.size, self.progress.cursors)
        self.cursors = reader.cursors
        budget = plan.micro_batch_tokens or micro_batch_tokens(plan.model, device, dtype, plan.recompute)
        self.feed = Feed(reader, plan.model, budget, packed=on_gpu)
        self.largest_batch = budget
        self.writer = ThreadPoolExecutor(1, "checkpoint")
        self.writing: Future[None] | None = None
        self.saved_at = self.polled_at = time.monotonic()
        self.began = self.saved_at - self.progress.seconds
        cpu = f"{torch.get_num_threads()}-thread CPU"
        if not (on_gpu or plan.compile) and not library(dtype):
            cpu += " without C kernels"
        hardware = torch.cuda.get_device_name(device) if on_gpu else cpu
        self.progress.hardware = f"{hardware}, {str(dtype).removeprefix('torch.')}"
        if self.team.leads:
            supervisor.post(Started(self.progress.step, self.progress.seconds, self.team.size, self.progress.hardware))

    def run(self) -> Progress:
        plan, progress = self.plan, self.progress
        if progress.step >= plan.optimizer.steps and not progress.ended_by(plan):  # Interrupted at what is now the end.
            self._validate()
            self._save()
        while not progress.ended_by(plan):
            vote = self._update()
            scheduled = progress.step % plan.checkpoints.every == 0 or progress.step >= plan.optimizer.steps
            scheduled |= self._time_used() >= 1
            save = scheduled or vote.stop or vote.save or (vote.poll and self.supervisor.preempted())
            if save or progress.step % self.flush_every == 0:
                self.curves.flush()
            if scheduled:
                self._validate()
            if save:
                self._save()
            if vote.stop:
                break
        self._finish_writing()
        self.team.sum([0])  # Nobody returns before the last checkpoint is stored.
        return progress

    def close(self) -> None:
        self.feed.close()
        self.writer.shutdown()

    def _update(self) -> Vote:
        step, share = self.progress.step + 1, self.feed.next()
        while True:
            self.largest_batch = max((batch.padded_tokens for batch in share.batches), default=0)
            mine = self.updater.accumulate(share.batches, step)
            vote = Vote(*self.team.sum(self._vote(mine.tokens, mine.out_of_memory)))
            if not vote.out_of_memory:
                break
            self._shrink()
            share = self.feed.fit(share)
        tokens, rate = int(vote.tokens), self.plan.optimizer.rate(step, self._time_used())
        self.curves.pending.append(Step(step, mine.loss, self.updater.apply(rate, tokens), tokens, rate))
        self.progress.step, self.progress.seconds, self.cursors = step, vote.seconds, share.cursors
        self.progress.tokens += tokens
        return vote

    def _vote(self, tokens: int, out_of_memory: bool) -> Vote:
        if not self.team.leads:
            return Vote(tokens, out_of_memory)
        if self.writing and self.writing.done():
            self._finish_writing()
        now = time.monotonic()
        if poll := now - self.polled_at > POLL_SECONDS:
            self.polled_at = now
        save = now - self.saved_at > 60 * self.plan.checkpoints.minutes
        return Vote(tokens, out_of_memory, self.supervisor.wants_stop(), save, poll, now - self.began)

    def _time_used(self) -> float:
        return self.progress.seconds / (60 * self.plan.minutes) if self.plan.minutes else 0.0

    def _shrink(self) -> None:
        self.feed.budget = min(self.feed.budget, max(self.team.gather(self.largest_batch))) // 2
        if self.feed.budget < 1:
            raise UserError("One sentence does not fit in memory. Choose a smaller model or lower data.max_length.")
        self._notify(f"Out of memory: redoing the update in micro-batches of {self.feed.budget:,} tokens.")

    def _validate(self) -> None:
        step = self.progress.step
        with torch.compiler.set_stance("force_eager") if self.plan.compile else nullcontext():
            loss, bleu, translations = validate(self.translator, self.valid, self.team)
        if not math.isfinite(loss):
            raise diverged(step, "the validation loss is not finite", self.updater.config.dtype)
        self.progress.validations.append(Validation(step, bleu, loss))
        self.curves.add(step, {"valid_loss": loss, "valid_perplexity": math.exp(min(loss, 50)), "valid_bleu": bleu})
        self.curves.restart_clock()
        if self.team.leads:
            self.supervisor.post(Samples(step, list(zip(*self.valid, translations[:SAMPLES], strict=False))))

    def _save(self) -> None:
        """Copies the state, and leaves the writing to another thread."""
        cursors = {lane: cursor for some in self.team.gather(self.cursors) for lane, cursor in some.items()}
        self.progress.cursors = [cursors[lane] for lane in sorted(cursors)]
        self.saved_at = time.monotonic()
        if self.team.leads:
            self._finish_writing()
            weights, optimizer = (
                {name: tensor.to(CPU, copy=True) for name, tensor in tensors.items()}
                for tensors in (self.model.state_dict(), self.updater.state)
            )
            if not all(tensor.isfinite().all() for tensor in weights.values()):
                raise diverged(self.progress.step, "some weights are not finite", self.updater.config.dtype)
            checkpoint = Checkpoint(deepcopy(self.progress), weights, optimizer)
            self.writing = self.writer.submit(self._write, checkpoint, self.curves.take_unsaved())

    def _write(self, checkpoint: Checkpoint, records: list[Record]) -> None:
        self.checkpoints.save(checkpoint, records)
        self.checkpoints.prune(checkpoint.progress, self.plan.checkpoints)
        self.supervisor.post(Saved(checkpoint.progress.step))

    def _finish_writing(self) -> None:
        if writing := self.writing:
            self.writing = None
            writing.result()

    def _restore(self) -> Progress:
        """Rank 0 picks the checkpoint for all."""
        checkpoint = self.checkpoints.newest(self.checkpoints.load, self._notify) if self.team.leads else None
        step = self.team.gather(checkpoint.progress.step if checkpoint else 0)[0]
        if step == 0:
            if self.plan.initial:
                self.model.load_state_dict(safetensors.torch.load(self.plan.initial.read(WEIGHTS)))
            return Progress()
        checkpoint = checkpoint or self.checkpoints.load(step)
        self.model.load_state_dict(checkpoint.weights)
        self.updater.restore(checkpoint.optimizer)
        return checkpoint.progress

    def _notify(self, text: str) -> None:
        if self.team.leads:
            self.supervisor.post(Notice(text))
