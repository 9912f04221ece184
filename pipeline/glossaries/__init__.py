"""Glossaries from TSV, CSV, xlsx and TBX files."""

import unicodedata

from model.errors import UserError
from model.text.glossary import Glossary, Term
from pipeline.documents.stored_text import read_text
from pipeline.formats.reading import one_file
from pipeline.glossaries import tables, tbx
from pipeline.glossaries.concept import Concept
from pipeline.sources.downloads import Fetcher

MAX_SYNONYMS = 30  # On an entry's shorter side. Each source is paired with each target.


def read_glossary(location: str, languages: tuple[str, str]) -> Glossary:
    """The terms for translating the first language into the second. A file that has none is refused."""
    file = one_file(location, Fetcher({}))  # A run that has a glossary goes on offline.
    if file.suffix in (".xlsx", ".xlsm") or file.is_workbook():
        concepts = tables.read_workbook(file, languages)
    else:
        text = read_text(file).text
        read = tbx.read if file.suffix in (".tbx", ".xml") or tbx.looks_like(text) else tables.read_delimited
        concepts = read(text, file, languages)
    terms = list(dict.fromkeys(term for concept in concepts for term in _terms(concept)))
    if not terms:
        raise UserError(f"{file} has no terms from {languages[0]} into {languages[1]}. Check the file.")
    return Glossary(terms)


def _terms(concept: Concept) -> list[Term]:
    sources = [unicodedata.normalize("NFC", source) for source in concept.sources]
    if concept.targets is None:
        return [Term(source, None) for source in sources]
    if min(len(sources), len(concept.targets)) > MAX_SYNONYMS:
        raise UserError(
            f"{concept.place}: {len(sources):,} source terms share {len(concept.targets):,} translations, and an entry"
            f" can have {MAX_SYNONYMS} synonyms on its shorter side. Give each term an entry of its own."
        )
    targets = [unicodedata.normalize("NFC", target) for target in concept.targets]
    return [Term(source, None if targets == [source] else target) for source in sources for target in targets]
