"""Which of a model's languages a text is in, or that it is in none of them."""

from collections.abc import Sequence
from functools import cache

import langcodes

from model.text.language import Language
from pipeline.formats.identification import _identifier, can_identify

from .messages import Detection

SAMPLE = 2000  # Characters, from the start.
MANY_LANGUAGES = 50
# How likely another language is beforehand, where each of the model's has 1. So short texts are taken for the model's.
OTHER_PRIOR = 0.003
NO_LANGUAGE = "zxx"  # The identifier's label for code and numbers.


def detect(text: str, languages: Sequence[str]) -> list[Detection]:
    """The likeliest first. The confidences leave a share for all other languages.

    A language that the identifier lacks gets the share that the known ones leave. Among as many as NLLB has, that
    share would go to an arbitrary one, so only the known ones take part.
    """
    if len(languages) > MANY_LANGUAGES:
        languages = [language for language in languages if Language.of(language).code in _labels()] or languages
    ranked = dict(_identifier().rank(text[:SAMPLE]))
    labels = {language: _labels().get(Language.of(language).code) for language in languages}
    known = sum(ranked[label] for label in labels.values() if label)
    shares = {language: ranked[label] if label else max(0, 1 - known) for language, label in labels.items()}
    others = {label: OTHER_PRIOR * ranked[label] for label in _other_labels(tuple(languages))}
    total = (sum(shares.values()) + sum(others.values())) or 1
    instead = max(others, key=others.__getitem__) if sum(others.values()) > known else None
    likeliest = sorted(shares, key=lambda language: -shares[language])
    return [Detection(language, round(100 * shares[language] / total, 1), instead) for language in likeliest]


def name_of(spelling: str) -> str:
    """In English."""
    language = Language.of(spelling)
    if not language.is_recognised:
        return spelling
    code = "nb" if language.variety == "nb" else language.code
    return langcodes.Language.make(code, script=language.script, territory=language.region).display_name()


def seems_to_be(detection: Detection) -> str:
    """For a detection that has an `instead`."""
    return f"the text seems to be in {name_of(detection.instead or '')}, not {name_of(detection.language)}"


@cache
def _labels() -> dict[str, str]:
    """The identifier's name for each language code."""
    return {Language.of(label).code: label for label in _identifier().labels}


@cache
def _other_labels(languages: tuple[str, ...]) -> list[str]:
    """Without close relatives, which the identifier confuses. None at all if it would mistake one of `languages`."""
    if not all(map(can_identify, languages)):
        return []
    families = {NO_LANGUAGE, *map(_family, languages)}
    return [label for label in _identifier().labels if _family(label) not in families]


def _family(spelling: str) -> str:
    """One code for Bosnian and Croatian, or for Mandarin and Cantonese."""
    language = Language.of(spelling)
    return language.macrolanguage or language.code
