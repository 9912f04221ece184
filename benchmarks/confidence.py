"""How well confidence tells good translations from bad ones, from English to German, on sets that the model never saw.

    python -m benchmarks.confidence runs/news/model ../shared/data

Each set's sentences are taken at even steps, and translated as `raymt translate` does. Quality is sentence chrF.
"""

import argparse
import html
import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from jobs.metrics.untagged import untagged
from jobs.training.calibrating import sentence_chrf
from jobs.translating.text_io import read_aligned
from model import Translator
from model.translate.requests import Request, Result
from pipeline.shards import Texts


def sets(data: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    yield "newstest2014", *read_aligned(*(str(data / f"wmt-test/newstest2014-deen.{side}") for side in ("en", "de")))
    yield "Multi30k 2016", *read_aligned(*(str(data / f"multi30k/test_2016_flickr.{side}.gz") for side in ("en", "de")))
    english, german = (
        json.loads((data / f"localization/markup/salesforce/ende_{side}_dev.json").read_bytes())["text"]
        for side in ("en", "de")
    )
    sources, references = ([html.unescape(untagged(side[key])) for key in english] for side in (english, german))
    yield "Salesforce", sources, references


def figures(results: list[Result], chrf: list[float]) -> dict[str, float]:
    table = pd.DataFrame({"confidence": [result.confidence for result in results], "chrf": chrf})
    table["score"] = [result.score for result in results]
    spearman = table.rank().corr()["chrf"]
    least_sure, worst = table.nsmallest(len(table) // 5, "confidence"), table.nsmallest(len(table) // 10, "chrf")
    return {
        "Spearman": spearman["confidence"],
        "Spearman of the search's score": spearman["score"],
        "worst tenth in least sure fifth": worst.index.isin(least_sure.index).mean(),
        "mean confidence": table["confidence"].mean(),
        "mean chrF": table["chrf"].mean(),
        "with a notice": sum(bool(result.notices) for result in results) / len(results),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sentences", type=int, default=500, help="of each set")
    arguments = parser.parse_args()
    translator = Translator.load(arguments.model, "fp32")
    columns = {}
    for name, sources, references in sets(arguments.data):
        step = max(1, len(sources) // arguments.sentences)
        texts = Texts(sources[::step], references[::step]).first(arguments.sentences)
        results = translator.translate_requests(map(Request, texts.sources))
        columns[name] = figures(results, sentence_chrf(results, texts))
    print(pd.DataFrame(columns).round(2).to_string())


if __name__ == "__main__":
    main()
