"""How `raymt prepare` grows with the corpus, and what a kill costs it.

    python -m benchmarks.prepare '*.en.gz' '*.de.gz' [--only folder s3 kill]

The given English-German text is repeated into 1 and 10 million distinct pairs, as one pair of plain files and as 100
gzip files. Needs an otherwise idle machine, about 20 GB of temporary disk and, for `s3`, .ci/install-cluster-tools.
"""

import argparse
import filecmp
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import sentencepiece
from pyarrow import fs

from jobs.ray.session import usable_cores
from model.text.tokenizer import normalize
from pipeline.corpus import Corpus
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

from .prepare_runs import PASSES, Measured, Pairs, measure, write_corpus, write_recipe
from .slow_s3 import BUCKET, s3_server

LAYOUTS = ("plain", "gzip")
ENCODED_PAIRS = 500_000
KILLED_AT = 0.8


def base_pairs(source: str, target: str) -> Pairs:
    corpus = Corpus("base", source=os.path.abspath(source), target=os.path.abspath(target))
    pairs = {(normalize(row.source), normalize(row.target)) for row in read_rows(corpus, ("en", "de"), Fetcher({}))}
    return sorted(pairs, key=lambda pair: (pair[0][::-1], pair[1]))  # Any order that is not by length or first word.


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
    write_recipe(folder, f"{layout}-{pairs}")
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
                write_recipe(folder, f"s3://{place}/corpus")
                before = proxy.requests
                measure(folder, f"s3://{place}/out", proxy.environment)
                requests.append(proxy.requests - before)
                direct.delete_dir(place)
            print(
                f"{layout}: {requests[0]:,} and {requests[1]:,} requests, {requests[1] / requests[0]:.1f}×", flush=True
            )


def report_kill(folder: Path, pairs: int, calm: Measured) -> None:
    write_recipe(folder, f"plain-{pairs}")
    killed = measure(folder, "killed", {}, kill_after=KILLED_AT * calm.seconds)
    resumed = measure(folder, "killed", {})
    ours, theirs = folder / "killed/data", folder / f"out-plain-{pairs}/data"
    names = [path.relative_to(theirs) for path in theirs.rglob("*") if path.is_file()]
    equal = all(filecmp.cmp(ours / name, theirs / name, shallow=False) for name in names)
    again = (killed.cpu_seconds + resumed.cpu_seconds) / calm.cpu_seconds - 1
    print(
        f"Killed after {killed.seconds:.0f} of {calm.seconds:.0f} s, it finished in {resumed.seconds:.0f} s more."
        f" Extra CPU time: {again:.0%}. Its {len(names)} files {'equal' if equal else 'DIFFER FROM'} the calm run's."
    )
    shutil.rmtree(folder / "killed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--pairs", type=int, nargs=2, default=[1_000_000, 10_000_000])
    parser.add_argument("--only", nargs="+", choices=["folder", "s3", "kill"], default=["folder", "s3", "kill"])
    args = parser.parse_args()
    base = base_pairs(args.source, args.target)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for layout in LAYOUTS:
            for pairs in args.pairs:
                write_corpus(base, pairs, folder / f"{layout}-{pairs}", compressed=layout == "gzip")
        print(
            f"{len(base):,} pairs repeated; {sum(len(f'{a} {b}'.encode()) for a, b in base) / len(base):.0f} bytes each"
        )
        calm = report_folder(folder, args.pairs) if "folder" in args.only else None
        if "kill" in args.only:
            report_kill(folder, args.pairs[1], calm or in_folder(folder, "plain", args.pairs[1]))
        if "s3" in args.only:
            report_s3(folder, args.pairs)


if __name__ == "__main__":
    main()
