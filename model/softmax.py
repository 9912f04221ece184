"""The costly part of a softmax over the vocabulary, as a CPU does it fastest."""

import math

import torch
from torch import Tensor

LOG2_E = math.log2(math.e)


def exp_below_(logits: Tensor, tops: Tensor) -> Tensor:
    """`exp(logits - tops)`, written over logits [..., V]. PyTorch's `exp2` takes half the time of its `exp`."""
    return torch.add(tops * -LOG2_E, logits, alpha=LOG2_E, out=logits).exp2_()
