"""One translator on one test set: its scores, what it keeps of the sources, and what noise costs it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from model.search.engine import SearchConfig
from model.text.glossary import Glossary
from model.translate.requests import Request, Result, count_untranslated, numbered_notices
from model.translate.translator import USUAL_SEARCH, Translator
from pipeline.shards import Texts

from . import preservation, robustness, scoring
from .robustness import Robustness
from .scoring import Scores
from .tokenized_bleu import Kind

log = logging.getLogger("raymt")


@dataclass(frozen=True)
class EvaluationResult:
    scores: Scores
    preservation: dict[str, float]  # The shares kept, of the kinds that the sources have.
    robustness: Robustness | None
    translations: list[str]

    def as_json(self) -> dict[str, Any]:
        tables = {"preservation": self.preservation, "robustness": self.robustness}
        return {**self.scores, **{key: table for key, table in tables.items() if table}}


def describe(scores: Scores, noisy: Robustness | None) -> list[str]:
    """The lines of `raymt evaluate`."""
    kept = preservation.describe(scores.get("preservation", {}))
    lines = [scoring.describe(scores), *kept, *(robustness.describe(noisy) if noisy else [])]
    if "untranslated" in scores:
        lines.append(f"Sentences left untranslated, and scored as they are: {scores['untranslated']:,}")
    return lines


def evaluate(
    translator: Translator,
    texts: Texts,
    search: SearchConfig = USUAL_SEARCH,
    *,
    batch_tokens: int | None = None,
    split: bool = True,
    protect: bool = True,
    glossary: Glossary | None = None,
    tokenized: Sequence[Kind] = (),
    with_noise: bool = False,
) -> EvaluationResult:
    """Terms are counted by `glossary`, or else by the model's own. Without `protect`, none is applied."""
    language = translator.languages[1]

    def results_of(lines: list[str]) -> list[Result]:
        requests = [Request(line, glossary=glossary, protect=protect, split=split) for line in lines]
        results = translator.translate_requests(requests, search, batch_tokens)
        for notice in numbered_notices(results):
            log.warning(notice)
        return results

    def translated(lines: list[str]) -> list[str]:
        return [result.text for result in results_of(lines)]

    results = results_of(texts.sources)
    translations = [result.text for result in results]
    scores = scoring.score(translations, texts.references, language, tokenized, texts.further_references, texts.sources)
    if untranslated := count_untranslated(results):
        scores["untranslated"] = untranslated
    counted = glossary or translator.glossaries.get(translator.languages)
    return EvaluationResult(
        scores,
        preservation.preservation(texts.sources, translations, translator.languages, counted),
        robustness.robustness(translated, texts, translations, language) if with_noise else None,
        translations,
    )
