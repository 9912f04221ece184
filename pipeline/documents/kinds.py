"""The class of each format of documents. `formats/detection.py` tells the format from a name."""

from typing import Any

from pipeline.documents.document import Document
from pipeline.documents.html import HtmlDocument
from pipeline.documents.json_strings import JsonDocument
from pipeline.documents.markdown import MarkdownDocument
from pipeline.documents.po import PoDocument
from pipeline.documents.subtitles import SubRipDocument, WebVttDocument
from pipeline.documents.xliff import XliffDocument

DOCUMENTS: dict[str, type[Document[Any]]] = {
    "html": HtmlDocument,
    "xliff": XliffDocument,
    "po": PoDocument,
    "srt": SubRipDocument,
    "vtt": WebVttDocument,
    "markdown": MarkdownDocument,
    "json": JsonDocument,
}
