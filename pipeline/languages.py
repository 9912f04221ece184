"""Language identification, for the optional filter and for noticing swapped sides."""

from functools import cache
from typing import Any

from model.text.segmenting import base_language

SHORTEST_JUDGED = 30  # Characters. Shorter text is too easily mistaken.
CONFIDENCE = 0.9


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identify(text: str) -> str | None:
    """The language, if the identifier is sure of it."""
    language, confidence = _identifier().classify(text)
    return language if confidence >= CONFIDENCE else None


def is_another_language(text: str, expected: str) -> bool:
    expected = base_language(expected)
    if len(text) < SHORTEST_JUDGED or expected not in _identifier().labels:
        return False
    return identify(text) not in (None, expected)
