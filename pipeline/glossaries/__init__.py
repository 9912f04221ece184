"""Glossaries from TSV, CSV, xlsx and TBX files."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

from model.errors import UserError
from model.text.glossary import Glossary, Term
from pipeline.documents.stored_text import read_text
from pipeline.formats.reading import one_file
from pipeline.glossaries import tables, tbx
from pipeline.glossaries.concept import Concept, Translation
from pipeline.glossaries.statuses import Status, status_of
from pipeline.sources.downloads import Fetcher
from pipeline.sources.files import File

log = logging.getLogger("raymt")

MAX_SYNONYMS = 30  # On an entry's shorter side. Each source is paired with each target.
_OTHER_FORMATS = (".json", ".jsonl", ".yaml", ".yml", ".po", ".pot", ".md", ".html")  # Each line would pass for a name.


def read_glossary(location: str, languages: tuple[str, str]) -> Glossary:
    """The terms for translating the first language into the second. A file that has none is refused."""
    file = one_file(location, Fetcher({}))
    terms = _terms(_concepts(file, languages))
    direction = f"from {languages[0]} into {languages[1]}"
    if not terms:
        raise UserError(f"{file} has no terms {direction}. Check the file.")
    source, target = terms[0].source, terms[0].target
    example = f'"{source}", left untranslated' if target is None else f'"{source}" → "{target}"'
    count = "1 term" if len(terms) == 1 else f"{len(terms):,} terms"
    log.info(f"{file}: read {count} {direction}, such as {example}.")
    return Glossary(terms)


def _concepts(file: File, languages: tuple[str, str]) -> Iterator[Concept]:
    if file.suffix in _OTHER_FORMATS:
        raise UserError(f"{file} is no table of terms. Export the glossary as CSV, TSV, xlsx or TBX.")
    if file.suffix in (".xlsx", ".xlsm") or file.is_workbook():
        return tables.read_workbook(file, languages)
    text = read_text(file).text
    read = tbx.read if file.suffix in (".tbx", ".xml") or tbx.looks_like(text) else tables.read_delimited
    return read(text, file, languages)


def _terms(concepts: Iterable[Concept]) -> list[Term]:
    """A source's translations are together, the preferred ones first, in whichever entries they stand."""
    by_source: dict[str, list[tuple[Status, str]]] = defaultdict(list)
    unknown, empty = [], []
    for concept in concepts:
        sources = [unicodedata.normalize("NFC", source) for source in concept.sources]
        _check_synonyms(concept)
        if sources and concept.targets == []:
            empty.append(f'{concept.place}: "{sources[0]}" has no translation')
        for source in sources if concept.targets is None else ():
            by_source[source].append((Status.ALLOWED, source))
        for target in concept.targets or ():
            status, written = _status(target)
            if status is Status.UNKNOWN and sources:
                unknown.append(f'{concept.place}: "{target.term}" has the unknown status "{written[:40]}"')
            for source in sources:
                by_source[source].append((status, unicodedata.normalize("NFC", target.term)))
    _report(empty, "To keep a term untranslated, give it as its own translation.")
    _report(unknown, "Write preferred, admitted or forbidden.")
    terms = []
    for source, rated in by_source.items():
        rated.sort(key=lambda each: each[0])
        usable = list(dict.fromkeys(target for status, target in rated if status < Status.UNKNOWN))
        terms += [Term(source, None if usable == [source] else target) for target in usable]
    return terms


def _status(target: Translation) -> tuple[Status, str]:
    return max(((status_of(each), each) for each in target.statuses if each.strip()), default=(Status.ALLOWED, ""))


def _check_synonyms(concept: Concept) -> None:
    sources, targets = len(concept.sources), len(concept.targets or ())
    if min(sources, targets) > MAX_SYNONYMS:
        raise UserError(
            f"{concept.place}: {sources:,} source terms share {targets:,} translations, and an entry"
            f" can have {MAX_SYNONYMS} synonyms on its shorter side. Give each term an entry of its own."
        )


def _report(skipped: list[str], cure: str) -> None:
    if skipped:
        others = f", with {len(skipped) - 1:,} more like it" if len(skipped) > 1 else ""
        log.warning(f"{skipped[0]}, and is left out{others}. {cure}")
