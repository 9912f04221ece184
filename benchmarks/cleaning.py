"""What default cleaning removes of clean and of noisy text, and the BLEU that it regains. Run it in an empty folder.

    python -m benchmarks.cleaning DATA [--only clean noise bleu] [--steps 400]

DATA has multi30k/, wmt20-hsb-de/, train-ende/, europarl-en-fr/ and paracrawl-judged/. A second call resumes `bleu`.
"""

import argparse
import gzip
import lzma
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from tabulate import tabulate

import raymt
from jobs.recipes.loading import load_recipe
from jobs.stages.clean import clean
from pipeline.storage.folder import Folder

CLEAN = {
    "Multi30k": ("multi30k/train.{}.gz", "en", "de"),
    "Sorbian": ("wmt20-hsb-de/train.hsb-de.{}.gz", "de", "hsb"),
}
KINDS = ("shifted", "near copy", "third language", "mojibake")
BLOCK_PAIRS = (10, 200)
VERDICTS = {"v3": 7, "v6": 5}  # The column in each of ParaCrawl's samples.
BAD = ("A", "L", "MT", "E")  # Misaligned, wrong language, machine translation, wrong translation.


class Pair(NamedTuple):
    source: str
    target: str
    kind: str = "clean"


def lines_of(path: Path) -> list[str]:
    text = (lzma if path.suffix == ".xz" else gzip).decompress(path.read_bytes()).decode()
    return [" ".join(line.split()) for line in text.split("\n")[:-1]]


def pairs_of(data: Path, pattern: str, *languages: str) -> list[Pair]:
    return list(map(Pair, *(lines_of(data / pattern.format(language)) for language in languages)))


def hardly_changed(text: str, chance: random.Random) -> str:
    """Without its final punctuation, with a number in front, or without one word."""
    words = text.split()
    del words[chance.randrange(len(words))]
    return chance.choice([text.rstrip(".?!") + " …", f"{chance.randrange(99)}. {text}", " ".join(words)])


def noise(pairs: Sequence[Pair], third: Sequence[str], each: int, chance: random.Random) -> Iterator[list[Pair]]:
    """About `each` pairs of each kind: blocks of shifted ones, and single ones of the others."""
    start = 0
    while start < each:
        size, shift = chance.randint(*BLOCK_PAIRS), chance.randint(1, 3)
        yield [Pair(pairs[n].source, pairs[n + shift].target, "shifted") for n in range(start, start + size)]
        start += size
    for pair in chance.sample(pairs, each):
        yield [Pair(pair.source, hardly_changed(pair.source, chance), "near copy")]
    for place in chance.sample(range(len(pairs)), each):
        yield [Pair(pairs[place].source, third[place], "third language")]
    for pair in chance.sample([pair for pair in pairs if not pair.target.isascii()], each):
        misread = pair.target.encode().decode(chance.choice(["latin-1", "cp1252"]), "replace")
        yield [Pair(pair.source, misread, "mojibake")]


def mixed(pairs: Sequence[Pair], runs: Sequence[list[Pair]], chance: random.Random) -> list[Pair]:
    """Each run at a random place. The clean pairs keep their order."""
    placed = [(float(place), [pair]) for place, pair in enumerate(pairs)]
    placed += [(chance.uniform(0, len(pairs)), run) for run in runs]
    return [pair for _, run in sorted(placed, key=lambda entry: entry[0]) for pair in run]


def written(name: str, pairs: Sequence[Pair]) -> dict[str, str]:
    """As a recipe's corpus."""
    paths = {side: Path(f"{name}.{side}").absolute() for side in ("source", "target")}
    for side, path in paths.items():
        path.write_text("".join(f"{getattr(pair, side)}\n" for pair in pairs))
    return {side: str(path) for side, path in paths.items()}


def cleaned(name: str, pairs: Sequence[Pair], languages: Sequence[str], **data: Any) -> dict[int, str]:
    """The target of each pair that is kept, by its place."""
    data = {"train": [written(name, pairs)], "vocab_size": 6000, **data}
    clean(load_recipe({"name": "clean", "languages": list(languages), "data": data}, []), Folder.at(name))
    return {row["line"] - 1: row["target"] for row in pq.read_table(f"{name}/kept").to_pylist()}


def report_clean(data: Path) -> None:
    rows = []
    for name, (pattern, *languages) in CLEAN.items():
        pairs = pairs_of(data, pattern, *languages)
        without, with_ = (len(pairs) - len(cleaned(name, pairs, languages, clean=on)) for on in (False, True))
        rows.append([name, len(pairs), without, with_])
    print(tabulate(rows, ["Corpus", "Pairs", "Dropped without the filters", "With them"], "github"), flush=True)


def noisy_captions(data: Path, chance: random.Random) -> tuple[list[Pair], list[Pair]]:
    """Multi30k, and the same with as much noise again."""
    pairs, judged = pairs_of(data, *CLEAN["Multi30k"]), []
    for name, column in VERDICTS.items():
        rows = (line.split("\t") for line in (data / f"paracrawl-judged/{name}.en-de.tsv").read_text().split("\n")[:-1])
        judged += [[Pair(row[2], row[3], "judged")] for row in rows if row[column].strip() in BAD]
    made = noise(pairs, lines_of(data / "multi30k/train.fr.gz"), (len(pairs) - len(judged)) // len(KINDS), chance)
    return pairs, mixed(pairs, [*made, *judged], chance)


def noisy_debates(data: Path, chance: random.Random) -> list[Pair]:
    """Europarl with a fifth as much noise. Its third language is French, from other debates."""
    pairs = pairs_of(data, "train-ende/europarl-v7-head.{}.gz", "en", "de")
    made = noise(pairs, lines_of(data / "europarl-en-fr/part4.fr.xz"), len(pairs) // 5 // len(KINDS), chance)
    return mixed(pairs, list(made), chance)


def report_noise(data: Path) -> None:
    """A mended pair is a duplicate of a clean one, so only one of the two is kept."""
    corpora = {"Multi30k": noisy_captions(data, random.Random(1))[1], "Europarl": noisy_debates(data, random.Random(1))}
    rows = []
    for name, pairs in corpora.items():
        kept = cleaned(f"noisy-{name}", pairs, ("en", "de"))
        found = {(pairs[place].source, target) for place, target in kept.items()}
        good = {pair[:2] for pair in pairs if pair.kind == "clean"}
        left = Counter(pairs[n].kind for n, target in kept.items() if (pairs[n].source, target) not in good)
        counts = Counter(pair.kind for pair in pairs)
        shares = [
            f"{1 - left[kind] / counts[kind]:.1%} of {counts[kind]:,}" for kind in (*KINDS, "judged") if counts[kind]
        ]
        rows.append([name, f"{len(good - found) / len(good):.1%} of {len(good):,}", *shares])
    print(tabulate(rows, ["Removed or mended", "clean", *KINDS, "judged"], "github"), flush=True)


def report_bleu(data: Path, steps: int, workers: int) -> None:
    pairs, noisy = noisy_captions(data, random.Random(1))
    unfiltered = {"data.clean": False, "data.accept": ["misaligned"]}
    runs: dict[str, tuple[list[Pair], dict[str, Any]]]
    runs = {"clean": (pairs, {}), "unfiltered": (noisy, unfiltered), "filtered": (noisy, {})}
    bleu = {}
    for name, (corpus, settings) in runs.items():
        settings = {
            "data.train": [written(name, corpus)],
            "train.steps": steps,
            "scores.noisy_sentences": 1,
            **settings,
        }
        report = raymt.run("multi30k", f"runs/{name}", settings | {"train.workers": workers, "train.threads": 1})
        bleu[name] = report["test"]["test_2016_flickr"]["bleu"]
        print(f"{name}: {bleu[name]:.2f} BLEU", flush=True)
    print(f"Regained: {(bleu['filtered'] - bleu['unfiltered']) / (bleu['clean'] - bleu['unfiltered']):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=["clean", "noise", "bleu"], default=["clean", "noise", "bleu"])
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    if "clean" in args.only:
        report_clean(args.data)
    if "noise" in args.only:
        report_noise(args.data)
    if "bleu" in args.only:
        report_bleu(args.data, args.steps, args.workers)


if __name__ == "__main__":
    main()
