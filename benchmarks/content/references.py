"""What the stages do to right translations, with an engine that writes the human reference.

    python -m benchmarks.content.references ../shared/data

The check was tuned on newstest2017, 2018 and 2021 (Chinese), and 2015 and 2021 (German). The other sets are held out.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jobs.interop.outside.engine import byte_tokenizer
from jobs.translating.text_io import read_aligned
from model.search.engine import BATCH_TOKENS, Hypothesis, IdPair, SearchConfig, Weights, relative
from model.text.directions import Direction, Directions
from model.translate.checking import check
from model.translate.requests import Request, Result
from model.translate.translator import Translator

SETS = {
    "wmt-zhen/newstest2018": ("zh", "en"),
    "wmt-zhen/newstest2020": ("zh", "en"),
    "train-ende/newstest2018": ("en", "de"),
    "train-ende/newstest2020": ("en", "de"),
    "train-ende/wmttest2022-ende": ("en", "de"),
}
DIGITS = re.compile(r"\d+")


class ReferenceEngine:
    """Its translation of request N is the Nth reference, whatever it is shown. It copies what is no request."""

    max_length, batch_tokens = 10_000, BATCH_TOKENS

    def __init__(self, references: Sequence[str]) -> None:
        self.references = byte_tokenizer().encode(references)

    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        written = (self.references[key[0] - 1] if key else ids for ids, key in zip(sources, keys, strict=True))
        return [[Hypothesis(0.0, ids, capped=False)] for ids in written]

    def evidence(self, pairs: Sequence[IdPair], batch_tokens: int) -> list[Weights]:
        return [relative(np.zeros((len(target), len(source)))) for source, target in pairs]


def through_the_stages(sources: Sequence[str], references: Sequence[str], languages: Direction) -> list[Result]:
    translator = Translator(ReferenceEngine(references), byte_tokenizer(), Directions.one(languages), recase=False)
    return translator.translate_requests([Request(source, split=False) for source in sources])


def has_digits_of(reference: str, translation: str) -> bool:
    return DIGITS.findall(reference) == DIGITS.findall(translation)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    for name, languages in SETS.items():
        sources, references = read_aligned(*(str(arguments.data / f"{name}.{each}.gz") for each in languages))
        results = through_the_stages(sources, references, languages)
        kept = [
            has_digits_of(reference, result.text)
            for source, reference, result in zip(sources, references, results, strict=True)
            if DIGITS.search(source)
        ]
        start = time.process_time()
        flagged = sum(bool(check(*pair, languages).flaws) for pair in zip(sources, references, strict=True))
        seconds = (time.process_time() - start) / len(sources)
        kinds = Counter(kind for result in results for kind in {type(notice).__name__ for notice in result.notices})
        print(
            f"{name}: the reference's digits in {sum(kept) / len(kept):.1%} of {len(kept):,} lines with a digit;"
            f" a notice in {sum(bool(result.notices) for result in results) / len(results):.1%} of {len(results):,}"
            f" ({', '.join(f'{kind} {count}' for kind, count in kinds.most_common())});"
            f" the check alone fails {flagged / len(sources):.1%}, in {seconds * 1e6:.0f} µs a line"
        )


if __name__ == "__main__":
    main()
