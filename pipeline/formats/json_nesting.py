"""Find the records in a JSON value, however they are grouped: under keys, in documents, or as two parallel lists."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from pipeline.corpus import Corpus
from pipeline.formats import columns
from pipeline.formats.json_stream import MAX_DEPTH, JsonFragment
from pipeline.formats.languages import could_be_language, is_known

_MAX_FIELD_DEPTH = 5  # Fields that lie deeper in a record are not looked at.
_LANGUAGE_FIELD = re.compile(r"(source|src|target|tgt|trg)[ _-]?lang(uage)?", re.IGNORECASE)
_DIRECTION = re.compile(r"([a-z]{2})[-_2]([a-z]{2})")

Fields = dict[str, str]


class Place(NamedTuple):
    """What the objects around a record say about it."""

    keys: tuple[str, ...] = ()
    languages: Mapping[str, str] = {}  # Fields such as source_lang, which the record inherits.
    header: tuple[str, ...] = ()  # Names for the items of an array, from "columns" as pandas writes it.

    def under(self, *keys: str) -> "Place":
        """A key such as en-de gives the direction of what it holds."""
        place = self._replace(keys=(*self.keys, *keys))
        for match in filter(None, map(_DIRECTION.fullmatch, keys)):
            if all(map(could_be_language, match.groups())) and any(map(is_known, match.groups())):
                place = place.directed(*match.groups())
        return place

    def directed(self, source: str, target: str) -> "Place":
        return self._replace(languages={"source_lang": source, "target_lang": target})

    def beside(self, members: Mapping[str, Any]) -> "Place":
        named = {key: tag for key, tag in members.items() if isinstance(tag, str) and _LANGUAGE_FIELD.fullmatch(key)}
        header = tuple(members["columns"]) if _is_texts(members.get("columns")) else self.header
        return Place(self.keys, {**self.languages, **named}, header)


FoundRecords = Iterator[tuple[Place, Fields]]


class RecordFinder:
    """A pair is an object whose field names say which is the source and which the target."""

    def __init__(self, corpus: Corpus, languages: tuple[str, str]) -> None:
        self._score = corpus.keep.column if corpus.keep else None
        # A field's number holds for the file as a whole, and not for each object in it.
        self._corpus = replace(corpus, keep=None) if isinstance(self._score, int) else corpus
        self._languages = languages
        self._sides = lru_cache(maxsize=1024)(self._named_sides)

    def in_document(self, fragments: Iterable[JsonFragment]) -> FoundRecords:
        top = Place()
        for value, keys, is_item in fragments:
            place = top.under(*keys) if keys else top
            if is_item:
                if _is_container(value) or not keys:
                    yield from self.in_item(value, place)
            elif keys:  # A member of an object that was too large to hold.
                top = top.beside({keys[-1]: value})
                yield from self._inside(value, place, any_list=True)
            elif self._is_pair(_flattened(value)) and not self._holds_pairs(value):
                yield from self.in_item(value, place)
            else:
                yield from list(self._inside(value, place, any_list=True)) or self.in_item(value, place)

    def in_item(self, value: Any, place: Place) -> FoundRecords:
        """A line of JSON Lines or an item of an array is one record, unless it holds lists of pairs."""
        if place.header and isinstance(value, list) and len(value) == len(place.header):
            value = dict(zip(place.header, value, strict=True))
        fields = _flattened(value)
        if self._is_pair(fields):
            yield place, _inheriting(fields, place)
        elif self._holds_pairs(value):
            yield from self._inside(value, place, any_list=False)
        elif isinstance(value, list) and all(map(_is_texts, value)) and not self._corpus.columns:  # [["a", "A"], ...]
            yield from self._inside(value, place, any_list=True)
        elif value:
            yield place, _inheriting(fields, place)

    def _inside(self, value: Any, place: Place, any_list: bool) -> FoundRecords:
        """With `any_list`, as outside all items, lists are read even if nothing in them is named as a pair."""
        if isinstance(value, list):
            items = list(filter(_is_container, value))
            are_records = any_list or any(self._is_pair(_flattened(item)) for item in items)
            for item in items if are_records else filter(self._holds_pairs, items):
                yield from self.in_item(item, place)
        if not isinstance(value, dict) or len(place.keys) > MAX_DEPTH:
            return
        place = place.beside(value)
        own = _flattened({key: inner for key, inner in value.items() if not _is_container(inner)})
        if sides := self._sides(tuple(own)):
            if self._is_pair(own) or not self._holds_pairs(value):
                yield place, _inheriting(own, place)
            else:  # {"source": "en", "target": "de", "segments": [...]}
                place = place.directed(own[sides[0]], own[sides[1]])
        for fields in self._zipped(value):
            yield place, _inheriting(fields, place)
        for key, inner in value.items():
            if _is_container(inner):
                yield from self._inside(inner, place.under(key), any_list)

    def _holds_pairs(self, value: Any, depth: int = 0) -> bool:
        """Whether there is a list of pairs anywhere inside."""
        if depth == MAX_DEPTH or not _is_container(value):
            return False
        if isinstance(value, dict):
            return bool(self._zipped(value)) or any(self._holds_pairs(inner, depth + 1) for inner in value.values())
        items = filter(_is_container, value)
        return any(self._is_pair(_flattened(item)) or self._holds_pairs(item, depth + 1) for item in items)

    def _zipped(self, value: dict[str, Any]) -> list[Fields]:
        """The records of {"en": [...], "de": [...]}. Lists of single words are tokens, which do not pair up."""
        lists = {key: inner for key, inner in value.items() if _is_texts(inner)}
        sides = self._sides(tuple(lists)) if len(lists) > 1 else None
        if not sides or not any(" " in text for side in sides for text in lists[side]):
            return []
        sources, targets = (lists[side] for side in sides)
        if len(sources) != len(targets):  # Which belong together is unknown, so they count as untranslated.
            return [{sides[0]: source} for source in sources]
        records = [dict(zip(sides, pair, strict=True)) for pair in zip(sources, targets, strict=True)]
        scores = value.get(self._score) if isinstance(self._score, str) else None
        if isinstance(scores, list) and len(scores) == len(records):
            return [record | _flattened({self._score: score}) for record, score in zip(records, scores, strict=True)]
        return records

    def _is_pair(self, fields: Fields) -> bool:
        sides = self._sides(tuple(fields))
        return sides is not None and not (_is_tag(fields[sides[0]]) and _is_tag(fields[sides[1]]))

    def _named_sides(self, names: tuple[str, ...]) -> tuple[str, str] | None:
        """The source's and the target's field. Those of one item in a list do not speak for the whole object."""
        if (found := columns.by_name(names, self._corpus, self._languages)) is None:
            return None
        sides = names[found[0]], names[found[1]]
        in_list = any(key.isdigit() for side in sides for key in side.split("."))
        return None if in_list and not set(sides) <= set(self._corpus.columns or ()) else sides


def _flattened(value: Any, path: str = "", depth: int = 0) -> Fields:
    """A record's texts under dotted names, such as translation.en. Items of an array are numbered from 1."""
    if not isinstance(value, dict | list):
        return {path: "" if value is None else str(value)}
    fields: Fields = {}
    if depth == _MAX_FIELD_DEPTH:
        return fields
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
        name = f"{path}.{key}" if path else str(key)
        if isinstance(inner, str):
            fields[name] = inner
        else:
            fields.update(_flattened(inner, name, depth + 1))
    return fields


def _inheriting(fields: Fields, place: Place) -> Fields:
    """The items of an array have no names, and a record that names its own languages keeps them."""
    if place.languages and "1" not in fields and not any(map(_LANGUAGE_FIELD.fullmatch, fields)):
        fields.update(place.languages)
    return fields


def _is_tag(text: str) -> bool:
    return (
        len(text) < 12 and bool(re.fullmatch(r"[a-z]{2,3}([-_]\w+)*|[A-Z]{2}(-\w+)?", text)) and could_be_language(text)
    )


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list)


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
