"""Draws the pictures of docs/transformer.md with the model's own functions.

python docs/pictures/draw.py runs/multi30k-best/model
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from model import Translator
from model.attention import attention_mask
from model.batch import make_batch
from model.positions import sinusoids
from model.search.attention_maps import attention_maps

HERE = Path(__file__).parent
SENTENCE, SHORTER = "A dog has caught a red ball.", "Two men sit."


def heat_map(axes: Axes, values: Tensor, rows: Sequence[str], columns: Sequence[str], title: str) -> None:
    axes.imshow(values, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(columns)), columns, rotation=90)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_title(title)


def draw_sinusoids() -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(sinusoids(torch.arange(50), 128), cmap="RdBu"))
    axes.set(xlabel="Dimension: 64 sines, then 64 cosines", ylabel="Position")
    return figure


def draw_masks(translator: Translator) -> Figure:
    """Of the shorter pair in a batch of two."""
    tokenizer, sources = translator.tokenizer, [SENTENCE, SHORTER]
    pairs = zip(tokenizer.source.encode(sources), tokenizer.encode(translator.translate(sources)), strict=True)
    batch = make_batch([[pair] for pair in pairs], translator.model.config)
    source, target = batch.source.sentences[1:], batch.target.sentences[1:]
    rows = tokenizer.pieces(batch.target.ids[1, target[0] > 0].tolist())
    read = tokenizer.source.pieces(batch.source.ids[1, source[0] > 0].tolist())
    padding = attention_mask(target, source, torch.float32)[0, 0, : len(rows)].exp()
    causal = attention_mask(target, target, torch.float32, causal=True)[0, 0, : len(rows), : len(rows)].exp()
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    heat_map(left, padding, rows, read + ["padding"] * (source.size(1) - len(read)), "Padding mask")
    heat_map(right, causal, rows, rows, "Causal mask")
    return figure


def draw_heads(translator: Translator) -> Figure:
    tokenizer = translator.tokenizer
    [source], [target] = tokenizer.source.encode([SENTENCE]), tokenizer.encode(translator.translate([SENTENCE]))
    maps = attention_maps(translator.model, source, target)
    read, written = tokenizer.source.pieces([*source, tokenizer.end_id]), tokenizer.pieces([*target, tokenizer.end_id])
    figure = Figure(figsize=(11, 6), layout="constrained")
    kinds = (("Encoder", maps.encoder, 0, read), ("Cross", maps.cross, len(maps.cross) - 1, written))
    for row, (title, layers, layer, queries) in zip(figure.subplots(2, len(maps.cross[0])), kinds, strict=True):
        for head, axes in enumerate(row):
            heat_map(axes, layers[layer][head], queries, read, f"{title}, layer {layer + 1}, head {head + 1}")
    return figure


if __name__ == "__main__":
    loaded = Translator.load(sys.argv[1], "fp32")
    for name, drawn in {
        "sinusoids": draw_sinusoids(),
        "masks": draw_masks(loaded),
        "heads": draw_heads(loaded),
    }.items():
        drawn.savefig(HERE / f"{name}.png", dpi=80)
