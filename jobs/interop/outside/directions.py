"""The directions of a model that lists no pairs of languages."""

from dataclasses import dataclass

from model.errors import UserError
from model.text.directions import Direction, Directions, spelled_as

LISTED = 12  # Of a model's languages, in a message.


@dataclass(frozen=True)
class OpenDirections(Directions):
    """From any of its source languages to any of its targets. Where it names none, any language may be asked for."""

    trained: tuple[Direction, ...] = ()
    source_codes: tuple[str, ...] = ()
    target_codes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{_listed(self.source_codes)} to {_listed(self.target_codes)}"

    def choose(self, source: str | None = None, target: str | None = None) -> Direction:
        if not source or not target:
            raise UserError(
                "This model must be told both languages. Add, for example, --from en --to de"
                " (in Python, from_language= or source=, and to=)."
            )
        return _own_code(source, self.source_codes), _own_code(target, self.target_codes)


def _own_code(language: str, codes: tuple[str, ...]) -> str:
    if not codes:
        return language
    if found := spelled_as(language, codes):
        return found
    raise UserError(f"The model has no single code for {language}. Name one of its own: {_listed(codes)}.")


def _listed(codes: tuple[str, ...]) -> str:
    if len(codes) > LISTED:
        return f"{', '.join(codes[:LISTED])} and {len(codes) - LISTED} more"
    return ", ".join(codes) or "any language"
