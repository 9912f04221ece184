"""What survives translation, on Multi30k's captions with placeholders, tags, numbers, capitals and terms put in.

    python -m benchmarks.content.captions runs/multi30k/model ../shared/data

Each row is measured with the stages and, where that means anything, for the bare model.
"""

import argparse
import re
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import cycle
from pathlib import Path
from random import Random

from sacrebleu import corpus_bleu

from jobs.interop.models import load_engine
from jobs.translating.text_io import read_aligned
from model.text import noise
from model.text.glossary import Glossary, Term
from model.translate.requests import Request
from model.translate.translator import Translator

from .nouns import Dictionary, Noun

SETS = {"test": "test_2016_flickr", "valid": "val"}
PLACEHOLDERS = "{name}", "%s", "%(item)s", "{{ user }}", "${x}", "%1", "%count%", "{0}", "https://example.org/a", "%2$s"
COUNT = re.compile(r"\b(?:two|three|four|five|six|zwei|drei|vier|fünf|sechs)\b", re.IGNORECASE)
ROUNDS = 3


class Captions:
    def __init__(self, translator: Translator, data: Path, name: str, lines: int | None) -> None:
        def read(stem: str) -> tuple[list[str], list[str]]:
            return read_aligned(*(str(data / "multi30k" / f"{stem}.{language}.gz") for language in ("en", "de")))

        self.translator = translator
        self.sources, self.references = (side[:lines] for side in read(SETS[name]))
        self.dictionary = Dictionary(zip(*read("train"), strict=True))
        self.nouns = list(map(self.dictionary.nouns, self.sources, self.references))
        random = Random(1)
        pairs = zip(self.sources, self.references, self.nouns, strict=True)
        self.with_noun = [(source, reference, random.choice(nouns)) for source, reference, nouns in pairs if nouns]

    def translate(self, lines: Sequence[str], protect: bool = True) -> list[str]:
        return [
            result.text
            for result in self.translator.translate_requests([Request(line, protect=protect) for line in lines])
        ]

    @cached_property
    def translations(self) -> list[str]:
        return self.translate(self.sources)

    def clean(self) -> None:
        for protect, found in ((True, self.translations), (False, self.translate(self.sources, protect=False))):
            print(f"clean, {_name(protect)}: BLEU {_bleu(found, self.references):.2f}")

    def speed(self) -> None:
        seconds: dict[bool, list[float]] = {True: [], False: []}
        for protect in (True, False, False, True) * ROUNDS:
            start = time.perf_counter()
            self.translate(self.sources, protect)
            seconds[protect].append(time.perf_counter() - start)
        staged, bare = min(seconds[True]), min(seconds[False])
        print(f"speed: {staged:.2f} s, bare {bare:.2f} s, {staged / bare - 1:+.1%} (the best of {2 * ROUNDS} each)")

    def casing(self) -> None:
        clean = _bleu(self.translations, self.references, lowercase=True)
        for name, change in (("capitals", noise.capitals), ("title case", noise.title_case)):
            for protect in (True, False):
                bleu = _bleu(self.translate(list(map(change, self.sources)), protect), self.references, lowercase=True)
                print(f"{name}, {_name(protect)}: BLEU {bleu:.2f}, {bleu / clean:.1%} of clean, case ignored")

    def placeholders(self) -> None:
        """Each takes the place of a noun, in the source and in the reference."""
        cases = [
            (_put(held, noun.english, source), _put(held, noun.german, reference), held)
            for (source, reference, noun), held in zip(self.with_noun, cycle(PLACEHOLDERS))
        ]
        self._survival("placeholders", cases, lambda held, text: text.count(held) == 1)

    def numbers(self) -> None:
        """Each takes the place of a numeral."""
        random, cases = Random(1), []
        for source, reference in zip(self.sources, self.references, strict=True):
            if len(COUNT.findall(source)) == len(COUNT.findall(reference)) == 1:
                number = str(random.randrange(2, 10 ** random.randint(1, 4)))
                cases.append((COUNT.sub(number, source), COUNT.sub(number, reference), number))
        self._survival("numbers", cases, lambda number, text: re.findall(r"\d+", text).count(number) == 1)

    def _survival(self, name: str, cases: list[tuple[str, str, str]], kept: Callable[[str, str], bool]) -> None:
        sources, references, held = zip(*cases, strict=True)
        for protect in (True, False):
            found = self.translate(sources, protect)
            share = sum(map(kept, held, found)) / len(cases)
            print(f"{name}, {_name(protect)}: {share:.1%} of {len(cases)} kept, BLEU {_bleu(found, references):.2f}")

    def tags(self) -> None:
        """Placement is judged where the model wrote the reference's noun once, since only there is it known."""
        sources = [_put(f"<b>{noun.english}</b>", noun.english, source) for source, _, noun in self.with_noun]
        for protect in (False, True):
            found = self.translate(sources, protect)
            kept = sum(
                len(re.findall("<b>.*</b>", text)) == text.count("<b>") == text.count("</b>") == 1 for text in found
            )
            print(f"tags, {_name(protect)}: {kept / len(found):.1%} of {len(found)} kept")
        judged = [
            (noun.german, text)
            for (_, _, noun), text in zip(self.with_noun, found, strict=True)
            if re.findall(r"[\w-]+", re.sub("</?b>", "", text)).count(noun.german) == 1
        ]
        exact = sum(f"<b>{german}</b>" in text for german, text in judged)
        print(f"tags: {exact / len(judged):.1%} of {len(judged)} around exactly the noun's translation")

    def terms(self) -> None:
        """A sentence's glossary has all its nouns, as its reference translates them."""
        requests = [
            Request(source, glossary=Glossary([Term(*noun) for noun in nouns]))
            for source, nouns in zip(self.sources, self.nouns, strict=True)
        ]
        with_glossary = [result.text for result in self.translator.translate_requests(requests)]
        for name, found in (("without", self.translations), ("with", with_glossary)):
            uses = [(noun, text) for nouns, text in zip(self.nouns, found, strict=True) for noun in nouns]
            used = sum(noun.german.lower() in text.lower() for noun, text in uses) / len(uses)
            alone = sum(_has_word(noun, text) for noun, text in uses) / len(uses)
            print(
                f"terms, {name} the glossary: {used:.1%} of {len(uses)} used, {alone:.1%} as a word of their own,"
                f" BLEU {_bleu(found, self.references):.2f}"
            )


def _has_word(noun: Noun, text: str) -> bool:
    return noun.german in re.findall(r"\w+", text)


def _put(new: str, word: str, text: str) -> str:
    return re.sub(rf"\b{word}\b", lambda _: new, text, count=1)


def _bleu(translations: Sequence[str], references: Sequence[str], lowercase: bool = False) -> float:
    return corpus_bleu(translations, [references], lowercase=lowercase, force=True).score


def _name(protect: bool) -> str:
    return "staged" if protect else "bare"


ROWS = {
    row.__name__: row
    for row in (
        Captions.clean,
        Captions.placeholders,
        Captions.numbers,
        Captions.tags,
        Captions.casing,
        Captions.terms,
        Captions.speed,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="From English to German.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", choices=SETS, default="test")
    parser.add_argument("--lines", type=int, help="Only the first so many.")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--engine", choices=["torch", "ctranslate2"], default="torch")
    arguments = parser.parse_args()
    translator = load_engine([arguments.model], arguments.engine, "fp32")
    captions = Captions(translator, arguments.data, arguments.set, arguments.lines)
    for row in arguments.rows:
        ROWS[row](captions)


if __name__ == "__main__":
    main()
