"""The recipe's glossary, as the file that the run's model carries."""

from model.errors import UserError
from model.text.directions import Direction, Directions
from model.text.glossary import GLOSSARY, Glossary, Term, glossary_file
from pipeline.glossaries import read_glossary
from pipeline.prepare.language_pairs import own_spelling
from pipeline.storage.folder import Folder

from ..recipes.schema import GlossaryEntry, Recipe


def _direction(entry: GlossaryEntry, directions: list[Direction]) -> Direction:
    if not entry.languages and len(directions) == 1:
        return directions[0]
    if entry.languages and (direction := own_spelling(entry.languages, directions, entry.path)) in directions:
        return direction
    raise UserError(
        f"Give the glossary {entry.path} the `languages` of the direction that it is for."
        f" The recipe translates from {Directions(tuple(directions))}."
    )


def read_terms(recipe: Recipe) -> dict[Direction, list[Term]]:
    terms: dict[Direction, list[Term]] = {}
    for entry in recipe.glossary:
        direction = _direction(entry, recipe.all_directions)
        terms.setdefault(direction, []).extend(read_glossary(entry.path, direction).terms)
    return terms


def store_glossary(recipe: Recipe, directions: Directions, model: Folder) -> None:
    """It can change without training: the model is then scored and registered again."""
    as_the_model_spells = dict(zip(recipe.all_directions, directions.trained, strict=True))
    glossaries = {as_the_model_spells[direction]: Glossary(terms) for direction, terms in read_terms(recipe).items()}
    if glossaries:
        model.write(GLOSSARY, glossary_file(glossaries))
    else:
        model.delete(GLOSSARY)
