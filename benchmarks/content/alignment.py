"""Alignment error on the RWTH German-English set, beside that of eflomal after it has learned from the same text.

    python -m benchmarks.content.alignment runs/news ../shared/data --eflomal /tmp/peer/bin/eflomal-align

The run translates English to German, and never saw newstest2017. Its settings were chosen on the other figure that
this prints: the disagreement with eflomal on 500 pairs of newstest2017.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jobs.interop.models import load_engine
from jobs.translating.text_io import read_aligned

from . import eflomal_peer
from .eflomal_peer import Links, Pair

TUNING_PAIRS = 500


class Gold(NamedTuple):
    sure: Links
    possible: Links  # Holds the sure ones too.


def error_rate(found: Sequence[Links], gold: Sequence[Gold]) -> float:
    """Och and Ney's AER, in percent."""
    pairs = list(zip(found, gold, strict=True))
    right = sum(len(links & sure) + len(links & possible) for links, (sure, possible) in pairs)
    return 100 * (1 - right / sum(len(links) + len(sure) for links, (sure, _) in pairs))


def rwth(data: Path) -> tuple[list[Pair], list[Gold]]:
    """With English as the source. The file counts from 1, and has German first."""
    stem = data / "localization" / "alignment" / "rwth-deen"
    english, german = read_aligned(f"{stem}.en", f"{stem}.de")
    gold = []
    for line in stem.with_suffix(".talp").read_text().splitlines():
        links = {(int(j) - 1, int(i) - 1): kind for i, kind, j in re.findall(r"(\d+)([-p])(\d+)", line)}
        gold.append(Gold({link for link, kind in links.items() if kind == "-"}, set(links)))
    return list(zip(english, german, strict=True)), gold


def tuning_pairs(data: Path) -> list[Pair]:
    stem = data / "train-ende" / "newstest2017"
    pairs = list(zip(*read_aligned(f"{stem}.en.gz", f"{stem}.de.gz"), strict=True))[::6][:TUNING_PAIRS]
    return [(eflomal_peer.tokenized(source), eflomal_peer.tokenized(target)) for source, target in pairs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--eflomal", default="eflomal-align", help="The program, from `pip install eflomal`.")
    parser.add_argument("--work", type=Path, default=Path("runs/eflomal"), help="Keeps eflomal's links.")
    parser.add_argument("--engine", choices=["torch", "ctranslate2"], default="torch")
    arguments = parser.parse_args()

    (test, gold), tuning = rwth(arguments.data), tuning_pairs(arguments.data)
    forward, reverse = eflomal_peer.align(arguments.eflomal, arguments.run, test + tuning, arguments.work)
    both = list(zip(forward, reverse, strict=True))
    translator = load_engine([str(arguments.run / "model")], arguments.engine, "fp32")
    sources, targets = zip(*test, *tuning, strict=True)
    ours = [{(link.source, link.target) for link in links} for links in translator.align(sources, targets)]
    systems = {
        "eflomal, English to German": forward,
        "eflomal, German to English": reverse,
        "eflomal, intersection": [one & other for one, other in both],
        "eflomal, grow-diag": [eflomal_peer.grow_diagonally(*pair) for pair in both],
        "raymt": ours,
    }
    for name, links in systems.items():
        print(f"{name:<28} AER {error_rate(links[: len(test)], gold):.1f}")
    silver = [Gold(one & other, one | other) for one, other in both[len(test) :]]
    print(f"raymt against eflomal on newstest2017: {error_rate(ours[len(test) :], silver):.1f}")


if __name__ == "__main__":
    main()
