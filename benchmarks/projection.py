"""A projection, not a measurement: hours to train the paper's WMT14 models on 1, 8 and 64 GPUs.

python -m benchmarks.projection --base 331000 --big 256000

An update takes the longer of a floor, set by the host's launching of kernels, and one GPU's share of the measured
work. To that is added the all-reduce of the gradients, as if none of it overlapped with the backward pass.
"""

import argparse

import torch

from jobs.planning.projection import BETWEEN_NODES, GPUS_A_NODE, INSIDE_A_NODE, all_reduce_seconds
from model.config import PRESETS
from model.transformer import Transformer

TOKENS, UPDATES = 25_000, {"base": 100_000, "big": 300_000}


def update_seconds(preset: str, rate: float, gpus: int, floor: float, inside: float, between: float) -> float:
    with torch.device("meta"):
        parameters = sum(parameter.numel() for parameter in Transformer(PRESETS[preset]).parameters())
    all_reduce = all_reduce_seconds(parameters, gpus, inside if gpus <= GPUS_A_NODE else between)
    alone = TOKENS / rate
    return max(alone / gpus, min(floor, alone)) + all_reduce


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for preset in UPDATES:
        parser.add_argument(f"--{preset}", type=float, required=True, help="tokens/s on one GPU, from benchmarks.step")
    parser.add_argument("--floor", type=float, nargs=2, default=[0.02, 0.075], help="seconds: a hope and a fear")
    parser.add_argument("--inside", type=float, default=INSIDE_A_NODE, help="all-reduce bytes/s inside a node")
    parser.add_argument("--between", type=float, default=BETWEEN_NODES, help="and between nodes")
    args = parser.parse_args()
    print("| Preset | 1 GPU | 8 GPUs | 64 GPUs |\n| --- | --- | --- | --- |")
    for preset, updates in UPDATES.items():
        cells = []
        for gpus in (1, 8, 64):
            ends = (update_seconds(preset, vars(args)[preset], gpus, s, args.inside, args.between) for s in args.floor)
            cells.append(" to ".join(dict.fromkeys(f"{updates * seconds / 3600:.1f}" for seconds in ends)) + " h")
        print(f"| `{preset}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
