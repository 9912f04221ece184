"""The peer's training step: Eole's if it is installed, else that of `transformers`' Marian model."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from model.config import ModelConfig
from model.cuda.candidates import Update, free_memory
from model.hardware import autocast, best_device, choose_dtype

from ..peers.contest import Contest
from ..peers.eole_settings import eole_settings
from .marian import PAD, marian_like, padded
from .training import speed
from .workload import LANES, WINDOW, Figures, Sizes, news_pairs, news_window

EOLE_REPORTS = 5


def time_peer(preset: str, sizes: Sizes) -> Iterator[Figures]:
    """At each of the settings that may be its best, the slowest to start last."""
    config = sizes.models[preset]
    if find_spec("eole"):
        timers = {"Eole": partial(_time_eole, pure=False), "Eole with bf16 weights": partial(_time_eole, pure=True)}
    else:
        timers = {"transformers": partial(_time_marian, compiled=False)}
        if torch.cuda.is_available():
            timers["compiled transformers"] = partial(_time_marian, compiled=True)
    for name, timer in timers.items():
        for tokens in (sizes.tokens, sizes.tokens // LANES):
            yield {f"{preset}, {tokens} tokens, {name}": timer(config, tokens, sizes.updates)}


def _time_marian(config: ModelConfig, tokens: int, count: int, compiled: bool) -> Figures:
    """An update is one batch of similar lengths, which is already on the device. Adam is fused."""
    device = best_device()
    free_memory(device)
    chosen = news_window(config, tokens)[:count]
    batches = [[padded(side, config).to(device) for side in zip(*each, strict=True)] for each in chosen]
    model, dtype = marian_like(config, device).train(), choose_dtype("auto", device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, (0.9, 0.98), fused=True)

    def loss_of(logits: Tensor, labels: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(logits, labels, ignore_index=PAD, label_smoothing=0.1)

    criterion: Any = torch.compile(loss_of, dynamic=True, disable=not compiled)
    if compiled:
        for layer in (*model.model.encoder.layers, *model.model.decoder.layers):
            layer.compile(dynamic=True)

    def one_round() -> None:
        for source, labels in batches:
            shifted = labels.roll(1, dims=1)
            shifted[:, 0] = config.start_id
            with autocast(device, dtype):
                logits = model(source, source != PAD, shifted, use_cache=False).logits
                loss = criterion(logits.flatten(0, 1), labels.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    updates: list[Update] = [[each] for each in chosen]
    return speed(one_round, updates)


def _time_eole(config: ModelConfig, tokens: int, count: int, pure: bool) -> Figures:
    """Eole's own figure, as the median of its reports after the first."""
    on_gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(Path(scratch), config, cores=1, bf16=True, tokens=tokens, steps=EOLE_REPORTS * count)
        contest.pieces.mkdir()
        for language, side in zip(("en", "de"), zip(*news_pairs(WINDOW, config), strict=True), strict=True):
            (contest.pieces / f"train.{language}").write_text("".join(" ".join(map(str, ids)) + "\n" for ids in side))
        (contest.pieces / "pieces.txt").write_text("".join(f"{token}\n" for token in range(3, config.vocab_size)))
        devices = {"world_size": 1, "gpu_ranks": [0], "num_workers": 2} if on_gpu else {}
        settings = eole_settings(contest, contest.work, False, use_amp=not pure, bucket_size=WINDOW, **devices)
        (file := contest.work / "eole.yaml").write_text(json.dumps(settings | {"report_every": count}))
        command = [sys.executable, "-m", "eole.bin.main", "train", "-config", str(file)]
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    if not (rates := [int(rate) for rate in re.findall(r"/\s*(\d+) tok/s", output)][1:]):
        raise SystemExit(output)
    return {"tokens_a_second": round(statistics.median(rates))}
