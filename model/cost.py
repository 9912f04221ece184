"""What a model costs, from its dimensions alone."""

from .config import ModelConfig


def _layer_matrices(config: ModelConfig) -> tuple[int, int]:
    """The weights in the matrices of one attention and of one feed-forward block."""
    return 2 * config.d_model * config.heads * (config.key_width + config.value_width), 2 * config.d_model * config.d_ff


def flops_per_token(config: ModelConfig) -> int:
    """Forward and backward matrix products with weights, for one source and one target token."""
    attention, feed_forward = _layer_matrices(config)
    encoder, decoder = attention + feed_forward, 2 * attention + feed_forward
    return 6 * (config.encoder_layers * encoder + config.decoder_layers * decoder + config.vocab_size * config.d_model)
