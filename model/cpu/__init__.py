"""What makes the model fast on a CPU. `apply(model)` puts it in from outside; the paper's files know none of it."""

from .layers import apply

__all__ = ["apply"]
