"""`raymt translate` for a document: read it whole, translate its segments, and write it as it was stored."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from model.errors import UserError
from model.translate.requests import Request, Result
from pipeline.documents.document import Document
from pipeline.documents.html import HtmlDocument
from pipeline.documents.po import PoDocument
from pipeline.documents.stored_text import MAX_BYTES, read_text
from pipeline.documents.subtitles import SubRipDocument, WebVttDocument
from pipeline.documents.xliff import XliffDocument
from pipeline.formats.detection import SUFFIXES
from pipeline.formats.reading import one_file
from pipeline.sources.downloads import Fetcher, is_web_page
from pipeline.sources.files import File
from pipeline.storage.addresses import Address

from .text_io import LineNotice, opened_output

log = logging.getLogger("raymt")

DOCUMENTS: dict[str, type[Document[Any]]] = {
    "html": HtmlDocument,
    "xliff": XliffDocument,
    "po": PoDocument,
    "srt": SubRipDocument,
    "vtt": WebVttDocument,
}
_SUFFIXES = {
    **{suffix: format for suffix, format in SUFFIXES.items() if format in DOCUMENTS},
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".xlf2": "xliff",
    ".pot": "po",
    ".srt": "srt",
    ".vtt": "vtt",
}


def format_of(input_file: str | None, requested: str | None) -> str:
    """The requested format, else the one that the name or the server shows, else "text"."""
    if requested is None:
        if input_file and is_web_page(input_file):
            return "html"
        return _SUFFIXES.get(File(Address.parse(input_file or "").bare, "").suffix, "text")
    if requested.lower() not in ("text", *DOCUMENTS):
        raise UserError(f"There is no --format {requested}. Choose from text, {', '.join(DOCUMENTS)}.")
    return requested.lower()


def translate_document(
    input_file: str | None,
    output: str | None,
    format: str,
    translate: Callable[[list[Request]], list[Result]],
    languages: tuple[str, str],
) -> list[LineNotice]:
    """None stands for standard input or output. A segment that occurs twice is translated once."""
    fetcher = Fetcher({}, works_offline=False, takes_pages=format == "html")
    file = _standard_input() if input_file is None or input_file == "-" else one_file(input_file, fetcher)
    stored = read_text(file)
    document = DOCUMENTS[format].from_text(stored.text, languages, str(file))
    segments = document.segments
    distinct = list(dict.fromkeys(segments))
    if not segments:
        log.warning(f"{file} has nothing left to translate.")
    with opened_output(output) as stream:
        translated = translate([Request(segment) for segment in distinct]) if distinct else []
        results = dict(zip(distinct, translated, strict=True))
        text = document.filled([results[segment].content for segment in segments])
        stream.write(stored.encoded(text, document.has_character_references))
    places = dict.fromkeys(zip(document.segment_lines, segments, strict=True))
    return [LineNotice(line, notice, str(file)) for line, segment in places for notice in results[segment].notices]


def _standard_input() -> File:
    return File("Standard input", "", content=sys.stdin.buffer.read(MAX_BYTES + 1))
