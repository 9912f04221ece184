"""A corpus's rows, whether its files are paired already or are documents whose pairs must be found."""

from collections.abc import Iterable, Iterator

from model.errors import UserError
from pipeline.bitext.documents import aligned_rows
from pipeline.bitext.keys import joined_by_key
from pipeline.corpus import Corpus, Row
from pipeline.formats import reading
from pipeline.formats.pairing import Part
from pipeline.sources.downloads import Fetcher


def read_rows(corpus: Corpus, languages: tuple[str, str], fetcher: Fetcher) -> Iterator[Row]:
    """Every pair of the corpus as it is written, in a fixed order and in bounded memory."""
    return read_parts(reading.parts_of(corpus, languages, fetcher), corpus, languages)


def read_parts(parts: Iterable[Part], corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    """Documents that are aligned in one call learn from each other."""
    if corpus.align:
        return aligned_rows([part for part in parts if len(part) == 2], corpus, languages)
    return (row for part in parts for row in read_part(part, corpus, languages))


def read_part(part: Part, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    if len(part) == 1 or not (formats := reading.document_formats(part, corpus)):
        return reading.read_paired(part, corpus, languages)
    if corpus.align:
        return aligned_rows([part], corpus, languages)
    if formats == ["json", "json"]:
        return joined_by_key(part, corpus.encoding)
    is_bilingual = formats[0] in ("po", "xliff")
    cure = "Give each as a corpus's `path`" if is_bilingual else "Give this corpus `align: sentences`"
    raise UserError(
        f"{part[0]} and {part[1]} are documents, whose lines need not translate each other."
        f" {cure}. To pair them line by line all the same, add `format: text`."
    )
