"""Which of a model's languages a text is in."""

from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import Any

from model.text.language import Language
from pipeline.formats.identification import _identifier

from .messages import Detection

SAMPLE = 2000  # Characters, from the start.
MANY_LANGUAGES = 50


def detect(text: str, languages: Sequence[str]) -> list[Detection]:
    """The likeliest first. A language that the identifier lacks gets the share that the known ones leave.

    Among as many as NLLB has, that share would go to an arbitrary one, so only the known ones take part.
    """
    if len(languages) > MANY_LANGUAGES:
        languages = [language for language in languages if Language.of(language).code in _labels()] or languages
    shares = dict(_narrowed(tuple(languages)).rank(text[:SAMPLE]))
    found = {language: shares.get(_labels().get(Language.of(language).code)) for language in languages}
    left = max(0.0, 1 - sum(share or 0 for share in found.values()))
    detections = [
        Detection(language, round(100 * (left if share is None else share), 1)) for language, share in found.items()
    ]
    return sorted(detections, key=lambda each: -each.confidence)


@cache
def _labels() -> dict[str, str]:
    """The identifier's name for each language code."""
    return {Language.of(label).code: label for label in _identifier().labels}


@cache
def _narrowed(languages: tuple[str, ...]) -> Any:
    """It chooses among these alone where it knows them all, which makes it right on much shorter texts."""
    codes = {Language.of(language).code for language in languages}
    if not codes <= _labels().keys():
        return _identifier()
    narrowed = copy(_identifier())
    narrowed.set_languages([_labels()[code] for code in codes])
    return narrowed
