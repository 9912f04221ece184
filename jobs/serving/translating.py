"""From requests' texts, plain or HTML, to their translations."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from model.text.content import Content
from model.text.directions import Directions
from model.text.language import Language
from model.translate.requests import Request, Result
from model.translate.translator import Translator
from pipeline.documents.html import HtmlDocument
from pipeline.documents.passages import text_of
from pipeline.formats.identification import SHORTEST_JUDGED, identified_code

from .detection import SAMPLE, detect, seems_to_be
from .messages import Detection, Translated, TranslationRequest
from .settings import Decoder

PAGE = "q"  # What messages call a page.

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def _is_for_the_log(record: logging.LogRecord) -> bool:
    notices = _warnings.get()
    if notices is None or record.levelno < logging.WARNING:
        return True
    notices.append(record.getMessage().rstrip("."))
    return False


logging.getLogger("raymt").addFilter(_is_for_the_log)


@contextmanager
def warnings_into(notices: list[str]) -> Iterator[None]:
    """What this thread warns of concerns a client's document, so it is for the client, and not for the server's log."""
    token = _warnings.set(notices)
    try:
        yield
    finally:
        _warnings.reset(token)


@dataclass
class _Text:
    original: str
    target: str
    n_best: int
    detected: Detection
    segments: Sequence[str | Content] = ()  # Empty if the text is to come back as it is.
    page: HtmlDocument | None = None
    notices: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


def translate_group(
    translator: Translator, requests: Sequence[TranslationRequest], decoder: Decoder
) -> list[list[Translated]]:
    """The texts of all the requests go through the stages together."""
    read = [[_read(text, request, translator.directions, decoder) for text in request.texts] for request in requests]
    texts = [text for of_request in read for text in of_request]
    for n_best in {text.n_best for text in texts}:
        pending = [(text, segment) for text in texts if text.n_best == n_best for segment in text.segments]
        segments = [
            Request(segment, text.detected.language, text.target, decoder.glossary) for text, segment in pending
        ]
        results = translator.translate_requests(segments, replace(decoder.search, n_best=n_best))
        for (text, _), result in zip(pending, results, strict=True):
            text.results.append(result)
    return [list(map(_written, of_request)) for of_request in read]


def source_of(text: str, named: str | None, target: str, directions: Directions) -> Detection:
    """The named one; or one that the model translates into `target`; or `target` itself, if there is no doubt of it."""
    if named:
        return detect(text, [named])[0]
    sources = [source for source, into in directions.offered if into == target]
    detections = detect(text, list(dict.fromkeys([*sources, target])))
    source = next(each for each in detections if each.language in sources)
    if detections[0].language != target:
        return source
    codes = {Language.of(target).code} - {Language.of(source).code for source in sources}
    if len(text) >= SHORTEST_JUDGED and identified_code(text[:SAMPLE]) in codes:
        return detections[0]
    return source._replace(instead=detect(text, sources)[0].instead)


def reason_to_leave(detected: Detection, named: str | None, target: str, directions: Directions) -> str | None:
    """Why a text is not translated. A client that names the source is taken at its word."""
    if named:
        return None
    if detected.instead:
        return f"{seems_to_be(detected)}, so it was not translated. If that is wrong, name the source"
    return None if (detected.language, target) in directions.offered else f"the text is in {target} already"


def confidence_of(results: Sequence[Result], detected: Detection) -> float:
    """The least sure result's. A model can be sure of the nonsense that it makes of another language."""
    limit = detected.confidence / 100 if detected.instead else 1.0
    return round(min([limit, *(result.confidence for result in results)]), 3)


def _read(original: str, request: TranslationRequest, directions: Directions, decoder: Decoder) -> _Text:
    notices: list[str] = []
    words = original
    if request.html:
        with warnings_into([]):  # It is read again, once its language is known.
            words = " ".join(map(text_of, HtmlDocument.from_text(original, name=PAGE).segments))
    detected = source_of(words, request.source, request.target, directions)
    n_best = 1 if request.html else min(1 + request.alternatives, decoder.search.beam)
    text = _Text(original, request.target, n_best, detected, notices=notices)
    if reason := reason_to_leave(detected, request.source, request.target, directions):
        notices.append(reason)
        return text
    if detected.instead:
        notices.append(seems_to_be(detected))
    if not request.html:
        return replace(text, segments=[original])
    with warnings_into(notices):
        page = HtmlDocument.from_text(original, (detected.language, request.target), PAGE)
    return replace(text, segments=page.segments, page=page)


def _written(text: _Text) -> Translated:
    results, page = text.results, text.page
    notices = [*text.notices, *(str(notice) for result in results for notice in result.notices)]
    translation, alternatives, confidence = text.original, [], confidence_of(results, text.detected)
    if page:
        with warnings_into(notices):
            translation = page.filled([result.content for result in results])
        for line, of_segment in zip(page.segment_lines, page.segment_notices, strict=True):
            notices += [f"line {line}: {notice}" for notice in of_segment]
        if any(page.copied_segments):
            confidence = 0.0
    elif results:
        [result] = results
        translation, alternatives = result.text, [each.text for each in result.alternatives]
    notices = [notice.removeprefix(f"{PAGE}, ") for notice in notices]
    return Translated(translation, confidence, notices, alternatives, text.detected)
