"""Oversized inputs through the real command: each must be refused in 5 s and 1 GB, or be done within 2 GB.

    python -m benchmarks.oversized MODEL SOURCE

SOURCE has at least 100 lines in the model's source language. Memory is the summed PSS of the command's processes.
"""

import argparse
import gzip
import io
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import openpyxl

from jobs.ray.session import PROJECT
from jobs.translating.text_io import input_blocks

from .processes import memory_of
from .services import kill_tree, start

REFUSAL_SECONDS, REFUSAL_BYTES, WORK_BYTES = 5, 1e9, 2e9
SETTINGS = (
    *("model.d_model=100000", "data.max_length=1000000000", "search.length_penalty=1000", "search.beam=100000"),
    "data.vocab_size=10000000000",
)
REPEATED = ("“a ", "`", "a.aЖ")


def cases(folder: Path, model: str, lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Writes each one's files into `folder`."""
    for setting in SETTINGS:
        yield f"`{setting}`", ["run", "demo", setting]
    anchors = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    (folder / "nested.yaml").write_text(f"a0: &a0 [x, x]\n{anchors}data: {{train: *a11}}")
    yield "A recipe of nested anchors", ["run", "nested.yaml"]

    (folder / "lines.txt").write_text("".join(f"{line}\n" for line in lines))
    config = Path(shutil.copytree(model, folder / "broken"), "config.json")
    stored = json.loads(config.read_bytes())
    config.write_text(json.dumps(stored | {"model": stored["model"] | {"heads": 0}}))
    yield "`heads: 0` in `config.json`", ["translate", "broken", "-i", "lines.txt"]

    long_line = " ".join([lines[0]] * (10**6 // (len(lines[0]) + 1))) + "\n"
    (folder / "long.txt").write_text(long_line)
    yield "`score` on a line of 1 MB", ["score", model, "--source", "long.txt", "--target", "long.txt"]
    for option in ("--beam 1000", "--n-best 500"):
        yield f"100 lines with `{option}`", ["translate", model, "-i", "lines.txt", "-o", "out", *option.split()]
    with gzip.open(folder / "long.gz", "wt", compresslevel=1) as packed:
        packed.writelines([long_line] * 1000)
    yield "1,000 lines of 1 MB, gzipped", ["translate", model, "-i", "long.gz", "-o", "out"]

    for count in (500, 5000):
        with zipfile.ZipFile(folder / f"{count}.zip", "w") as zipped:
            for number in range(count):
                zipped.writestr(f"{number}.tsv", f"en\tde\nI see {number} dogs.\tIch sehe {number} Hunde.\n")
        yield f"`prepare` on a zip of {count:,} files", ["prepare", "demo", f"data.train={count}.zip", "--overwrite"]
    for count in (500, 5000):
        with tarfile.open(folder / f"{count}.tgz", "w:gz") as tar:
            for number in range(count):
                content = f"en\tde\nI see {number} dogs.\tIch sehe {number} Hunde.\n".encode()
                member = tarfile.TarInfo(f"{number}.tsv")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        yield f"`prepare` on a tgz of {count:,} files", ["prepare", "demo", f"data.train={count}.tgz", "--overwrite"]
    yield from repeated_patterns(folder, model)


def repeated_patterns(folder: Path, model: str) -> Iterator[tuple[str, list[str]]]:
    translate = ["translate", model, "--beam", "1", "-o", "out", "-i"]
    for pattern in REPEATED:
        for characters in (30_000, 300_000):
            (folder / "repeated.txt").write_text(pattern * (characters // len(pattern)) + "\n")
            yield f"A line of `` {pattern} `` repeated, {characters:,} characters", [*translate, "repeated.txt"]
    for cells in (50_000, 499_000, 12_000_000):
        (folder / "table.html").write_text(f"<table><tr>{'<td>ab</td>' * cells}</table>")
        yield f"An HTML table of {cells:,} cells", [*translate, "table.html"]

    with_glossary = [*translate, "lines.txt", "--glossary"]
    sides = ("|".join(f"{side}{number}" for number in range(1000)) for side in "ab")
    (folder / "synonyms.tsv").write_text("\t".join(sides))
    yield "A glossary row of 1,000 synonyms a side", [*with_glossary, "synonyms.tsv"]
    (folder / "dashes.tsv").write_text(f"dog\tHund\t{'-' * 100_000}.\n")
    yield "A glossary with a cell of 100,000 dashes", [*with_glossary, "dashes.tsv"]
    workbook = openpyxl.Workbook()
    workbook.active.append(["dog", "Hund"])
    workbook.active["XFD5000"] = "x"
    workbook.save(folder / "stray.xlsx")
    yield "A workbook with a stray cell at XFD5000", [*with_glossary, "stray.xlsx"]


def measure(arguments: list[str], folder: Path, longest: float) -> tuple[str, float, int]:
    """How it ended, its seconds and its peak bytes."""
    log, began, peak = folder / "log", time.monotonic(), 0
    log.write_text("")
    command = start([sys.executable, "-m", "jobs", *arguments], log, os.environ | {"PYTHONPATH": str(PROJECT)})
    while command.poll() is None and time.monotonic() - began < longest:
        peak = max(peak, memory_of(command))
        time.sleep(0.1)
    seconds, status = time.monotonic() - began, command.poll()
    kill_tree(command)
    if status not in (0, 1, None) or "Traceback" in log.read_text() or "did not foresee" in log.read_text():
        raise SystemExit(log.read_text())
    return {0: "done", 1: "refused", None: "stopped by the benchmark"}[status], seconds, peak


def _cpu_seconds() -> float:
    """Of the commands that have ended, without Ray's processes."""
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=os.path.abspath)
    parser.add_argument("source")
    parser.add_argument("--longest", type=float, default=180, help="Seconds, after which a command is stopped.")
    parser.add_argument("--only", default="", help="Only the inputs whose name matches this pattern.")
    options, passed = parser.parse_args(), True
    lines = next(input_blocks(options.source))[:100]
    print("| Input | Result | Time | CPU time | Peak memory |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments in cases(Path(scratch), options.model, lines):
            if not re.search(options.only, name):
                continue
            before = _cpu_seconds()
            result, seconds, peak = measure(arguments, Path(scratch), options.longest)
            cpu = _cpu_seconds() - before
            passed &= seconds < REFUSAL_SECONDS and peak < REFUSAL_BYTES if result == "refused" else peak < WORK_BYTES
            print(f"| {name} | {result} | {seconds:.1f} s | {cpu:.1f} s | {peak / 1e9:.2f} GB |", flush=True)
    if not passed:
        raise SystemExit("An input took too long to refuse, or too much memory.")


if __name__ == "__main__":
    main()
