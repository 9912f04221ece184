"""The share of the sources' placeholders, tags, numbers, symbols and terms that their translations keep."""

from collections import Counter
from collections.abc import Sequence

from model.text.directions import Direction
from model.text.glossary import Glossary
from model.translate.checking import check

KINDS = "placeholders", "tags", "numbers", "symbols", "terms"


def preservation(
    sources: Sequence[str], translations: Sequence[str], languages: Direction, glossary: Glossary | None = None
) -> dict[str, float]:
    """From 0 to 1, for each kind that the sources have. Addresses, code and emoji count as placeholders."""
    lost, total = Counter[str](), Counter[str]()
    for source, translation in zip(sources, translations, strict=True):
        verdict = check(source, translation, languages)
        total.update(item.kind for item in verdict.given)
        lost.update(item.kind for item in verdict.lost)
        for _, terms in glossary.find(source) if glossary else ():
            lost["terms"] += not any(term.wording.casefold() in translation.casefold() for term in terms)
            total["terms"] += 1
    return {kind: 1 - lost[kind] / total[kind] for kind in KINDS if total[kind]}


def describe(shares: dict[str, float]) -> list[str]:
    """One line, or none where the sources had nothing to keep."""
    if not shares:
        return []
    return ["Kept: " + ", ".join(f"{share:.1%} of {kind}" for kind, share in shares.items())]
