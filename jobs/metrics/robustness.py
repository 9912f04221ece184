"""What a model loses on text as people type it."""

from collections.abc import Callable
from random import Random

from sacrebleu.metrics import BLEU

from model.text import noise
from pipeline.shards import Texts

from .bleu_tokenizers import bleu_tokenizer
from .untagged import untagged_lines, untagged_references

Robustness = dict[str, float]  # BLEU with case ignored, by the change made to the sources.

SEED = 1


def robustness(
    translate: Callable[[list[str]], list[str]], texts: Texts, clean_translations: list[str], target_language: str
) -> Robustness:
    """Case is ignored, and so is the final punctuation of its own row: a model may follow the source in either."""
    texts = untagged_references(texts)
    bleu = BLEU(tokenize=bleu_tokenizer(target_language, texts.references), lowercase=True, force=True)

    def score(translations: list[str], tidy: Callable[[str], str] = str) -> float:
        references = [[text and tidy(text) for text in each] for each in (texts.references, *texts.further_references)]
        return bleu.corpus_score(list(map(tidy, untagged_lines(translations))), references).score  # type: ignore[arg-type]

    def changed(change: Callable[[str], str]) -> list[str]:
        return translate(list(map(change, texts.sources)))

    random, unpunctuated = Random(SEED), noise.without_final_punctuation
    return {
        "clean": score(clean_translations),
        "capitals": score(changed(noise.capitals)),
        "title_case": score(changed(noise.title_case)),
        "typos": score(changed(lambda text: noise.swap_letters(text, random))),
        "no_final_punctuation": score(changed(unpunctuated), unpunctuated),
    }


def describe(scores: Robustness) -> list[str]:
    rows = (f"  {name.replace('_', ' '):<22}{bleu:6.2f}{bleu - scores['clean']:+8.2f}" for name, bleu in scores.items())
    return ["BLEU with case ignored, and its change:", *rows]
