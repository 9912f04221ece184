import copy

import pytest
import torch
from torch.testing import assert_close
from toy_models import SMALL, random_features, random_model, random_pairs

from model.training.micro_batches import padded_batches
from model.training.piece_sharing import FEATURE_RATE, FEATURE_VARIANCE, OWN_VARIANCE, PieceFeatures, start_alike
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig, Updater

RATE = 1e-2
BATCHES = padded_batches([random_pairs(4)], SMALL, 999)


def updater_for(model, features):
    return Updater(model, UpdateConfig(OptimizerConfig("muon", RATE, 1, "linear", 10), 64, piece_features=features))


def dense(features):
    matrix = torch.zeros(features.shape, dtype=torch.float64)
    matrix[features.pieces, features.features] = torch.from_numpy(features.weights).double()
    return matrix


def test_pieces_start_as_alike_as_their_features_are():
    same_feature = PieceFeatures(*(torch.tensor(each).numpy() for each in ([0, 1, 2], [0, 0, 1], [1.0] * 3)), (4, 2))
    torch.manual_seed(0)
    embedding = torch.randn(4, 20_000)
    start_alike(embedding, same_feature)
    expected = OWN_VARIANCE * torch.eye(4) + FEATURE_VARIANCE * (dense(same_feature) @ dense(same_feature).T).float()
    assert_close(embedding.cov(), expected, atol=0.02, rtol=0)


def test_the_embedding_also_moves_by_the_adam_steps_of_its_features():
    features, model = random_features(), random_model().double()
    plain, sharing = updater_for(copy.deepcopy(model), None), updater_for(model, features)
    for updater in (plain, sharing):
        updater.apply(RATE, updater.accumulate(BATCHES, 1).tokens)

    gradient, matrix = model.embedding.weight.grad, dense(features)
    size = (matrix.T.square() @ gradient.square().mean(dim=1, keepdim=True)).sqrt()
    shared = RATE * FEATURE_RATE * matrix @ (matrix.T @ gradient / (size + 1e-9))
    expected = plain.model.state_dict() | {"embedding.weight": plain.model.embedding.weight - shared}
    assert shared.std() > RATE / 10
    assert_close(model.state_dict(), expected, atol=1e-6, rtol=0)
    assert_close(sharing.state, plain.state)


@pytest.mark.parametrize("good_updates", [0, 1])
def test_a_non_finite_gradient_moves_no_piece(good_updates):
    model = random_model()
    updater = updater_for(model, random_features())
    for step in range(good_updates):
        updater.apply(RATE, updater.accumulate(BATCHES, step).tokens)
    before = model.embedding.weight.clone()
    done = updater.accumulate(BATCHES, 2)
    model.embedding.weight.grad[3, 0] = torch.nan
    updater.apply(RATE, done.tokens)
    assert model.embedding.weight.equal(before)
