"""Recording what every head looks at. The fused kernel keeps no weights, so hooks work them out beside it."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..attention import CrossAttention, SelfAttention, attention_weights
from ..batch import Ids, make_batch
from ..hardware import without_cudnn_attention
from ..transformer import Transformer


class AttentionMaps(NamedTuple):
    """A tensor for each layer."""

    encoder: list[Tensor]  # [H, S, S]
    decoder: list[Tensor]  # [H, T, T]
    cross: list[Tensor]  # [H, T, S]


@without_cudnn_attention()
@torch.inference_mode()
def attention_maps(model: Transformer, source: Ids, target: Ids) -> AttentionMaps:
    maps = AttentionMaps([], [], [])

    def recorder(into: list[Tensor]) -> Callable[[nn.Module, tuple[Any, ...]], None]:
        def record(attention: nn.Module, arguments: tuple[Any, ...]) -> None:
            if isinstance(attention, SelfAttention):
                x, mask, rotation = arguments
                queries, keys, _ = attention.project(x, rotation)
            elif isinstance(attention, CrossAttention):
                x, memory, mask = arguments
                queries = attention.project(x)
                keys, _ = attention.project_memory(memory)
            into.append(attention_weights(queries, keys, mask)[0].cpu())

        return record

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, SelfAttention | CrossAttention):
                if "cross" in name:
                    into = maps.cross
                elif name.startswith("encoder"):
                    into = maps.encoder
                else:
                    into = maps.decoder
                hooks.enter_context(module.register_forward_pre_hook(recorder(into)))
        batch = make_batch([[(source, target)]], model.config).to(model.device)
        model(batch.source, batch.target)
    return maps
