"""A backward pass that pauses after each layer, so that its gradients are summed while the next is computed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..layers import Stack
from ..transformer import Transformer


class Cut(NamedTuple):
    """A place where the autograd graph is severed."""

    outputs: Sequence[Tensor]
    inputs: Sequence[Tensor]  # The same values, as leaves.
    layer: nn.Module | None  # The one that reads them, if only one does.


class CutStack(Stack):
    """Severs the graph before each layer and the memory, and adds those places to `cuts`."""

    def __init__(self, layers: Stack, cuts: list[Cut]) -> None:
        super().__init__(layers)
        self.cuts = cuts

    def forward(
        self,
        x: Any,
        mask: Tensor,
        rotation: Tensor | None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Any:
        if memory is not None:
            memory = self._cut(memory, None)
        return super().forward(x, mask, rotation, memory, memory_mask)

    def run_layer(self, layer: nn.Module, x: Any, *context: Tensor | None) -> Any:
        return layer(self._cut(x, layer), *context)

    def _cut(self, x: Any, layer: nn.Module | None) -> Any:
        """x is a tensor, or a named tuple of them."""
        outputs = x if isinstance(x, tuple) else [x]
        inputs = [output.detach().requires_grad_() for output in outputs]
        self.cuts.append(Cut(outputs, inputs, layer))
        return type(x)(*inputs) if isinstance(x, tuple) else inputs[0]


class Bucket:
    """The fp32 gradients of some of the model's parameters, in one tensor, as DDP keeps them."""

    def __init__(self, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
        """Each pair is a parameter of the model, and the one that stands for it in the working copy."""
        self.flat = pairs[0][0].new_zeros(sum(parameter.numel() for parameter, _ in pairs))
        by_dtype: dict[torch.dtype, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for parameter, working in pairs:
            by_dtype[working.dtype].append((parameter, working))
        self._parts: list[tuple[Tensor, list[Tensor]]] = []
        end = 0
        for group in by_dtype.values():
            start = end
            for parameter, _ in group:
                parameter.grad = self.flat[end : end + parameter.numel()].view_as(parameter)
                end += parameter.numel()
            self._parts.append((self.flat[start:end], [working for _, working in group]))

    def collect(self) -> Tensor:
        """Moves the working copy's gradients here, adding to those of earlier micro-batches."""
        for total, parameters in self._parts:
            total.add_(torch.cat([parameter.grad.flatten() for parameter in parameters if parameter.grad is not None]))
            for parameter in parameters:
                parameter.grad = None
        return self.flat


class LayerwiseBackward:
    """Carries the gradients of a `working` copy into those of the `model`."""

    def __init__(self, model: Transformer, working: Transformer) -> None:
        self.cuts: list[Cut] = []  # Of the forward pass whose backward pass is still to come.
        working.encoder, working.decoder = CutStack(working.encoder, self.cuts), CutStack(working.decoder, self.cuts)
        self.working = working
        unassigned = {
            id(working_parameter): (parameter, working_parameter)
            for parameter, working_parameter in zip(model.parameters(), working.parameters(), strict=True)
            if parameter.requires_grad
        }
        self._layers = {
            layer: Bucket([unassigned.pop(id(parameter)) for parameter in layer.parameters()])
            for layer in reversed([*working.encoder, *working.decoder])
        }
        self._rest = Bucket(list(unassigned.values()))  # A tied embedding is complete only at the very end.
        self.buckets = [bucket.flat for bucket in (*self._layers.values(), self._rest)]

    def __call__(self, loss: Tensor, weight: Tensor) -> Iterator[Tensor]:
        """`loss.backward(weight)` after the working copy's forward pass. Yields `buckets`, each once it is complete."""
        loss.backward(weight)
        while self.cuts:
            cut = self.cuts.pop()
            if cut.layer:
                yield self._layers[cut.layer].collect()
            gradients: Any = [leaf.grad for leaf in cut.inputs]
            torch.autograd.backward(cut.outputs, gradients)
        yield self._rest.collect()

    def abandon(self) -> None:
        """Frees what a pass that failed has left."""
        self.cuts.clear()
        self.working.zero_grad()
