"""How `raymt prepare` grows with the corpus, and what its filters and a kill cost it.

    python -m benchmarks.prepare '*.en.xz' '*.fr.xz' [--only folder filters cpus kill s3]

It takes the first quarter of the given English-French text and all of it, as one pair of plain files and as 100
gzip files. Needs an otherwise idle machine and, for `s3`, .ci/install-cluster-tools.
"""

import argparse
import filecmp
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path

import sentencepiece
from pyarrow import fs

from jobs.ray.session import usable_cores
from model.text.directions import Direction
from pipeline.corpus import Corpus
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

from .prepare_runs import PASSES, Measured, Pairs, measure, write_corpus, write_recipe
from .slow_s3 import BUCKET, s3_server

LAYOUTS = ("plain", "gzip")
ENCODED_PAIRS = 500_000
KILLED_AT = 0.8
LANGUAGES = ("en", "fr")
ROUNDS = 2
PARTS = ("folder", "filters", "cpus", "kill", "s3")


def read_pairs(source: str, target: str, languages: Direction = ("en", "de")) -> Pairs:
    corpus = Corpus("base", source=os.path.abspath(source), target=os.path.abspath(target))
    return [(row.source, row.target) for row in read_rows(corpus, languages, Fetcher({}))]


def encoding_seconds(corpus: Path, tokenizer: Path) -> float:
    """For a pair, by SentencePiece alone on all cores. Reading the text is not counted, and the ids are thrown away."""
    pieces, seconds, lines_done = sentencepiece.SentencePieceProcessor(str(tokenizer)), 0.0, 0
    for path in corpus.iterdir():
        with path.open(encoding="utf-8", newline="\n") as file:
            wanted = islice(file, ENCODED_PAIRS)
            while lines := [line[:-1] for line in islice(wanted, 10_000)]:
                began = time.perf_counter()
                pieces.encode(lines, num_threads=usable_cores())
                seconds += time.perf_counter() - began
                lines_done += len(lines)
    return 2 * seconds / lines_done


def in_folder(folder: Path, layout: str, pairs: int) -> Measured:
    write_recipe(folder, f"{layout}-{pairs}", LANGUAGES)
    return measure(folder, f"out-{layout}-{pairs}", {})


def report_folder(folder: Path, sizes: Sequence[int]) -> Measured:
    """Returns the large run on plain files."""
    runs = {layout: [in_folder(folder, layout, pairs) for pairs in sizes] for layout in LAYOUTS}
    bare = sizes[1] * encoding_seconds(
        folder / f"plain-{sizes[1]}", folder / f"out-plain-{sizes[1]}/data/tokenizer.model"
    )
    print(f"Bare encoding of {sizes[1]:,} pairs: {bare:.0f} s")
    for layout, (small, large) in runs.items():
        for pairs, run in zip(sizes, (small, large), strict=True):
            passes = ", ".join(f"{name} {run.passes[name]:.1f} s" for name in PASSES if name in run.passes)
            print(
                f"{layout}, {pairs:,} pairs: {run.seconds:.0f} s ({passes}), {run.cpu_seconds:.0f} CPU s,"
                f" {run.driver_seconds:.1f} s of them the driver's, {run.memory / 1e9:.2f} GB of memory,"
                f" {run.disk / 1e9:.2f} GB of disk"
            )
        share = (large.driver_seconds - small.driver_seconds) / (large.cpu_seconds - small.cpu_seconds)
        print(
            f"{layout}: the driver takes {share:.1%} of the extra CPU time;"
            f" {(large.seconds - large.passes['Learning']) / bare:.2f}× bare encoding;"
            f" {large.memory / small.memory:.2f}× the memory",
            flush=True,
        )
    return runs["plain"][1]


def report_s3(folder: Path, sizes: Sequence[int]) -> None:
    """Both the corpus and --out are on the server."""
    with s3_server(folder, large=True) as proxy:
        os.environ.update(proxy.environment)
        direct = fs.S3FileSystem(endpoint_override=f"http://127.0.0.1:{proxy.behind}", region="us-east-1")
        for layout in LAYOUTS:
            requests = []
            for pairs in sizes:
                place = f"{BUCKET}/{layout}-{pairs}"
                fs.copy_files(str(folder / f"{layout}-{pairs}"), f"{place}/corpus", destination_filesystem=direct)
                write_recipe(folder, f"s3://{place}/corpus", LANGUAGES)
                before = proxy.requests
                measure(folder, f"s3://{place}/out", proxy.environment)
                requests.append(proxy.requests - before)
                direct.delete_dir(place)
            print(
                f"{layout}: {requests[0]:,} and {requests[1]:,} requests, {requests[1] / requests[0]:.1f}×", flush=True
            )


def report_filters(folder: Path, pairs: int) -> None:
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for _, clean in product(range(ROUNDS), seconds):
        write_recipe(folder, f"plain-{pairs}", LANGUAGES, clean)
        seconds[clean].append(round(measure(folder, "filters", {}).seconds, 1))
        shutil.rmtree(folder / "filters")
    print(
        f"With the filters {seconds[True]} s, without {seconds[False]}: {sum(seconds[True]) / sum(seconds[False]):.2f}×"
    )


def compared(folder: Path, out: str, pairs: int) -> str:
    """With the undisturbed run on plain files."""
    ours, theirs = folder / out / "data", folder / f"out-plain-{pairs}/data"
    names = [path.relative_to(theirs) for path in theirs.rglob("*") if path.is_file()]
    equal = all(filecmp.cmp(ours / name, theirs / name, shallow=False) for name in names)
    shutil.rmtree(folder / out)
    return f"Its {len(names)} files {'equal' if equal else 'DIFFER FROM'} the calm run's."


def report_cpus(folder: Path, pairs: int) -> None:
    write_recipe(folder, f"plain-{pairs}", LANGUAGES)
    print(f"On one CPU: {measure(folder, 'one', {}, one_cpu=True).seconds:.0f} s. {compared(folder, 'one', pairs)}")


def report_kill(folder: Path, pairs: int, calm: Measured) -> None:
    write_recipe(folder, f"plain-{pairs}", LANGUAGES)
    killed = measure(folder, "killed", {}, kill_after=KILLED_AT * calm.seconds)
    resumed = measure(folder, "killed", {})
    again = (killed.cpu_seconds + resumed.cpu_seconds) / calm.cpu_seconds - 1
    print(
        f"Killed after {killed.seconds:.0f} of {calm.seconds:.0f} s, it finished in {resumed.seconds:.0f} s more."
        f" Extra CPU time: {again:.0%}. {compared(folder, 'killed', pairs)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    text = read_pairs(args.source, args.target, LANGUAGES)
    sizes = [len(text) // 4, len(text)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for layout, pairs in product(LAYOUTS, sizes):
            write_corpus(text, pairs, folder / f"{layout}-{pairs}", layout == "gzip", LANGUAGES)
        print(f"{len(text):,} pairs of {sum(len(f'{a} {b}'.encode()) for a, b in text) / len(text):.0f} bytes each")
        calm = report_folder(folder, sizes) if "folder" in args.only else None
        if "filters" in args.only:
            report_filters(folder, len(text))
        if {"cpus", "kill"} & set(args.only):
            calm = calm or in_folder(folder, "plain", len(text))
            if "cpus" in args.only:
                report_cpus(folder, len(text))
            if "kill" in args.only:
                report_kill(folder, len(text), calm)
        if "s3" in args.only:
            report_s3(folder, sizes)


if __name__ == "__main__":
    main()
