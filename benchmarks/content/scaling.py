"""Whether ten times the text takes ten times as long, in one line, for each kind of content.

python -m benchmarks.content.scaling runs/multi30k/model [--units 100]
"""

import argparse
import time
from pathlib import Path

from model import Translator
from model.search.engine import SearchConfig
from model.text.glossary import Glossary, Term
from model.translate.requests import Request

# Model-written. A line is one of them, repeated.
UNITS = {
    "sentences": "A man in a red hat rides a bike. ",
    "no full stops": "a man in a red hat rides a bike and ",
    "tags": "A man in a <b>red <i>hat</i></b> rides<br>a bike. ",
    "unclosed tags": "A <b>man rides a <i>bike. ",
    "placeholders": "A {name} sees 42 dogs at https://example.org/a 🙂. ",
    "terms": "A man and a dog play with a ball. ",
    "cells": "1. A RED HAT\t%s: a dog\n",
    "only syntax": '{ < % ` 1, a.b/ "( ',
}
GLOSSARY = Glossary([Term("dog", "Köter"), Term("ball", None)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--units", type=int, default=100, help="In the shorter line.")
    arguments = parser.parse_args()
    translator = Translator.load(arguments.model, "fp32")
    translator.translate(["A {name} sees %d dogs."])  # Stand-ins are sought once.

    def seconds(line: str, glossary: Glossary | None) -> float:
        start = time.process_time()
        translator.translate_requests([Request(line, glossary=glossary, links=True)], SearchConfig(beam=1))
        return time.process_time() - start

    for name, unit in UNITS.items():
        glossary = GLOSSARY if name == "terms" else None
        short, long = (seconds(unit * arguments.units * times, glossary) for times in (1, 10))
        print(f"{name:<14} {short:6.2f} s, {long:6.2f} s of CPU: {long / short:4.1f} times", flush=True)


if __name__ == "__main__":
    main()
