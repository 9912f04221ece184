"""BLEU and chrF by sacreBLEU, on detokenized text against untouched references."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import NotRequired, TypedDict

from sacrebleu.metrics import BLEU, CHRF

from model.text.segmenting import base_language

from .tokenized_bleu import KINDS, Kind, tokenized_bleu


class Scores(TypedDict):
    bleu: float
    chrf: float
    signature: str
    chrf_signature: str
    paper_bleu: NotRequired[float]
    lowercased_bleu: NotRequired[float]


def bleu_metric(target_language: str) -> BLEU:
    """Chinese and Japanese have no spaces to split at. Without the `ja` extra, Japanese is scored by character."""
    japanese = "ja-mecab" if find_spec("MeCab") and find_spec("ipadic") else "char"
    return BLEU(tokenize={"zh": "zh", "ja": japanese}.get(base_language(target_language), "13a"), force=True)


def score(
    translations: Sequence[str], references: Sequence[str], target_language: str, extra: Sequence[Kind] = ()
) -> Scores:
    bleu, chrf = bleu_metric(target_language), CHRF()
    scores = Scores(
        bleu=bleu.corpus_score(translations, [references]).score,
        chrf=chrf.corpus_score(translations, [references]).score,
        signature=str(bleu.get_signature()),
        chrf_signature=str(chrf.get_signature()),
    )
    if "paper" in extra:
        scores["paper_bleu"] = tokenized_bleu(translations, references, target_language, "paper")
    if "lowercased" in extra:
        scores["lowercased_bleu"] = tokenized_bleu(translations, references, target_language, "lowercased")
    return scores


def describe(scores: Scores, label: str = "") -> str:
    lines = [f"BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}{label}  {scores['signature']}"]
    extra = {title: scores.get(f"{kind}_bleu") for kind, title in KINDS.items()}
    lines += [f"  {title}: {bleu:.2f}{label}" for title, bleu in extra.items() if bleu is not None]
    return "\n".join(lines)
