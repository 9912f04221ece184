"""WMT's XML since 2021: each <doc> has a <src>, any number of <ref>, and systems' <hyp>, which are ignored."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from pipeline.corpus import Corpus, Reference, Row
from pipeline.formats.languages import Coverage, candidates, matches
from pipeline.formats.markup import line_of, units
from pipeline.sources.files import File


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    """Of several references, the first in the file is the target, and carries the others."""
    coverage = Coverage(file, languages)
    for document, _ in units(file, corpus.encoding, {"doc"}):
        versions = document.findall("src") + document.findall("ref")
        tags = [version.get("lang", "") for version in versions]
        coverage.add(tags)
        sides = (candidates(tags, *languages), candidates(tags, *languages[::-1]))
        sources, targets = (_segments(versions[side[0]]) if side else {} for side in sides)
        further = [
            _segments(versions[index])
            for index in sides[1][1:]
            if versions[index].tag == "ref" and matches(tags[index], tags[sides[1][0]])
        ]
        for segment in document.iterfind("src//seg"):
            key = segment.get("id")
            problem = None if key in sources and key in targets else "untranslated"
            target = Reference.of(targets.get(key, ""), [other.get(key) or None for other in further])
            yield Row(sources.get(key, ""), target, str(file), line_of(segment), problem)
    coverage.check()


def _segments(version: Element) -> dict[str | None, str]:
    return {segment.get("id"): "".join(segment.itertext()) for segment in version.iter("seg")}
