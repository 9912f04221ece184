"""How `raymt prepare`, and the start of training, grow with the corpus.

    python -m benchmarks.prepare 'news*.en.gz' 'news*.de.gz'

The given English-German text is repeated, with the number of the repetition added to both sides, into corpora of
450,000 and 4.5 million distinct pairs. Needs about 6 GB of temporary disk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil
import sentencepiece

from jobs.runtime.ray_session import PROJECT, usable_cores
from model.text.tokenizer import normalize
from pipeline.corpus import Corpus
from pipeline.reading import read_rows
from pipeline.sources.downloads import Fetcher

# From opening the prepared data to the end of the first update, with the paper's 8 lanes on one worker.
FIRST_UPDATE = """
import resource, time
from jobs.recipes.loading import load_recipe
from jobs.runs.run import Folder, Run
from jobs.stages.train import plan_of
from jobs.training.loop import Supervisor, train

class Once(Supervisor):
    def wants_stop(self):
        print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
        return True

with Run(load_recipe("recipe.yaml"), Folder.at("out")) as run:
    start = time.perf_counter()
    train(plan_of(run), run.data, Once())
"""


def write_corpus(base: list[tuple[str, str]], pairs: int, folder: Path) -> None:
    for side, language in enumerate(("en", "de")):
        with (folder / f"corpus.{language}").open("w", encoding="utf-8") as file:
            file.writelines(f"{base[index % len(base)][side]} {index // len(base)}\n" for index in range(pairs))
    data = {"train": [{"source": "corpus.en", "target": "corpus.de"}], "vocab_size": 32_000}
    settings = {"model": {"preset": "tiny"}, "train": {"tokens_per_update": 2048, "lanes": 8}}
    (folder / "recipe.yaml").write_text(json.dumps({"languages": ["en", "de"], "data": data, **settings}))


def measure_prepare(folder: Path, environment: dict[str, str]) -> tuple[float, float, int]:
    """Seconds in all, seconds of vocabulary training, and the peak memory (PSS) of all processes together."""
    began, peak, seen = time.perf_counter(), 0, dict[str, float]()
    command = [sys.executable, "-m", "jobs", "prepare", "recipe.yaml", "--out", "out"]
    process = psutil.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True)

    def watch_memory() -> None:
        nonlocal peak
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(recursive=True))))
            time.sleep(1)

    threading.Thread(target=watch_memory, daemon=True).start()
    for line in process.stderr:
        seen.setdefault(line.split()[0], time.perf_counter())
        print(f"{time.perf_counter() - began:5.0f} s  {line}", end="", file=sys.stderr)
    if "Kept" not in seen:
        raise SystemExit("Preparation failed.")
    process.wait()
    return time.perf_counter() - began, seen["Tokenizing"] - seen["Learning"], peak


def measure_encoding(folder: Path) -> float:
    """SentencePiece alone on all cores. Reading the text is not counted, and the ids are thrown away."""
    pieces, seconds = sentencepiece.SentencePieceProcessor(str(folder / "out/data/tokenizer.model")), 0.0
    for language in ("en", "de"):
        with (folder / f"corpus.{language}").open(encoding="utf-8") as file:
            while lines := [line[:-1] for line in islice(file, 10_000)]:
                began = time.perf_counter()
                pieces.encode(lines, num_threads=usable_cores())
                seconds += time.perf_counter() - began
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--pairs", type=int, nargs="+", default=[450_000, 4_500_000])
    args = parser.parse_args()
    corpus = Corpus("base", source=os.path.abspath(args.source), target=os.path.abspath(args.target))
    base = sorted(
        {(normalize(row.source), normalize(row.target)) for row in read_rows(corpus, ("en", "de"), Fetcher({}))}
    )
    base.sort(key=lambda pair: pair[0][::-1])  # Any order will do that is not by length or by first word.
    environment = os.environ | {"PYTHONPATH": str(PROJECT)}

    print("| Pairs | Prepare | of which vocabulary | Peak memory | Bare encoding | First update | Its memory |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for pairs in args.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            write_corpus(base, pairs, folder := Path(scratch))
            seconds, vocabulary, peak = measure_prepare(folder, environment)
            encoding = measure_encoding(folder)
            started = subprocess.check_output([sys.executable, "-c", FIRST_UPDATE], cwd=folder, env=environment)
            first, memory = map(float, started.split())
        print(
            f"| {pairs:,} | {seconds:.0f} s | {vocabulary:.0f} s | {peak / 1e9:.2f} GB | {encoding:.0f} s"
            f" | {first:.1f} s | {memory / 1e9:.2f} GB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
