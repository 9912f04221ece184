"""The directions that a model translates in, and the tag that tells it which language to write."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, permutations, product
from typing import Any

from ..errors import UserError
from .language import Language, same_direction

log = logging.getLogger("raymt")

Direction = tuple[str, str]  # The source and the target language.

# ISO 639-5's families that OPUS-MT's models are named after, and "several". A model's files do not list the members.
FAMILIES = frozenset({
    "aav", "afa", "alv", "art", "bat", "bnt", "cau", "ccs", "cel", "cpf", "cpp", "cus", "dra", "euq", "fiu", "gem",
    "gmq", "gmw", "grk", "iir", "inc", "ine", "itc", "map", "mkh", "mul", "nic", "phi", "poz", "pqe", "roa", "sal",
    "sem", "sit", "sla", "taw", "trk", "tut", "urj", "zle", "zls", "zlw",
})  # fmt: skip


def direction_name(direction: Direction) -> str:
    """As it stands in a report's keys and a metric's name."""
    return "-".join(map(_without_spaces, direction))


def tag_of(language: str) -> str:
    """Marian's spelling, so that an export for `transformers` is used as OPUS-MT's models are."""
    return f">>{_without_spaces(language)}<<"


def language_of(tag: str) -> str:
    return tag.removeprefix(">>").removesuffix("<<")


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
    source_tagged: bool = False  # The source language's tag follows it, as M2M-100 needs.
    any_pair: bool = False  # `trained` is every pair of its languages, and only those are stored.
    label: Direction | None = None  # What a Marian model of several directions calls them, such as en to ROMANCE.

    @classmethod
    def one(cls, languages: Sequence[str]) -> "Directions":
        source, target = languages
        return cls(((source, target),))

    @classmethod
    def between(cls, languages: Sequence[str]) -> "Directions":
        """M2M-100's and NLLB's."""
        return cls(tuple(permutations(languages, 2)), tagged=True, source_tagged=True, any_pair=True)

    @classmethod
    def stored(cls, description: Mapping[str, Any]) -> "Directions":
        """From a model's config.json, or an export's raymt.json."""
        if "between" in description:
            return cls.between(description["between"])
        listed = description.get("directions") or [description["languages"]]
        label = description.get("label")
        return cls(
            tuple((source, target) for source, target in listed),
            tagged=bool(description.get("tagged")),
            source_tagged=bool(description.get("source_tagged")),
            label=(label[0], label[1]) if label else None,
        )

    def description(self) -> dict[str, Any]:
        """The inverse of `stored`. One untagged direction needs only `languages`."""
        described: dict[str, Any] = {"languages": self.trained[0]}
        if self.any_pair:
            return described | {"between": self.sources}
        if len(self.trained) > 1 or self.tagged:
            described |= {"directions": self.trained, "tagged": self.tagged}
        if self.source_tagged:
            described["source_tagged"] = True
        if self.label:
            described["label"] = self.label
        return described

    def __str__(self) -> str:
        if self.any_pair:
            return f"any to any other of {', '.join(self.sources)}"
        return ", ".join(" to ".join(direction) for direction in self.trained)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for source, _ in self.trained))

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(target for _, target in self.trained))

    def covers(self, wanted: Iterable[Direction]) -> bool:
        if self.any_pair:
            own = self.sources
            return all(spelled_as(language, own) for language in {each for one in wanted for each in one})
        return all(any(same_direction(one, own) for own in self.trained) for one in wanted)

    def is_same_as(self, other: "Directions") -> bool:
        """However each spells its languages."""
        return self.covers(other.trained) and other.covers(self.trained)

    def own_source(self, language: str) -> str | None:
        """As `spelled_as`. A model from a family of languages takes any."""
        sources = self.sources
        return spelled_as(language, sources) or next((each for each in sources if each in FAMILIES), None)

    def tags(self, direction: Direction) -> list[str]:
        """What starts a source. A label that is no language, such as ROMANCE, leaves the tag to the text."""
        source, target = direction
        if self.source_tagged:
            return [tag_of(target), tag_of(source)]
        if self.tagged and self.label:
            own = spelled_as(target, self.targets)
            return [tag_of(own)] if own else []
        return [tag_of(target)] if self.tagged else []

    def choose(self, source: str | None = None, target: str | None = None) -> Direction:
        """A language may be left out where the other one, or the model, leaves no doubt about what to write."""
        if self.label:
            return self._choose_by_label(source, target, self.label)
        own_source = source and self._own_source(source)
        own_target = target and self._own_target(target)
        if self.any_pair and (not own_source or not own_target or own_source == own_target):
            raise UserError(
                f"The model translates between {len(self.sources)} languages."
                " Name two of them, as in --from en --to de."
            )
        fitting = [each for each in self.trained if each == (own_source or each[0], own_target or each[1])]
        if not fitting and own_source and own_target and own_source != own_target:
            return own_source, own_target  # It can be fine-tuned for that. `steps` says how to translate it.
        if not fitting:
            raise UserError(f"The model does not translate from {source} to {target}. It translates from {self}.")
        if len({each[1] for each in fitting}) > 1:
            raise UserError(f"The model translates from {self}. Name the target, as in --to {fitting[0][1]}.")
        if len(fitting) > 1 and self.source_tagged:
            raise UserError(f"The model translates from {self}. Name the source, as in --from {fitting[0][0]}.")
        if len(fitting) > 1:
            log.warning(f"No source language is named, so sentences are split as in {fitting[0][0]}. Add --from.")
        return fitting[0]

    def steps(self, direction: Direction) -> list[Direction]:
        """The trained directions that translate in one that `choose` gave: itself, or two that meet in a pivot.

        A model that is asked for a direction that it never saw mostly writes in another language.
        """
        is_open = self.label or self.any_pair or not self.trained  # An outside model lists none.
        if is_open or direction in self.trained:
            return [direction]
        source, target = direction
        if (pivot := self._pivots.get(direction)) is None:
            raise UserError(
                f"The model was not trained from {source} to {target}, and no language joins the two."
                f" It translates from {self}."
            )
        return [(source, pivot), (pivot, target)]

    @cached_property
    def offered(self) -> tuple[Direction, ...]:
        """Those that are trained, and then those that go through a pivot."""
        return (*self.trained, *self._pivots)

    @cached_property
    def _pivots(self) -> dict[Direction, str]:
        """Of several, the language of the most directions, which the model is likely to know best."""
        if self.label or self.any_pair:
            return {}
        trained, pivots = set(self.trained), dict[Direction, str]()
        for pivot, _ in Counter(chain.from_iterable(self.trained)).most_common():
            sources = [source for source, target in self.trained if target == pivot]
            targets = [target for source, target in self.trained if source == pivot]
            for source, target in product(sources, targets):
                if source != target and (source, target) not in trained:
                    pivots.setdefault((source, target), pivot)
        return pivots

    def _choose_by_label(self, source: str | None, target: str | None, label: Direction) -> Direction:
        """The label stands for a language that is left out, and spells the one that it names."""
        own_source, own_target = label
        if source and source != own_source:
            own_source = self._own_source(source)
        if target and target != own_target and self._own_target(target) != spelled_as(own_target, self.targets):
            own_target = self._own_target(target)
        return own_source, own_target

    def _own_source(self, language: str) -> str:
        if found := self.own_source(language):
            return found
        raise UserError(f"The model does not translate from {language}. It translates from {self}.")

    def _own_target(self, language: str) -> str:
        if found := spelled_as(language, self.targets):
            return found
        raise UserError(f"The model does not translate into {language}. It translates from {self}.")
