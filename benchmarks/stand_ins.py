"""Briefly trained models of the paper's architecture, for timing decoders where no fully trained one is at hand.

python -m benchmarks.stand_ins tiny|base FOLDER

`base` is too slow to train on a CPU, so one layer of each stack is trained at its width, and the rest are filled
in with layers that change nothing.
It costs what `base` does and writes sentences of the usual length, but translates badly.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from jobs.training.checkpoints import WEIGHTS, Checkpoints
from jobs.training.config import CheckpointConfig, TrainConfig
from jobs.training.loop import train
from model.config import PRESETS, ModelConfig
from model.folder import folder_files
from model.hardware import tune_process
from model.text.directions import Directions
from model.training.schedule import OptimizerConfig
from model.transformer import Transformer
from pipeline.loader.lanes import LaneConfig
from pipeline.storage.folder import Folder

from .peers.corpus import prepared


def filled_up(trained: dict[str, Tensor], config: ModelConfig) -> dict[str, Tensor]:
    """The trained layers come last. Those before them add zero, so they only normalize."""
    weights = Transformer(config).state_dict()
    for name, tensor in weights.items():
        if ".output." in name or ".contract." in name:
            tensor.zero_()
    for name, tensor in trained.items():
        whole = weights[name.replace("coder.0.", f"coder.{config.encoder_layers - 1}.")]
        whole[tuple(slice(size) for size in tensor.shape)] = tensor
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("preset", choices=["tiny", "base"])
    parser.add_argument("folder")
    parser.add_argument("--minutes", type=float, default=6)
    args = parser.parse_args()
    tune_process()
    with tempfile.TemporaryDirectory() as scratch:
        data, out, wide = prepared(Path(scratch)), Folder.at(scratch), args.preset == "base"
        config = replace(PRESETS[args.preset], vocab_size=data.manifest.vocab_size, norm="post", positions="sinusoidal")
        small = replace(config, encoder_layers=1, decoder_layers=1, d_ff=256) if wide else config
        optimizer = OptimizerConfig("muon", 2e-3 if wide else 3e-3, 20 if wide else 100, "linear", 10_000)
        directions = Directions.one(data.manifest.languages)
        train_config = TrainConfig(
            out,
            small,
            optimizer,
            LaneConfig(1, 1024, 1),
            CheckpointConfig(10_000),
            data.folder,
            directions,
            minutes=args.minutes,
        )
        progress = train(train_config, data)
        weights = Checkpoints(out).tensors(progress.step, WEIGHTS)
        with torch.no_grad():
            weights = filled_up(weights, config) if wide else weights
        for name, content in folder_files(config, weights, data.tokenizer(), {"languages": ["en", "de"]}).items():
            Folder.at(args.folder).write(name, content)
    print(progress.validations[-1])


if __name__ == "__main__":
    main()
