"""BLEU on Moses tokens, as papers from before sacreBLEU report it. It compares with their figures and no others."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

from sacrebleu.metrics import BLEU

from model.text.segmenting import base_language

FurtherReferences = Sequence[Sequence[str | None]]  # With None for a sentence that one of them lacks.
Kind = Literal["paper", "lowercased"]
KINDS: dict[Kind, str] = {
    "paper": "The paper's BLEU (tokenized, compounds split; not sacreBLEU)",
    "lowercased": "Lower-cased tokenized BLEU (as in Multi30k papers; not sacreBLEU)",
}
_HYPHEN = re.compile(r"(\S)-(\S)")
_QUOTES = str.maketrans("„“”", '"""')


def tokenizer_for(language: str, kind: Kind) -> Callable[[str], str]:
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalizer, moses = MosesPunctNormalizer(base_language(language)), MosesTokenizer(base_language(language))

    def paper(line: str) -> str:
        """A hyphen inside a word becomes a token of its own, and all quotation marks count as one."""
        tokens = moses.tokenize(normalizer.replace_unicode_punct(line).translate(_QUOTES), return_str=True)
        return _HYPHEN.sub(r"\1 ##AT##-##AT## \2", tokens)

    def lowercased(line: str) -> str:
        return moses.tokenize(normalizer.normalize(line.lower()), return_str=True)

    return paper if kind == "paper" else lowercased


def tokenized_bleu(
    translations: Sequence[str], references: Sequence[str], language: str, kind: Kind, further: FurtherReferences = ()
) -> float:
    tokenize, bleu = tokenizer_for(language, kind), BLEU(tokenize="none", smooth_method="none", force=True)
    tokenized: Any = [[line and tokenize(line) for line in reference] for reference in (references, *further)]
    return bleu.corpus_score(list(map(tokenize, translations)), tokenized).score
