"""Lines of text in, lines of text out, around any engine that searches for translations of token ids."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

from ..errors import UserError
from ..text.directions import Direction, Directions, tag_of
from ..text.segmenting import LANGUAGE_CODE, cut_to_length, join_sentences, lost_placeholders, split_sentences
from ..text.tokenizer import Tokenizer, normalize
from .requests import Request, Result
from .search import BATCH_TOKENS, EXTRA_TOKENS, Hypothesis, SearchConfig

log = logging.getLogger("raymt")

WINDOW_LINES, WINDOW_CHARACTERS = 4096, 2**21


class Translation(NamedTuple):
    text: str
    score: float  # The sum over the line's sentences.


class TranslatedLine(NamedTuple):
    best: list[Translation]  # The n best, or n samples.
    notices: list[str]


class _Choice(NamedTuple):
    """A hypothesis for each of a line's sentences so far. Linked, so that a long line takes linear time."""

    score: float
    last: Hypothesis | None = None
    before: "_Choice | None" = None

    def then(self, hypothesis: Hypothesis) -> "_Choice":
        return _Choice(self.score + hypothesis.score, hypothesis, self)

    def hypotheses(self) -> list[Hypothesis]:
        choice, backwards = self, []
        while choice.last is not None and choice.before is not None:
            backwards.append(choice.last)
            choice = choice.before
        return backwards[::-1]


class TextTranslator(ABC):
    def __init__(self, tokenizer: Tokenizer, languages: Direction | Directions, max_length: int) -> None:
        self.tokenizer, self.max_length = tokenizer, max_length
        self.directions = languages if isinstance(languages, Directions) else Directions.one(languages)
        self.batch_tokens = BATCH_TOKENS  # Where a call names none.

    @cached_property
    def languages(self) -> Direction:
        """The source and the target. Where the model has several, `towards` chooses them."""
        return self.directions.choose()

    def towards(self, source: str | None = None, to: str | None = None) -> Self:
        """The same model, translating in that direction."""
        if not source and not to:
            return self
        directed = copy(self)
        directed.languages = self.directions.choose(source, to)
        return directed

    @property
    def tag(self) -> list[int]:
        """The tokens that start each source, to name the target language. Most models need none."""
        return self.tokenizer.source.tag_ids(tag_of(self.languages[1])) if self.directions.tagged else []

    def encode_sources(self, lines: Sequence[str]) -> list[list[int]]:
        """As the model reads them."""
        tag = self.tag
        return [tag + ids for ids in self.tokenizer.source.encode(lines)]

    @abstractmethod
    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        """The hypotheses for each tokenized sentence. Its key, its place in the input, seeds sampling."""

    def translate(
        self,
        lines: Iterable[str],
        beam: int = 4,
        *,
        length_penalty: float = 0.6,
        no_repeat_ngram: int = 0,
        batch_tokens: int | None = None,
        split: bool = True,
        source: str | None = None,
        to: str | None = None,
    ) -> list[str]:
        """One translation for each line, in order. Blank lines stay blank."""
        if isinstance(lines, str):
            raise UserError("translate takes a list of lines. Put the one sentence in a list.")
        config = SearchConfig(beam, length_penalty, no_repeat_ngram=no_repeat_ngram)
        return list(self.towards(source, to).stream(lines, config, batch_tokens, split))

    def stream(
        self,
        lines: Iterable[str],
        config: SearchConfig,
        batch_tokens: int | None = None,
        split: bool = True,
        notify: Callable[[str], object] = log.warning,
    ) -> Iterator[str]:
        """The best translation of any number of lines, in bounded memory. `notify` hears of anything cut or lost."""
        for first, block in numbered_blocks(blocks_of(lines)):
            for line in self.translate_block(block, config, batch_tokens, split, first):
                for notice in line.notices:
                    notify(notice)
                yield line.best[0].text

    def translate_block(
        self,
        lines: Sequence[str],
        config: SearchConfig,
        batch_tokens: int | None = None,
        split: bool = True,
        first: int = 1,
        protect: bool = True,
    ) -> list[TranslatedLine]:
        """Everything found for `lines`, numbered from `first`. With `split`, a paragraph goes sentence by sentence."""
        lines = [normalize(line) for line in lines]
        texts = [split_sentences(line, self.languages[0]) if split else [line] for line in lines]
        all_ids = iter(self.tokenizer.source.encode([sentence for line in texts for sentence in line]))
        encoded = [list(islice(all_ids, len(line))) for line in texts]
        parts = [
            [part for sentence, ids in zip(sentences, line, strict=True) for part in self._cut(sentence, ids)]
            for sentences, line in zip(texts, encoded, strict=True)
        ]
        keys = [(number, index) for number, line in enumerate(parts, first) for index in range(len(line))]
        tag = self.tag
        sources = [tag + part for line in parts for part in line]
        searched = self.search(sources, keys, config, config.fitted(batch_tokens or self.batch_tokens))
        if not all(searched):
            raise UserError("The model's scores are not finite. Use a higher precision (fp32), or train it again.")

        remaining, results = iter(searched), []
        for number, (line, sentences, line_parts) in enumerate(zip(lines, encoded, parts, strict=True), first):
            found = list(islice(remaining, len(line_parts)))
            best, notices = self._join(found, config), []
            if any(len(ids) > self.max_length for ids in sentences):
                notices.append(f"a sentence of over {self.max_length} tokens was translated in parts")
            if any(hypotheses[0].capped for hypotheses in found):
                notices.append(f"the translation was cut {EXTRA_TOKENS} tokens past the source's length")
            if lost := lost_placeholders(line, best[0].text):
                notices.append(f"the translation lost {', '.join(lost)}")
            results.append(TranslatedLine(best, [f"Line {number}: {notice}." for notice in notices]))
        return results

    def translate_requests(
        self, requests: Sequence[Request], config: SearchConfig = SearchConfig(), batch_tokens: int | None = None
    ) -> list[Result]:
        """One result for each request, in order. The text between two marks is translated apart."""
        results = []
        for request in requests:
            content = (request.content,) if isinstance(request.content, str) else request.content
            parts = [
                each
                for part in content
                for each in (re.split(r"(\s*[\n\t]\s*|^\s+|\s+$)", part) if isinstance(part, str) else [part])
                if each
            ]
            texts = [part for part in parts if isinstance(part, str) and part.strip()]
            lines = self.towards(request.source, request.to).translate_block(texts, config, batch_tokens)
            found = iter(lines)
            parts = [next(found).best[0].text if isinstance(part, str) and part.strip() else part for part in parts]
            results.append(Result(tuple(parts), sum(line.best[0].score for line in lines)))
        return results

    def _cut(self, sentence: str, ids: list[int]) -> list[list[int]]:
        """Each part begins with the sentence's language tag, if it has one."""
        tag: list[int] = []
        if len(ids) > self.max_length and (code := LANGUAGE_CODE.match(sentence)):
            [tag] = self.tokenizer.source.encode([code[0]])
        if ids[: len(tag)] != tag or len(tag) >= self.max_length:
            tag = []
        return [
            tag + part for part in cut_to_length(ids[len(tag) :], self.max_length - len(tag), self.tokenizer.source)
        ]

    def _join(self, found: list[list[Hypothesis]], config: SearchConfig) -> list[Translation]:
        """The best combinations of the sentences' hypotheses; or, of samples, the first with the first and so on."""
        choices = [_Choice(0.0)] * (config.n_best if config.sampling else 1)
        for hypotheses in found:
            if config.sampling:
                choices = [choice.then(each) for choice, each in zip(choices, hypotheses, strict=False)]
            else:
                choices = [choice.then(each) for choice in choices for each in hypotheses]
                choices = sorted(choices, key=lambda choice: -choice.score)[: config.n_best]
        texts = ([self.tokenizer.decode(each.ids) for each in choice.hypotheses()] for choice in choices)
        return [
            Translation(join_sentences(sentences, self.languages[1]), choice.score)
            for sentences, choice in zip(texts, choices, strict=True)
        ]


def blocks_of(lines: Iterable[str], size: int = WINDOW_LINES) -> Iterator[list[str]]:
    """Of at most `size` lines. A block also ends once it has WINDOW_CHARACTERS."""
    block, characters = list[str](), 0
    for line in lines:
        block.append(line)
        characters += len(line)
        if len(block) == size or characters >= WINDOW_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block


def numbered_blocks(blocks: Iterable[list[str]]) -> Iterator[tuple[int, list[str]]]:
    """Each block with the number of its first line."""
    first = 1
    for block in blocks:
        yield first, block
        first += len(block)
