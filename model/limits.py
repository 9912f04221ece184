"""The most that raymt accepts. docs/reliability.md has the same table. Each is well above what real work needs."""

DIMENSIONS = {
    "vocab_size": 1_000_000,
    "source_vocab_size": 1_000_000,
    "encoder_layers": 1000,
    "decoder_layers": 1000,
    "d_model": 16_384,
    "d_ff": 262_144,
    "heads": 1024,
    "d_k": 16_384,
    "d_v": 16_384,
    "max_length": 100_000,
}
PARAMETERS = 10_000_000_000
BEAM = 1000
LENGTH_PENALTY = 10
SCORED_TOKENS = 4096  # On either side of a pair. Attention's memory grows with their square.
TOKENS_PER_UPDATE = 100_000_000
LANES = 4096
RECIPE_VALUES = 200_000  # With its aliases written out.
