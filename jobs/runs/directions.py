"""The directions of the model that a run makes."""

from model.errors import UserError
from model.text.directions import Direction, Directions, direction_name, spelled_as, tag_of
from model.text.tokenizer import Tokenizer


def model_directions(wanted: list[Direction], initial: Directions | None) -> Directions:
    """A model that starts from a tagged one goes on with its tags, however the recipe spells their languages."""
    if initial is None or not initial.tagged:
        return Directions(tuple(wanted), tagged=len(Directions(tuple(wanted)).targets) > 1)
    known = [*initial.sources, *initial.targets]
    spelled = [(spelled_as(source, known) or source, spelled_as(target, known) or target) for source, target in wanted]
    if len(set(spelled)) < len(wanted):
        raise UserError(f"The model in init_from cannot tell some directions apart. It translates from {initial}.")
    return Directions(tuple(spelled), tagged=True)


def tags_of(directions: Directions, tokenizer: Tokenizer) -> list[list[int]]:
    """What starts the sources of each direction."""
    return [tokenizer.source.tag_ids(tag_of(target)) if directions.tagged else [] for _, target in directions.trained]


def set_name(name: str, direction: Direction, directions: list[Direction]) -> str:
    """Of one direction's part of a validation or test set, in a run of `directions`."""
    return f"{name}.{direction_name(direction)}" if len(directions) > 1 else name
