"""Language identification, for the optional filter, for noticing swapped sides and for advice."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from model.text.language import Language

SHORTEST_JUDGED = 30  # Characters. Shorter text is too easily mistaken.
CONFIDENCE = 0.9
# Standards of one language, or nearly so. Ordinary text in one of them is often surely taken for another.
RELATIVES = (
    {"bs", "hr", "sh", "sr"},
    {"id", "ms"},
    {"da", "nn", "no"},
    {"wuu", "yue", "zh"},
    {"ar", "ary", "arz"},
)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identify(text: str) -> str | None:
    """The language, if the identifier is sure of it."""
    language, confidence = _identifier().classify(text)
    return language if confidence >= CONFIDENCE else None


def identified_code(text: str) -> str | None:
    """The same, as a `Language.code`."""
    label = identify(text)
    return label and Language.of(label).code


def likelier(text: str, languages: Sequence[str]) -> str | None:
    """The one of these that the text is surely in, given that it is in one. That takes less text than `identify`."""
    ranked = {Language.of(label).code: share for label, share in reversed(_identifier().rank(text))}
    shares = {language: ranked.get(Language.of(language).code, 0.0) for language in languages}
    best = max(languages, key=shares.__getitem__)
    return best if all(map(can_identify, languages)) and shares[best] > CONFIDENCE * sum(shares.values()) else None


@cache
def can_identify(language: str) -> bool:
    """The identifier has learned each of its languages in the usual script."""
    wanted = Language.of(language)
    return wanted.has_usual_script and any(Language.of(label).code == wanted.code for label in _identifier().labels)


def codes_for(language: str) -> set[str]:
    """Those that the identifier may give to text in it: its own, and its close relatives'."""
    code = Language.of(language).code
    return next((group for group in RELATIVES if code in group), {code})


def is_another_language(text: str, expected: str) -> bool:
    if len(text) < SHORTEST_JUDGED or not can_identify(expected):
        return False
    return identified_code(text) not in (None, Language.of(expected).code)


def unchecked_notices(languages: Sequence[str]) -> list[str]:
    """What to tell whoever sets `data.check_language`."""
    sides = ("source", "target") if len(languages) == 2 else languages
    return [
        f"data.check_language cannot identify {language}, so the {side} side is not checked."
        for side, language in zip(sides, languages, strict=True)
        if not can_identify(language)
    ]
