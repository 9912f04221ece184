"""From an uploaded file, of lines or a document, to its translation as `raymt translate` would write it."""

from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus

from model.errors import UserError
from model.translate.requests import Request, Result
from model.translate.translator import Translator
from pipeline.documents.other_formats import refuse_structured
from pipeline.documents.passages import text_of
from pipeline.documents.stored_text import read_text
from pipeline.sources import archives
from pipeline.sources.files import File

from ..translating.documents import DOCUMENTS, Segment, TranslatedDocument, format_of, translated_document
from .admission import RequestError
from .detection import seems_to_be
from .messages import FileRequest, TranslatedFile
from .settings import Decoder
from .translating import confidence_of, reason_to_leave, source_of, warnings_into


def translate_file(translator: Translator, request: FileRequest, decoder: Decoder) -> TranslatedFile:
    try:
        return _translated(translator, request, decoder)
    except UserError as error:  # Its cure names the command line's options.
        error.args = (str(error).replace("--format ", "format=").replace("--from, --to", "source, target"),)
        raise


def _translated(translator: Translator, request: FileRequest, decoder: Decoder) -> TranslatedFile:
    file = File(request.file.name, "", content=request.file.content)
    format = format_of(request.file.name, request.format)
    notices: list[str] = []
    with warnings_into(notices if format == "text" else []):  # A document is read again, once its language is known.
        texts = _texts_of(file, format)
    if format == "text" and not request.format:
        refuse_structured(texts, str(file))
    characters = sum(len(text) or 1 for text in texts)
    if characters > request.most_characters:
        message = f"{file} has {characters:,} characters to translate. Send at most {request.most_characters:,}."
        raise RequestError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    detected = source_of(" ".join(texts), request.source, request.target, translator.directions)
    if reason := reason_to_leave(detected, request.source, request.target, translator.directions):
        raise UserError(f"{file}: {reason}.")
    if detected.instead:
        notices.append(seems_to_be(detected))

    def translate(requests: list[Request]) -> list[Result]:
        directed = translator.towards(detected.language, request.target)
        return directed.translate_requests(
            [replace(each, glossary=decoder.glossary) for each in requests], decoder.search
        )

    with warnings_into(notices):
        if format == "text":
            document = _of_lines(file, texts, translate(list(map(Request, texts))))
        else:
            document = translated_document(file, format, translate, (detected.language, request.target))
    notices += [str(notice).rstrip(".") for notice in document.notices]
    confidence = confidence_of([segment.result for segment in document.segments], detected)
    return TranslatedFile(document.content, characters, confidence, notices, detected)


def _texts_of(file: File, format: str) -> list[str]:
    """Its lines, or its segments."""
    with file.stored() as stored:
        if archives.decompressed(stored) is not stored:  # Its size would not bound its cost.
            raise UserError(f"{file} is compressed. Unpack it first.")
    if kind := DOCUMENTS.get(format):
        text = read_text(file, kind.has_declarations).text
        return list(map(text_of, kind.from_text(text, name=str(file)).segments))
    text = read_text(file).text
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def _of_lines(file: File, lines: Sequence[str], results: Sequence[Result]) -> TranslatedDocument:
    content = "".join(f"{result.text}\n" for result in results).encode(errors="replace")
    numbered = enumerate(zip(lines, results, strict=True), 1)
    return TranslatedDocument(
        str(file), content, [Segment(number, (line,), result) for number, (line, result) in numbered]
    )
