"""What preparation found, as MLflow metrics and one self-contained page."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from html import escape

import numpy as np

from model.text.directions import direction_name
from pipeline.loader.lanes import LaneConfig, LaneReader
from pipeline.shards import PreparedData

SAMPLED_BATCHES, BINS = 50, 32
STYLE = "body{font:14px sans-serif;margin:2em}td,th{padding:2px 10px;text-align:left}meter{width:300px}"


def padding_share(data: PreparedData, lanes: LaneConfig) -> float:
    """Of both sides of the first lane's first batches."""
    reader = LaneReader(data, lanes, rank=0, workers=lanes.lanes)
    real = padded = 0
    for _ in range(SAMPLED_BATCHES):
        lengths = np.array([(len(source) + 1, len(target) + 1) for source, target in reader.next_update()[0]])
        real += lengths.sum()
        padded += lengths.max(axis=0).sum() * len(lengths)
    return float(1 - real / padded)


def data_report(data: PreparedData, lanes: LaneConfig) -> tuple[dict[str, float], dict[str, str]]:
    """Metrics by name, and files by name."""
    manifest = data.manifest
    figures = {
        "read": manifest.read,
        "kept": manifest.kept,
        **{f"dropped/{reason}": count for reason, count in manifest.dropped.items()},
        **{
            f"examples/{direction_name(each)}": count
            for each, count in manifest.examples.items()
            if manifest.directions
        },
        "valid_pairs": manifest.valid_pairs,
        "vocab_size": manifest.vocab_size,
        **{f"tokens_per_word/{side}": value for side, value in manifest.tokens_per_word.items()},
        "padding_share": round(padding_share(data, lanes), 4),
    }
    examples = [[reason, *example.values()] for reason, some in manifest.dropped_examples.items() for example in some]
    sections = [
        _table("Counts", [], figures.items()),
        _table("Warnings", [], [[warning] for warning in manifest.warnings or ["None."]]),
        _table("Corpora", ["name", "read", "kept"], ([name, *n.values()] for name, n in manifest.corpora.items())),
        *(_histogram(side, counts) for side, counts in manifest.length_histograms.items()),
        _table("Dropped examples", ["reason", "file", "line", "source", "target"], examples),
    ]
    page = f'<!doctype html><meta charset="utf-8"><title>Data report</title><style>{STYLE}</style>{"".join(sections)}'
    files = {"data/report.html": page, "data/manifest.json": json.dumps(asdict(manifest), ensure_ascii=False)}
    return {f"data/{name}": value for name, value in figures.items()}, files


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<h2>{title}</h2><table><tr>{''.join(f'<th>{name}</th>' for name in header)}</tr>{body}</table>"


def _histogram(side: str, counts: list[int]) -> str:
    longest = max(length for length, count in enumerate(counts) if count)
    width = math.ceil(longest / BINS)
    bins = {start: sum(counts[start : start + width]) for start in range(1, longest + 1, width)}
    rows = "".join(
        f'<tr><td>{start}–{start + width - 1}</td><td><meter max="{max(bins.values())}" value="{count}"></meter></td>'
        f"<td>{count:,}</td></tr>"
        for start, count in bins.items()
    )
    return f"<h2>Tokens in a {side} sentence</h2><table>{rows}</table>"
