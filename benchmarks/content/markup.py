"""Exact tag placement on the Amazon and Salesforce sets, from English to German.

    python -m benchmarks.content.markup runs/news/model ../shared/data

As in Zenkel et al. (2021), the source's elements are projected onto the reference's own words, so that the figure is
that of the alignment and not of the translation. An element is exact if it holds the same text as the reference's.
"""

import argparse
import html
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from jobs.translating.text_io import read_aligned
from model import Translator
from model.search.engine import Hypothesis, SearchConfig
from model.search.torch_engine import TorchEngine
from model.text.content import Close, Content, Mark, Open, text_of
from model.text.inline_tags import parse_tags
from model.translate.requests import Request


class Forced(TorchEngine):
    """Its translation of request N is the Nth reference."""

    references: list[list[int]]

    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        return [[Hypothesis(0.0, self.references[number - 1], capped=False)] for number, _ in keys]


def sets(data: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    folder = data / "localization" / "markup"
    yield "Amazon", *read_aligned(str(folder / "amazon/dev-glossary.en"), str(folder / "amazon/dev-glossary.de"))
    english, german = (
        json.loads((folder / f"salesforce/ende_{side}_dev.json").read_bytes())["text"] for side in ("en", "de")
    )
    yield "Salesforce", list(english.values()), [german[key] for key in english]


def parsed(line: str) -> tuple[Content, dict[Mark, str]]:
    content, spellings = parse_tags(" ".join(line.split()))
    return tuple(html.unescape(part) if isinstance(part, str) else part for part in content), spellings


def elements(content: Content, spellings: dict[Mark, str]) -> Counter[tuple[str, str]]:
    """Each as its opening tag and its text."""
    ends = {part.key: index for index, part in enumerate(content) if isinstance(part, Close)}
    return Counter(
        (spellings[part], " ".join(text_of(content[index : ends[part.key]]).split()))
        for index, part in enumerate(content)
        if isinstance(part, Open)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    translator = Translator.load(arguments.model, "fp32")
    forced = Forced([translator.model], translator.tokenizer)
    translator = Translator(forced, translator.tokenizer, translator.directions)
    forced.max_length = 1000  # The reference is not cut, so the source cannot be.
    for name, sources, references in sets(arguments.data):
        pairs = [(parsed(a), parsed(b)) for a, b in zip(sources, references, strict=True) if re.search(r"</\w", a)]
        forced.references = translator.tokenizer.encode([text_of(content) for _, (content, _) in pairs])
        results = translator.translate_requests(
            [Request(content, protect=False, split=False) for (content, _), _ in pairs]
        )
        exact = total = sentences = 0
        for ((_, spellings), reference), result in zip(pairs, results, strict=True):
            found, wanted = elements(result.content, spellings), elements(*reference)
            exact += (found & wanted).total()
            total += found.total()
            sentences += found == wanted
        print(
            f"{name}: {exact / total:.1%} of {total} elements exact;"
            f" all of them in {sentences / len(pairs):.1%} of {len(pairs)} lines"
        )


if __name__ == "__main__":
    main()
