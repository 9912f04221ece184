"""One update: gradients accumulated over micro-batches, summed over the workers, divided by the global token count."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.nn.parallel import DistributedDataParallel

from ..batch import Batch, make_batch
from ..cpu import layers as cpu_layers
from ..cpu.all_reduce import CpuAllReduce
from ..hardware import autocast
from ..transformer import Transformer
from . import cpu_loss
from .loss import Objective
from .optimizer import AllReduce, Optimizer, Rate, gradients
from .piece_sharing import PieceFeatures
from .schedule import OptimizerConfig

FP16_FIRST_SCALE, FP16_GROWTH = 2.0**14, 2 ** (1 / 2000)


@dataclass(frozen=True)
class UpdateConfig:
    optimizer: OptimizerConfig
    tokens_per_update: int
    label_smoothing: float = 0.1
    seed: int = 1
    dtype: torch.dtype = torch.float32
    compile: bool = False
    recompute: bool = False
    bf16_all_reduce: bool = False
    piece_features: PieceFeatures | None = None
    alone: bool = False  # Take no part in the process group, if there is one.

    @property
    def distributed(self) -> bool:
        return not self.alone and dist.is_initialized() and dist.get_world_size() > 1


class Accumulated(NamedTuple):
    loss: Tensor  # Summed over this worker's tokens, and still on the device.
    tokens: int
    out_of_memory: bool


class GroupAllReduce:
    """Through the default process group: NCCL for GPUs."""

    def __init__(self) -> None:
        self.rank, self.workers = dist.get_rank(), dist.get_world_size()

    def sum_(self, tensor: Tensor) -> Tensor:
        dist.all_reduce(tensor)
        return tensor


class BaseUpdater(ABC):
    """Call `accumulate`, agree with the other workers on the token count, then `apply`."""

    def __init__(self, model: Transformer, config: UpdateConfig, all_reduce: AllReduce | None) -> None:
        self.model, self.config = model, config
        self.rank, self.workers = (all_reduce.rank, all_reduce.workers) if all_reduce else (0, 1)
        self.optimizer = Optimizer(model, config.optimizer, all_reduce, config.piece_features)
        self.scale = torch.tensor(FP16_FIRST_SCALE if config.dtype == torch.float16 else 1.0, device=model.device)
        self._parameters: list[Tensor] = list(model.parameters())
        self._norm = torch.zeros((), device=model.device)

    @abstractmethod
    def accumulate(self, batches: Sequence[Any], step: int) -> Accumulated:
        """Leaves the gradients of all workers in the model. One without batches, or out of memory, still takes part."""

    @abstractmethod
    def apply(self, rate: float, tokens: int) -> Tensor:
        """Step with the mean gradient of all workers' `tokens`. Returns its norm; if not finite, nothing changed."""

    @property
    def _loss_weight(self) -> Tensor:
        """What the backward pass starts from: the loss scale, over the nominal token count."""
        return self.scale / self.config.tokens_per_update

    @property
    def state(self) -> dict[str, Tensor]:
        """What resuming needs besides the weights. The tensors are the live ones."""
        return {**self.optimizer.state, "loss_scale": self.scale}

    def restore(self, stored: Mapping[str, Tensor]) -> None:
        for name, tensor in self.optimizer.state.items():
            tensor.copy_(stored[name])
        if self.config.dtype == torch.float16 and stored["loss_scale"] != 1:  # 1 is from another precision.
            self.scale.copy_(stored["loss_scale"])

    def _step(self, rate: Rate, to_mean: float | Tensor) -> Iterator[Tensor]:
        """The optimizer's step on the gradients times `to_mean`. Yields what must be summed before it goes on."""
        grads = gradients(self._parameters)
        factor = to_mean / self.scale
        norm = nn.utils.get_total_norm(grads, foreach=True) * factor
        if self.config.optimizer.clip_norm:
            factor = factor * (self.config.optimizer.clip_norm / norm).clamp(max=1.0)
        torch._foreach_mul_(grads, factor)
        finite = norm.isfinite()
        with autocast(self.model.device, self.config.dtype, cache=False):
            directions = self.optimizer.start_step(rate, finite)
        if self.workers > 1 and len(directions):
            yield directions
        self.optimizer.finish_step(directions, rate, finite)
        if self.config.dtype == torch.float16:
            self.scale.mul_(torch.full_like(self.scale, FP16_GROWTH).masked_fill_(~finite, 0.25))
        self._norm.copy_(norm)

    def _run_step(self, step: Iterator[Tensor]) -> Tensor:
        for tensor in step:
            if self.optimizer.exchange:
                self.optimizer.exchange.sum_(tensor)
        return self._norm.clone()

    def _seed_dropout(self, step: int, index: int) -> None:
        """Masks are a function of the place in the run, so a checkpoint holds no random state."""
        seed = hash((self.config.seed, step, self.rank, index)) % 2**63
        if self.model.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)


def _all_reduce_in_bf16(state: Any, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """Under its own name, DDP allows this hook with NCCL only; gloo can do it too."""
    return bf16_compress_hook(state, bucket)


def _average_in_shared_memory(all_reduce: CpuAllReduce, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    done: torch.futures.Future[Tensor] = torch.futures.Future()
    done.set_result(all_reduce.sum_(bucket.buffer()).div_(all_reduce.workers))
    return done


class Updater(BaseUpdater):
    """The eager step, under DDP. It takes batches of any shape, and defines what the static step must compute."""

    def __init__(self, model: Transformer, config: UpdateConfig) -> None:
        on_cpu = model.device.type == "cpu"
        all_reduce: AllReduce | None = None
        if config.distributed:
            all_reduce = CpuAllReduce() if on_cpu else GroupAllReduce()
        super().__init__(model, config, all_reduce)
        model.encoder.recompute = model.decoder.recompute = config.recompute
        objective = Objective(model, config.label_smoothing)
        if config.compile:
            objective.compile_blocks()
        elif on_cpu:
            cpu_layers.apply(model)
            cpu_loss.apply(objective, config.dtype)
        self.objective: nn.Module = objective
        if config.distributed:
            self.objective = DistributedDataParallel(objective, gradient_as_bucket_view=True)
            if config.bf16_all_reduce:
                self.objective.register_comm_hook(None, _all_reduce_in_bf16)
            elif isinstance(all_reduce, CpuAllReduce) and all_reduce.shares_memory:
                self.objective.register_comm_hook(all_reduce, _average_in_shared_memory)
        self._filler = make_batch([[([0], [0])]], model.config)

    def accumulate(self, batches: Sequence[Batch], step: int) -> Accumulated:
        """Only the last micro-batch's backward pass starts the all-reduce, which overlaps with it.

        A worker with no batches, or out of memory, joins that all-reduce with a filler of weight 0.
        """
        for parameter in self._parameters:
            parameter.grad = None
        total = torch.zeros((), device=self.model.device)
        for index, batch in enumerate(batches):
            self._seed_dropout(step, index)
            loss = self._forward_and_backward(batch, self._loss_weight, synchronize=index == len(batches) - 1)
            if loss is None:
                self._join_without_rows()
                return Accumulated(total, 0, out_of_memory=True)
            total += loss
        if not batches:
            self._join_without_rows()
        return Accumulated(total, sum(len(batch.labels) for batch in batches), out_of_memory=False)

    def apply(self, rate: float, tokens: int) -> Tensor:
        # DDP divided by the number of workers, and `accumulate` by the nominal token count.
        return self._run_step(self._step(rate, self.workers * self.config.tokens_per_update / tokens))

    def _forward_and_backward(self, batch: Batch, weight: Tensor, synchronize: bool) -> Tensor | None:
        """Add one micro-batch's gradients and return its loss, or None if memory ran out."""
        ddp = self.objective if isinstance(self.objective, DistributedDataParallel) else None
        reducing = False
        try:
            with ddp.no_sync() if ddp and not synchronize else nullcontext():
                with autocast(self.model.device, self.config.dtype):
                    loss, _ = self.objective(batch.to(self.model.device), self._loss_weight)
                reducing = ddp is not None and synchronize
                loss.backward(weight)
        except torch.OutOfMemoryError:
            if reducing:  # DDP cannot finish an all-reduce that it has begun; the workers must start again.
                raise
            return None
        return loss.detach()

    def _join_without_rows(self) -> None:
        if self._forward_and_backward(self._filler, torch.zeros_like(self.scale), synchronize=True) is None:
            raise torch.OutOfMemoryError("No memory for a one-word sentence.")
