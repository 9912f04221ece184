"""The static step: fixed shapes, no host reads, and on a GPU a few dozen launches an update.

It computes what `training.update.Updater` does. Its programs are captured once, and replayed with new inputs.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor

from ..hardware import autocast
from ..training.loss import Objective
from ..training.update import Accumulated, BaseUpdater, GroupAllReduce, UpdateConfig
from ..transformer import Transformer
from .backward import LayerwiseBackward
from .graphs import capture_for, run
from .shapes import FixedBatch, Layout, Shape
from .working_copy import working_copy


class StaticUpdater(BaseUpdater):
    """Making one involves no other worker, so it may fail on one alone. The model's mode (train or eval) is frozen."""

    def __init__(self, model: Transformer, config: UpdateConfig, layout: Layout) -> None:
        super().__init__(model, config, GroupAllReduce() if config.distributed else None)
        self.layout = layout
        working = working_copy(model, config.dtype)
        self._backward = LayerwiseBackward(model, working)
        self._objective = Objective(working, config.label_smoothing)
        if layout.varlen:
            from .kernels import layers  # Only here is Triton needed.

            layers.apply(self._objective, self._backward.cuts)
        elif config.compile:
            self._objective.compile_blocks()

        device = model.device
        self._planes = torch.zeros(layout.shapes[-1].size, dtype=torch.int32, device=device)
        self._loss, self._rate, self._tokens = (torch.zeros((), device=device) for _ in range(3))

        # They warm up on zeros, which are padding. Over 0 tokens the gradient is not finite, so no weight changes.
        shapes = layout.shapes[::-1]  # The largest first, so that the others fit into its memory.
        passes = [partial(self._forward_and_backward, shape) for shape in shapes]
        scale = self.scale.clone()
        self._begin, *replays, self._update = capture_for(device)([self._clear_and_cast, *passes, self._optimize])
        self._passes = dict(zip(shapes, replays, strict=True))
        self.scale.copy_(scale)

    def accumulate(self, batches: Sequence[FixedBatch], step: int) -> Accumulated:
        """In the last micro-batch, each layer's all-reduce overlaps with the backward pass of those below it."""
        run(self._begin)
        sums, out_of_memory = list[_PendingAllReduce](), False
        try:
            for index, batch in enumerate(batches):
                self._seed_dropout(step, index)
                self._load(batch)
                for bucket in self._passes[batch.shape]():
                    if self.workers > 1 and index == len(batches) - 1:
                        sums.append(_PendingAllReduce(bucket, self.config.bf16_all_reduce))
        except torch.OutOfMemoryError:
            self._backward.abandon()
            out_of_memory = True
        if self.workers > 1:  # The others wait for every bucket.
            sums += [
                _PendingAllReduce(bucket, self.config.bf16_all_reduce) for bucket in self._backward.buckets[len(sums) :]
            ]
        for each in sums:
            each.wait()
        tokens = 0 if out_of_memory else sum(batch.tokens for batch in batches)
        return Accumulated(self._loss.clone(), tokens, out_of_memory)

    def apply(self, rate: float, tokens: int) -> Tensor:
        self._rate.fill_(rate)
        self._tokens.fill_(tokens)
        return self._run_step(self._update())

    def _load(self, batch: FixedBatch) -> None:
        self._planes[: batch.shape.size].copy_(batch.planes, non_blocking=True)

    @torch.no_grad()
    def _clear_and_cast(self) -> Iterator[Tensor]:
        torch._foreach_zero_([self._loss, *self._backward.buckets])
        pairs = zip(self._objective.parameters(), self._parameters, strict=True)
        cast = [(working, parameter) for working, parameter in pairs if working.dtype != parameter.dtype]
        if cast:
            torch._foreach_copy_([working for working, _ in cast], [parameter for _, parameter in cast])
        yield from ()

    def _forward_and_backward(self, shape: Shape) -> Iterator[Tensor]:
        source, target, labels = shape.unpack(self._planes[: shape.size].long())
        with autocast(self.model.device, self.config.dtype, cache=False):
            states = self._objective.model(source, target)
            loss, _ = self._objective.loss(states.flatten(0, 1), labels.flatten(), self._loss_weight)
        yield from self._backward(loss, self._loss_weight)
        self._loss += loss.detach()

    def _optimize(self) -> Iterator[Tensor]:
        yield from self._step(self._rate, self.config.tokens_per_update / self._tokens)


class _PendingAllReduce:
    """An all-reduce under way. With NCCL, waiting for it holds up the GPU's stream, and not the host."""

    def __init__(self, bucket: Tensor, in_bf16: bool) -> None:
        self.bucket = bucket
        self.sent = bucket.bfloat16() if in_bf16 else bucket
        self.work = dist.all_reduce(self.sent, async_op=True)

    def wait(self) -> None:
        self.work.wait()
        if self.sent is not self.bucket:
            self.bucket.copy_(self.sent)
