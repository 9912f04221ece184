"""Remarks as XLIFF's notes. A segment's note replaces the one that an earlier translation of it got."""

from collections.abc import Iterator, Mapping
from xml.sax.saxutils import escape

from pipeline.documents.splicing import Edit
from pipeline.documents.xml_tree import XmlElement, indent_before

AUTHOR = "raymt"


def note_edits(text: str, unit: XmlElement, notes: Mapping[str, str]) -> Iterator[Edit]:
    """`notes` are by their labels, which name the segment, or are empty in a unit that has only one."""
    is_version_2 = unit.tag == "unit"
    for old in unit.all(f"notes/note[@category='{AUTHOR}']" if is_version_2 else f"note[@from='{AUTHOR}']"):
        label, colon, _ = (old.text or "").partition(": ")
        if (label + colon if label.startswith("segment ") else "") in notes:
            yield Edit(old.start - len(indent_before(text, old)), old.end, "")
    prefix = unit.written_name[: -len(unit.tag)]
    attributes = f'category="{AUTHOR}" appliesTo="target"' if is_version_2 else f'from="{AUTHOR}" annotates="target"'
    written = [f"<{prefix}note {attributes}>{escape(label + note)}</{prefix}note>" for label, note in notes.items()]
    if not is_version_2:
        last = [child for child in unit.all() if child.tag in ("source", "seg-source", "target")][-1]
        yield Edit(last.end, last.end, "".join(indent_before(text, last) + note for note in written))
    elif earlier := unit.all("notes/note"):
        last = earlier[-1]
        yield Edit(last.end, last.end, "".join(indent_before(text, last) + note for note in written))
    elif (empty := unit.child("notes")) is not None:
        yield Edit(empty.start, empty.end, f"<{prefix}notes>{''.join(written)}</{prefix}notes>")
    else:
        first = next(child for child in unit.all() if child.tag in ("originaldata", "segment", "ignorable"))
        new = f"<{prefix}notes>{''.join(written)}</{prefix}notes>{indent_before(text, first)}"
        yield Edit(first.start, first.start, new)
