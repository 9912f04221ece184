"""XLIFF: one row for each <segment> (version 2), or for each <trans-unit> or its marked segments (version 1).

Whether a target is a finished translation goes by the standard's states, and by those of CAT tools.
"""

import logging
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, TypeVar, cast
from xml.etree.ElementTree import Element

from pipeline.corpus import Corpus, Row
from pipeline.formats.inline import is_break, sentence
from pipeline.formats.languages import Coverage, matches
from pipeline.formats.markup import line_of, units
from pipeline.sources.files import File

MACHINE_SUBSTATE = "raymt:machine-translated"  # What `raymt translate` writes into XLIFF 2.
# Such a target is a copy of the source, the translation of an older source, or a suggestion that nobody confirmed.
_UNFINISHED = {"new", "needs-translation", "needs-adaptation", "needs-l10n", "initial"}
_FINISHED = {"translated", "reviewed", "signed-off", "final"}
_SUGGESTIONS = ("fuzzy-match", "mt-suggestion", "tm-suggestion", "rejected-")
_TRADOS_CONFIRMED = {"Translated", "ApprovedTranslation", "ApprovedSignOff"}
_MEMOQ_UNCONFIRMED = {
    "NotStarted",
    "PreTranslated",
    "PartiallyEdited",
    "AssembledFromFragments",
    "MachineTranslated",
    "Rejected",
}

log = logging.getLogger("raymt")

_Element = TypeVar("_Element", bound=Element)


def unfinished_state(attributes: Mapping[str, str]) -> str | None:
    """The state that rules a target out. `attributes` are the target's, over those of its ancestors."""
    state, qualifier = attributes.get("state"), attributes.get("state-qualifier", "")
    if state in _UNFINISHED:
        return state
    if state not in _FINISHED and qualifier.startswith(_SUGGESTIONS):
        return qualifier
    if state == "translated" and attributes.get("substate") == MACHINE_SUBSTATE:
        return "machine-translated"
    if attributes.get("status") in _MEMOQ_UNCONFIRMED:
        return attributes["status"]
    return "unconfirmed" if attributes.get("confirmed") == "0" else None  # As Phrase writes it.


def unfinished_trados_state(definition: Mapping[str, str]) -> str | None:
    """`definition` holds the attributes of an <sdl:seg>."""
    level = definition.get("conf", "Unspecified")
    return None if level in _TRADOS_CONFIRMED else level


class _XliffSegment(NamedTuple):
    source: str
    target: str | None
    line: int
    attributes: Mapping[str, str]  # The target's, over those of its ancestors.
    unfinished: str | None  # The state that rules the target out.


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    coverage = Coverage(file, languages)
    left_out: Counter[str] = Counter()
    for source, target, line, attributes, unfinished in _segments(file, corpus.encoding):
        tags = _tags(attributes, languages)
        coverage.add(tags)
        has_target = target is not None and bool(target.strip() or not source.strip())
        translated = has_target and not unfinished and attributes.get("translate") != "no"
        target = target or ""
        if unfinished and target.strip():
            left_out[unfinished] += 1
        if not all(map(matches, tags, languages)):
            source, target = target, source
            translated = translated and all(map(matches, tags[::-1], languages))
        yield Row(source, target, str(file), line, None if translated else "untranslated")
    coverage.check()
    if left_out:
        states = ", ".join(f"{count:,} {state}" for state, count in left_out.most_common(5))
        log.warning("%s: leaving out unfinished translations (%s). Confirm them to have them read.", file, states)


def _tags(attributes: Mapping[str, str], languages: tuple[str, str]) -> list[str]:
    source = attributes.get("source-language") or attributes.get("srclang") or languages[0]
    target = attributes.get("target-language") or attributes.get("trglang") or attributes.get("#target-lang")
    if not target:  # It is taken to be the other language.
        target = languages[1] if matches(source, languages[0]) else languages[0]
    return [source, target]


def _segments(file: File, encoding: str | None) -> Iterator[_XliffSegment]:
    header_breaks: set[str] = set()  # Trados defines the codes of each <file> in its header.
    in_header = False
    for unit, inherited in units(file, encoding, {"trans-unit", "unit", "segment", "ph"}):
        if unit.tag == "ph":
            if not in_header:
                header_breaks.clear()
            if is_break(unit):
                header_breaks.add(inherited.get("id", ""))
        elif unit.tag == "trans-unit":
            yield from _marked_segments(unit, inherited, header_breaks)
        else:
            breaks = {data.get("id", "") for data in unit.iterfind("originaldata/data") if is_break(data)}
            for segment in unit.iter("segment"):
                yield _whole(segment, {**inherited, **segment.attrib}, breaks)
        in_header = unit.tag == "ph"


def _whole(unit: Element, inherited: Mapping[str, str], breaks: Collection[str]) -> _XliffSegment:
    source, target = sentence(unit.find("source"), breaks), unit.find("target")
    if target is None:
        return _XliffSegment(source, None, line_of(unit), inherited, None)
    attributes = {**inherited, **target.attrib, "#target-lang": target.get("lang", "")}
    return _XliffSegment(source, sentence(target, breaks), line_of(unit), attributes, unfinished_state(attributes))


def _marked_segments(unit: Element, inherited: Mapping[str, str], breaks: Collection[str]) -> list[_XliffSegment]:
    """Version 1 marks segments in a copy of the source, <seg-source>, and with the same `mid` in the target.

    A unit stays whole if all of it is translated and its segments have no states of their own, and are not joined
    without a space.
    """
    whole = _whole(unit, inherited, breaks)
    sources, targets = segment_marks(unit.find("seg-source")), segment_marks(unit.find("target"))
    if not sources and not whole.source.strip() and unit.find("seg-source/x") is not None:  # Nothing but codes.
        return [whole._replace(target=None)]
    if not targets or not targets.keys() <= sources.keys():
        return [whole]
    states = {
        segment_id(seg.get("id", "")): unfinished_trados_state(seg.attrib) for seg in unit.iterfind("seg-defs/seg")
    }
    segments = []
    for mid, mark in sources.items():
        target = sentence(targets.get(mid), breaks)
        unfinished = whole.unfinished or states.get(segment_id(mid))
        segments.append(_XliffSegment(sentence(mark, breaks), target, line_of(mark), whole.attributes, unfinished))
    is_complete = all(segment.target and segment.target.strip() for segment in segments)
    return [whole] if is_complete and not states and not _lacks_a_space(whole, segments) else segments


def _lacks_a_space(whole: _XliffSegment, segments: list[_XliffSegment]) -> bool:
    """Between two of the target's segments. Chinese and Japanese need none."""
    text, position = whole.target or "", 0
    for before, after in pairwise((segment.target or "").strip() for segment in segments):
        start = text.find(before, position)
        if start < 0:  # The target has them in another order.
            return True
        position = start + len(before)
        is_wide = any(unicodedata.east_asian_width(edge) in ("W", "F") for edge in (before[-1], after[0]))
        if text.startswith(after, position) and not is_wide:
            return True
    return False


def segment_id(name: str) -> str:
    """Trados names the halves of a split segment "3 a" in one place and "3_x0020_a" in another."""
    return name.replace("_x0020_", " ")


def segment_marks(element: _Element | None) -> dict[str, _Element]:
    """The segments by their id, or by their position where ids are missing or repeated."""
    marks = [] if element is None else cast(list[_Element], element.findall(".//mrk[@mtype='seg']"))
    by_id = {mark.get("mid", ""): mark for mark in marks}
    return by_id if len(by_id) == len(marks) else {f"#{position}": mark for position, mark in enumerate(marks)}
