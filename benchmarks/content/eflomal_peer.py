"""Word alignments by eflomal (Östling and Tiedemann 2016). It is GPL, so it runs as a program that you install."""

import re
import subprocess
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pyarrow.parquet

from model.text.tokenizer import Tokenizer

Links = set[tuple[int, int]]
Pair = tuple[str, str]


def tokenized(text: str) -> str:
    """As the RWTH set is: punctuation stands apart, but hyphens and the marks inside numbers do not."""
    return " ".join(re.findall(r"\w+(?:-\w+|(?<=\d)[.,]\d+)*|'s\b|\S", text))


def training_pairs(run: Path) -> list[Pair]:
    """The text that the run's model learned from."""
    tokenizer, table = Tokenizer.load(run / "data"), pyarrow.parquet.read_table(run / "data" / "train")
    sources = tokenizer.source.decode_many(table["source_ids"].to_pylist())
    targets = tokenizer.decode_many(table["target_ids"].to_pylist())
    return list(zip(map(tokenized, sources), map(tokenized, targets), strict=True))


def align(program: str, run: Path, pairs: Sequence[Pair], work: Path) -> tuple[list[Links], list[Links]]:
    """The links of `pairs` in both of eflomal's directions. It learns from the run's text and the pairs, lower-cased.

    What `work` holds from an earlier call is used again.
    """
    source, target, forward, reverse = (work / name for name in ("source", "target", "forward", "reverse"))
    if not (work / "done").exists():
        work.mkdir(parents=True, exist_ok=True)
        for path, side in zip((source, target), zip(*pairs, *training_pairs(run), strict=True), strict=True):
            path.write_text("".join(f"{line.lower()}\n" for line in side), encoding="utf-8")
        subprocess.run([program, "--overwrite", "-s", source, "-t", target, "-f", forward, "-r", reverse], check=True)
        (work / "done").touch()
    return _read(forward, len(pairs)), _read(reverse, len(pairs))


def _read(path: Path, count: int) -> list[Links]:
    lines = path.read_text().splitlines()[:count]
    return [{(int(i), int(j)) for i, j in re.findall(r"(\d+)-(\d+)", line)} for line in lines]


def grow_diagonally(forward: Links, reverse: Links) -> Links:
    """Koehn's grow-diag: the links of both, and then those of either that touch one and reach a new word."""
    links, grown = forward & reverse, True
    while grown:
        grown = False
        for i, j in sorted((forward | reverse) - links):
            touches = any(near in links for near in product((i - 1, i, i + 1), (j - 1, j, j + 1)))
            if touches and (all(i != link[0] for link in links) or all(j != link[1] for link in links)):
                links.add((i, j))
                grown = True
    return links
