"""The links that a sentence encoder finds. They are kept, so that preparing the same documents again loads no model."""

import json
import logging
from collections.abc import Sequence
from functools import partial

import xxhash

from model.text.segmenting import join_sentences
from pipeline.corpus import Encoder
from pipeline.encoder.embedding import embed
from pipeline.encoder.store import Store

from .aligning import align, align_by_meaning
from .lattice import Link
from .scoring import Bitext

log = logging.getLogger("raymt")

KIND = "links-1"  # In the store. Count it up when the aligner changes.


def encoded_links(
    bitexts: Sequence[Bitext], encoder: Encoder, languages: tuple[str, str], corpus: str
) -> list[list[Link]]:
    """By words and lengths alone, where the encoder is of no use."""
    store, key = Store(encoder, KIND), _key(bitexts, languages)
    if (kept := store.get(key)) is None:
        found = align_by_meaning(
            bitexts, partial(embed, encoder), lambda texts, side: join_sentences(texts, languages[side])
        )
        kept = json.dumps(found, default=lambda run: [run.start, run.stop]).encode()
        store.put(key, kept)
    if (documents := json.loads(kept)) is None:
        log.warning(
            f"{encoder.name} does not recognize the translations in some documents of {corpus}, so they are aligned"
            f" without it. Choose an encoder that knows {languages[0]} and {languages[1]}."
        )
        return align(bitexts)
    return [[Link(range(*sources), range(*targets), *rest) for sources, targets, *rest in own] for own in documents]


def _key(bitexts: Sequence[Bitext], languages: tuple[str, str]) -> str:
    sides = [[(each.text, each.starts_paragraph) for each in side] for bitext in bitexts for side in bitext]
    return xxhash.xxh3_128_hexdigest(json.dumps([languages, sides]).encode())
