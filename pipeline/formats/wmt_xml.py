"""WMT's XML since 2021: each <doc> has a <src>, any number of <ref>, and systems' <hyp>, which are ignored."""

from collections.abc import Iterator

from pipeline.corpus import Corpus, Row
from pipeline.formats.languages import Coverage, candidates
from pipeline.formats.markup import line_of, units
from pipeline.sources.files import File


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    """Of several references, the first in the file is used."""
    coverage = Coverage(file, languages)
    for document, _ in units(file, corpus.encoding, {"doc"}):
        versions = document.findall("src") + document.findall("ref")
        tags = [version.get("lang", "") for version in versions]
        coverage.add(tags)
        sides = (candidates(tags, *languages), candidates(tags, *languages[::-1]))
        sources, targets = (
            {segment.get("id"): "".join(segment.itertext()) for segment in versions[side[0]].iter("seg")}
            if side
            else {}
            for side in sides
        )
        for segment in document.iterfind("src//seg"):
            key = segment.get("id")
            problem = None if key in sources and key in targets else "untranslated"
            yield Row(sources.get(key, ""), targets.get(key, ""), str(file), line_of(segment), problem)
    coverage.check()
