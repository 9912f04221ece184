"""Tell a file's format from its name and its first bytes."""

import re

from model.errors import UserError
from pipeline.formats.decoding import preview
from pipeline.formats.languages import is_known
from pipeline.formats.mo import is_compiled
from pipeline.sources.files import File

SUFFIXES = {
    ".tsv": "tsv",
    ".tab": "tsv",
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".tmx": "tmx",
    ".xlf": "xliff",
    ".xliff": "xliff",
    ".sdlxliff": "xliff",
    ".mqxliff": "xliff",
    ".mxliff": "xliff",
    ".po": "po",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
DOCUMENT_SUFFIXES = {
    **{suffix: format for suffix, format in SUFFIXES.items() if format in ("xliff", "po")},
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".md", ".markdown", ".mdown"), "markdown"),  # Not .mkd, which is Macedonian.
    **dict.fromkeys((".json", ".jsonc"), "json"),
    ".xlf2": "xliff",
    ".pot": "po",
    ".srt": "srt",
    ".vtt": "vtt",
}
# Flutter's app_en.arb, and not a corpus's dev.arb, which is Arabic.
_ARB_NAME = re.compile(r"(?:^|[_/])(?:[a-z]{2}(?:_[a-z0-9]{2,4}){0,2}|messages)\.arb$", re.IGNORECASE)
_ROOTS = {"tmx": "tmx", "xliff": "xliff", "dataset": "wmt-xml"} | dict.fromkeys(
    ("srcset", "refset", "tstset", "mteval"), "sgml"
)
_PROLOGUE = re.compile(r"<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(\[.*?])?\s*>", re.DOTALL | re.IGNORECASE)
_PO_COMMENT = re.compile(r"^#.*", re.MULTILINE)
_MESSAGE = re.compile(r'\s*msg(id|ctxt) +"')


def markup_format(file: File) -> str | None:
    """The format that the root element stands for."""
    root = re.match(r"\s*<(?:\w+:)?(\w+)[\s>]", _PROLOGUE.sub("", preview(file)))
    return _ROOTS.get(root[1].lower()) if root else None


def document_format(file: File) -> str | None:
    """What its name shows."""
    return "json" if _ARB_NAME.search(str(file)) else DOCUMENT_SUFFIXES.get(file.suffix)


def side_format(file: File) -> str:
    """The format of a file that holds one language."""
    if SUFFIXES.get(file.suffix) == "xlsx":
        raise UserError(f"{file} is a workbook, not lines of text. Give it as a corpus's `path`, or save it as text.")
    if file.member and is_known(file.suffix[1:]):  # To look inside would cost a pass through a huge archive.
        return "text"
    return "sgml" if file.suffix in (".sgm", ".sgml") or markup_format(file) == "sgml" else "text"


def detect(file: File) -> str | None:
    """The format of a file that should hold both languages, if anything shows it."""
    if is_compiled(file):
        return "mo"
    if known := SUFFIXES.get(file.suffix) or markup_format(file):
        return known
    start = preview(file)
    if start.startswith("PAR1"):
        return "parquet"
    if start.startswith("PK\x03\x04") and file.is_workbook():
        return "xlsx"
    if file.suffix != ".pot" and _MESSAGE.match(_PO_COMMENT.sub("", start)):
        return "po"
    if re.match(r'(\[\s*)?\{\s*"[^"]*"\s*:', start):
        return "json"
    lines = [line for line in start.split("\n") if line.strip()]
    separated = sum("\t" in line or " ||| " in line for line in lines)
    return "tsv" if file.suffix != ".xml" and separated > len(lines) / 2 else None
