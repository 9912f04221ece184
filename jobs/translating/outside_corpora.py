"""Back-translation and distillation by an outside model, whose answers are screened before they are trained on."""

import json
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import get_args

from model.search.engine import Fault
from pipeline.corpus import Row
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.runner import ProgressCallback

from ..interop.outside.opening import OutsideModel, open_outside
from ..interop.outside.tally import Tally
from ..recipes.model_names import HUB, recorded_name
from ..recipes.schema import GeneratedEntry
from .generated_corpora import Generation, translate_lines, with_translations
from .screening import Screening

ENDPOINT_LINES = 256  # Screened at once, so a useless model is stopped after this many.


def open_generation(
    name: str, entry: GeneratedEntry, inputs: Inputs, stack: ExitStack, start_ray: Callable[[], None], edition: int
) -> Generation:
    if outside := open_outside(entry.model):
        return OutsideGeneration(outside, name, entry, inputs, stack, start_ray, edition)
    return Generation(name, entry, inputs, stack, start_ray, edition)


class OutsideGeneration(Generation):
    def __init__(
        self,
        outside: OutsideModel,
        name: str,
        entry: GeneratedEntry,
        inputs: Inputs,
        stack: ExitStack,
        start_ray: Callable[[], None],
        edition: int,
    ) -> None:
        self.outside = outside
        super().__init__(name, entry, inputs, stack, start_ray, edition)

    def _open(self) -> None:
        self._choose_direction(self.outside.directions)
        if self.outside.folder:
            self.model = self.outside.folder

    @cached_property
    def _identity(self) -> dict[str, str]:
        return self.outside.identity()

    def _model_lineage(self, role: str) -> dict[str, str]:
        location = str(self.entry.model)
        name = location.partition("@")[0] if location.startswith(HUB) else recorded_name(location)
        return {f"lineage.{role}.{key}": value for key, value in {"model": name, **self._identity}.items() if value}

    def _model_contents(self) -> list[bytes]:
        return [json.dumps([self._identity, self.wanted], sort_keys=True).encode()]

    @property
    def fingerprint(self) -> str:
        """Screening comes after the cache, so another setting of it translates nothing again."""
        return self.key if self.entry.check_language else f"{self.key} in any language"

    def _translated(self, progress: ProgressCallback) -> Iterator[Row]:
        """In two passes, since a stock reply may show only at the end.

        The second reads what the first set aside. Asking again could bring answers that were never counted.
        """
        screening = Screening(self.wanted[1], self.entry.check_language)
        tally = Tally(
            str(self.entry.model),
            f"Check the languages and the text of {self.name}, or choose another model."
            " If its language is mistaken for a close one, give the entry check_language: false.",
        )
        with tempfile.TemporaryFile() as set_aside:
            parts = 0
            for rows in self._parts(progress) if self.outside.folder else self._endpoint_parts(progress):
                pickle.dump(_screened(rows, screening, tally), set_aside)
                parts += 1
                tally.check(ENDPOINT_LINES // 2)
            set_aside.seek(0)
            for _ in range(parts):
                for row in pickle.load(set_aside):
                    if not row.problem and screening.is_stock_reply(row.target):
                        row = row._replace(problem="refused")
                        tally.faults["refused"] += 1
                    yield row
        tally.check()

    def _endpoint_parts(self, progress: ProgressCallback) -> Iterator[list[Row]]:
        """On the driver, so that the key goes nowhere else. The endpoint caches each reply, and no failure."""
        translator, text, done = self.outside.translator(), self._text(), 0
        while part := list(islice(text, ENDPOINT_LINES)):
            progress(f"Translating for {self.name}", done, None)
            translations = translate_lines(self.towards, self.search, translator, self._lines(part), done + 1)
            yield with_translations(part, translations)
            done += len(part)


def _screened(rows: list[Row], screening: Screening, tally: Tally) -> list[Row]:
    screening.count_answers((row.source, row.target) for row in rows)
    screened = []
    for row in rows:
        if row.problem in get_args(Fault):
            tally.add(row.problem)
        elif row.target:
            row = row._replace(problem=screening.fault(row.source, row.target))
            tally.add(row.problem)
        screened.append(row)
    return screened
