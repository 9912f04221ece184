"""Linear layers for weights that stay fixed through many small products, as in decoding."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Product = Callable[[Tensor], Tensor]

WORTH_PACKING = 2**19  # Weights. Below this, oneDNN's cost for each call outweighs the gain.
USUAL_ROWS = 256
PRIVATE_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise")


def fixed_product(weight: Tensor, bias: Tensor | None) -> Product:
    """`x -> linear(x, weight, bias)`. MKL rearranges a weight in every product; for oneDNN, that is done once, here."""
    on_x86 = weight.is_cpu and torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    in_fp32 = weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    has_packing = all(hasattr(torch.ops.mkldnn, name) for name in PRIVATE_OPERATORS)
    if not (on_x86 and has_packing and in_fp32 and weight.numel() >= WORTH_PACKING):
        return lambda x: nn.functional.linear(x, weight, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), USUAL_ROWS)
    return lambda x: torch.ops.mkldnn._linear_pointwise.default(x, packed, bias, "none", [], "")
