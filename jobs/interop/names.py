"""What `transformers` calls our dimensions, and the weights of our layers."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor

from model.config import ModelConfig

MODULES = {  # Several names split our fused matrix into equal parts.
    "self_attention.query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_attention.output": ["self_attn.out_proj"],
    "around_self.norm": ["self_attn_layer_norm"],
    "cross_attention.query": ["encoder_attn.q_proj"],
    "cross_attention.key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "cross_attention.output": ["encoder_attn.out_proj"],
    "around_cross.norm": ["encoder_attn_layer_norm"],
    "feed_forward.expand": ["fc1"],
    "feed_forward.contract": ["fc2"],
    "around_feed_forward.norm": ["final_layer_norm"],
}


def their_dimensions(config: ModelConfig) -> dict[str, object]:
    """What the config.json of a Marian and of an M2M-100 model state alike."""
    return {
        "d_model": config.d_model,
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        **{f"{stack}_ffn_dim": config.d_ff for stack in ("encoder", "decoder")},
        **{f"{stack}_attention_heads": config.heads for stack in ("encoder", "decoder")},
        "dropout": config.dropout,
        "activation_function": config.activation,
        "scale_embedding": True,
    }


def layer_names(ours: Iterable[str]) -> dict[str, list[str]]:
    names = {}
    for name in ours:
        if name.startswith(("encoder.", "decoder.")):
            stack, layer, *module, kind = name.split(".")
            names[name] = [f"model.{stack}.layers.{layer}.{theirs}.{kind}" for theirs in MODULES[".".join(module)]]
        elif name.startswith(("encoder_norm.", "decoder_norm.")):
            names[name] = [f"model.{name.replace('_norm', '.layer_norm')}"]
    return names


def our_layers(ours: Iterable[str], theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Only the fused matrices are copies."""
    return {
        name: torch.cat([theirs[part] for part in parts]) if len(parts) > 1 else theirs[parts[0]]
        for name, parts in layer_names(ours).items()
    }


def their_layers(ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for name, theirs in layer_names(ours).items():
        for their, part in zip(theirs, ours[name].chunk(len(theirs)), strict=True):
            weights[their] = part.clone() if len(theirs) > 1 else part  # A file's tensors may share no memory.
    return weights
