"""Term use and BLEU on Dinu et al.'s IATE set: 414 sentences of newstest2017, each with its own terms.

    python -m benchmarks.content.terms runs/news/model ../shared/data

The model translates English to German, and must not have seen newstest2017.
"""

import argparse
from collections import Counter
from pathlib import Path

from sacrebleu import corpus_bleu

from jobs.interop.models import load_engine
from jobs.translating.text_io import read_aligned
from model.text.glossary import Glossary, Term
from model.translate.requests import Request


def iate(data: Path) -> list[tuple[str, str, list[Term]]]:
    """A row has a number, a line of newstest2017 from 1, and pairs of a term and its translation."""
    stem = data / "train-ende" / "newstest2017"
    sources, references = read_aligned(f"{stem}.en.gz", f"{stem}.de.gz")
    table = data / "localization" / "terminology" / "dinu2019" / "iate.414.terminology.tsv"
    cases = []
    for row in table.read_text(encoding="utf-8").splitlines():
        _, line, *cells = row.split("\t")
        terms = [Term(source, target) for source, target in zip(cells[::2], cells[1::2], strict=False) if source]
        cases.append((sources[int(line) - 1], references[int(line) - 1], terms))
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--engine", choices=["torch", "ctranslate2"], default="torch")
    arguments = parser.parse_args()
    translator = load_engine([arguments.model], arguments.engine, "fp32")
    sources, references, terms = zip(*iate(arguments.data), strict=True)
    systems = {
        "bare": [Request(source, protect=False) for source in sources],
        "without the glossary": [Request(source) for source in sources],
        "with the glossary": [
            Request(source, glossary=Glossary(own)) for source, own in zip(sources, terms, strict=True)
        ],
    }
    for name, requests in systems.items():
        results = translator.translate_requests(requests)
        found = [result.text for result in results]
        used = [term.wording.lower() in text.lower() for own, text in zip(terms, found, strict=True) for term in own]
        bleu = corpus_bleu(found, [references]).score
        print(f"{name:<22} {sum(used) / len(used):.1%} of {len(used)} terms used, BLEU {bleu:.2f}")
        if kinds := Counter(type(each).__name__ for result in results for each in result.notices):
            print(" " * 23 + ", ".join(f"{kind} {count}" for kind, count in kinds.most_common()))


if __name__ == "__main__":
    main()
