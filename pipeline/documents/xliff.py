"""XLIFF 1.2 and 2, with the segments and states of Trados and memoQ: fills the targets that hold no translation."""

import html
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from model.text.content import Content
from pipeline.documents import xml_tree
from pipeline.documents.attributes import StartTag
from pipeline.documents.document import Document
from pipeline.documents.remarks import remark_lines
from pipeline.documents.splicing import Edit, spliced
from pipeline.documents.xliff_inline import InlineReader, written
from pipeline.documents.xliff_notes import note_edits
from pipeline.documents.xliff_sizes import HAS_LIMITS, overruns
from pipeline.documents.xml_tree import XmlElement, indent_before
from pipeline.formats.inline import is_break, sentence
from pipeline.formats.xliff import (
    MACHINE_SUBSTATE,
    segment_id,
    segment_marks,
    unfinished_state,
    unfinished_trados_state,
)

_Values = Mapping[str, str | None]

_STATE_1: _Values = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_STATE_2: _Values = {"state": "translated", "subState": MACHINE_SUBSTATE}
_STATE_TRADOS: _Values = {
    "conf": "Draft",
    "origin": "mt",
    "origin-system": "raymt",
    "percent": None,
    "text-match": None,
}
_CLOSED_STATES = ("final", "signed-off", "reviewed")  # A target that is empty in one of these is meant to be.


@dataclass
class _MissingTarget:
    """A target to write: one that exists, or a new one after `source`."""

    unit: XmlElement
    source: XmlElement  # Its content is the target's, with a translation in place of each of `parts`.
    target: XmlElement | None
    parts: dict[XmlElement, str]  # Each with its segment's name, or none if the unit has only one.
    state: _Values = field(default_factory=dict)  # The target's own.
    passages: list[slice] = field(default_factory=list)  # For each part.


class XliffDocument(Document[str]):
    has_character_references = True
    max_parts = 2_000_000  # Few of its tags are passages.

    def _parse(self) -> None:
        self._missing: list[_MissingTarget] = []
        self._marking: list[Edit] = []
        self._originals: dict[str, str] = {}
        root = xml_tree.parse(self.text, self._refusal)
        if root.tag != "xliff":
            raise self._refusal(root.start, f"<{root.written_name}> does not begin XLIFF. Check the file and --format")
        self._unit_ends = [unit.end for unit in _units(root)]
        for file in root.all("file"):
            self._breaks = {tag.get("id", "") for tag in file.all("header//tag") if any(map(is_break, tag.all("ph")))}
            self._is_trados = file.child(".//seg-defs") is not None
            self._read_group(file, root.attrib)
            if not root.get("srclang"):
                self._settle_languages(file, "source-language", "target-language")
        if root.get("srclang"):
            self._settle_languages(root, "srcLang", "trgLang")

    def _settle_languages(self, node: XmlElement, source_name: str, target_name: str) -> None:
        source, target = node.get(source_name.lower(), ""), node.get(target_name.lower(), "")
        self._check_languages(source, target, node.start)
        if not target and self._target_tag and self._missing and self._missing[-1].source.start > node.start:
            self._mark(node, {target_name: self._target_tag})

    def _read_group(self, group: XmlElement, inherited: Mapping[str, str]) -> None:
        inherited = {**inherited, **group.attrib}
        for child in group.all():
            attributes = {**inherited, **child.attrib}
            if child.tag in ("body", "group", "bin-unit"):
                self._read_group(child, inherited)
            elif child.tag == "trans-unit" and not _is_locked(attributes):
                self._read_trans_unit(child, attributes)
            elif child.tag == "unit" and not _is_locked(attributes):
                self._read_unit(child, attributes)

    def _read_unit(self, unit: XmlElement, inherited: Mapping[str, str]) -> None:
        self._breaks = {data.get("id", "") for data in unit.all("originaldata/data") if is_break(data)}
        self._originals = {data.get("id", ""): data.text or "" for data in unit.all("originaldata/data")}
        segments = unit.all("segment")
        for number, segment in enumerate(segments, 1):
            source, target = self._source_of(segment), segment.child("target")
            attributes = {"state": "initial", **segment.attrib}
            is_unfinished = bool(unfinished_state(attributes)) and segment.get("substate") != MACHINE_SUBSTATE
            if segment.get("state") not in _CLOSED_STATES and _is_untranslated(source, target, is_unfinished):
                name = segment.get("id", str(number)) if len(segments) > 1 else ""
                self._add(_MissingTarget(unit, source, target, {source: name}), inherited)
                self._mark(segment, _STATE_2)

    def _read_trans_unit(self, unit: XmlElement, inherited: Mapping[str, str]) -> None:
        source, segmented, target = self._source_of(unit), unit.child("seg-source"), unit.child("target")
        if segmented is not None:
            source = segmented
        attributes = {**inherited, **(target.attrib if target is not None else {})}
        if attributes.get("state") in _CLOSED_STATES:
            return
        if target is not None and target.get("lang"):
            self._check_languages("", target.attrib["lang"], target.start)
        is_unfinished = bool(unfinished_state(attributes))
        definitions = {segment_id(seg.get("id", "")): seg for seg in unit.all("seg-defs/seg")}
        sources, targets = segment_marks(segmented), segment_marks(target)
        state = {} if self._is_trados else _STATE_1
        missing_before, filled = len(self._missing), []
        if sources and targets:
            for mid, mark in sources.items():
                definition = definitions.get(segment_id(mid))
                is_open = is_unfinished if definition is None else bool(unfinished_trados_state(definition.attrib))
                if mid not in targets:
                    self._warn(self.lines.number_at(mark.start), f"the target has no place for segment {mid}")
                elif not _is_locked_segment(definition) and _is_untranslated(mark, targets[mid], is_open):
                    self._add(_MissingTarget(unit, mark, targets[mid], {mark: mid}), inherited)
                    filled.append(mid)
            if filled and target is not None:
                self._mark(target, state)
        elif _is_untranslated(source, target, is_unfinished):
            filled = [mid for mid in sources if not _is_locked_segment(definitions.get(segment_id(mid)))]
            if filled or not (sources or self._is_trados):  # Trados keeps the document's structure in such units.
                parts = {sources[mid]: mid for mid in filled} or {source: ""}
                self._add(_MissingTarget(unit, source, target, parts, state), inherited)
        for mid in filled:
            if (definition := definitions.get(segment_id(mid))) is not None:
                self._mark(definition, _STATE_TRADOS)
        if len(self._missing) > missing_before and "mq:status" in self._tag(unit).attributes:
            self._mark(unit, {"mq:status": "MachineTranslated"})

    def _source_of(self, unit: XmlElement) -> XmlElement:
        if (source := unit.child("source")) is None:
            raise self._refusal(unit.start, f"<{unit.written_name}> has no <source>. Export the file again")
        return source

    def _add(self, missing: _MissingTarget, inherited: Mapping[str, str]) -> None:
        keeps_spaces = self._is_trados or "preserve" in (inherited.get("space"), missing.source.get("space"))
        for part in missing.parts:
            if part is not missing.source and part.all(".//mrk[@mtype='seg']"):
                raise self._refusal(part.start, "a segment holds another. Export the file again")
            reader, first = InlineReader(self.text, self._breaks, self._originals, keeps_spaces), len(self.passages)
            self.passages += reader.passages(part, self.lines.number_at(part.start))
            missing.passages.append(slice(first, len(self.passages)))
            self._check_count(len(self.passages), "segments")
        self._missing.append(missing)

    def _tag(self, node: XmlElement) -> StartTag:
        return StartTag.at(self.text, node.start, node.inner_start)

    def _mark(self, node: XmlElement, values: _Values) -> None:
        self._marking += self._tag(node).setting(values)

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        targets = list(self._target_edits(translations))
        if self._missing and HAS_LIMITS.search(self.text):
            self._check_sizes(spliced(self.text, targets))
        yield from targets  # Before the notes, which may follow a new target.
        yield from self._note_edits()
        yield from self._marking

    def _outline(self, text: str) -> object:
        """The elements but for targets and notes, with their ids, and the sources as they are written."""
        outline, waiting = [], [xml_tree.parse(text, self._refusal)]
        while waiting:
            element = waiting.pop()
            if element.tag in ("source", "seg-source"):
                outline.append((text[element.start : element.end], "", False))
            elif element.tag not in ("target", "note", "notes"):
                outline.append((element.tag, element.get("id", ""), len(element.all("target")) > 1))
                waiting += element.all()
        return outline

    def _check_sizes(self, filled: str) -> None:
        """A missed limit is a notice on the first translated passage of the units that it is for."""
        root = xml_tree.parse(filled, self._refusal)
        units = _units(root)
        ends = [unit.end for unit in units]
        passages = {}  # By the unit's number.
        for missing in reversed(self._missing):
            own = self.passages[missing.passages[0].start : missing.passages[-1].stop]
            if worded := next((passage for passage in own if passage.has_words), None):
                passages[bisect_right(self._unit_ends, missing.unit.start)] = worded
        for element, notice in overruns(root):
            numbers = range(bisect_right(ends, element.start), bisect_left(ends, element.end) + 1)
            within = (number for number in numbers if number in passages and units[number].start < element.end)
            if (number := next(within, None)) is not None:
                self._notify(passages[number], notice)

    def _note_edits(self) -> Iterator[Edit]:
        notes: dict[XmlElement, dict[str, str]] = {}
        for missing in self._missing:
            for name, own in zip(missing.parts.values(), missing.passages, strict=True):
                if lines := remark_lines(map(self._remark, self.passages[own])):
                    notes.setdefault(missing.unit, {})[f"segment {name}: " if name else ""] = "; ".join(lines)
        for unit, own_notes in notes.items():
            yield from note_edits(self.text, unit, own_notes)

    def _target_edits(self, translations: list[Content]) -> Iterator[Edit]:
        for missing in self._missing:
            origin = missing.source.inner_start
            texts = (written(self.passages[own], translations[own]) for own in missing.passages)
            edits = [Edit(part.inner_start - origin, part.inner_end - origin, next(texts)) for part in missing.parts]
            content = spliced(self.text[origin : missing.source.inner_end], edits)
            if (target := missing.target) is None:
                yield self._new_target(missing, content)
                continue
            yield from self._tag(target).setting(missing.state)
            if target.inner_start == target.end:
                yield Edit(self._tag(target).attributes_end, target.end, f">{content}</{target.written_name}>")
            else:
                yield Edit(target.inner_start, target.inner_end, content)

    def _new_target(self, missing: _MissingTarget, content: str) -> Edit:
        """Indented as the source is, and in its namespace."""
        source = missing.source
        name = source.written_name[: -len(source.tag)] + "target"
        values = {"xml:space": source.get("space"), **missing.state}
        attributes = "".join(f' {key}="{html.escape(value)}"' for key, value in values.items() if value)
        return Edit(source.end, source.end, f"{indent_before(self.text, source)}<{name}{attributes}>{content}</{name}>")


def _units(root: XmlElement) -> list[XmlElement]:
    return [element for element in root.all(".//*") if element.tag in ("trans-unit", "unit")]


def _is_locked(attributes: Mapping[str, str]) -> bool:
    is_locked = attributes.get("locked") in ("locked", "true")  # As memoQ and Phrase write it.
    return is_locked or attributes.get("translate") == "no" or attributes.get("approved") == "yes"


def _is_locked_segment(definition: XmlElement | None) -> bool:
    return definition is not None and _is_locked(definition.attrib)


def _is_untranslated(source: XmlElement, target: XmlElement | None, is_unfinished: bool) -> bool:
    """The target is missing, has no text, or is a copy of the source that its state calls unfinished."""
    words, translated = sentence(source).split(), sentence(target).split()
    if not words:  # Nothing but codes, which an empty target would lose.
        return len(source) > 0 and not translated and (target is None or len(target) == 0)
    return not translated or (is_unfinished and translated == words)
