"""The recipe's glossary and that of its initial model, as the file that the run's model carries."""

from model.errors import UserError
from model.text.directions import Direction, Directions
from model.text.glossary import GLOSSARY, Glossary, Term, glossary_file, parse_glossary_file
from model.text.language import same_direction
from pipeline.glossaries import read_glossary
from pipeline.prepare.language_pairs import own_spelling
from pipeline.storage.folder import Folder

from ..recipes.schema import GlossaryEntry, Recipe
from .folder import INITIAL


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


def _inherited_terms(recipe: Recipe, initial: Folder) -> dict[Direction, list[Term]]:
    """Of the model in init_from, by the recipe's spelling of their languages."""
    if not (recipe.init_from and recipe.inherit_glossary and initial.exists(GLOSSARY)):
        return {}
    glossaries = parse_glossary_file(initial.read(GLOSSARY), initial / GLOSSARY)
    return {
        direction: list(glossary.terms)
        for direction in recipe.all_directions
        for its, glossary in glossaries.items()
        if same_direction(its, direction)
    }


def store_glossary(recipe: Recipe, directions: Directions, out: Folder) -> None:
    """It can change without training: the model is then scored and registered again."""
    terms, model = read_terms(recipe), out / "model"
    for direction, inherited in _inherited_terms(recipe, out / INITIAL).items():
        own = terms.setdefault(direction, [])
        renewed = {term.source for term in own}
        own += [term for term in inherited if term.source not in renewed]
    as_the_model_spells = dict(zip(recipe.all_directions, directions.trained, strict=True))
    glossaries = {as_the_model_spells[direction]: Glossary(each) for direction, each in terms.items()}
    if glossaries:
        model.write(GLOSSARY, glossary_file(glossaries))
    else:
        model.delete(GLOSSARY)
