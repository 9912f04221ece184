"""Pieces that have a feature in common, such as some letters or a translation, start alike and learn from each other.

It is as if each embedding were its own vector plus those of its features, as in fastText (Bojanowski et al. 2017).
But the features have no weights: their updates go straight into the embedding, so the model stays a plain Transformer.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

OWN_VARIANCE, FEATURE_VARIANCE = 0.2, 0.4  # Shares of a new embedding's. A piece has features of two kinds.
FEATURE_RATE = 0.5  # Of the learning rate.


class PieceFeatures(NamedTuple):
    """The entries of a sparse matrix, [pieces, features]."""

    pieces: NDArray[np.int64]
    features: NDArray[np.int64]
    weights: NDArray[np.float32]
    shape: tuple[int, int]

    def transposed(self) -> "PieceFeatures":
        return PieceFeatures(self.features, self.pieces, self.weights, self.shape[::-1])


class _SparseMatrix:
    """Its product adds up in a fixed order, so every worker gets the same result, and a CUDA graph can hold it."""

    def __init__(self, entries: PieceFeatures, like: Tensor) -> None:
        rows, columns, weights, (height, _) = entries
        order = np.argsort(rows, kind="stable")
        self._starts = torch.from_numpy(np.searchsorted(rows[order], np.arange(height))).to(like.device)
        self._columns = torch.from_numpy(columns[order]).to(like.device)
        self._weights = torch.from_numpy(weights[order]).to(like)

    def __matmul__(self, dense: Tensor) -> Tensor:
        bag = nn.functional.embedding_bag
        return bag(self._columns, dense, self._starts, mode="sum", per_sample_weights=self._weights)


@torch.no_grad()
def start_alike(embedding: Tensor, features: PieceFeatures) -> None:
    """Mixes a random vector for each feature into a new, random `embedding`."""
    vectors = torch.randn(features.shape[1], embedding.size(1)).to(embedding) * embedding.std()
    shared = _SparseMatrix(features, embedding) @ vectors
    embedding.mul_(OWN_VARIANCE**0.5).add_(shared, alpha=FEATURE_VARIANCE**0.5)


class SharedUpdate:
    """What Adam would do to the features' vectors. Their moments follow from the embedding's, so it has no state."""

    def __init__(self, features: PieceFeatures, embedding: Tensor) -> None:
        by_feature = features.transposed()
        self._to_pieces = _SparseMatrix(features, embedding)
        self._to_features = _SparseMatrix(by_feature, embedding)
        self._squares_to_features = _SparseMatrix(by_feature._replace(weights=features.weights**2), embedding)

    def direction(self, mean: Tensor, square: Tensor, epsilon: float) -> Tensor:
        """The gradient's mean [V, D] and each piece's mean square [V, 1] -> [V, D]."""
        size = (self._squares_to_features @ square).sqrt_().add_(epsilon)
        return self._to_pieces @ (self._to_features @ mean).mul_(FEATURE_RATE / size)
