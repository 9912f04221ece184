"""TermBase eXchange, versions 2 (martif, termEntry) and 3 (tbx, conceptEntry)."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from model.errors import UserError
from pipeline.formats.inline import sentence
from pipeline.formats.languages import candidates, matches
from pipeline.formats.markup import line_of, units
from pipeline.glossaries.concept import Concept, Translation
from pipeline.sources.files import File

_STATUSES = ("administrativestatus", "normativeauthorization", "usagestatus", "status")
_TRANSLATABLE = ("translatable", "translation needed")


def looks_like(text: str) -> bool:
    return bool(re.match(r"\s*<(\?xml|!DOCTYPE|martif|tbx)\b", text))


def read(text: str, file: File, languages: tuple[str, str]) -> Iterator[Concept]:
    seen: set[str] = set()
    for entry, _ in units(File(str(file), "", content=text.encode()), "utf-8", {"termentry", "conceptentry"}):
        sections = [section for section in entry if section.tag in ("langset", "langsec")]
        tags = [section.get("lang", "") for section in sections]
        seen.update(tags)
        sources = [term for index in candidates(tags, *languages) for term, _ in _terms(sections[index]) if term]
        flags = entry.get("weblate-flags", "")
        targets = [
            Translation(term, (status, "forbidden" if "forbidden" in flags else ""))
            for index in candidates(tags, *languages[::-1])
            for term, status in _terms(sections[index])
            if term
        ]
        is_kept = "read-only" in flags or _property(entry, _TRANSLATABLE).lower() in ("no", "false")
        yield Concept(sources, None if is_kept else targets, f"{file}, line {line_of(entry)}")
    if not seen:
        raise UserError(f"{file} holds no TBX entries. Export the termbase as TBX, CSV or xlsx.")
    for language in languages:
        if not any(matches(tag, language) for tag in seen):
            raise UserError(f"{file} has no {language} terms, only {', '.join(sorted(seen))}. Give another glossary.")


def _terms(section: Element) -> Iterator[tuple[str, str]]:
    """Each with its status."""
    for group in section:
        if (term := group.find(".//term")) is not None:
            yield " ".join(sentence(term).split()), _property(group, _STATUSES)


def _property(element: Element, names: tuple[str, ...]) -> str:
    """A data category is an attribute `type`, or in TBX 3's other style an element of its own."""
    return " ".join(each.text or "" for each in element.iter() if each.get("type", each.tag).lower() in names).strip()
