"""All that the text's stages know of a translator: its backend, and each request's route."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..errors import UserError
from ..text.directions import Direction
from ..text.glossary import Glossary
from ..text.tokenizer import Tokenizer
from .engine import Engine
from .search import Hypothesis, SearchConfig
from .stand_ins import Kind


@dataclass(frozen=True)
class Backend:
    """An engine, the tokenizer of its ids, and the batch size of one call."""

    engine: Engine
    tokenizer: Tokenizer
    batch_tokens: int

    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig
    ) -> list[list[Hypothesis]]:
        """The engine's search, with batches that fit the beam, and at least one hypothesis for each source."""
        if not sources:
            return []
        found = self.engine.search(sources, keys, config, config.fitted(self.batch_tokens))
        if not all(found):
            raise UserError("The model's scores are not finite. Use a higher precision (fp32), or train it again.")
        return found


@dataclass(frozen=True)
class Route:
    """What depends on the direction of a translation."""

    languages: Direction
    tag: list[int]  # The tokens that start each source, to name the target language.
    glossary: Glossary | None  # The model's own.
    stand_ins: Callable[[Kind], tuple[str, ...]]
