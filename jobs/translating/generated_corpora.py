"""Back-translation and distillation: text that a model translates on Ray, cached a part at a time."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import is_dataclass
from functools import cached_property
from itertools import chain, islice

from model.errors import UserError
from model.search.engine import Sampling, SearchConfig
from model.translate.requests import Request
from model.translate.translator import Translator
from pipeline.corpus import Corpus, Generated, Row
from pipeline.formats import reading
from pipeline.formats.languages import other_variants, surely_differ
from pipeline.prepare.cleaning import LONGEST_TOKEN
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.language_pairs import reverse
from pipeline.prepare.runner import ProgressCallback
from pipeline.prepare.settings import significant
from pipeline.sources.downloads import cache_folder
from pipeline.storage.folder import Folder

from ..interop.models import lineage, load_translator, open_model
from ..recipes.schema import BackTranslation, GeneratedEntry
from .ray_translation import RayTranslator

log = logging.getLogger("raymt")

FORMAT_VERSION = 1  # Part of the cache's key.
PART_LINES = 50_000


def search_key(search: SearchConfig) -> str:
    """It names cached translations, so its spelling must never change."""

    def spelled(settings: object, *always: str) -> str:
        values = significant(settings, always)
        texts = {
            key: spelled(v, "seed", "temperature", "top_k") if is_dataclass(v) else repr(v) for key, v in values.items()
        }
        return f"{type(settings).__name__}({', '.join(f'{key}={text}' for key, text in texts.items())})"

    return spelled(search, "beam", "length_penalty", "n_best", "no_repeat_ngram", "sampling")


class Generation:
    """`stack` keeps the model open, and `start_ray` is called only if the cache lacks something."""

    def __init__(
        self, name: str, entry: GeneratedEntry, inputs: Inputs, stack: ExitStack, start_ray: Callable[[], None]
    ) -> None:
        self.name, self.entry, self.inputs, self.start_ray = name, entry, inputs, start_ray
        self.stack = stack
        self.backwards = isinstance(entry, BackTranslation)
        self.model = stack.enter_context(open_model(entry.model))
        self.search = SearchConfig(entry.beam, sampling=Sampling(inputs.config.seed) if entry.sample else None)
        translator = load_translator(str(self.model))
        self.teaches = entry.languages or inputs.config.languages
        wanted = reverse(self.teaches) if self.backwards else self.teaches
        self.towards: tuple[str, ...] = ()  # Needed only by a model of several directions.
        if len(translator.directions.trained) > 1:
            try:
                translator = translator.towards(*wanted)
            except UserError as error:
                raise UserError(f"The corpus {name} cannot be written by {entry.model}. {error}") from None
            self.towards = translator.languages
        if surely_differ(translator.languages, wanted):
            raise UserError(
                f"The corpus {name} needs a model from {' to '.join(wanted)}, and {entry.model} translates from"
                f" {' to '.join(translator.languages)}. Train one with languages: [{', '.join(wanted)}]."
            )
        for theirs, ours in other_variants(translator.languages, wanted):
            log.warning(f"{entry.model} was trained on {theirs}, which is another script or region than {ours}.")
        self.tokenizer = translator.tokenizer

    def lineage(self, index: int) -> dict[str, str]:
        role = f"{'back_translation' if self.backwards else 'distillation'}.{index}"
        return lineage(role, self.entry.model, self.model) | {f"lineage.{role}.corpus": self.name}

    def corpus(self, progress: ProgressCallback) -> Generated:
        return Generated(
            self.name,
            self.key,
            lambda: self._rows(progress),
            self.entry.tag,
            self.teaches if self.inputs.config.directions else None,
        )

    @cached_property
    def key(self) -> str:
        """Changes with the model, the text and the search, and not with where they are kept."""
        inputs = self.inputs
        if self.entry.text:
            texts = [reading.monolingual_fingerprint(self.entry.text, inputs.fetcher)]
        else:
            texts = [reading.fingerprint(each, inputs.languages_of(each), inputs.fetcher) for each in self._corpora]
        if inputs.config.directions or self.towards:
            texts += self.teaches
        digest = hashlib.sha256(
            json.dumps([FORMAT_VERSION, PART_LINES, inputs.config.max_length, texts, search_key(self.search)]).encode()
        )
        for content in (*self.tokenizer.files.values(), (self.model / "model.safetensors").read_bytes()):
            digest.update(content)
        return digest.hexdigest()

    def _text(self) -> Iterator[Row]:
        inputs = self.inputs
        if self.entry.text:
            return reading.read_monolingual(self.entry.text, inputs.fetcher)
        return chain.from_iterable(map(self._sources_of, self._corpora))

    @property
    def _corpora(self) -> list[Corpus]:
        """Those that serve its direction."""
        both_ways = self.teaches, reverse(self.teaches)
        return [corpus for corpus in self.inputs.train if self.inputs.languages_of(corpus) in both_ways]

    def _sources_of(self, corpus: Corpus) -> Iterator[Row]:
        languages = self.inputs.languages_of(corpus)
        rows = reading.read_rows(corpus, languages, self.inputs.fetcher)
        return rows if languages == self.teaches else (row._replace(source=row.target) for row in rows)

    def _rows(self, progress: ProgressCallback) -> Iterator[Row]:
        cache, text, done = Folder.at(cache_folder() / "translations" / self.key[:32]), self._text(), 0
        while part := list(islice(text, PART_LINES)):
            file = f"{done}.json"
            if not cache.exists(file):
                cache.write_json(file, self._translate(part, done, progress))
            elif not done:
                log.info(f"Reading {self.name} from {cache}")
            for row, translation in zip(part, cache.read_json(file), strict=True):
                source, target = (translation, row.source) if self.backwards else (row.source, translation)
                yield row._replace(source=source, target=target)
            done += len(part)
        if on_ray := vars(self).get("_on_ray"):  # The next corpus may need its GPUs.
            on_ray.close()

    def _translate(self, rows: list[Row], done: int, progress: ProgressCallback) -> list[str]:
        search, towards, translations = self.search, self.towards, list[str]()
        longest = LONGEST_TOKEN * self.inputs.config.max_length  # Cleaning would drop longer lines anyway.

        def translate(translator: Translator, lines: list[str], first: int) -> list[str]:
            requests = [Request(line, protect=False) for line in lines]
            results = translator.towards(*towards).translate_requests(requests, search, first=first)
            return [result.text for result in results]

        lines = ("" if row.problem or len(row.source) > longest else row.source for row in rows)
        label = f"Translating for {self.name}"
        progress(label, done, None)
        for line in self._on_ray.translate(lines, translate, first=done + 1):
            translations.append(line)
            progress(label, done + len(translations), None)
        return translations

    @cached_property
    def _on_ray(self) -> RayTranslator:
        self.start_ray()
        return self.stack.enter_context(closing(RayTranslator([self.model], "torch", "auto")))
