"""A corpus's rows, whether its files are paired already or are documents whose pairs must be found."""

from collections.abc import Iterator

from model.errors import UserError
from pipeline.bitext.keys import joined_by_key
from pipeline.corpus import Corpus, Row
from pipeline.formats import reading
from pipeline.formats.pairing import Part
from pipeline.sources.downloads import Fetcher


def read_rows(corpus: Corpus, languages: tuple[str, str], fetcher: Fetcher) -> Iterator[Row]:
    """Every pair of the corpus as it is written, in a fixed order and in bounded memory."""
    parts = reading.parts_of(corpus, languages, fetcher)
    return (row for part in parts for row in read_part(part, corpus, languages))


def read_part(part: Part, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    if len(part) == 1 or not (formats := reading.document_formats(part, corpus)):
        return reading.read_paired(part, corpus, languages)
    if formats == ["json", "json"]:
        return joined_by_key(part, corpus.encoding)
    raise UserError(
        f"{part[0]} and {part[1]} are documents, whose lines need not translate each other."
        " To pair them line by line all the same, add `format: text`."
    )
