"""The most that raymt accepts. docs/reliability.md has the same table. Each is well above what real work needs."""

from collections.abc import Iterable

from .errors import UserError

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


def check_scored(lengths: Iterable[int], unit: str, first_line: int) -> None:
    """Of each pair's longer side. A word is at least one token, so words can be counted before a model is loaded."""
    for number, length in enumerate(lengths, first_line):
        if length > SCORED_TOKENS:
            raise UserError(
                f"Line {number} has {length:,} {unit}, and a pair to score can have {SCORED_TOKENS:,} tokens on"
                " either side. Split it into sentences."
            )
