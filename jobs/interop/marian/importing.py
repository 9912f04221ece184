"""A Marian model as one of ours."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from model.config import ModelConfig, Tying

from ..foreign import Imported, dimensions, naming_faults, our_weights, read_weights, tokenizer_settings
from .languages import marian_directions
from .vocabulary import marian_tokenizer


def read_marian(folder: Path, theirs: dict[str, Any]) -> Imported:
    with naming_faults("Marian", folder):
        settings = tokenizer_settings(folder)
        tokenizer, config = marian_tokenizer(folder, theirs, settings), _our_config(theirs)
        weights = our_weights(config, read_weights(folder))
        return Imported(config, weights, tokenizer, marian_directions(settings, tokenizer).description())


def _our_config(theirs: dict[str, Any]) -> ModelConfig:
    shared, tied = theirs.get("share_encoder_decoder_embeddings", True), theirs.get("tie_word_embeddings", True)
    tying: Tying = "none"
    if tied:
        tying = "all" if shared else "target"
    return replace(
        dimensions(theirs),
        vocab_size=theirs["vocab_size" if shared else "decoder_vocab_size"],
        source_vocab_size=None if shared else theirs["vocab_size"],
        tied_embeddings=tying,
        output_bias=True,
    )
