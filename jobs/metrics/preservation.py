"""The share of the sources' placeholders, tags, numbers and terms that their translations keep."""

from collections import Counter
from collections.abc import Sequence

from model.text.glossary import Glossary
from model.text.protected import NUMBER, digits_of, find_protected

KINDS = "placeholders", "tags", "numbers", "terms"


def preservation(
    sources: Sequence[str], translations: Sequence[str], glossary: Glossary | None = None
) -> dict[str, float]:
    """From 0 to 1, for each kind that the sources have. Addresses, code and emoji count as placeholders."""
    kept, total = Counter[str](), Counter[str]()
    for source, translation in zip(sources, translations, strict=True):
        wanted = Counter((kind, span.of(source)) for span, kind in find_protected(source))
        numbers = Counter(digits for number in NUMBER.findall(translation) for digits in _readings(number))
        for (kind, text), count in wanted.items():
            name = {"tag": "tags", "number": "numbers"}.get(kind, "placeholders")
            if kind == "number":
                found = min(count, numbers[digits_of(text)])
                numbers[digits_of(text)] -= found
            else:
                found = min(count, translation.count(text))
            kept[name] += found
            total[name] += count
        for _, terms in glossary.find(source) if glossary else ():
            if any(term.wording.casefold() in translation.casefold() for term in terms):
                kept["terms"] += 1
            total["terms"] += 1
    return {kind: kept[kind] / total[kind] for kind in KINDS if total[kind]}


def _readings(number: str) -> list[str]:
    """ "5 100" is one number or two."""
    return list(map(digits_of, [number, *number.split()] if " " in number else [number]))


def describe(shares: dict[str, float]) -> list[str]:
    """One line, or none where the sources had nothing to keep."""
    if not shares:
        return []
    return ["Kept: " + ", ".join(f"{share:.1%} of {kind}" for kind, share in shares.items())]
