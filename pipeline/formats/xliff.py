"""XLIFF: one row for each <trans-unit> (version 1) or <segment> (version 2)."""

from collections.abc import Iterator

from pipeline.corpus import Corpus, Row
from pipeline.formats.inline import sentence
from pipeline.formats.languages import Coverage, matches
from pipeline.formats.markup import line_of, units
from pipeline.sources.files import File

_UNFINISHED = {"new", "needs-translation"}  # Tools fill such a target with a copy of the source.


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    coverage = Coverage(file, languages)
    for unit, inherited in units(file, corpus.encoding, {"trans-unit", "segment"}):
        original, translation = unit.find("source"), unit.find("target")
        attributes = {} if translation is None else translation.attrib
        tags = [
            inherited.get("source-language") or inherited.get("srclang") or languages[0],
            inherited.get("target-language") or inherited.get("trglang") or attributes.get("lang") or "",
        ]
        tags[1] = tags[1] or languages[matches(tags[0], languages[0])]  # Left out, it is taken to be the other one.
        coverage.add(tags)
        source, target = sentence(original), sentence(translation)
        has_target = translation is not None and (target.strip() or not source.strip())
        translated = has_target and inherited.get("translate") != "no" and attributes.get("state") not in _UNFINISHED
        if not all(map(matches, tags, languages)):
            source, target = target, source
            translated = translated and all(map(matches, tags[::-1], languages))
        yield Row(source, target, str(file), line_of(unit), None if translated else "untranslated")
    coverage.check()
