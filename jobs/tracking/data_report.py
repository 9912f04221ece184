"""What preparation found, as MLflow metrics and one self-contained page."""

import json
from dataclasses import asdict

import numpy as np

from model.text.directions import direction_name
from pipeline.loader.lanes import LaneConfig, LaneReader
from pipeline.shards import PreparedData

from .data_page import data_page

SAMPLED_BATCHES = 50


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
        **{
            f"examples/{direction_name(each)}": count
            for each, count in manifest.examples.items()
            if manifest.directions
        },
        "valid_pairs": manifest.valid_pairs,
        "padding_share": round(padding_share(data, lanes), 4),
    }
    metrics = {
        "read": manifest.read,
        "kept": manifest.kept,
        **{f"dropped/{reason}": count for reason, count in manifest.dropped.items()},
        "vocab_size": manifest.vocab_size,
        **{f"tokens_per_word/{side}": value for side, value in manifest.tokens_per_word.items()},
        **figures,
    }
    files = {
        "data/report.html": data_page(manifest, figures),
        "data/manifest.json": json.dumps(asdict(manifest), ensure_ascii=False),
    }
    return {f"data/{name}": value for name, value in metrics.items()}, files
