"""From a request's texts, plain or HTML, to their translations."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from model.text.content import Content
from model.text.directions import Directions
from model.text.language import Language
from model.translate.requests import Request, Result
from model.translate.translator import Translator
from pipeline.documents.html import HtmlDocument
from pipeline.documents.passages import text_of
from pipeline.formats.identification import SHORTEST_JUDGED, identified_code

from .detection import SAMPLE, detect
from .messages import Detection, Translated, TranslationRequest
from .settings import Decoder


class _Page(HtmlDocument):
    """Its warnings are for the client, not for the server's log."""

    def __init__(self, text: str, languages: tuple[str, str] = ("", "")) -> None:
        self.notices: list[str] = []
        super().__init__(text, languages, "q")

    def _warn(self, line: int, notice: str) -> None:
        self.notices.append(f"line {line}: {notice}")


class _Text(NamedTuple):
    original: str
    source: str
    detected: Detection | None
    segments: Sequence[str | Content] = ()  # Empty if the text is in the target language.
    page: _Page | None = None


def translate_request(translator: Translator, request: TranslationRequest, decoder: Decoder) -> list[Translated]:
    texts = [_read(text, request, translator.directions) for text in request.texts]
    segments = [
        Request(segment, text.source, request.target, decoder.glossary) for text in texts for segment in text.segments
    ]
    n_best = 1 if request.html else min(1 + request.alternatives, decoder.search.beam)
    results = iter(translator.translate_requests(segments, replace(decoder.search, n_best=n_best)))
    return [_written(text, list(islice(results, len(text.segments)))) for text in texts]


def _read(text: str, request: TranslationRequest, directions: Directions) -> _Text:
    source, detected = request.source, None
    if source is None:
        words = " ".join(map(text_of, _Page(text).segments)) if request.html else text
        detected = _source_of(words, request.target, directions)
        source = detected.language
    if (source, request.target) not in directions.offered:
        return _Text(text, source, detected)
    page = _Page(text, (source, request.target)) if request.html else None
    return _Text(text, source, detected, page.segments if page else [text], page)


def _source_of(text: str, target: str, directions: Directions) -> Detection:
    """One that the model translates into `target`; or `target` itself, where there is no doubt of that."""
    sources = [source for source, into in directions.offered if into == target]
    detections = detect(text, list(dict.fromkeys([*sources, target])))
    if detections[0].language == target and len(text) >= SHORTEST_JUDGED:
        codes = {Language.of(source).code for source in sources}
        if identified_code(text[:SAMPLE]) in {Language.of(target).code} - codes:
            return detections[0]
    return next(each for each in detections if each.language in sources)


def _written(text: _Text, results: list[Result]) -> Translated:
    notices = [str(notice) for result in results for notice in result.notices]
    if text.page:
        filled = text.page.filled([result.content for result in results])
        return Translated(filled, notices + text.page.notices, [], text.detected)
    if not results:
        return Translated(text.original, [f"the text is in {text.source} already"], [], text.detected)
    [result] = results
    return Translated(result.text, notices, [each.text for each in result.alternatives], text.detected)
