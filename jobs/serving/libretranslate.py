"""LibreTranslate's API: its parameters as a request, and translations and languages as its JSON."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import langcodes

from model.text.directions import Directions, spelled_as
from model.text.language import Language

from .admission import RequestError
from .messages import Detection, Translated, TranslationRequest

MOST_TEXTS = 1000


def read_texts(parameters: Mapping[str, Any], most_characters: int) -> tuple[str, ...]:
    given = parameters.get("q")
    if given is None:
        raise RequestError("The request has no q, the text.")
    texts = given if isinstance(given, list) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise RequestError("q must be a string, or a list of strings.")
    if len(texts) > MOST_TEXTS or sum(map(len, texts)) > most_characters:
        message = f"Send at most {most_characters:,} characters, in at most {MOST_TEXTS:,} texts."
        raise RequestError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise RequestError("q holds half of a surrogate pair, so it was cut in the middle of a character.") from None
    return tuple(texts)


def read_request(parameters: Mapping[str, Any], directions: Directions, most_characters: int) -> TranslationRequest:
    texts = read_texts(parameters, most_characters)
    source, target = _direction(_word(parameters, "source"), _word(parameters, "target"), directions)
    text_format = _word(parameters, "format") or "text"
    if text_format not in ("text", "html"):
        raise RequestError(f"format is text or html, not {text_format}.")
    alternatives = str(parameters.get("alternatives") or 0)
    if not (alternatives.isdecimal() and len(alternatives) < 5):
        raise RequestError("alternatives is a number, 0 or more.")
    return TranslationRequest(texts, source, target, text_format == "html", int(alternatives))


def _word(parameters: Mapping[str, Any], name: str) -> str:
    value = parameters.get(name) or ""
    if not isinstance(value, str) or len(value) > 100 or not value.isprintable():
        raise RequestError(f"{name} must be one short string.")
    return value


def _direction(source: str, target: str, directions: Directions) -> tuple[str | None, str]:
    """As the model spells them. A source that is left out is detected; a target may be left out if there is one."""
    fitting = list(directions.trained)
    named_source = source not in ("", "auto")
    if named_source:
        own_source = spelled_as(source, directions.sources)
        fitting = [each for each in fitting if each[0] == own_source]
    if target:
        own_target = spelled_as(target, directions.targets)
        fitting = [each for each in fitting if each[1] == own_target]
    if not fitting:
        asked = (f" from {source}" if named_source else "") + (f" to {target}" if target else "")
        raise RequestError(f"The model does not translate{asked}. It translates from {directions}.")
    if len({into for _, into in fitting}) > 1:
        raise RequestError(f"The request has no target. The model translates from {directions}.")
    first_source, first_target = fitting[0]
    return (first_source if named_source else None), first_target


def write_translations(request: TranslationRequest, texts: Sequence[Translated], as_list: bool) -> dict[str, Any]:
    """Where q was a list, each key holds a list."""
    columns: dict[str, list[Any]] = {"translatedText": [text.text for text in texts]}
    if request.source is None:
        columns["detectedLanguage"] = [write_detection(text.detected) for text in texts if text.detected]
    if request.alternatives:
        columns["alternatives"] = [text.alternatives for text in texts]
    if any(text.notices for text in texts):
        columns["notices"] = [text.notices for text in texts]
    return columns if as_list else {key: values[0] for key, values in columns.items()}


def write_detection(detection: Detection) -> dict[str, Any]:
    return {"confidence": detection.confidence, "language": _code(detection.language)}


def write_languages(directions: Directions) -> list[dict[str, Any]]:
    return [
        {
            "code": _code(language),
            "name": _name(language),
            "targets": [_code(target) for source, target in directions.trained if source == language],
        }
        for language in languages_of(directions)
    ]


def languages_of(directions: Directions) -> list[str]:
    return list(dict.fromkeys([*directions.sources, *directions.targets]))


def _code(spelling: str) -> str:
    """`en` for a model that was trained on `eng`, since that is what clients send."""
    language = Language.of(spelling)
    return str(language) if language.is_recognised else spelling


def _name(spelling: str) -> str:
    language = Language.of(spelling)
    if not language.is_recognised:
        return spelling
    return langcodes.Language.make(language.code, script=language.script, territory=language.region).display_name()
