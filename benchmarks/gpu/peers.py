"""The peers: Eole's training step if it is installed, else that of `transformers`' Marian model; and its search."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from model.batch import Ids
from model.config import ModelConfig
from model.cuda.candidates import Update, free_memory
from model.hardware import autocast, best_device, choose_dtype, decoding_dtype, tune_process
from model.search.captured import CapturedSearcher, decoding_batch_tokens
from model.search.engine import EXTRA_TOKENS, SearchConfig, SpecialTokens, batches_by_length
from model.transformer import Transformer

from ..peers.contest import Contest
from ..peers.eole_settings import eole_settings
from ..step import seconds_of
from .findings import Findings, figure
from .speed import speed
from .workload import WINDOW, Sizes, news_pairs, news_window

PAD, BEAM = 0, 4
EOLE_REPORTS = 5
Batches = list[list[list[int]]]


def marian_like(config: ModelConfig, device: torch.device) -> Any:
    from transformers import MarianConfig, MarianMTModel

    settings: dict[str, Any] = {
        "vocab_size": config.vocab_size, "d_model": config.d_model, "dropout": config.dropout,
        "encoder_layers": config.encoder_layers, "decoder_layers": config.decoder_layers,
        "encoder_ffn_dim": config.d_ff, "decoder_ffn_dim": config.d_ff,
        "encoder_attention_heads": config.heads, "decoder_attention_heads": config.heads,
        "activation_function": "relu", "scale_embedding": True, "attn_implementation": "sdpa",
        "pad_token_id": PAD, "decoder_start_token_id": config.start_id, "eos_token_id": config.end_id,
        "forced_eos_token_id": None,
    }  # fmt: skip
    model: Any = MarianMTModel(MarianConfig(**settings))
    return model.to(device)


def padded(sentences: Sequence[Ids], config: ModelConfig) -> Tensor:
    """[B, T], each followed by the end token."""
    return pad_sequence([torch.tensor([*ids, config.end_id]) for ids in sentences], True, PAD).long()


def time_searches(sizes: Sizes, _: Path) -> Findings:
    """`base` in the same batches and precision. The weights are random, so both write until the length cap."""
    tune_process()  # For the peer's sake.
    config, device = sizes.models["base"], best_device()
    dtype = decoding_dtype("auto", device)
    sources = [list(map(int, source)) for source, _ in news_pairs(sizes.sentences, config)]
    indices = batches_by_length(list(map(len, sources)), decoding_batch_tokens(device))
    batches = [[sources[index] for index in batch] for batch in indices]

    def sentences_a_second(decode: Callable[[Batches], object]) -> dict[str, float]:
        decode([sources[:2]])
        return {"sentences_a_second": round(len(sources) / seconds_of(lambda: decode(batches), device), 1)}

    special = SpecialTokens(config.start_id, config.end_id, [config.start_id])
    searcher = CapturedSearcher([Transformer(config).to(device).eval()], dtype, special)

    def ours(batches: Batches) -> None:
        for batch in batches:
            searcher.search(batch, [()] * len(batch), SearchConfig(BEAM))

    yield figure(f"beam {BEAM}, raymt", sentences_a_second(ours))

    peer = marian_like(config, device).to(dtype).eval()

    @torch.inference_mode()
    def theirs(batches: Batches) -> None:
        for batch in batches:
            ids = padded(batch, config).to(device)
            options = {"num_beams": BEAM, "early_stopping": True, "max_new_tokens": ids.size(1) + EXTRA_TOKENS}
            peer.generate(ids, attention_mask=ids != PAD, **options).tolist()

    yield figure(f"beam {BEAM}, transformers", sentences_a_second(theirs))


def time_training(preset: str, sizes: Sizes, _: Path) -> Findings:
    """At each of the settings that may be the peer's best, the slowest to start last."""
    tune_process()
    if find_spec("eole"):
        timers = {"Eole": partial(_time_eole, pure=False), "Eole with bf16 weights": partial(_time_eole, pure=True)}
    else:
        timers = {"transformers": partial(_time_marian, compiled=False)}
        if torch.cuda.is_available():
            timers["compiled transformers"] = partial(_time_marian, compiled=True)
    for name, timer in timers.items():
        for tokens in (sizes.tokens, sizes.lane_tokens):
            yield figure(f"{preset}, {tokens} tokens, {name}", timer(sizes.models[preset], tokens, sizes.timed_updates))


time_base, time_big = partial(time_training, "base"), partial(time_training, "big")


def _time_marian(config: ModelConfig, tokens: int, count: int, compiled: bool) -> dict[str, float]:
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


def _time_eole(config: ModelConfig, tokens: int, count: int, pure: bool) -> dict[str, float]:
    """Eole's own figure, as the median of its reports after the first."""
    on_gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as scratch:
        contest = Contest(Path(scratch), config, cores=1, bf16=True, tokens=tokens, steps=EOLE_REPORTS * count)
        contest.pieces.mkdir(parents=True)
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
