"""The model's dimensions, and the named presets."""

from dataclasses import dataclass, replace
from typing import Literal

from . import limits
from .errors import UserError

Norm = Literal["post", "pre"]
Positions = Literal["sinusoidal", "rotary", "learned", "fairseq"]
Activation = Literal["relu", "swish", "gelu"]
# One matrix for both embeddings and the output; the target's embedding and the output only; or three matrices.
Tying = Literal["all", "target", "none"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
StepKind = Literal["auto", "eager", "static"]

TWO_VOCABULARIES = "Two vocabularies cannot share one embedding. Set model.tied_embeddings to target or none."


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are the paper's base model (Table 3)."""

    vocab_size: int = 37_000  # The target's, and the source's unless it has its own.
    encoder_layers: int = 6
    decoder_layers: int = 6
    d_model: int = 512
    d_ff: int = 2048
    heads: int = 8
    dropout: float = 0.1
    norm: Norm = "post"
    positions: Positions = "sinusoidal"
    start_id: int = 1
    end_id: int = 2
    max_length: int = 256  # The most tokens that a training sentence may have had.
    d_k: int | None = None  # Of one head's queries and keys, where it is not d_model / heads.
    d_v: int | None = None  # Likewise, of its values.
    activation: Activation = "relu"
    tied_embeddings: Tying = "all"
    source_vocab_size: int | None = None
    output_bias: bool = False  # Marian models add a fixed bias to the logits.
    word_dropout: float = 0.0  # The share of input tokens whose embedding is zero in training (Gal, Ghahramani 2016).
    forced_tag: bool = False  # As in M2M-100, each target starts with its language's tag: given, and never predicted.

    def __post_init__(self) -> None:
        for key, limit in limits.DIMENSIONS.items():
            value = getattr(self, key)
            if value is not None and not (isinstance(value, int) and 1 <= value <= limit):
                raise UserError(f"The model's {key} must be a whole number from 1 to {limit:,}, not {value!r:.40}.")
        if self.matrix_weights > limits.PARAMETERS:
            raise UserError(
                f"The model would have {self.matrix_weights:,} parameters, and the limit is {limits.PARAMETERS:,}."
                " Lower model.d_model, model.d_ff or the layers."
            )
        if self.d_model % self.heads and not (self.d_k and self.d_v):
            raise UserError(
                f"model.d_model ({self.d_model}) must split into model.heads ({self.heads}) equal parts."
                " Change one of them, or set model.d_k and model.d_v."
            )
        must_be_even = {
            "sinusoidal": ("model.d_model", self.d_model),
            "fairseq": ("model.d_model", self.d_model),
            "rotary": ("a head's width, model.d_k", self.key_width),
        }
        if self.positions in must_be_even:
            name, width = must_be_even[self.positions]
            if width % 2:
                raise UserError(f"With {self.positions} positions, {name} ({width}) must be even. Change it.")
        if self.source_vocab_size and self.tied_embeddings == "all":
            raise UserError(TWO_VOCABULARIES)

    @property
    def matrix_weights(self) -> int:
        """Nearly all its parameters: those of the layers' matrices and of one embedding."""
        attentions = (self.encoder_layers + 2 * self.decoder_layers) * self.heads * (self.key_width + self.value_width)
        feed_forwards = (self.encoder_layers + self.decoder_layers) * self.d_ff
        return self.d_model * (2 * attentions + 2 * feed_forwards + self.vocab_size)

    @property
    def flops_per_token(self) -> int:
        """Forward and backward matrix products with weights, for one source and one target token."""
        return 6 * self.matrix_weights

    @property
    def key_width(self) -> int:
        return self.d_k or self.d_model // self.heads

    @property
    def value_width(self) -> int:
        return self.d_v or self.d_model // self.heads


BASE = ModelConfig()
BIG = replace(BASE, d_model=1024, d_ff=4096, heads=16, dropout=0.3)
TINY = ModelConfig(encoder_layers=4, decoder_layers=4, d_model=128, d_ff=256, heads=4, norm="pre", positions="rotary")
SMALL = replace(TINY, encoder_layers=6, decoder_layers=3, d_model=256, d_ff=640, heads=8)
MEDIUM = replace(TINY, encoder_layers=7, decoder_layers=4, d_model=384, d_ff=1088, heads=12)
BASE_FAST = replace(BASE, norm="pre", positions="rotary")
PRESETS = {"tiny": TINY, "small": SMALL, "medium": MEDIUM, "base-fast": BASE_FAST, "base": BASE, "big": BIG}
