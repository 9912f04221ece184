"""Beam 4 on `base`: our captured decoder beside `transformers.generate`, in the same batches and precision.

The weights are random, so both write until the length cap, and do the same number of steps.
"""

from collections.abc import Callable, Iterator

import torch

from model.cuda.searcher import CapturedSearcher
from model.hardware import best_device, decoding_batch_tokens, decoding_dtype
from model.inference.search import EXTRA_TOKENS, SearchConfig, SpecialTokens, batches_by_length
from model.transformer import Transformer

from ..step import seconds_of
from .marian import PAD, marian_like, padded
from .workload import Figures, Sizes, news_pairs

BEAM = 4
Batches = list[list[list[int]]]


def compare(sizes: Sizes) -> Iterator[Figures]:
    config, device = sizes.models["base"], best_device()
    dtype = decoding_dtype("auto", device)
    sources = [list(map(int, source)) for source, _ in news_pairs(sizes.sentences, config)]
    indices = batches_by_length(list(map(len, sources)), decoding_batch_tokens(device))
    batches = [[sources[index] for index in batch] for batch in indices]

    def sentences_a_second(decode: Callable[[Batches], object]) -> float:
        decode([sources[:2]])
        return round(len(sources) / seconds_of(lambda: decode(batches), device), 1)

    model, searcher = Transformer(config).to(device).eval(), CapturedSearcher()
    special = SpecialTokens(config.start_id, config.end_id, [config.start_id])

    def ours(batches: Batches) -> None:
        searcher.search([model], dtype, [(batch, []) for batch in batches], SearchConfig(BEAM), special)

    yield {"beam 4, raymt": {"sentences_a_second": sentences_a_second(ours), "captured": not searcher.failed}}

    peer = marian_like(config, device).to(dtype).eval()

    @torch.inference_mode()
    def theirs(batches: Batches) -> None:
        for batch in batches:
            ids = padded(batch, config).to(device)
            options = {"num_beams": BEAM, "early_stopping": True, "max_new_tokens": ids.size(1) + EXTRA_TOKENS}
            peer.generate(ids, attention_mask=ids != PAD, **options).tolist()

    yield {"beam 4, transformers": {"sentences_a_second": sentences_a_second(theirs)}}
