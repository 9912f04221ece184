"""Making modules around weights that exist already: how a model is loaded, and how a fast path is put into it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode


class _SkipDraws(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("uniform_", "normal_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


@contextmanager
def without_initialization() -> Iterator[None]:
    """Drawing weights takes longer than reading them, and would use up the caller's random numbers.

    The meta device would skip it too, but is slow to import.
    """
    with torch.random.fork_rng(devices=[]), _SkipDraws():
        yield


def replace_submodules(root: nn.Module, builders: Mapping[type[nn.Module], Callable[[], nn.Module]]) -> None:
    """Each submodule of exactly one of these types gives way to a new one, which takes over its parts and its mode.

    The parameters stay the same objects, with the same names and order.
    """
    for name, old in list(root.named_children()):
        replace_submodules(old, builders)
        if type(old) not in builders:
            continue
        with without_initialization():
            new = builders[type(old)]()
        for part_name, part in (*old.named_children(), *old.named_parameters(recurse=False)):
            setattr(new, part_name, part)
        new.training = old.training
        setattr(root, name, new)
