"""LibreTranslate's API: its parameters as a request, and translations and languages as its JSON."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from http import HTTPStatus
from itertools import chain
from typing import Any

from model.text.directions import Directions, spelled_as
from model.text.language import HAN_SCRIPTS, Language

from .admission import RequestError
from .detection import name_of, seems_to_be
from .messages import Detection, FileRequest, NamedFile, Translated, TranslatedFile, TranslationRequest
from .settings import Limits

MOST_TEXTS = 1000
PARAMETERS = ("q", "source", "target", "format", "alternatives", "api_key")
FILE_PARAMETERS = ("file", "source", "target", "format", "api_key")
LONGEST_NAME = 150  # Bytes of a file's name. With a token before it, it still fits a file system.
WEB_PAGE_PARAMETER = "secret"  # LibreTranslate's own page sends it in place of a key, and so do clients that mimic it.
ARGOS_CODES = {"zt": "zh-Hant", "pb": "pt-BR"}  # LibreTranslate takes them, and used to list them.
# Mastodon or LibreTranslate call languages so, and Mastodon looks for exactly its own code in /languages.
CLIENTS_CODES = ("nb", "no", "tl", "zh-CN", "zh-HK", "zh-TW", "zh-Hans", "zh-Hant")


def check_names(parameters: Mapping[str, Any], known: Sequence[str]) -> None:
    """To ignore a parameter would be to answer another request than the client's. An empty one asks for nothing."""
    for name, value in parameters.items():
        if name not in (*known, WEB_PAGE_PARAMETER) and value not in (None, ""):
            cure = " Start the server with --glossary instead." if name == "glossary" else ""
            raise RequestError(f"There is no parameter {name[:50]!r}, only {', '.join(known)}.{cure}")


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


def read_file_request(parameters: Mapping[str, Any], directions: Directions, most_characters: int) -> FileRequest:
    file = parameters.get("file")
    if not isinstance(file, NamedFile) or not (name := _plain_name(file.name)):
        raise RequestError("The request has no file. Send one with its name, as multipart/form-data.")
    source, target = _direction(_word(parameters, "source"), _word(parameters, "target"), directions)
    return FileRequest(
        NamedFile(name, file.content), source, target, _word(parameters, "format") or None, most_characters
    )


def _plain_name(name: str) -> str:
    """Without a folder, so never an address; and without what a file system refuses, or an address ends at."""
    last = re.split(r"[/\\]", name)[-1]
    plain = "".join(each if each.isprintable() and each not in '"#*:<>?|' else "_" for each in last)
    return plain.encode()[-LONGEST_NAME:].decode(errors="ignore").strip()


def translated_name(request: FileRequest) -> str:
    stem, suffix = os.path.splitext(request.file.name)
    return f"{stem}_{_code(request.target)}{suffix}"


def _word(parameters: Mapping[str, Any], name: str) -> str:
    value = parameters.get(name) or ""
    if not isinstance(value, str) or len(value) > 100 or not value.isprintable():
        raise RequestError(f"{name} must be one short string.")
    return value


def _direction(source: str, target: str, directions: Directions) -> tuple[str | None, str]:
    """As the model spells them. A source that is left out is detected; a target may be left out if there is one."""
    fitting = list(directions.offered if target else directions.trained)
    named_source = source not in ("", "auto")
    if named_source:
        own_source = _meant_by(source, directions.sources) or directions.own_source(source)
        fitting = [each for each in fitting if each[0] == own_source]
    if target:
        own_target = _meant_by(target, directions.targets)
        fitting = [each for each in fitting if each[1] == own_target]
    if not fitting:
        asked = (f" from {source}" if named_source else "") + (f" to {target}" if target else "")
        raise RequestError(f"The model does not translate{asked}. It translates from {directions}.")
    if len({into for _, into in fitting}) > 1:
        raise RequestError(f"The request has no target. The model translates from {directions}.")
    first_source, first_target = fitting[0]
    return (first_source if named_source else None), first_target


def _meant_by(code: str, languages: Sequence[str]) -> str | None:
    """A client that knows only `pt` is served by the first of `pt-BR` and `pt-PT`."""
    if code not in languages:
        code = ARGOS_CODES.get(code.lower(), code)
    alike = (language for language in languages if Language.of(code).is_alike(Language.of(language)))
    return spelled_as(code, languages) or next(alike, None)


def write_translations(request: TranslationRequest, texts: Sequence[Translated], as_list: bool) -> dict[str, Any]:
    """Where q was a list, each key holds a list."""
    columns: dict[str, list[Any]] = {
        "translatedText": [text.text for text in texts],
        "confidence": [text.confidence for text in texts],
    }
    if request.source is None:
        columns["detectedLanguage"] = [write_detection(text.detected) for text in texts]
    if request.alternatives:
        columns["alternatives"] = [text.alternatives for text in texts]
    if any(text.notices for text in texts):
        columns["notices"] = [text.notices for text in texts]
    return columns if as_list else {key: values[0] for key, values in columns.items()}


def write_file(request: FileRequest, translated: TranslatedFile, url: str) -> dict[str, Any]:
    answer: dict[str, Any] = {"translatedFileUrl": url, "confidence": translated.confidence}
    if request.source is None:
        answer["detectedLanguage"] = write_detection(translated.detected)
    if translated.notices:
        answer["notices"] = translated.notices
    return answer


def write_detections(detections: Sequence[Detection]) -> list[dict[str, Any]]:
    """The likeliest, and any others that are possible."""
    best, *others = detections
    notices = {"notices": [seems_to_be(best)]} if best.instead else {}
    return [write_detection(best) | notices, *(write_detection(each) for each in others if each.confidence >= 1)]


def write_settings(directions: Directions, limits: Limits, needs_key: bool, suffixes: Sequence[str]) -> dict[str, Any]:
    source, target = ({"code": _code(each), "name": name_of(_code(each))} for each in directions.trained[0])
    return {
        "apiKeys": needs_key,
        "keyRequired": needs_key,
        "charLimit": limits.characters,
        "filesTranslation": True,
        "supportedFilesFormat": suffixes,
        "frontendTimeout": 500,  # Milliseconds after typing, before a page translates.
        "suggestions": False,
        "language": {"source": source, "target": target},
    }


def write_detection(detection: Detection) -> dict[str, Any]:
    return {"confidence": detection.confidence, "language": _code(detection.language)}


@lru_cache(maxsize=1)
def write_languages(directions: Directions) -> list[dict[str, Any]]:
    """Each language under its own code, and then under the others by which clients know it."""
    codes = {language: _code(language) for language in languages_of(directions)}
    for code, count in Counter(codes.values()).items():
        if count > 1:  # As Akan and Twi, which is a kind of it. The code stays with the one that it is taken to mean.
            alike = [language for language in codes if codes[language] == code]
            codes |= {language: language for language in alike if language != spelled_as(code, alike)}
    source_codes, target_codes = (_codes_of(side, codes) for side in (directions.sources, directions.targets))
    targets: dict[str, list[str]] = {code: [] for code in codes.values()}
    for source, target in directions.offered:
        for code in source_codes[source]:
            targets.setdefault(code, []).extend(target_codes[target])
    for code in chain.from_iterable(target_codes.values()):
        targets.setdefault(code, [])
    return [{"code": code, "name": name_of(code), "targets": into} for code, into in targets.items()]


def _codes_of(languages: Sequence[str], own_codes: Mapping[str, str]) -> dict[str, list[str]]:
    """`en-US` and `en` for American English. A code that suggests another script is left out."""
    codes = {language: [own_codes[language]] for language in languages}
    taken = {own_codes[language] for language in languages}
    plain = [each.code for each in map(Language.of, languages) if each.is_recognised]
    for code in dict.fromkeys([*plain, *CLIENTS_CODES]):
        language = None if code in taken else _meant_by(code, languages)
        if language and Language.of(code).is_alike(Language.of(language)):
            codes[language].append(code)
    return codes


def languages_of(directions: Directions) -> list[str]:
    return list(dict.fromkeys([*directions.sources, *directions.targets]))


def _code(spelling: str) -> str:
    """`en` for a model that was trained on `eng` or `eng_Latn`, since that is what clients send."""
    language = Language.of(spelling)
    if language.script not in HAN_SCRIPTS and language.script == replace(language, script=None).likely_script:
        language = replace(language, script=None)
    if language.variety == "nb":
        language = replace(language, code="nb")
    return str(language) if language.is_recognised else spelling
