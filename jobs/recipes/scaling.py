"""The rule behind the defaults: each is a power law in the corpus's size, the compute, or what follows from them.

docs/defaults.md explains the rule, and says which of its constants were measured.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from model.config import TINY

# What a device is taken to achieve, in `ModelConfig.flops_per_token`. Timing it would give each run another model.
CORE_FLOPS, BF16_CORE_FLOPS, GPU_FLOPS = 35e9, 100e9, 60e12
CPU_MINUTES, GPU_MINUTES = 50, 180
CORE_BATCH, GPU_BATCH = 512, 4096  # With fewer tokens in an update, a device waits for the others.

FEWEST_WEIGHTS, MOST_WEIGHTS = 250_000, 1_000_000_000
WIDE = 512
WIDTHS = (*range(64, 128, 16), *range(128, WIDE, 32), *range(WIDE, 2048, 64))
SMALLEST_BATCH = 512
HIGHEST_RATE, HIGHEST_DECAY, HIGHEST_DROPOUT = 0.02, 0.3, 0.3


class PowerLaw(NamedTuple):
    """The line through (x, y) on a log-log plot."""

    x: float
    y: float
    exponent: float

    def __call__(self, x: float) -> float:
        return self.y * (x / self.x) ** self.exponent


WEIGHTS_BY_FLOPS = PowerLaw(2e14, 2.3e6, 0.42)
WEIGHTS_BY_CORPUS_TOKENS = PowerLaw(5e5, 4e6, 0.7)
PIECES_BY_FLOPS = PowerLaw(2e14, 10_000, 0.15)
USUAL_PIECES_BY_WEIGHTS = PowerLaw(2.3e6, 8400, 0.4)
EPOCHS_BY_CORPUS_TOKENS = PowerLaw(1e6, 60, -0.1)
BATCH_BY_TRAINED_TOKENS = PowerLaw(1.5e7, 4096, 0.4)
WARMUP_BY_STEPS = PowerLaw(1280, 100, 0.6)
# The rate is the product of these three.
RATE_BY_WIDTH = PowerLaw(128, 0.015, -1)
RATE_BY_BATCH = PowerLaw(4096, 1, 0.4)
RATE_BY_STEPS = PowerLaw(1280, 1, -0.25)
# The share of the run over which weight decay forgets (Bergsma et al. 2025).
MEMORY_BY_TOKENS_PER_WEIGHT = PowerLaw(2.5, 0.25, -0.5)

ENCODER_LAYERS_BY_WIDTH = PowerLaw(128, 4, 0.5)
DECODER_LAYERS_BY_WIDTH = PowerLaw(128, 2, 0.55)
D_FF_BY_WIDTH = PowerLaw(128, 256, 1.33)


class Shape(NamedTuple):
    encoder_layers: int
    decoder_layers: int
    d_model: int
    d_ff: int
    heads: int


@dataclass(frozen=True)
class CorpusSize:
    pairs: int
    target_tokens: int


@dataclass(frozen=True)
class Compute:
    """What a run trains on: GPUs, or else CPU cores."""

    devices: int
    gpu: bool
    bf16_cores: bool = False  # They have instructions for bf16, and the run uses them.

    def __str__(self) -> str:
        devices = f"{self.devices:,} {'GPU' if self.gpu else 'core'}{'s' if self.devices > 1 else ''}"
        return f"{devices} with bf16" if self.bf16_cores else devices

    def minutes(self, given: float | None) -> float:
        return given or (GPU_MINUTES if self.gpu else CPU_MINUTES)

    def flops(self, minutes: float | None) -> float:
        core_flops = BF16_CORE_FLOPS if self.bf16_cores else CORE_FLOPS
        return self.devices * (GPU_FLOPS if self.gpu else core_flops) * 60 * self.minutes(minutes)


def rounded(value: float) -> float:
    """To two significant digits."""
    return float(f"{value:.2g}")


def _multiple(value: float, unit: int) -> int:
    return max(1, round(value / unit)) * unit


def vocabulary_limit(flops: float) -> int:
    """The output layer of a larger vocabulary would take the compute that the other layers need."""
    return round(rounded(PIECES_BY_FLOPS(flops)))


def suitable_weights(corpus_tokens: int, flops: float) -> float:
    """As many as the compute can train, and the corpus can fill."""
    return max(FEWEST_WEIGHTS, min(WEIGHTS_BY_FLOPS(flops), WEIGHTS_BY_CORPUS_TOKENS(corpus_tokens), MOST_WEIGHTS))


def shape_of_width(d_model: int) -> Shape:
    """The encoder is deeper than the decoder, which runs once for each token of a translation."""
    head_width = 64 if d_model >= WIDE and d_model % 64 == 0 else 32
    return Shape(
        encoder_layers=max(1, round(ENCODER_LAYERS_BY_WIDTH(d_model))),
        decoder_layers=max(1, round(DECODER_LAYERS_BY_WIDTH(d_model))),
        d_model=d_model,
        d_ff=_multiple(min(D_FF_BY_WIDTH(d_model), 4 * d_model), 32),
        heads=d_model // head_width if d_model % head_width == 0 else TINY.heads,
    )


def shape_of_size(weights: float, width_multiple: int = 1) -> Shape:
    """The width comes in steps, and `d_ff` makes up the difference. The size is with a usual vocabulary."""
    usual_pieces = round(USUAL_PIECES_BY_WEIGHTS(weights))

    def weights_of(shape: Shape) -> int:
        return replace(TINY, vocab_size=usual_pieces, **shape._asdict()).matrix_weights

    shapes = [shape_of_width(width) for width in WIDTHS if width % width_multiple == 0] or [shape_of_width(WIDE)]
    nearest = min(shapes, key=lambda shape: abs(math.log(weights_of(shape) / weights)))
    weights_per_unit = 2 * nearest.d_model * (nearest.encoder_layers + nearest.decoder_layers)
    d_ff = nearest.d_ff + (weights - weights_of(nearest)) / weights_per_unit
    return nearest._replace(d_ff=_multiple(max(nearest.d_model, d_ff), 32))


def useful_tokens(corpus_tokens: int) -> float:
    """More epochs than these teach a model little."""
    return corpus_tokens * EPOCHS_BY_CORPUS_TOKENS(corpus_tokens)


def batch_tokens(trained_tokens: float, compute: Compute, share_of_compute: float) -> int:
    """A longer run gains from a larger batch. So does one that needs all of many devices."""
    keeping_busy = compute.devices * (GPU_BATCH if compute.gpu else CORE_BATCH) * min(1, share_of_compute)
    return _multiple(max(SMALLEST_BATCH, BATCH_BY_TRAINED_TOKENS(trained_tokens), keeping_busy), 128)


def warmup_steps(steps: float) -> int:
    return max(1, round(rounded(min(WARMUP_BY_STEPS(steps), steps / 5))))


def peak_rate(d_model: int, batch: int, steps: float) -> float:
    """For Muon under the linear schedule."""
    return min(HIGHEST_RATE, RATE_BY_WIDTH(d_model) * RATE_BY_BATCH(batch) * RATE_BY_STEPS(steps))


def weight_decay(rate: float, steps: float, tokens_per_weight: float) -> float:
    """With decoupled decay, the weights are an average of the last 1 / (rate × decay) updates."""
    remembered_steps = steps * min(1, MEMORY_BY_TOKENS_PER_WEIGHT(tokens_per_weight))
    return rounded(min(HIGHEST_DECAY, 1 / (rate * remembered_steps)))


def overfitting(weights: int, corpus_tokens: int, trained_tokens: float) -> float:
    """From 0, where no pair is seen twice. It grows with the repetitions, and with the weights for each token."""
    repetitions = max(0, trained_tokens / corpus_tokens - 1)
    return math.log1p(repetitions * weights / corpus_tokens / 4)


def dropout(overfitting: float) -> float:
    return round(min(HIGHEST_DROPOUT, 0.05 * overfitting), 2)


def word_dropout(overfitting: float) -> float:
    return round(max(0, dropout(overfitting) - 0.15), 2)


def noise_share(overfitting: float) -> float:
    """Of the full augmentation. A model that cannot learn all of its clean text has little to spare for noise."""
    return min(1, 0.2 + overfitting / 3)
