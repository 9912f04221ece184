"""Terms and their required translations: finding them in a text, and the file in which a model carries them."""

import json
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import UserError, check_format
from .directions import Direction
from .words import WORD, Span, word_spans

GLOSSARY = "glossary.json"
FORMAT_VERSION = 1
# The commonest endings of nouns, each with what it replaces. They serve only to report a term that went unused.
ENDINGS = {
    "en": {"s": "", "es": "", "ies": "y"},
    "de": dict.fromkeys(("e", "en", "n", "s", "es", "er", "ern"), ""),
    "fr": {"s": "", "x": "", "aux": "al"},
    "nl": {"s": "", "en": ""},
    **{language: {"s": "", "es": ""} for language in ("es", "pt")},
}
SHORTEST_STEM = 3


@dataclass(frozen=True)
class Term:
    source: str
    target: str | None  # None leaves it untranslated.

    @property
    def wording(self) -> str:
        """What the translation must hold."""
        return self.target or self.source


class Occurrence(NamedTuple):
    span: Span
    terms: tuple[Term, ...]  # Synonyms, the preferred one first.


class Glossary:
    """Terms match whole words. A lower-case letter in a term also matches a capital, but a capital only a capital."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = tuple(terms)
        self._by_words: dict[tuple[str, ...], list[Term]] = {}
        self._longest: dict[str, int] = {}  # For a first word, the most words of any term that starts with it.
        self._lengths: dict[str, set[int]] = {}  # For a last word, the lengths of the terms that end with it.
        for term in self.terms:
            words = tuple(map(_folded, WORD.findall(term.source)))
            if words:
                self._by_words.setdefault(words, []).append(term)
                self._longest[words[0]] = max(len(words), self._longest.get(words[0], 0))
                self._lengths.setdefault(words[-1], set()).add(len(words))

    def __len__(self) -> int:
        return len(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Glossary) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms[:8])

    def __repr__(self) -> str:
        return f"<Glossary of {len(self):,} terms>"

    def find(self, text: str) -> list[Occurrence]:
        """From left to right, the longest term at each place. They do not overlap."""
        spans = word_spans(text)
        written = [span.of(text) for span in spans]
        words = list(map(_folded, written))
        found, at = [], 0
        while at < len(words):
            end = min(len(words), at + self._longest.get(words[at], 0))
            while end > at:
                terms = self._matching_terms(tuple(words[at:end]), written[at:end])
                if terms:
                    found.append(Occurrence(Span(spans[at].start, spans[end - 1].end), terms))
                    break
                end -= 1
            at = max(end, at + 1)
        return found

    def find_inflected(self, text: str, language: str) -> Iterator[Occurrence]:
        """Terms whose last word has an ending in the text, as "dog" has in "dogs". `language` is a base code."""
        spans = word_spans(text)
        written = [span.of(text) for span in spans]
        words = list(map(_folded, written))
        for last, word in enumerate(words):
            for ending, replaced in ENDINGS.get(language, {}).items():
                stem = word.removesuffix(ending) + replaced if word.endswith(ending) else ""
                if len(stem) < SHORTEST_STEM:
                    continue
                for length in self._lengths.get(stem, ()):
                    first = max(0, last + 1 - length)
                    if terms := self._matching_terms((*words[first:last], stem), written[first : last + 1]):
                        yield Occurrence(Span(spans[first].start, spans[last].end), terms)

    def _matching_terms(self, words: tuple[str, ...], written: list[str]) -> tuple[Term, ...]:
        """Those spelled exactly so, if there are any: "Turkey" may have another entry than "turkey"."""
        spellings = [(term, WORD.findall(term.source)) for term in self._by_words.get(words, ())]
        exact = tuple(term for term, spelling in spellings if spelling == written)
        return exact or tuple(term for term, spelling in spellings if all(map(_has_capitals_of, written, spelling)))


def _folded(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word).casefold().replace("’", "'")


def _has_capitals_of(written: str, term: str) -> bool:
    return written.isupper() or all(own.isupper() for own, its in zip(written, term, strict=False) if its.isupper())


def glossary_file(glossaries: Mapping[Direction, Glossary]) -> bytes:
    """The content of a model folder's glossary.json."""
    listed = [
        {"languages": direction, "terms": [[term.source, term.target] for term in glossary.terms]}
        for direction, glossary in glossaries.items()
    ]
    return (json.dumps({"format_version": FORMAT_VERSION, "glossaries": listed}, ensure_ascii=False) + "\n").encode()


def read_glossary_file(folder: Path) -> dict[Direction, Glossary]:
    """Empty for a model folder that carries none."""
    path = folder / GLOSSARY
    return parse_glossary_file(path.read_bytes(), path) if path.is_file() else {}


def parse_glossary_file(content: bytes, path: object) -> dict[Direction, Glossary]:
    try:
        stored = json.loads(content)
        check_format(stored, FORMAT_VERSION, path)
        glossaries = {}
        for each in stored["glossaries"]:
            source, target = each["languages"]
            glossaries[source, target] = Glossary([_stored_term(*pair) for pair in each["terms"]])
        return glossaries
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}). Copy it again, or delete it to do without its terms.") from error


def _stored_term(source: object, target: object) -> Term:
    if not isinstance(source, str) or not isinstance(target, str | None):
        raise ValueError(f"{source!r} and {target!r} are no term")
    return Term(source, target)
