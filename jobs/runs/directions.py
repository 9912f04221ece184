"""The directions of the model that a run makes."""

from model.errors import UserError
from model.text.directions import Direction, Directions, direction_name, language_of, spelled_as
from model.text.tokenizer import Tokenizer


def model_directions(wanted: list[Direction], initial: Directions | None, tokenizer: Tokenizer) -> Directions:
    """A model that starts from a tagged one goes on with its tags, however the recipe spells their languages."""
    if initial is None or not initial.tagged:
        return Directions(tuple(wanted), tagged=len(Directions(tuple(wanted)).targets) > 1)
    if initial.label and len(wanted) == 1 and wanted[0][1] == initial.label[1] and not initial.tags(wanted[0]):
        return Directions(tuple(wanted))  # The corpus's own sources hold the tags.
    known = list(map(language_of, tokenizer.tags)) if initial.source_tagged else [*initial.sources, *initial.targets]
    spelled = [(spelled_as(source, known) or source, spelled_as(target, known) or target) for source, target in wanted]
    if len(set(spelled)) < len(wanted):
        raise UserError(f"The model in init_from cannot tell some directions apart. It translates from {initial}.")
    return Directions(tuple(spelled), tagged=True, source_tagged=initial.source_tagged)


def tags_of(directions: Directions, tokenizer: Tokenizer) -> tuple[list[list[int]], list[list[int]]]:
    """In training, what starts the sources of each direction, and what starts its targets."""
    tags = [[tokenizer.source.tag_ids(tag) for tag in directions.tags(each)] for each in directions.trained]
    if directions.source_tagged:
        return [source for _, source in tags], [target for target, _ in tags]
    return [each[0] if each else [] for each in tags], []


def set_name(name: str, direction: Direction, directions: list[Direction]) -> str:
    """Of one direction's part of a validation or test set, in a run of `directions`."""
    return f"{name}.{direction_name(direction)}" if len(directions) > 1 else name
