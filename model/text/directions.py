"""The directions that a model translates in, and the tag that tells it which language to write."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import UserError
from .language import Language, same_direction

log = logging.getLogger("raymt")

Direction = tuple[str, str]  # The source and the target language.


def direction_name(direction: Direction) -> str:
    """As it stands in a report's keys and a metric's name."""
    return "-".join(map(_without_spaces, direction))


def tag_of(language: str) -> str:
    """Marian's spelling, so that an export for `transformers` is used as OPUS-MT's models are."""
    return f">>{_without_spaces(language)}<<"


def _without_spaces(language: str) -> str:
    return "".join(character if character.isalnum() or character in "-." else "_" for character in language)


def spelled_as(language: str, own: Iterable[str]) -> str | None:
    """The one of `own` that `language` means: `de` for `German` or `de-AT`. None if none does, or several alike."""
    own = list(dict.fromkeys(own))
    if language in own:
        return language
    wanted = Language.of(language)
    distances = {each: wanted.distance(Language.of(each)) for each in own if wanted.matches(Language.of(each))}
    nearest = [each for each, distance in distances.items() if distance == min(distances.values())]
    return nearest[0] if len(nearest) == 1 else None


@dataclass(frozen=True)
class Directions:
    trained: tuple[Direction, ...]
    tagged: bool = False  # Each source starts with the target language's tag.

    @classmethod
    def one(cls, languages: Sequence[str]) -> "Directions":
        source, target = languages
        return cls(((source, target),))

    @classmethod
    def stored(cls, description: Mapping[str, Any]) -> "Directions":
        """From a model's config.json, or an export's raymt.json."""
        listed = description.get("directions") or [description["languages"]]
        return cls(tuple((source, target) for source, target in listed), bool(description.get("tagged")))

    def description(self) -> dict[str, Any]:
        """The inverse of `stored`. One untagged direction needs only `languages`."""
        if len(self.trained) == 1 and not self.tagged:
            return {"languages": self.trained[0]}
        return {"languages": self.trained[0], "directions": self.trained, "tagged": self.tagged}

    def __str__(self) -> str:
        return ", ".join(" to ".join(direction) for direction in self.trained)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for source, _ in self.trained))

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(target for _, target in self.trained))

    def covers(self, wanted: Iterable[Direction]) -> bool:
        return all(any(same_direction(one, own) for own in self.trained) for one in wanted)

    def choose(self, source: str | None = None, target: str | None = None) -> Direction:
        """A language may be left out where the other one, or the model, leaves no doubt about what to write."""
        own_source = source and self._own(source, self.sources, "from")
        own_target = target and self._own(target, self.targets, "into")
        fitting = [each for each in self.trained if each == (own_source or each[0], own_target or each[1])]
        if not fitting and own_source and own_target and own_source != own_target:
            log.warning(f"The model was not trained from {own_source} to {own_target}, only from {self}.")
            return own_source, own_target
        if not fitting:
            raise UserError(f"The model does not translate from {source} to {target}. It translates from {self}.")
        if len({each[1] for each in fitting}) > 1:
            raise UserError(f"The model translates from {self}. Name the target, as in --to {fitting[0][1]}.")
        if len(fitting) > 1:
            log.warning(f"No source language is named, so sentences are split as in {fitting[0][0]}. Add --from.")
        return fitting[0]

    def _own(self, language: str, own: list[str], preposition: str) -> str:
        if found := spelled_as(language, own):
            return found
        raise UserError(f"The model does not translate {preposition} {language}. It translates from {self}.")
