"""A CPU's likeness of a CUDA graph: operations recorded once, and replayed on the same tensors without their Python.

Like a graph, it freezes numbers and shapes, and refuses to move values between the host and the tensors.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from model.cuda.graphs import Program

HOST_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def reads_on_the_host(operation: Any) -> bool:
    return bool(HOST_READS.intersection(operation.tags))


def _memory(values: Any) -> set[int]:
    return {value.untyped_storage().data_ptr() for value in tree_leaves(values) if isinstance(value, Tensor)}


class Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, ...]] = []  # The operation, its arguments and keywords, and its result.

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if reads_on_the_host(operation) or operation == torch.ops.aten.lift_fresh.default:
            raise RuntimeError(f"{operation} cannot be captured")
        inputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}))
        result = operation(*args, **(kwargs or {}))
        if operation._schema.is_mutable:
            if torch.Tag.inplace_view not in operation.tags:
                self.calls.append((operation, *inputs, None))
        elif _memory(result) - _memory(inputs):  # A view needs no replaying.
            self.calls.append((operation, *inputs, tree_map_only(Tensor, Tensor.detach, result)))
        return result

    @torch.no_grad()
    def replay(self) -> None:
        with torch.autocast("cpu", enabled=False):
            for operation, args, kwargs, recorded in self.calls:
                result = operation(*args, **kwargs)
                for place, value in zip(tree_leaves(recorded), tree_leaves(result), strict=False):
                    if isinstance(place, Tensor):
                        place.copy_(value)


def capture_on_tape(programs: Sequence[Program]) -> list[Program]:
    """As `CudaGraphs.capture`: each program runs once, and has a tape for each stretch between two yields."""
    return [_taped(program) for program in programs]


def _taped(program: Program) -> Program:
    running, parts = program(), list[tuple[Tape, Tensor | None]]()
    while not parts or parts[-1][1] is not None:
        with Tape() as tape:
            parts.append((tape, next(running, None)))

    def replay() -> Iterator[Tensor]:
        for tape, yielded in parts:
            tape.replay()
            if yielded is not None:
                yield yielded

    return replay
