"""How far a translation can be trusted, from 0 to 1: its expected chrF, lowered by its notices."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from ..calibration import Calibration, Features
from ..search.engine import leaves_untranslated
from ..text.words import has_letters
from .checking import length_in_letters
from .requests import (
    DocumentNotice,
    InflectedTerm,
    InsertedTerm,
    LeftOut,
    ModelFault,
    Notice,
    Repetition,
    Result,
    TranslatedInParts,
    UnlikelyTerm,
    UnusedTerm,
)

WITHOUT_PROBABILITIES = 0.5
# What a notice leaves of the confidence: where the content is whole, where it is likely garbled, and where it is wrong.
MILD, MIDDLING, SERIOUS = 0.95, 0.85, 0.7
_MILD = TranslatedInParts | UnusedTerm | InflectedTerm | InsertedTerm | UnlikelyTerm | DocumentNotice
_MIDDLING = LeftOut | Repetition

USUAL_COST, LEAST_COST = 0.3, 0.02  # In nats for each letter.
FULL_RATIO, LEAST_RATIO = 1.15, 0.2  # Of a translation's length to its source's.
USUAL_LETTERS, MOST_LETTERS = 100, 250
MOST_NAMES = 0.3  # A source that comes through whole was more likely not translated.
_WORD = re.compile(r"\w+")


def rated(result: Result, source: str, calibration: Calibration | None) -> Result:
    """With its confidence, and each alternative with its own. A model without probabilities has no `calibration`."""
    if calibration is None:
        confidence = WITHOUT_PROBABILITIES if has_letters(source) else 1.0
    elif result.log_probability:
        confidence = calibration.expected_chrf(features_of(source, result))
    else:  # The model wrote nothing. Either there was nothing to translate, or a notice says why.
        confidence = 0.0 if result.notices else 1.0
    alternatives = tuple(rated(other, source, calibration) for other in result.alternatives)
    return replace(result, confidence=lowered(confidence, result.notices), alternatives=alternatives)


def lowered(confidence: float, notices: Iterable[Notice]) -> float:
    """Each kind of notice counts once, or a long paragraph would always come last."""
    for _, factor in dict.fromkeys((type(notice), _factor(notice)) for notice in notices):
        confidence *= factor
    return round(confidence, 4)


def _factor(notice: Notice) -> float:
    if isinstance(notice, ModelFault) and leaves_untranslated(notice.reason):
        return 0.0
    if isinstance(notice, _MILD):
        return MILD
    return MIDDLING if isinstance(notice, _MIDDLING) else SERIOUS


def features_of(source: str, result: Result) -> Features:
    translation = result.text
    given, written = max(1, length_in_letters(source)), max(1, length_in_letters(translation))
    cost = abs(result.log_probability) / written
    names = {word for word in _WORD.findall(source)[1:] if not word.islower()}
    kept = names.intersection(_WORD.findall(translation)) if names else ()
    return Features(
        certainty=math.log(USUAL_COST / (cost + LEAST_COST)),
        completeness=math.log(min(max(written / given, LEAST_RATIO), FULL_RATIO)),
        names=min(sum(map(len, kept)) / given, MOST_NAMES),
        length=math.log(min(given, MOST_LETTERS) / USUAL_LETTERS),
    )
