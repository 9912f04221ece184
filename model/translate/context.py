"""All that the text's stages know of a translator: its backend, each request's route, and its stand-ins.

Stand-ins are words and numbers that a model copies, and they stand for protected text while it translates. No model
is trained for this. Each is asked, once for each direction, which words of its vocabulary it carries over.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import regex

from ..errors import UserError
from ..search.engine import Constraint, Engine, Hypothesis, IdPair, SearchConfig, Weights, search_constrained
from ..text.directions import Direction
from ..text.glossary import Glossary
from ..text.tokenizer import Tokenizer
from ..text.words import WORD

MAX_CANDIDATES, MAX_STAND_INS = 192, 12
USUAL_NAMES = "Tom", "Anna", "Paris", "Linux", "Maria", "Peter", "X", "Y", "Z"
NUMBERS = tuple(str(number) for number in (*range(11, 31), 40, 50, 100, 3, 4, 5, 6, 7, 8, 9))
_CAPITALIZED = regex.compile(r"▁\p{Lu}\p{Ll}{2,}")


# For each text, the model's translation and its score.
Translate = Callable[[list[str]], list[tuple[str, float]]]
StandInKind = Literal["words", "numbers"]


@dataclass(frozen=True)
class Backend:
    """An engine, the tokenizer of its ids, and the batch size of one call. No source over `max_length` passes it."""

    engine: Engine
    tokenizer: Tokenizer
    batch_tokens: int

    def search(
        self,
        sources: Sequence[list[int]],
        keys: Sequence[tuple[int, ...]],
        config: SearchConfig,
        constraints: Sequence[Sequence[Constraint]] | None = None,
    ) -> list[list[Hypothesis]]:
        """With batches that fit the beam, and at least one hypothesis for each source that has no constraints.

        The callers cut long sentences into parts. What is still too long loses its end, and counts as capped.
        """
        if not sources:
            return []
        engine, batch_tokens = self.engine, config.fitted(self.batch_tokens)
        read = [ids[: engine.max_length] for ids in sources]
        if constraints is None:
            found = engine.search(read, keys, config, batch_tokens)
        else:
            found = search_constrained(engine, read, keys, constraints, config, batch_tokens)
        if constraints is None and not all(found):
            raise UserError("The model's scores are not finite. Use a higher precision (fp32), or train it again.")
        return [
            [each._replace(capped=True) for each in hypotheses] if len(ids) > engine.max_length else hypotheses
            for ids, hypotheses in zip(sources, found, strict=True)
        ]

    def evidence(self, tags: Sequence[list[int]], pairs: Sequence[IdPair]) -> list[Weights]:
        """For each pair [T, S], without its tag's tokens. A long pair is cut into blocks along the diagonal."""
        blocks = []
        for row, (tag, (source, target)) in enumerate(zip(tags, pairs, strict=True)):
            count = math.ceil(len(source) / max(1, self.engine.max_length - len(tag)))
            for block in range(count):
                read, written = (
                    slice(size * block // count, size * (block + 1) // count) for size in map(len, pairs[row])
                )
                if target[written]:
                    blocks.append((row, read, written, (tag + source[read], target[written])))
        found = [np.zeros((len(target), len(source))) for source, target in pairs]
        of_blocks = self.engine.evidence([pair for *_, pair in blocks], self.batch_tokens) if blocks else []
        for (row, read, written, _), weights in zip(blocks, of_blocks, strict=True):
            found[row][written, read] = weights[:, len(tags[row]) :]
        return found


@dataclass(frozen=True)
class Route:
    """What depends on the direction of a translation."""

    languages: Direction
    tag: list[int]  # The tokens that start each source, to name the target language.
    glossary: Glossary | None  # The model's own.
    stand_ins: Callable[[StandInKind], tuple[str, ...]]
    recase: bool = True  # The model is shown plain casing, and the source's is put back.
    trained_length: int | None = None  # The source tokens beyond which the model saw almost no sentence.


def find_stand_ins(kind: StandInKind, tokenizer: Tokenizer, translate: Translate) -> tuple[str, ...]:
    """The most reliable first."""
    candidates = _names(tokenizer) if kind == "words" else list(NUMBERS)
    found = dict(zip(candidates, translate(candidates), strict=True))

    def unreliability(candidate: str) -> tuple[bool, float]:
        text, score = found[candidate]
        return WORD.findall(text).count(candidate) != 1, -score

    return tuple(sorted(candidates, key=unreliability)[:MAX_STAND_INS])


def _names(tokenizer: Tokenizer) -> list[str]:
    """Capitalized words of both vocabularies. One that is also there in lower case may be a "The" or a "Will"."""
    source, target = tokenizer.source.vocabulary(), set(tokenizer.vocabulary())
    known = set(source)
    names = [
        piece[1:]
        for piece in source
        if _CAPITALIZED.fullmatch(piece) and piece in target and piece.lower() not in known
    ]
    return list(dict.fromkeys([*USUAL_NAMES, *names[:MAX_CANDIDATES]]))
