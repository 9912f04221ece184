"""`raymt translate` for a document: read it whole, translate its segments, and write it as it was stored."""

import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from model.errors import UserError
from model.text.content import Content
from model.translate.confidence import lowered
from model.translate.requests import DocumentNotice, Request, Result
from pipeline.documents.document import Remark
from pipeline.documents.kinds import DOCUMENTS
from pipeline.documents.other_formats import refuse_by_suffix
from pipeline.documents.stored_text import MAX_BYTES, read_text
from pipeline.formats.detection import document_format
from pipeline.formats.reading import one_file
from pipeline.sources.downloads import Fetcher, is_web_page
from pipeline.sources.files import File
from pipeline.storage.addresses import Address, public

from .text_io import LineNotice, opened_output

log = logging.getLogger("raymt")


def format_of(input_file: str | None, requested: str | None) -> str:
    """The requested format, else the one that the name or the server shows, else "text". Some names are refused."""
    if requested is None:
        if input_file and is_web_page(input_file):
            return "html"
        file = File(Address.parse(input_file or "").bare, "")
        refuse_by_suffix(file.suffix, public(input_file or ""))
        return document_format(file) or "text"
    if requested.lower() not in ("text", *DOCUMENTS):
        raise UserError(f"There is no --format {requested}. Choose from text, {', '.join(DOCUMENTS)}.")
    return requested.lower()


class Segment(NamedTuple):
    line: int
    source: Content
    result: Result  # With the document's own notices too.


class TranslatedDocument(NamedTuple):
    name: str
    content: bytes
    segments: list[Segment]

    @property
    def notices(self) -> list[LineNotice]:
        notices = (
            LineNotice(line, notice, self.name) for line, _, result in self.segments for notice in result.notices
        )
        return list(dict.fromkeys(notices))


Translate = Callable[[list[Request]], list[Result]]


def translated_document(
    file: File, format: str, translate: Translate, languages: tuple[str, str]
) -> TranslatedDocument:
    """Nothing is written. A segment that occurs twice is translated once."""
    stored = read_text(file, DOCUMENTS[format].has_declarations)
    document = DOCUMENTS[format].from_text(stored.text, languages, str(file))
    sources = document.segments
    distinct = list(dict.fromkeys(sources))
    if not sources:
        log.warning(f"{file} has nothing left to translate.")
    by_source = dict(zip(distinct, translate(list(map(Request, distinct))) if distinct else [], strict=True))
    results = [by_source[source] for source in sources]
    remarks = [Remark(result.confidence, tuple(map(str, result.notices))) for result in results]
    text = document.filled([result.content for result in results], remarks)
    results = list(map(_as_written, sources, results, document.copied_segments, document.segment_notices))
    segments = list(map(Segment, document.segment_lines, sources, results))
    return TranslatedDocument(str(file), stored.encoded(text, document.has_character_references), segments)


def _as_written(source: Content, result: Result, is_copied: bool, notices: tuple[str, ...]) -> Result:
    if is_copied:
        result = Result(source, confidence=0.0)
    own = tuple(map(DocumentNotice, notices))
    return replace(result, notices=(*result.notices, *own), confidence=lowered(result.confidence, own))


def document_file(input_file: str | None, format: str) -> File:
    """None stands for standard input."""
    if input_file is None or input_file == "-":
        return File("Standard input", "", content=sys.stdin.buffer.read(MAX_BYTES + 1))
    return one_file(input_file, Fetcher({}, takes_pages=format == "html"))


def translate_document(
    input_file: str | None, output: str | None, format: str, translate: Translate, languages: tuple[str, str]
) -> TranslatedDocument:
    """None stands for standard input or output."""
    file = document_file(input_file, format)
    with opened_output(output) as stream:
        translated = translated_document(file, format, translate, languages)
        stream.write(translated.content)
    return translated
