"""From a recipe's corpus to its files, and the rows of those that are paired already.

docs/formats.md describes what is accepted.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping

from model.errors import UserError
from pipeline.corpus import Corpus, Download, Row
from pipeline.sources.downloads import Fetcher
from pipeline.sources.files import File
from pipeline.sources.locations import check_location, find_files, is_pattern
from pipeline.storage.addresses import public

from . import aligned, json_records, mo, parquet, po, sgml, tables, tmx, wmt_xml, workbook, xliff
from .decoding import check_encoding
from .detection import SUFFIXES, detect, document_format, side_format
from .document_pairing import pair_documents
from .lines import MAX_LINE_BYTES, TooLong, Undecodable, problem_of, text_lines
from .pairing import Part, check_one_split, pair_sides, pair_up
from .quoting import column_cells

log = logging.getLogger("raymt")

_SIDE_READERS: dict[str, Callable[[File, str | None], Iterator[str]]] = {"text": text_lines, "sgml": sgml.segments}
_PAIR_READERS: dict[str, Callable[[File, Corpus, tuple[str, str]], Iterator[Row]]] = {
    "tsv": tables.read_tsv,
    "csv": tables.read_csv,
    "json": json_records.read,
    "jsonl": json_records.read,
    "parquet": parquet.read,
    "tmx": tmx.read,
    "xliff": xliff.read,
    "wmt-xml": wmt_xml.read,
    "po": po.read,
    "mo": mo.read,
    "xlsx": workbook.read,
}
_WITH_COLUMNS = ("tsv", "csv", "json", "jsonl", "parquet", "xlsx")
# Beside another corpus these are a glossary or a program's messages, and stored runs were prepared without them.
_ONLY_ON_THEIR_OWN = ("po", "mo", "xlsx")


def check_exists(corpus: Corpus, downloads: Mapping[str, Download]) -> None:
    """Refuse missing local files and impossible options at once, without reading or fetching anything."""
    _check_options(corpus)
    for location in filter(None, (corpus.path, corpus.source, corpus.target)):
        check_location(location, downloads, with_pages=bool(corpus.align))


def fingerprint(corpus: Corpus, languages: tuple[str, str], fetcher: Fetcher) -> str:
    """Changes when the rows might, but not when the files move."""
    parts = parts_of(corpus, languages, fetcher)
    stored = {file.address: file for part in parts for file in part}
    return fingerprint_of(parts, corpus, languages, {address: file.digest() for address, file in stored.items()})


def fingerprint_of(parts: list[Part], corpus: Corpus, languages: tuple[str, str], digests: Mapping[str, str]) -> str:
    """`digests` are those of the stored files, by address."""
    files = [[(digests[file.address], file.member, format_of(file, part, corpus)) for file in part] for part in parts]
    description: list[object] = [files, languages, corpus.columns, corpus.header, corpus.encoding]
    if corpus.align:
        description += [corpus.align, [document_formats(part, corpus) for part in parts]]
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


def monolingual_fingerprint(location: str, fetcher: Fetcher) -> str:
    files = [(file.digest(), file.member) for file in find_files(location, fetcher)]
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()


def read_monolingual(location: str, fetcher: Fetcher) -> Iterator[Row]:
    """Each line of any number of files, as the source of a row without a target."""
    for file in find_files(location, fetcher):
        if SUFFIXES.get(file.suffix) in _PAIR_READERS:
            raise UserError(f"{file} is not plain text in one language. Save its sentences one to a line, as .txt.")
        for number, line in enumerate(_SIDE_READERS[side_format(file)](file, None), 1):
            yield Row(line, "", str(file), number, problem_of(line))


def one_file(location: str, fetcher: Fetcher) -> File:
    file, *others = find_files(location, fetcher)
    if others:
        raise UserError(f"{public(location)} holds {len(others) + 1} files. Name one, such as {file}.")
    return file


def read_lines(location: str) -> Iterator[str]:
    """The lines of one plain or compressed file, or the segments of an SGML one. Blank ones are kept."""
    file = one_file(location, Fetcher({}))
    for number, line in enumerate(_SIDE_READERS[side_format(file)](file, None), 1):
        if isinstance(line, TooLong):
            raise UserError(f"{file}, line {number}: longer than {MAX_LINE_BYTES:,} bytes. Split it into sentences.")
        if isinstance(line, Undecodable):
            raise UserError(f"{file}, line {number}: not valid text ({line[:60]!r}). Mend it and save it as UTF-8.")
        yield line


def _check_options(corpus: Corpus) -> None:
    where = f"Corpus {corpus.name}"
    only_path = corpus.path and not corpus.source and not corpus.target
    only_sides = corpus.source and corpus.target and not corpus.path
    if not (only_path or only_sides):
        raise UserError(f"{where} needs either `path`, or both `source` and `target`.")
    formats = [*_SIDE_READERS, *(_PAIR_READERS if corpus.path else ["json"])]
    if corpus.align and corpus.path:
        raise UserError(f"{where} has `align`, which needs each language's documents as `source` and `target`.")
    if corpus.align:
        formats = ["text", "html", "markdown", "json", "srt", "vtt"]
    if corpus.format and corpus.format.lower() not in formats:
        raise UserError(f"{where} cannot have `format: {corpus.format}`. Choose from {', '.join(formats)}.")
    if corpus.columns and not corpus.path:
        raise UserError(f"{where} has `columns`, which need one file with both sides. Give that file as `path`.")
    if corpus.columns and (len(set(corpus.columns)) != 2 or any(isinstance(c, int) and c < 1 for c in corpus.columns)):
        raise UserError(f"{where} needs two different `columns`, by name or counted from 1.")
    if corpus.keep and not corpus.path:
        raise UserError(f"{where} has `keep`, which needs a table with both sides and a score. Give that as `path`.")
    if corpus.keep and corpus.keep.column in (corpus.columns or ()):
        raise UserError(f"{where} has column {corpus.keep.column} in `columns` and in `keep`. Give `keep` the score's.")
    if corpus.encoding:
        check_encoding(corpus.encoding, where)


def parts_of(corpus: Corpus, languages: tuple[str, str], fetcher: Fetcher) -> list[Part]:
    _check_options(corpus)
    if corpus.align:
        return pair_documents(corpus, languages, fetcher)
    if not corpus.path:
        sources, targets = (find_files(side or "", fetcher) for side in (corpus.source, corpus.target))
        return pair_sides(sources, targets, languages)
    files = find_files(corpus.path, fetcher)
    if (corpus.format or "").lower() in _PAIR_READERS:
        parts: list[Part] = [(file,) for file in files]
    else:
        parts = pair_up(files, public(corpus.path), languages)
    if len(parts) > 1:
        parts = _without_asides(parts, corpus, languages)
    if not is_pattern(corpus.path):
        check_one_split(parts, public(corpus.path))
    if corpus.keep:
        _check_columns(parts, corpus)
    return parts


def _check_columns(parts: list[Part], corpus: Corpus) -> None:
    for part in parts:
        if (format := format_of(part[0], part, corpus)) not in _WITH_COLUMNS:
            raise UserError(
                f"{part[0]} is {format}, which has no columns for `keep`. List it as a corpus without `keep`."
            )


def _without_asides(parts: list[Part], corpus: Corpus, languages: tuple[str, str]) -> list[Part]:
    """Leaves out catalogues and workbooks beside other corpora, and catalogues of other languages."""
    formats = {part: format_of(part[0], part, corpus) if len(part) == 1 else "text" for part in parts}
    where = public(corpus.path or "")
    if kept := [part for part in parts if formats[part] not in _ONLY_ON_THEIR_OWN]:
        reason = "To read PO, MO or xlsx files beside others, list them as a corpus of their own"
    elif set(formats.values()) == {"mo"}:
        kept = [part for part in parts if mo.is_in(part[0], corpus.encoding, languages)] or parts
        reason = f"They are not in {languages[0]} and {languages[1]}"
    else:
        # An MO file beside a PO file of its name only repeats that.
        stems = {os.path.splitext(part[0].plain_name)[0] for part in parts if formats[part] == "po"}
        compiled = [part for part in parts if formats[part] == "mo"]
        alone = [part for part in compiled if os.path.splitext(part[0].plain_name)[0] not in stems]
        _notice_left_out(where, alone, "To read MO files beside others, list them as a corpus of their own")
        parts = [part for part in parts if formats[part] != "mo"]
        kept = [part for part in parts if formats[part] != "po" or po.is_in(part[0], languages)] or parts
        reason = f"They are not in {languages[0]} and {languages[1]}"
    _notice_left_out(where, set(parts) - set(kept), reason)
    return kept


def _notice_left_out(where: str, parts: Iterable[Part], reason: str) -> None:
    if left_out := sorted(str(part[0]) for part in parts):
        more = f" and {len(left_out) - 3} more" if len(left_out) > 3 else ""
        log.warning("%s: not reading %s%s. %s.", where, ", ".join(left_out[:3]), more, reason)


def format_of(file: File, part: Part, corpus: Corpus) -> str:
    if corpus.format:
        return corpus.format.lower()
    if len(part) == 2:
        return side_format(file)
    if (found := detect(file)) is None and file.suffix == ".xml":
        raise UserError(f"{file} is not TMX, XLIFF or WMT's XML. Convert it to one of those, or to TSV.")
    return found or "tsv"


def document_formats(part: Part, corpus: Corpus) -> list[str]:
    """Of a source and a target that are not to be paired line by line. Otherwise none.

    `format_of` calls them text, which is what the fingerprints of stored runs have.
    """
    if "documents" in corpus.accept and not (corpus.align or corpus.format):
        return []
    formats = [(corpus.format or document_format(file) or "text").lower() for file in part]
    are_lines = not corpus.align and all(format in _SIDE_READERS for format in formats)
    return [] if len(part) == 1 or are_lines else formats


def _side(file: File, format: str, corpus: Corpus) -> Iterator[str]:
    lines = _SIDE_READERS[format](file, corpus.encoding)
    return column_cells(lines, corpus.accept) if format == "text" else lines


def read_paired(part: Part, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    if len(part) == 2:
        sources, targets = (_side(file, format_of(file, part, corpus), corpus) for file in part)
        return aligned.read(part, sources, targets)
    (file,) = part
    if reader := _PAIR_READERS.get(format_of(file, part, corpus)):
        return reader(file, corpus, languages)
    raise UserError(f"{file} holds one language. Name both files in the recipe: - {{source: FILE, target: FILE}}")
