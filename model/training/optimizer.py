"""Fused Adam as in the paper (section 5.3), optionally with Muon for the layers' matrices.

Whether to skip an update arrives as a tensor, so a GPU never waits for the host to decide.
"""

from collections import defaultdict
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ..hardware import products_dtype
from .piece_sharing import PieceFeatures, SharedUpdate
from .schedule import OptimizerConfig

BETAS, EPSILON = (0.9, 0.98), 1e-9
MOMENTUM = 0.95
EMBEDDING = "embedding.weight"

Rate = float | Tensor  # A CUDA graph would freeze a number.


class AllReduce(Protocol):
    rank: int
    workers: int

    def sum_(self, tensor: Tensor) -> Tensor:
        """Sums over the workers, in place."""


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of each [n, rows, columns] towards 1: Muon's Newton-Schulz steps (Jordan 2024)."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)
    x = x.to(products_dtype(x))
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrices.dtype)


class Optimizer:
    """With an `exchange`, each worker orthogonalizes its share of Muon's matrices, and the results are summed."""

    def __init__(
        self,
        model: nn.Module,
        config: OptimizerConfig,
        exchange: AllReduce | None = None,
        features: PieceFeatures | None = None,
    ) -> None:
        self.config, self.exchange = config, exchange
        self.state: dict[str, Tensor] = {}  # Everything that a checkpoint must hold, by name.
        self._adam: dict[str, Tensor] = {}
        self._muon: dict[str, list[Tensor]] = defaultdict(list)  # Matrices of one shape are updated as a stack.
        for name, parameter in model.named_parameters():
            if config.name == "muon" and parameter.ndim == 2 and "embedding" not in name:
                self._muon["momentum/{}x{}".format(*parameter.shape)].append(parameter)
            else:
                self._adam[name] = parameter
                self.state[f"mean/{name}"] = torch.zeros_like(parameter)
                self.state[f"square/{name}"] = torch.zeros_like(parameter)
                self.state[f"count/{name}"] = torch.zeros((), device=parameter.device)
        for key, stack in self._muon.items():
            self.state[key] = stack[0].new_zeros(len(stack), *stack[0].shape)
        self._shared = SharedUpdate(features, self._adam[EMBEDDING]) if features else None

    @torch.no_grad()
    def start_step(self, rate: Rate, finite: Tensor) -> Tensor:
        """Adam's whole step. Returns Muon's directions, flat, with zeros for those that other workers compute."""
        self._step_adam([name for name, p in self._adam.items() if p.ndim > 1], rate, self.config.weight_decay, finite)
        self._step_adam([name for name, p in self._adam.items() if p.ndim == 1], rate, 0.0, finite)
        if self._shared:
            self._step_features(self._shared, rate, finite)
        like = next(iter(self._adam.values()))
        directions = like.new_zeros(sum(self.state[key].numel() for key in self._muon), dtype=products_dtype(like))
        mine = slice(self.exchange.rank, None, self.exchange.workers) if self.exchange else slice(None)
        for (key, stack), direction in zip(self._muon.items(), self._by_stack(directions), strict=True):
            matrices = _with_momentum(stack, self.state[key], finite)[mine]
            if len(matrices):
                direction[mine] = orthogonalize(matrices)
        return directions

    @torch.no_grad()
    def finish_step(self, directions: Tensor, rate: Rate, finite: Tensor) -> None:
        """Muon's step, with the `directions` of all workers."""
        for stack, direction in zip(self._muon.values(), self._by_stack(directions), strict=True):
            self._step_muon(stack, direction.to(stack[0].dtype), rate, finite)

    def _by_stack(self, flat: Tensor) -> list[Tensor]:
        shapes = [self.state[key].shape for key in self._muon]
        parts = flat.split([shape.numel() for shape in shapes])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _step_adam(self, names: list[str], rate: Rate, weight_decay: float, finite: Tensor) -> None:
        parameters = [self._adam[name] for name in names]
        means, squares, counts = ([self.state[f"{k}/{name}"] for name in names] for k in ("mean", "square", "count"))
        adam(
            parameters, gradients(parameters), means, squares, [], counts,
            fused=True, capturable=isinstance(rate, Tensor), found_inf=(~finite).float(),
            amsgrad=False, maximize=False, decoupled_weight_decay=True,
            lr=rate, beta1=BETAS[0], beta2=BETAS[1], eps=EPSILON, weight_decay=weight_decay,
        )  # fmt: skip

    def _step_features(self, shared: SharedUpdate, rate: Rate, finite: Tensor) -> None:
        mean, square, count = (self.state[f"{k}/{EMBEDDING}"] for k in ("mean", "square", "count"))
        mean_bias, square_bias = (1 - beta ** count.clamp(min=1) for beta in BETAS)
        direction = shared.direction(mean, square.mean(dim=1, keepdim=True) / square_bias, EPSILON)
        self._adam[EMBEDDING].addcmul_(direction, rate * finite / mean_bias, value=-1)

    def _step_muon(self, stack: list[Tensor], update: Tensor, rate: Rate, finite: Tensor) -> None:
        # Scaled to the typical size of an Adam update, so that one learning rate serves both (Liu et al. 2025).
        update = torch.stack(stack).mul_(self.config.weight_decay).add_(update, alpha=0.2 * max(stack[0].shape) ** 0.5)
        torch._foreach_sub_(stack, update.mul_(rate * finite).unbind())


def _with_momentum(stack: list[Tensor], momentum: Tensor, finite: Tensor) -> Tensor:
    gradient = torch.stack(gradients(stack)).where(finite, momentum)
    momentum.lerp_(gradient, 1 - MOMENTUM)
    return gradient.lerp_(momentum, MOMENTUM)


def gradients(parameters: list[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters]
