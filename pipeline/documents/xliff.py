"""XLIFF 1.2 and 2, with the segments and states of Trados and memoQ: fills the targets that hold no translation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from model.text.content import Content
from pipeline.documents import xml_tree
from pipeline.documents.attributes import StartTag
from pipeline.documents.document import Document
from pipeline.documents.splicing import Edit, spliced
from pipeline.documents.xliff_inline import InlineReader, written
from pipeline.documents.xml_tree import XmlElement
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

    source: XmlElement  # Its content is the target's, with a translation in place of each of `parts`.
    target: XmlElement | None
    parts: list[XmlElement]
    state: _Values = field(default_factory=dict)  # The target's own.


class XliffDocument(Document[str]):
    has_character_references = True
    max_parts = 2_000_000  # Few of its tags are passages.

    def _parse(self) -> None:
        self._missing: list[_MissingTarget] = []
        self._marking: list[Edit] = []
        root = xml_tree.parse(self.text, self._refusal)
        if root.tag != "xliff":
            raise self._refusal(root.start, f"<{root.written_name}> does not begin XLIFF. Check the file and --format")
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
        for segment in unit.all("segment"):
            source, target = self._source_of(segment), segment.child("target")
            is_unfinished = bool(unfinished_state(segment.attrib)) and segment.get("substate") != MACHINE_SUBSTATE
            if segment.get("state") not in _CLOSED_STATES and _is_untranslated(source, target, is_unfinished):
                self._add(_MissingTarget(source, target, [source]), inherited)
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
                    self._add(_MissingTarget(mark, targets[mid], [mark]), inherited)
                    filled.append(mid)
            if filled and target is not None:
                self._mark(target, state)
        elif _is_untranslated(source, target, is_unfinished):
            filled = [mid for mid in sources if not _is_locked_segment(definitions.get(segment_id(mid)))]
            if filled or not (sources or self._is_trados):  # Trados keeps the document's structure in such units.
                self._add(
                    _MissingTarget(source, target, [sources[mid] for mid in filled] or [source], state), inherited
                )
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
            reader = InlineReader(self.text, self._breaks, keeps_spaces)
            self.passages.append(reader.passage(part, self.lines.number_at(part.start)))
        self._missing.append(missing)

    def _tag(self, node: XmlElement) -> StartTag:
        return StartTag.at(self.text, node.start, node.inner_start)

    def _mark(self, node: XmlElement, values: _Values) -> None:
        self._marking += self._tag(node).setting(values)

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        yield from self._marking
        texts = map(written, self.passages, translations)
        for missing in self._missing:
            origin = missing.source.inner_start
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
        source, indent_start = missing.source, missing.source.start
        while self.text[indent_start - 1] in " \t":
            indent_start -= 1
        line_end = self.lines.ending if self.text[indent_start - 1] in "\r\n" else ""
        name = source.written_name[: -len(source.tag)] + "target"
        values = {"xml:space": source.get("space"), **missing.state}
        attributes = "".join(f' {key}="{value}"' for key, value in values.items() if value)
        indent = line_end + self.text[indent_start : source.start]
        return Edit(source.end, source.end, f"{indent}<{name}{attributes}>{content}</{name}>")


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
