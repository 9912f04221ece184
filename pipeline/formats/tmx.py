"""TMX translation memories: one row for each <tu>."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from model.errors import UserError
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
        source, target = (_text(variants[side[0]], file) if side else "" for side in sides)
        translated = all(sides) and bool(source.strip()) == bool(target.strip())
        yield Row(source, target, str(file), line_of(unit), None if translated else "untranslated")
    coverage.check()


def _text(variant: Element, file: File) -> str:
    """A <tuv> with no text at all is untranslated, but text outside a <seg> would be lost."""
    if (segment := variant.find("seg")) is not None:
        return sentence(segment)
    stray = [variant.text, *(child.tail for child in variant)]
    stray += ["".join(child.itertext()) for child in variant if child.tag not in ("note", "prop")]
    if any(text and text.strip() for text in stray):
        raise UserError(
            f"{file}, line {line_of(variant)}: a <tuv> has text but no <seg>."
            " Put its sentence between <seg> and </seg>, or export the memory again as TMX."
        )
    return ""
