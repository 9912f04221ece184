"""M2M-100 or NLLB as a model of ours: pre-norm, with fairseq's positions and a forced tag."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from model.text.directions import Directions, language_of

from ..foreign import Imported, dimensions, naming_faults, our_weights, read_weights, tokenizer_settings
from .vocabulary import NLLB_CODE, m2m_tokenizer

M2M_100_LICENCE = "MIT, from M2M-100 (Meta AI; Fan et al. 2020)"
NLLB_LICENCE = "CC-BY-NC-4.0, from NLLB-200 (Meta AI; NLLB Team 2022)"


def read_m2m(folder: Path, theirs: dict[str, Any]) -> Imported:
    with naming_faults("M2M-100 or NLLB", folder):
        config = replace(dimensions(theirs), norm="pre", positions="fairseq", forced_tag=True)
        tokenizer = m2m_tokenizer(folder, config.vocab_size, tokenizer_settings(folder))
        languages = list(map(language_of, tokenizer.tags))
        if len(languages) < 2:
            raise ValueError("its tokenizer names no languages")
        weights = our_weights(config, read_weights(folder))
    if missing := tokenizer.vocab_size - config.vocab_size:  # These are never read or written.
        embedding = weights["embedding.weight"]
        weights["embedding.weight"] = torch.cat([embedding, embedding.mean(dim=0).expand(missing, -1)])
    is_nllb = NLLB_CODE.fullmatch(languages[0])
    notes = Directions.between(languages).description() | {"licence": NLLB_LICENCE if is_nllb else M2M_100_LICENCE}
    return Imported(replace(config, vocab_size=tokenizer.vocab_size), weights, tokenizer, notes)
