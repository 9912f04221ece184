"""The training loop of one worker. It needs no Ray: alone, or in any torch.distributed process group, it trains."""

import math
import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, nullcontext
from copy import deepcopy
from typing import NamedTuple

import torch

from model.cpu.kernels import build_errors, library
from model.cuda.candidates import EAGER, batcher_for, free_memory
from model.errors import UserError
from model.hardware import choose_dtype, common_dtype, decoding_dtype, peak_flops
from model.search.torch_engine import TorchEngine
from model.text.tokenizer import Tokenizer
from model.training.piece_sharing import PieceFeatures, start_alike
from model.training.update import UpdateConfig
from model.transformer import Transformer
from model.translate.translator import Translator
from pipeline.loader.lanes import LaneReader
from pipeline.loader.piece_features import piece_features
from pipeline.shards import PreparedData

from .checkpoints import Checkpoint, Checkpoints, Snapshot
from .config import TrainConfig
from .curves import DETAIL_EVERY, Cost, Curves, Step, diverged
from .initial_weights import initial_weights
from .loader import Loader
from .progress import Notice, Progress, Record, Samples, Saved, Started, Supervisor, Validation
from .step_choice import StepChoice
from .system_metrics import SystemMetrics
from .validation import curve_points, mean_of, sample_rows, validate_directions
from .worker_group import WorkerGroup

CPU = torch.device("cpu")
POLL_SECONDS = 5


class Vote(NamedTuple):
    """Summed over the workers at each step, so that all take the same decisions. Only rank 0 reads the clock."""

    tokens: float
    out_of_memory: float
    stop: float = 0
    save: float = 0
    poll: float = 0
    seconds: float = 0


def train(
    config: TrainConfig,
    data: PreparedData,
    supervisor: Supervisor | None = None,
    device: torch.device = CPU,
    node: str = "",
) -> Progress:
    """Train from the newest whole checkpoint until the end, or until the supervisor stops it, and checkpoint there."""
    with closing(Loop(config, data, supervisor or Supervisor(), device, node or socket.gethostname())) as loop:
        return loop.run()


def _update_config(config: TrainConfig, dtype: torch.dtype, features: PieceFeatures | None) -> UpdateConfig:
    """No part of `TrainConfig`, which needs no PyTorch: only the workers know the `dtype` that all of them have."""
    return UpdateConfig(
        optimizer=config.optimizer,
        tokens_per_update=config.lanes.tokens_per_update,
        label_smoothing=config.label_smoothing,
        seed=config.lanes.seed,
        dtype=dtype,
        recompute=config.recompute,
        bf16_all_reduce=config.bf16_all_reduce,
        piece_features=features,
    )


class Loop:
    def __init__(
        self, config: TrainConfig, data: PreparedData, supervisor: Supervisor, device: torch.device, node: str
    ) -> None:
        self.config, self.supervisor, self.group = config, supervisor, WorkerGroup()
        self.checkpoints, self.valid = Checkpoints(config.out), data.valid_sets()
        dtype = common_dtype(self.group.gather(choose_dtype(config.precision, device)))
        cost = Cost(config.model.flops_per_token, *self.group.sum([peak_flops(device, dtype)]))
        features = self._piece_features(data)
        self.choice = StepChoice(config, data, _update_config(config, dtype, features), device, self.group, supervisor)

        torch.manual_seed(config.lanes.seed)
        self.model = Transformer(config.model).to(device)
        if config.optimizer.name == "muon" and config.model.norm == "pre":
            self.model.zero_init()
        if features:
            start_alike(self.model.embedding.weight, features)
        self.updater = self.choice.build(self.model)
        tokenizer = data.tokenizer()
        self.progress = self._restore(tokenizer)
        nodes = self.group.gather(node)
        self.progress.workers, self.progress.nodes = self.group.size, len(set(nodes))
        self.progress.hardware = self._hardware()
        if said := build_errors.get(dtype):
            self._notify(f"Training without C kernels, which is slower. The compiler said: {said}")

        engine = TorchEngine([self.model], tokenizer, decoding_dtype(config.precision, device), capture=False)
        self.translator = Translator(engine, tokenizer, config.directions)
        self.curves = Curves(self.group, supervisor, self.progress, dtype, cost)
        self.system = SystemMetrics(self.group, nodes, device.type == "cuda", self.progress.seconds)
        self.flush_every = DETAIL_EVERY if device.type == "cuda" else 1
        self.window_readers = ThreadPoolExecutor(thread_name_prefix="window")
        reader = LaneReader(
            data, config.lanes, self.group.rank, self.group.size, self.progress.cursors, self.window_readers
        )
        self.cursors = reader.cursors
        self.loader = Loader(reader, batcher_for(self.updater), self.choice.budget)
        self.largest_batch = self.choice.budget
        self.writer = ThreadPoolExecutor(1, "checkpoint")
        self.writing: Future[None] | None = None
        self.saved_at = self.polled_at = time.monotonic()
        self.began = self.saved_at - self.progress.seconds
        if self.group.is_main:
            supervisor.post(Started(self.progress.step, self.progress.seconds, self.group.size, self.progress.hardware))

    def run(self) -> Progress:
        config, progress = self.config, self.progress
        if progress.step >= config.optimizer.steps and not progress.ended_by(config):
            # It was interrupted at what is now the end.
            self._validate()
            self._save()
        while not progress.ended_by(config):
            vote = self._update()
            scheduled = progress.step % config.checkpoints.every == 0 or progress.step >= config.optimizer.steps
            scheduled |= self._time_used() >= 1
            save = scheduled or vote.stop or vote.save or (vote.poll and self.supervisor.preempted())
            if save or progress.step % self.flush_every == 0:
                self.curves.flush()
            if self.system.is_due(progress.seconds) or progress.step == config.optimizer.steps:
                self.curves.add(progress.step, self.system.gather(progress.seconds))
            if scheduled:
                self._validate()
            if save:
                self._save()
            if vote.stop:
                break
        self._finish_writing()
        self.group.sum([0])  # Nobody returns before the last checkpoint is stored.
        return progress

    def close(self) -> None:
        self.loader.close()
        self.window_readers.shutdown(cancel_futures=True)
        self.writer.shutdown()

    def _piece_features(self, data: PreparedData) -> PieceFeatures | None:
        """Rank 0's for all. Another processor might round them otherwise, and the weights would drift apart."""
        if not self.config.piece_sharing:
            return None
        return self.group.broadcast(piece_features(data, self.config.model.vocab_size) if self.group.is_main else None)

    def _update(self) -> Vote:
        step, share = self.progress.step + 1, self.loader.next()
        while True:
            self.largest_batch = max((batch.padded_tokens for batch in share.batches), default=0)
            mine = self.updater.accumulate(share.batches, step)
            vote = Vote(*self.group.sum(self._vote(mine.tokens, mine.out_of_memory)))
            if not vote.out_of_memory:
                break
            self._shrink()
            share = self.loader.fit(share)
        tokens, rate = int(vote.tokens), self.config.optimizer.rate(step, self._time_used())
        gradient_norm = self.updater.apply(rate, tokens)
        self.curves.pending.append(Step(step, mine.loss, gradient_norm, tokens, rate))
        self.progress.step, self.progress.seconds, self.cursors = step, vote.seconds, share.cursors
        self.progress.tokens += tokens
        return vote

    def _vote(self, tokens: int, out_of_memory: bool) -> Vote:
        if not self.group.is_main:
            return Vote(tokens, out_of_memory)
        if self.writing and self.writing.done():
            self._finish_writing()
        now = time.monotonic()
        if poll := now - self.polled_at > POLL_SECONDS:
            self.polled_at = now
        save = now - self.saved_at > 60 * self.config.checkpoints.minutes or self.supervisor.wants_checkpoint()
        return Vote(tokens, out_of_memory, self.supervisor.wants_stop(), save, poll, now - self.began)

    def _time_used(self) -> float:
        return self.progress.seconds / (60 * self.config.minutes) if self.config.minutes else 0.0

    def _hardware(self) -> str:
        device, dtype, step = self.model.device, self.updater.config.dtype, self.choice.candidate
        precision = str(dtype).removeprefix("torch.")
        if device.type == "cuda":
            return f"{torch.cuda.get_device_name(device)}, {precision}, {step} step"
        cpu = f"{torch.get_num_threads()}-thread CPU"
        if step != EAGER:
            return f"{cpu}, {precision}, {step} step"
        return f"{cpu}, {precision}" if library(dtype) else f"{cpu} without C kernels, {precision}"

    def _shrink(self) -> None:
        largest_batch = max(self.group.gather(self.largest_batch))
        budget = min(self.loader.budget, largest_batch) // 2
        self.choice.budget = budget
        if min(self.group.gather(budget)) < 1:
            raise UserError("One sentence does not fit in memory. Choose a smaller model or lower data.max_length.")
        self._notify(f"Out of memory: redoing the update in micro-batches of {budget:,} tokens.")
        if self.choice.candidate.static:  # Its shapes are those of the old budget.
            state = Snapshot(self.updater.state).tensors()
            del self.updater
            self.model.zero_grad()
            free_memory(self.model.device)
            self.updater = self.choice.build(self.model)
            self.updater.restore(state)
            self.progress.hardware = self._hardware()
        self.loader.shrink(self.choice.budget, batcher_for(self.updater))

    def _validate(self) -> None:
        step, began = self.progress.step, time.monotonic()
        with torch.compiler.set_stance("force_eager") if self.choice.candidate.compiled else nullcontext():
            results = validate_directions(self.translator, self.valid, self.group)
        loss, bleu = mean_of(results)
        if not math.isfinite(loss):
            raise diverged(step, "the validation loss is not finite", self.updater.config.dtype)
        self.progress.validations.append(Validation(step, bleu, loss))
        self.curves.add(step, curve_points(results) | {"validation_seconds": time.monotonic() - began})
        self.curves.restart_clock()
        if self.group.is_main:
            self.supervisor.post(Samples(step, sample_rows(self.valid, results)))

    def _save(self) -> None:
        """Starts a copy of the state, and leaves the rest to another thread."""
        cursors = {lane: cursor for some in self.group.gather(self.cursors) for lane, cursor in some.items()}
        self.progress.cursors = [cursors[lane] for lane in sorted(cursors)]
        self.saved_at = time.monotonic()
        if self.group.is_main:
            self._finish_writing()
            weights, optimizer = Snapshot(self.model.state_dict()), Snapshot(self.updater.state)
            self.curves.add(self.progress.step, {"checkpoint_seconds": time.monotonic() - self.saved_at})
            progress, records = deepcopy(self.progress), self.curves.take_unsaved()
            self.writing = self.writer.submit(self._write, progress, weights, optimizer, records)

    def _write(self, progress: Progress, weights: Snapshot, optimizer: Snapshot, records: list[Record]) -> None:
        checkpoint = Checkpoint(progress, weights.tensors(), optimizer.tensors())
        if not all(tensor.isfinite().all() for tensor in checkpoint.weights.values()):
            raise diverged(progress.step, "some weights are not finite", self.choice.update_config.dtype)
        self.checkpoints.save(checkpoint, records)
        self.checkpoints.prune(progress, self.config.checkpoints)
        self.supervisor.post(Saved(progress.step))

    def _finish_writing(self) -> None:
        if writing := self.writing:
            self.writing = None
            writing.result()

    def _restore(self, tokenizer: Tokenizer) -> Progress:
        """Rank 0 picks the checkpoint for all."""
        checkpoint = self.checkpoints.newest(self.checkpoints.load, self._notify) if self.group.is_main else None
        step = self.group.broadcast(checkpoint.progress.step if checkpoint else 0)
        if step == 0:
            if self.config.initial:
                self.model.load_state_dict(initial_weights(self.config.initial, tokenizer))
            return Progress()
        checkpoint = checkpoint or self.checkpoints.load(step)
        self.model.load_state_dict(checkpoint.weights)
        self.updater.restore(checkpoint.optimizer)
        return checkpoint.progress

    def _notify(self, text: str) -> None:
        if self.group.is_main:
            self.supervisor.post(Notice(text))
