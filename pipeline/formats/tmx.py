"""TMX translation memories: one row for each <tu>."""

from collections.abc import Iterator

from pipeline.corpus import Corpus, Row
from pipeline.formats.inline import sentence
from pipeline.formats.languages import Coverage, candidates
from pipeline.formats.markup import line_of, units
from pipeline.sources.files import File


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    coverage = Coverage(file, languages)
    for unit, _ in units(file, corpus.encoding, {"tu"}):
        variants = unit.findall("tuv")
        tags = [variant.get("lang", "") for variant in variants]
        coverage.add(tags)
        sides = (candidates(tags, *languages), candidates(tags, *languages[::-1]))
        source, target = (sentence(variants[side[0]].find("seg")) if side else "" for side in sides)
        translated = all(sides) and bool(source.strip()) == bool(target.strip())
        yield Row(source, target, str(file), line_of(unit), None if translated else "untranslated")
    coverage.check()
