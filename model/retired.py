"""Released members that raymt itself no longer uses. `released.py` puts them back into their classes."""

from torch import Tensor

from . import cpu
from .cpu.layers import FlatTransformer
from .layers import Residual
from .transformer import Transformer


def residual_enter(self: Residual, x: Tensor) -> Tensor:
    return self.norm(x) if self.pre else x


def residual_leave(self: Residual, x: Tensor, result: Tensor) -> Tensor:
    x = x + self.dropout(result)
    return x if self.pre else self.norm(x)


def _set_flat(model: Transformer, flat: bool) -> None:
    cpu.apply(model)
    model.__class__ = FlatTransformer if flat else Transformer  # The layers follow the shape of their input.


transformer_flat = property(lambda model: isinstance(model, FlatTransformer), _set_flat)
