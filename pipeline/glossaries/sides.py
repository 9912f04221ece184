"""Whether the languages of a table without a header bear out that its first columns are the source and the target."""

import regex

from model.errors import UserError
from model.text.language import Language
from pipeline.formats.cells import TableRecord
from pipeline.formats.identification import SHORTEST_JUDGED, is_another_language, likelier

_JUDGED_ROWS, _JUDGED_CHARACTERS, _JUDGED_COLUMNS = 200, 4000, 8


def checked_sides(rows: list[TableRecord], texts: list[int], place: str, languages: tuple[str, str]) -> tuple[int, int]:
    """Of the columns `texts`, the first two, in the model's direction.

    Terms are easily taken for another language, so it takes two columns that surely contradict their places.
    """
    first, second, *others = texts[:_JUDGED_COLUMNS]
    source, target = languages
    filled = (row.cells for row in rows if len(row.cells) > second)
    sample = [cells for cells in filled if cells[first].casefold() != cells[second].casefold()][:_JUDGED_ROWS]

    def text(at: int) -> str:
        return " ".join(cells[at] for cells in sample if at < len(cells))[:_JUDGED_CHARACTERS]

    is_source = _language(text(second), languages) == source
    if is_source and _language(text(first), languages) == target:
        return second, first
    later = next((at for at in others if _language(text(at), languages) == target), None)
    if later is not None and (is_source or is_another_language(text(second), target)):
        raise UserError(
            f"{place} has no header, and its column {later + 1} seems to be in {target}, not column {second + 1}."
            f" Add a first line that names the columns of the terms {source} and {target}."
        )
    return first, second


def _language(text: str, languages: tuple[str, str]) -> str | None:
    """Which of the two. Where only one is written in Latin letters, even a word tells."""
    by_script = {Language.of(language).likely_script == "Latn": language for language in languages}
    letters = sum(map(str.isalpha, text))
    if letters and len(by_script) == 2 and all(Language.of(language).is_recognised for language in languages):
        return by_script[2 * len(regex.findall(r"\p{Latin}", text)) > letters]
    return likelier(text, languages) if len(text) >= SHORTEST_JUDGED else None
