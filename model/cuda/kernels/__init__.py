"""Triton kernels for the static step. `layers.apply` puts them into a model; importing this file needs no Triton."""

import torch

from ...config import ModelConfig

WIDEST_HEAD = 128


def has_kernels(config: ModelConfig, device: torch.device, dtype: torch.dtype) -> bool:
    """They need Ampere or later, half precision, and keys and values of one usual width."""
    if device.type != "cuda" or dtype.itemsize != 2 or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    return config.key_width == config.value_width <= WIDEST_HEAD
