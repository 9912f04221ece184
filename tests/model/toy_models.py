"""Small random models and sentences."""

import copy
import random
from dataclasses import replace

import torch
from torch.testing import assert_close

from model import Translator
from model.batch import source_side
from model.config import ModelConfig
from model.cpu import layers as cpu_layers
from model.cpu.dropout import WindowDropout
from model.hardware import autocast
from model.layers import Dropout
from model.replacing import replace_submodules
from model.search.beam import beam_search
from model.search.cache import CachedDecoding, EnsembleDecoding
from model.search.captured import CapturedSearcher
from model.search.engine import EXTRA_TOKENS, SpecialTokens
from model.search.sampling import sample
from model.search.torch_engine import TorchEngine
from model.text.directions import Directions
from model.training import cpu_loss
from model.training.loss import Objective
from model.training.piece_sharing import PieceFeatures
from model.training.ragged import RaggedPairs
from model.transformer import Transformer

SMALL = ModelConfig(vocab_size=50, encoder_layers=2, decoder_layers=2, d_model=32, d_ff=48, heads=4, dropout=0.0)
SPECIAL = SpecialTokens(1, 2, [0, 1])
ARCHITECTURES = [{"norm": "post", "positions": "sinusoidal"}, {"norm": "pre", "positions": "rotary"}]
VARIATIONS = [
    {"heads": 3, "d_k": 6, "d_v": 10, "positions": "rotary", "activation": "swish"},
    {"positions": "learned", "max_length": 15, "tied_embeddings": "none", "source_vocab_size": 60, "output_bias": True},
]


def random_features():
    """Some pieces have none, and some features no piece."""
    matrix = torch.rand(SMALL.vocab_size, 200, generator=torch.Generator().manual_seed(0))
    pieces, features = (matrix > 0.99).nonzero().T
    return PieceFeatures(pieces.numpy(), features.numpy(), matrix[pieces, features].numpy(), tuple(matrix.shape))


def random_model(seed=0, **changes):
    """Biases and norms are random too, so that a misplaced one shows."""
    torch.manual_seed(seed)
    model = Transformer(replace(SMALL, **changes))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter.add_(torch.randn_like(parameter) * 0.1)
    return model


def random_pairs(count, seed=0, longest=12):
    rng = random.Random(seed)
    return [
        tuple([rng.randrange(3, SMALL.vocab_size) for _ in range(rng.randint(1, longest))] for _ in range(2))
        for _ in range(count)
    ]


def one_a_row(pairs):
    return [[pair] for pair in pairs]


def translator_of(model, tokenizer, languages=("en", "de")):
    return Translator(TorchEngine([model], tokenizer), tokenizer, Directions.one(languages))


def lengths_of(pairs):
    return RaggedPairs.of(pairs).lengths


def real_logits(model, batch):
    return model.logits(model(batch.source, batch.target).flatten(0, 1)[batch.real])


def loss_and_gradients(model, batch, flat, dtype=torch.float32):
    """Of a copy: with the CPU's fast path, or plain but for the dropout masks."""
    model = copy.deepcopy(model)
    objective = Objective(model, 0.1)
    if flat:
        cpu_layers.apply(model)
        cpu_loss.apply(objective, dtype)
    replace_submodules(model, {Dropout: lambda: WindowDropout(model.config.dropout)})
    with autocast(model.device, dtype):
        loss, _ = objective(batch)
    return loss, torch.autograd.grad(loss, [each for each in model.parameters() if each.requires_grad])


def talkative_model(seed=0, **changes):
    """Some of its translations end early, and others run to the cap."""
    model = random_model(seed, **{"output_bias": True, "vocab_size": 70, "tied_embeddings": "none", **changes}).eval()
    with torch.no_grad():
        model.output_weight.mul_(2)
        model.output_bias[SMALL.end_id] = 2.7
    return model


def searcher_of(*models, dtype=torch.float32, device="cpu"):
    return CapturedSearcher([model.to(device) for model in models], dtype, SPECIAL)


def searches(searcher, config):
    """What `searcher` finds, in two batches of one rounded shape, and what the plain search finds on a CPU in fp32."""
    models = [copy.deepcopy(model).cpu() for model in searcher.models]
    sources = [source for source, _ in random_pairs(9)]
    keys = [(index, 0) for index in range(len(sources))]
    caps = torch.tensor([len(source) + EXTRA_TOKENS for source in sources])
    with torch.no_grad():
        members = [CachedDecoding(model, source_side(sources, model.config), config.width) for model in models]
        decoding = EnsembleDecoding(members) if members[1:] else members[0]
        if config.sampling:
            expected = sample(decoding, caps, config, *SPECIAL, keys)
        else:
            expected = beam_search(decoding, caps, config, *SPECIAL)
    return searcher.search(sources[:7], keys[:7], config) + searcher.search(sources[7:], keys[7:], config), expected


def assert_same_hypotheses(found, expected):
    assert [[(h.ids, h.capped) for h in hs] for hs in found] == [[(h.ids, h.capped) for h in hs] for hs in expected]
    assert_close(*([h.score for hs in results for h in hs] for results in (found, expected)), atol=1e-3, rtol=0)
