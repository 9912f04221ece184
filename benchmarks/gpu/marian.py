"""`transformers`' Marian model, at the size of one of ours."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from model.batch import Ids
from model.config import ModelConfig

PAD = 0


def marian_like(config: ModelConfig, device: torch.device) -> Any:
    from transformers import MarianConfig, MarianMTModel

    settings: dict[str, Any] = {
        "vocab_size": config.vocab_size, "d_model": config.d_model, "dropout": config.dropout,
        "encoder_layers": config.encoder_layers, "decoder_layers": config.decoder_layers,
        "encoder_ffn_dim": config.d_ff, "decoder_ffn_dim": config.d_ff,
        "encoder_attention_heads": config.heads, "decoder_attention_heads": config.heads,
        "activation_function": "relu", "scale_embedding": True, "attn_implementation": "sdpa",
        "pad_token_id": PAD, "decoder_start_token_id": config.start_id, "eos_token_id": config.end_id,
        "forced_eos_token_id": None,
    }  # fmt: skip
    model: Any = MarianMTModel(MarianConfig(**settings))
    return model.to(device)


def padded(sentences: Sequence[Ids], config: ModelConfig) -> Tensor:
    """[B, T], each followed by the end token."""
    return pad_sequence([torch.tensor([*ids, config.end_id]) for ids in sentences], True, PAD).long()
