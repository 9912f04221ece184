"""Whether ten times the document takes at most eleven times as long, in CPU time and in wall time.

    python -m benchmarks.documents runs/NAME/model      # an English-German model
    python -m benchmarks.documents --units 2000         # reading and writing alone

The long document has ten times the units. Ten copies would be translated once. Loading the model is not timed.
"""

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jobs.translating.documents import DOCUMENTS, translate_document
from model import Translator
from model.translate.requests import Request, Result

from .sample_documents import sample_document

GROWTH, LIMIT = 10, 11
Translate = Callable[[list[Request]], list[Result]]


class Seconds(NamedTuple):
    cpu: float
    wall: float


def capitals(requests: list[Request]) -> list[Result]:
    """Costs next to nothing, and still makes every passage be written anew."""
    return [
        Result(tuple(item.upper() if isinstance(item, str) else item for item in each.content)) for each in requests
    ]


def timed(files: list[Path], format: str, translate: Translate) -> Seconds:
    """The mean for a file."""
    cpu, wall = time.process_time(), time.perf_counter()
    for file in files:
        translate_document(str(file), str(file.with_name("translated")), format, translate, ("en", "de"))
    return Seconds((time.process_time() - cpu) / len(files), (time.perf_counter() - wall) / len(files))


def measure(format: str, units: int, rounds: int, translate: Translate, folder: Path) -> tuple[Seconds, Seconds]:
    """The best of the rounds, for a short and a long document. Ten short ones are timed, to even out their texts."""
    *short, long = files = [folder / f"{seed}.{format}" for seed in range(GROWTH + 1)]
    for seed, file in enumerate(files):
        file.write_text(sample_document(format, units * GROWTH if file == long else units, seed), "utf-8")
    timed(short[:1], format, translate)
    turns = [(timed(short, format, translate), timed([long], format, translate)) for _ in range(rounds)]
    return _best([turn[0] for turn in turns]), _best([turn[1] for turn in turns])


def _best(times: list[Seconds]) -> Seconds:
    return Seconds(min(each.cpu for each in times), min(each.wall for each in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", help="a model folder; without one, the text is put into capitals")
    parser.add_argument("--units", type=int, default=100, help="paragraphs or messages in the short document")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--formats", nargs="+", choices=list(DOCUMENTS), default=list(DOCUMENTS))
    arguments = parser.parse_args()
    logging.getLogger("raymt").setLevel(logging.ERROR)
    translate: Translate = Translator.load(arguments.model).translate_requests if arguments.model else capitals
    units, worst = arguments.units, 0.0
    columns = [f"{count:,} units, {clock} s" for count in (units, units * GROWTH) for clock in ("CPU", "wall")]
    print(f"| Format | {' | '.join(columns)} | CPU ratio | wall ratio |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for format in arguments.formats:
            short, long = measure(format, units, arguments.rounds, translate, Path(folder))
            ratios = long.cpu / short.cpu, long.wall / short.wall
            worst = max(worst, *ratios)
            print(f"| {format} | " + " | ".join(f"{each:.2f}" for each in (*short, *long, *ratios)) + " |", flush=True)
    if arguments.model and worst > LIMIT:
        sys.exit(f"{GROWTH} times the document took {worst:.1f} times as long, which is more than {LIMIT}.")


if __name__ == "__main__":
    main()
