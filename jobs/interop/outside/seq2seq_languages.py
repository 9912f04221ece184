"""Which languages a `transformers` model has, and how it is told the two that are wanted."""

import re
from dataclasses import dataclass, field
from typing import Any

from model.text.directions import Direction, Directions

from .directions import OpenDirections

_TASK = re.compile(r"translation_(\w+?)_to_(\w+)")  # T5's.
_TARGET_TOKEN = re.compile(r"<2([a-z]{2,3}(?:[_-]\w+)*)>")  # MADLAD-400's.
_LANGUAGE_TOKEN = re.compile(r"[a-z]{2,3}_(?:[A-Z]{2}|[A-Z][a-z]{3})")  # mBART's and NLLB's.


@dataclass(frozen=True)
class Prompt:
    prefix: str = ""  # Of the source's text.
    source_code: str | None = None  # The tokenizer's `src_lang`.
    forced: dict[str, int] = field(default_factory=dict)  # Settings of `generate` that name the target language.


class Seq2SeqLanguages:
    def __init__(self, config: Any, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        tasks = getattr(config, "task_specific_params", None) or {}
        self._prefixes: dict[Direction, str] = {
            (found[1], found[2]): settings.get("prefix", "")
            for task, settings in tasks.items()
            if (found := _TASK.fullmatch(task))
        }
        if pair := getattr(config, "langs", None):  # FSMT's.
            self._prefixes = {(pair[0], pair[1]): ""}
        vocabulary = sorted(tokenizer.get_vocab())
        self._targets = tuple(found[1] for found in map(_TARGET_TOKEN.fullmatch, vocabulary) if found)
        self._codes = tuple(filter(_LANGUAGE_TOKEN.fullmatch, vocabulary)) if hasattr(tokenizer, "src_lang") else ()

    @property
    def directions(self) -> Directions:
        if self._codes:
            return OpenDirections(source_codes=self._codes, target_codes=self._codes)
        if self._targets:
            return OpenDirections(target_codes=self._targets)
        return Directions(tuple(self._prefixes)) if self._prefixes else OpenDirections()

    def prompt(self, direction: Direction) -> Prompt:
        from transformers import MBartTokenizer

        source, target = direction
        if self._codes:
            # The first mBART starts its decoder with the language. Later models write it after their start token.
            is_start = isinstance(self._tokenizer, MBartTokenizer)
            setting = "decoder_start_token_id" if is_start else "forced_bos_token_id"
            return Prompt(source_code=source, forced={setting: self._tokenizer.convert_tokens_to_ids(target)})
        if self._targets:
            return Prompt(f"<2{target}> ")
        return Prompt(self._prefixes.get(direction, ""))
