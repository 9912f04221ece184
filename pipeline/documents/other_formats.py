"""Structured files that translating them line by line would destroy, and what to do with each instead."""

import re
from collections.abc import Sequence

from model.errors import UserError

RECORDS_CURE = "Take out the text, as with `jq -r .text FILE > lines.txt`, and translate that."
HEAD_LINES, HEAD_CHARACTERS = 200, 20_000  # So much of the content is looked at.

_BY_XLIFF = "Export it as XLIFF, translate that, and import the result."
_BY_MARKDOWN = "Convert it to Markdown or HTML, as with pandoc, and translate that."
_BY_SUBRIP = "Convert it to SubRip or WebVTT, as with ffmpeg, and translate that."
_AS_LINES = "To translate each line as plain text all the same, add --format text."

_BINARY = {
    ".docx .doc .odt .rtf .pptx .ppt .odp .xlsx .xlsm .xls .ods .idml": ("an office document", _BY_XLIFF),
    ".pdf .epub": ("a book or a PDF file", _BY_MARKDOWN),
    ".parquet": ("a table", "Write the column to a file, one text to a line, and translate that."),
    ".mo": ("a compiled catalogue", "Translate its PO file, which `msgunfmt` restores."),
}
_TEXTUAL = {
    ".strings .stringsdict .xcstrings .plist": ("one of Apple's string files", _BY_XLIFF),
    ".yaml .yml": ("YAML", _BY_XLIFF),
    ".properties .ini .toml .ftl .resx .resw .json5": ("a file of keys and values", _BY_XLIFF),
    ".tmx .tbx .dita .ditamap .svg": ("XML", _BY_XLIFF),
    ".csv": ("a table", _BY_XLIFF),
    ".jsonl .ndjson": ("JSON Lines", RECORDS_CURE),
    ".rst .adoc .asciidoc .tex .mdx .ipynb": ("text with markup and code", _BY_MARKDOWN),
    ".ass .ssa .sbv .ttml .dfxp": ("a kind of subtitles", _BY_SUBRIP),
}
_BY_SUFFIX = {
    **{suffix: about for suffixes, about in _BINARY.items() for suffix in suffixes.split()},
    **{suffix: (kind, f"{cure} {_AS_LINES}") for each, (kind, cure) in _TEXTUAL.items() for suffix in each.split()},
}

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_XML_PROLOGUE = r"(?:<\?xml[^<>]*+>\s*+)?(?:<!--(?:(?!-->).)*+-->\s*+)*+"
_TAG_ENDS = r"(?:\s[^<>]*+)?>[ \t\r]*+[<\n]"  # A sentence about the tag would go on.
_LINE_ENDS = r"[ \t\r]*+\n"
_TIMES = r"\d+:\d\d:\d\d[,.]\d+ --> \d"
_JSON_LINE = rf"(?=(?:{_STRING}|[][{{}}:,\d.eE+ \t\r-]|true|false|null)*+\n|[^\n]*+\Z)"  # Or one that was cut short.
_KEY = r"[a-z][\w-]*+:"  # With a capital, it is likelier to be a label or a speaker.
_BEGINNINGS = (  # Only what no lines of prose begin with.
    (rf"{_XML_PROLOGUE}<(?i:!doctype html|html){_TAG_ENDS}", "HTML", "Add --format html."),
    (rf"{_XML_PROLOGUE}(?:<!DOCTYPE[^<>]*+>\s*+)?<xliff{_TAG_ENDS}", "XLIFF", "Add --format xliff."),
    (rf"{_XML_PROLOGUE}<resources{_TAG_ENDS}", "Android's string resources", _BY_XLIFF),
    (rf"<(?:\?xml|!DOCTYPE){_TAG_ENDS}|<[\w:]++\s++xmlns[^<>]*+>{_LINE_ENDS}", "XML", _BY_XLIFF),
    (rf"WEBVTT(?:{_LINE_ENDS}|\s.*?\d --> \d)", "WebVTT", "Add --format vtt."),
    (rf"\d+\s*\n{_TIMES}", "SubRip", "Add --format srt."),
    (rf"(?:#[^\n]*+\s++)*+msg(?:id|ctxt) +{_STRING}{_LINE_ENDS}", "a gettext catalogue", "Add --format po."),
    (rf"{_JSON_LINE}\{{ *{_STRING} *:[^\n]*\}}[ \r]*\n\{{", "JSON Lines", RECORDS_CURE),
    (
        rf'{_JSON_LINE}(?:\[\s*+)?\{{\s*+{_STRING}\s*+:\s*+(?:["{{\[\d-]|true|false|null)',
        "JSON",
        "Add --format json.",
    ),
    (
        rf'(?:(?:/\*(?:(?!\*/).)*+\*/|//[^\n]*+)\s*+)*+{_STRING} *= *{_STRING};[ \t\r]*+[\n/"]',
        "one of Apple's string files",
        _BY_XLIFF,
    ),
    (
        rf"---{_LINE_ENDS}{_KEY}.*?\n---{_LINE_ENDS}|(?:.*?\n)?```[a-z]*+{_LINE_ENDS}.*?\n```{_LINE_ENDS}",
        "Markdown",
        "Add --format markdown.",
    ),
    (
        rf"%YAML [\d.]++{_LINE_ENDS}|---{_LINE_ENDS}(?: *+{_KEY}[^\n]*+\n){{2}}"
        rf"|{_KEY}{_LINE_ENDS}(?: ++{_KEY}[^\n]*+\n){{2}}",
        "YAML",
        _BY_XLIFF,
    ),
    (r"(?:(?:[#!][^\n]*+\s++)*+[\w-]++(?:\.[\w-]++)++ *=[^\n]*+\s++){3}", "a file of keys and values", _BY_XLIFF),
    (r"\{\\rtf\d\\", "an office document", _BY_XLIFF),
    (r"%PDF-\d\.\d *+[\r\n%]", "a PDF file", _BY_MARKDOWN),
)


class UnreadFormatError(UserError):
    """The file is sound, but not of a kind that raymt translates."""


def refuse_by_suffix(suffix: str, name: str) -> None:
    if suffix in _BY_SUFFIX:
        kind, cure = _BY_SUFFIX[suffix]
        raise UnreadFormatError(f"{name} is {kind}, which raymt does not translate. {cure}")


def refuse_xml(name: str) -> None:
    raise UnreadFormatError(f"{name} is XML, which raymt does not translate. {_BY_XLIFF}")


def refuse_structured(lines: Sequence[str], name: str) -> None:
    """For the first lines of what is about to be translated as plain text, although nobody said that it is."""
    start = "".join(f"{line[:HEAD_CHARACTERS]}\n" for line in lines[:HEAD_LINES])
    head = start[:HEAD_CHARACTERS].lstrip("\ufeff \t\r\n")
    found = [(kind, cure) for pattern, kind, cure in _BEGINNINGS if re.match(pattern, head, re.DOTALL)]
    if name.lower().endswith(".xml") and head.startswith("<"):
        found.append(("XML", _BY_XLIFF))
    if found:
        kind, cure = found[0]
        raise UnreadFormatError(f"{name} holds {kind}, not lines of text. {cure} {_AS_LINES}")
