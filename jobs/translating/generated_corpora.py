"""Back-translation and distillation: text that a model translates on Ray, cached a part at a time."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import is_dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice

from model.errors import UserError
from model.search.engine import Sampling, SearchConfig
from model.text.directions import Directions
from model.translate.requests import ModelFault, Request
from model.translate.translator import Translator
from pipeline.bitext import encoded
from pipeline.corpus import Corpus, Generated, Row
from pipeline.filters.mojibake import mended_text
from pipeline.formats import reading
from pipeline.formats.languages import other_variants, surely_differ
from pipeline.prepare.cleaning import LONGEST_TOKEN
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.language_pairs import reverse
from pipeline.prepare.runner import ProgressCallback
from pipeline.prepare.settings import significant
from pipeline.rows import read_rows
from pipeline.sources.downloads import cache_folder
from pipeline.storage.folder import Folder

from ..interop.models import lineage, load_translator, open_model
from ..recipes.editions import SCALING_EDITION
from ..recipes.model_names import HUB
from ..recipes.schema import BackTranslation, GeneratedEntry
from .ray_translation import RayTranslator

log = logging.getLogger("raymt")

FORMAT_VERSION = 1  # Part of the cache's key.
PART_LINES = 50_000

Translation = str | dict[str, str]  # As it is cached: the text, or {"fault": why there is none}.


def search_key(search: SearchConfig) -> str:
    """It names cached translations, so its spelling must never change."""

    def spelled(settings: object, *always: str) -> str:
        values = significant(settings, always)
        texts = {
            key: spelled(v, "seed", "temperature", "top_k") if is_dataclass(v) else repr(v) for key, v in values.items()
        }
        return f"{type(settings).__name__}({', '.join(f'{key}={text}' for key, text in texts.items())})"

    search = replace(search, length_penalty=search.alpha)
    return spelled(search, "beam", "length_penalty", "n_best", "no_repeat_ngram", "sampling")


def translate_lines(
    towards: tuple[str, ...], search: SearchConfig, translator: Translator, lines: list[str], first: int
) -> list[Translation]:
    requests = [Request(line, protect=False) for line in lines]
    translations: list[Translation] = []
    for result in translator.towards(*towards).translate_requests(requests, search, first=first):
        faults = [notice.reason for notice in result.notices if isinstance(notice, ModelFault)]
        translations.append({"fault": faults[0]} if faults else result.text)
    return translations


def with_translations(rows: list[Row], translations: list[Translation]) -> list[Row]:
    """Cleaning drops a row that has a problem, and counts it under that name."""
    return [
        row._replace(target=found) if isinstance(found, str) else row._replace(target="", problem=found["fault"])
        for row, found in zip(rows, translations, strict=True)
    ]


def _reading_settings(corpus: Corpus) -> Iterator[str]:
    """What decides its sources, besides its files. Nothing, for a corpus of an earlier release."""
    if corpus.align and corpus.encoder:
        yield f"{corpus.encoder.version} {encoded.KIND}"
    if corpus.keep:
        yield repr(corpus.keep)
    if corpus.filters.mojibake:
        yield "mended"


class Generation:
    """`stack` keeps the model open, and `start_ray` is called only if the cache lacks something."""

    def __init__(
        self,
        name: str,
        entry: GeneratedEntry,
        inputs: Inputs,
        stack: ExitStack,
        start_ray: Callable[[], None],
        edition: int,
    ) -> None:
        self.name, self.entry, self.inputs, self.start_ray = name, entry, inputs, start_ray
        self.stack, self.edition = stack, edition
        self.backwards = isinstance(entry, BackTranslation)
        self.search = SearchConfig(entry.beam, sampling=Sampling(inputs.config.seed) if entry.sample else None)
        self.teaches = entry.languages or inputs.config.languages
        self.wanted = reverse(self.teaches) if self.backwards else self.teaches
        self.towards: tuple[str, ...] = ()  # Needed only by a model of several directions.
        self._direction_counts = False  # Towards the key.
        self._open()

    def _open(self) -> None:
        self.model = self.stack.enter_context(open_model(str(self.entry.model)))
        translator = load_translator(str(self.model))
        directions = translator.directions
        self._choose_direction(directions)
        self.tokenizer, self.search = translator.tokenizer, translator.completed(self.search)
        self._marian_tags = directions.tags(directions.choose(*self.towards)) if directions.label else []

    def _choose_direction(self, directions: Directions) -> None:
        name, model, wanted = self.name, self.entry.model, self.wanted
        if len(directions.trained) == 1:
            languages = directions.choose()
        else:
            try:
                self.towards = languages = directions.choose(*wanted)
            except UserError as error:
                raise UserError(f"The corpus {name} cannot be written by {model}. {error}") from None
            # Earlier releases took a Marian model of several directions for one of one, and named its cache so.
            self._direction_counts = not directions.label or self.edition >= SCALING_EDITION
        if surely_differ(languages, wanted):
            raise UserError(
                f"The corpus {name} needs a model from {' to '.join(wanted)}, and {model} translates from"
                f" {' to '.join(languages)}. Train one with languages: [{', '.join(wanted)}]."
            )
        for theirs, ours in other_variants(languages, wanted):
            log.warning(f"{model} was trained on {theirs}, which is another script or region than {ours}.")

    def lineage(self, index: int) -> dict[str, str]:
        role = f"{'back_translation' if self.backwards else 'distillation'}.{index}"
        return self._model_lineage(role) | {f"lineage.{role}.corpus": self.name}

    def _model_lineage(self, role: str) -> dict[str, str]:
        location = str(self.entry.model)
        if not location.startswith(HUB):
            return lineage(role, location, self.model)
        name, _, revision = location.partition("@")
        facts = lineage(role, name, self.model)
        if revision and self.edition >= SCALING_EDITION:  # An earlier run keeps the lineage that it has.
            facts[f"lineage.{role}.revision"] = revision
        return facts

    def corpus(self, progress: ProgressCallback) -> Generated:
        return Generated(
            self.name,
            self.fingerprint,
            lambda: self._rows(progress),
            self.entry.tag,
            self.teaches if self.inputs.config.directions else None,
        )

    @property
    def fingerprint(self) -> str:
        """Of the pairs that it gives."""
        return self.key

    @cached_property
    def key(self) -> str:
        """Changes with the model, the text and the search, and not with where they are kept."""
        inputs = self.inputs
        if self.entry.text:
            texts = [reading.monolingual_fingerprint(self.entry.text, inputs.fetcher)]
        else:
            texts = [reading.fingerprint(each, inputs.languages_of(each), inputs.fetcher) for each in self._corpora]
            texts += [setting for each in self._corpora for setting in _reading_settings(each)]
        if inputs.config.directions or self._direction_counts:
            texts += self.teaches
        digest = hashlib.sha256(
            json.dumps([FORMAT_VERSION, PART_LINES, inputs.config.max_length, texts, search_key(self.search)]).encode()
        )
        for content in self._model_contents():
            digest.update(content)
        return digest.hexdigest()

    def _model_contents(self) -> list[bytes]:
        vocabularies = self.tokenizer.files
        contents = [*vocabularies.values(), (self.model / "model.safetensors").read_bytes()]
        if self.edition >= SCALING_EDITION:  # Earlier releases translated without lookups and tags.
            for name, content in self.tokenizer.all_files.items():
                if name not in vocabularies:
                    contents += [name.encode(), content]  # An empty lookup counts too.
            contents += [tag.encode() for tag in self._marian_tags]
        return contents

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
        rows = read_rows(corpus, languages, self.inputs.fetcher)
        for row in rows:
            if corpus.keep is None or corpus.keep.holds(row.score):
                source = row.source if languages == self.teaches else row.target
                yield row._replace(source=mended_text(source) if corpus.filters.mojibake else source)

    def _rows(self, progress: ProgressCallback) -> Iterator[Row]:
        for row in self._translated(progress):
            yield row._replace(source=row.target, target=row.source) if self.backwards else row

    def _translated(self, progress: ProgressCallback) -> Iterator[Row]:
        """With what the model wrote as the target."""
        for rows in self._parts(progress):
            yield from rows

    def _parts(self, progress: ProgressCallback) -> Iterator[list[Row]]:
        cache, text, done = Folder.at(cache_folder() / "translations" / self.key[:32]), self._text(), 0
        while part := list(islice(text, PART_LINES)):
            file = f"{done}.json"
            if not cache.exists(file):
                cache.write_json(file, self._translate(part, done, progress))
            elif not done:
                log.info(f"Reading {self.name} from {cache}")
            yield with_translations(part, cache.read_json(file))
            done += len(part)
        if on_ray := vars(self).get("_on_ray"):  # The next corpus may need its GPUs.
            on_ray.close()

    def _lines(self, rows: list[Row]) -> list[str]:
        """Blank where cleaning would drop the row anyway."""
        longest = LONGEST_TOKEN * self.inputs.config.max_length
        return ["" if row.problem or len(row.source) > longest else row.source for row in rows]

    def _translate(self, rows: list[Row], done: int, progress: ProgressCallback) -> list[Translation]:
        translate, translations = partial(translate_lines, self.towards, self.search), list[Translation]()
        label = f"Translating for {self.name}"
        progress(label, done, None)
        for line in self._on_ray.translate(self._lines(rows), translate, first=done + 1):
            translations.append(line)
            progress(label, done + len(translations), None)
        return translations

    @cached_property
    def _on_ray(self) -> RayTranslator:
        self.start_ray()
        return self.stack.enter_context(closing(RayTranslator([self.model], "torch", "auto")))
