"""A copy of the model whose layers' matrices are already in the products' precision, so that no step casts them."""

import copy

import torch
from torch import nn

from ..transformer import Transformer


def working_copy(model: Transformer, dtype: torch.dtype) -> Transformer:
    """Embeddings and norms stay in fp32, as under autocast, and share the model's memory. No gradient is shared."""
    parameters = {}
    for module in model.modules():
        for parameter in module.parameters(recurse=False):
            weight = parameter.detach().to(dtype) if isinstance(module, nn.Linear) else parameter.detach()
            parameters[id(parameter)] = nn.Parameter(weight, parameter.requires_grad)
    return copy.deepcopy(model, parameters)
