"""A model that takes and gives text, as an `Engine`. Its token ids are the text's UTF-8 bytes, so nothing is lost."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol

import numpy as np
from sentencepiece import sentencepiece_model_pb2

from model.search.engine import (
    BATCH_TOKENS,
    Fault,
    Hypothesis,
    IdPair,
    SearchConfig,
    Weights,
    leaves_untranslated,
    relative,
)
from model.text.directions import Direction, Directions
from model.text.tokenizer import Tokenizer
from model.translate.translator import Translator

from . import needs_weights
from .tally import Tally

LONGEST_SENTENCE = 2000  # Bytes.
FEWEST_JUDGED = 10

_Proto: Any = sentencepiece_model_pb2


class Source(NamedTuple):
    text: str
    direction: Direction
    key: tuple[int, ...]  # Its place in the input, which seeds sampling. The translator's own questions have none.


class Answer(NamedTuple):
    text: str  # Empty if there is no translation.
    fault: Fault | None = None


class TextModel(Protocol):
    sources_at_once: int  # Between two looks at the tally.

    def translate(self, sources: Sequence[Source], config: SearchConfig, batch_tokens: int) -> list[list[Answer]]:
        """At least one answer for each source, the best first."""


@cache
def byte_tokenizer() -> Tokenizer:
    """It has a piece for the space, so that the translator finds the words, and spells all else in bytes."""
    proto = _Proto.ModelProto()
    kind = proto.SentencePiece
    proto.trainer_spec.model_type = proto.trainer_spec.BPE
    proto.trainer_spec.byte_fallback = True
    proto.normalizer_spec.name = "identity"
    proto.pieces.add(piece="<unk>", type=kind.UNKNOWN)
    proto.pieces.add(piece="</s>", type=kind.CONTROL)
    proto.pieces.add(piece="▁", type=kind.NORMAL)
    for byte in range(256):
        proto.pieces.add(piece=f"<0x{byte:02X}>", type=kind.BYTE)
    return Tokenizer(proto.SerializeToString())


class TextEngine:
    def __init__(self, name: str, model: TextModel) -> None:
        self.model = model
        self.tally = Tally(name, "Check the languages, or choose another model.")
        self.must_translate_some = True
        self.max_length, self.batch_tokens = LONGEST_SENTENCE, BATCH_TOKENS

    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        texts = [_source(ids, key) for ids, key in zip(sources, keys, strict=True)]
        found: list[list[Hypothesis]] = []
        for start in range(0, len(texts), self.model.sources_at_once):
            part = texts[start : start + self.model.sources_at_once]
            for source, answers in zip(part, self.model.translate(part, config, batch_tokens), strict=True):
                found.append(_hypotheses(source, answers, config))
                if source.key:
                    fault = found[-1][0].fault
                    self.tally.add(fault if leaves_untranslated(fault) else None)
            self.tally.check(FEWEST_JUDGED)
        if self.must_translate_some and any(keys) and self.tally.faults.total() == self.tally.answers:
            self.tally.check()
        return found

    def evidence(self, pairs: Sequence[IdPair], batch_tokens: int) -> list[Weights]:
        return [relative(np.zeros((len(target), len(source)))) for source, target in pairs]


def _tag(direction: Direction) -> list[int]:
    [ids] = byte_tokenizer().encode([json.dumps(direction)])
    return [*ids, byte_tokenizer().end_id]


def _source(ids: list[int], key: tuple[int, ...]) -> Source:
    tokenizer = byte_tokenizer()
    end_of_tag = ids.index(tokenizer.end_id)
    source, target = json.loads(tokenizer.decode(ids[:end_of_tag]))
    return Source(tokenizer.decode(ids[end_of_tag + 1 :]), (source, target), key)


def _hypotheses(source: Source, answers: list[Answer], config: SearchConfig) -> list[Hypothesis]:
    """A sentence without a translation stays as it is, so that a document loses nothing. There are no scores."""
    if not config.sampling:
        answers = [answer for answer in answers if answer.text] or answers[:1]
    encoded = byte_tokenizer().encode([answer.text or source.text for answer in answers])
    return [Hypothesis(0.0, ids, False, answer.fault) for ids, answer in zip(encoded, answers, strict=True)]


@dataclass(eq=False, repr=False)
class OutsideTranslator(Translator):
    has_probabilities: ClassVar[bool] = False

    name: str = ""

    @classmethod
    def of(cls, name: str, model: TextModel, directions: Directions) -> "OutsideTranslator":
        """Bytes do not tell how a word is usually cased, so the model is shown the casing as it is."""
        return cls(TextEngine(name, model), byte_tokenizer(), directions, recase=False, name=name)

    @property
    def tag(self) -> list[int]:
        """Names both languages."""
        return _tag(self.languages)

    @property
    def torch_engine(self) -> NoReturn:
        raise needs_weights(self.name)

    def align(
        self, sources: Sequence[str], targets: Sequence[str], batch_tokens: int | None = None, first: int = 1
    ) -> NoReturn:
        raise needs_weights(self.name)
