"""The weights that fine-tuning starts from, with an embedding for the run's vocabulary."""

import safetensors.torch
import torch
from torch import Tensor

from model.description import WEIGHTS
from model.text.tokenizer import Tokenizer
from pipeline.storage.folder import Folder

NOISE = 0.5  # Of the spread among the rows that a new one is the mean of.


def initial_weights(initial: Folder, tokenizer: Tokenizer) -> dict[str, Tensor]:
    if initial.is_local:  # Mapped into memory, which a machine's workers share.
        weights = safetensors.torch.load_file(f"{initial.uri}/{WEIGHTS}")
    else:
        weights = safetensors.torch.load(initial.read(WEIGHTS))
    if tokenizer.tags_both_sides:
        original = Tokenizer.stored(initial.read, initial.exists, initial)
        weights["embedding.weight"] = fitted_embedding(weights["embedding.weight"], original, tokenizer)
    return weights


def fitted_embedding(embedding: Tensor, original: Tokenizer, fitted: Tokenizer) -> Tensor:
    """[V, D] -> [V', D]. A new tag starts near the mean of the tags, and a new character near that of the characters.

    The noise that tells them apart is the same on every worker.
    """
    rows = {piece: row for row, piece in enumerate(original.vocabulary())}
    pieces = fitted.vocabulary()
    result = embedding[[rows.get(piece, original.unknown_id) for piece in pieces]]
    new = {row for row, piece in enumerate(pieces) if piece not in rows}
    tags = set(fitted.tags.values())
    characters = [row for piece, row in rows.items() if len(piece) == 1]
    generator = torch.Generator().manual_seed(0)
    for added, like in ((new & tags, list(original.tags.values())), (new - tags, characters)):
        spread, mean = torch.std_mean(embedding[like], dim=0)
        noise = torch.randn(len(added), len(mean), generator=generator)
        result[sorted(added)] = mean + NOISE * spread * noise
    return result
