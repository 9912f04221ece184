"""What `transformers` calls the weights of our layers."""

from collections.abc import Iterable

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


def layer_names(ours: Iterable[str]) -> dict[str, list[str]]:
    names = {}
    for name in ours:
        if name.startswith(("encoder.", "decoder.")):
            stack, layer, *module, kind = name.split(".")
            names[name] = [f"model.{stack}.layers.{layer}.{theirs}.{kind}" for theirs in MODULES[".".join(module)]]
    return names
