"""Every layer and head of the three attentions for one sentence, as one HTML page with no scripts and no links."""

from collections.abc import Sequence
from html import escape

from torch import Tensor

from model import Translator
from model.batch import as_trained
from model.errors import UserError
from model.search.attention_maps import attention_maps
from model.search.engine import BATCH_TOKENS, SearchConfig

MOST_TOKENS = 100
CELL, MARGIN, FAINTEST = 12, 84, 0.02
STYLE = (
    "body{font:14px sans-serif;margin:1.5em;background:#fff;color:#222}section{display:flex;flex-wrap:wrap;gap:8px}"
    "figure{margin:0}figcaption{text-align:right;color:#555}text{font-size:10px}rect{fill:#1d4ed8}.frame{fill:#f1f5f9}"
)


def attention_page(translator: Translator, sentence: str, label: str = "") -> str:
    tokenizer = translator.tokenizer
    [words] = tokenizer.source.encode([sentence])
    if not 1 <= len(words) <= MOST_TOKENS:
        raise UserError(f"The sentence has {len(words)} tokens. Give one of 1 to {MOST_TOKENS}.")
    source = translator.tag + words
    target = translator.engine.search([source], [()], SearchConfig(), BATCH_TOKENS)[0][0].ids
    translation = tokenizer.decode(target)
    source, target = as_trained(source, target, translator.model.config)
    maps = attention_maps(translator.model, source, target)
    read = tokenizer.source.pieces([*source, tokenizer.end_id])
    given, written = tokenizer.pieces([tokenizer.start_id, *target]), tokenizer.pieces([*target, tokenizer.end_id])
    sections = [
        _section(
            "Decoder to encoder", "the token being written, and the source that it reads", maps.cross, written, read
        ),
        _section("Encoder self-attention", "a source token, and the others", maps.encoder, read, read),
        _section("Decoder self-attention", "the token being written, and those before", maps.decoder, written, given),
    ]
    return (
        f'<!doctype html><meta charset="utf-8"><title>Attention</title><style>{STYLE}</style>'
        f"<h1>Attention{escape(label)}</h1><p>{escape(sentence)}<br>→ {escape(translation)}</p>" + "".join(sections)
    )


def _section(title: str, meaning: str, layers: list[Tensor], rows: Sequence[str], columns: Sequence[str]) -> str:
    def figures(layer: int, heads: Tensor) -> str:
        return "".join(
            f"<figure>{_heat_map(weights, rows, columns)}<figcaption>layer {layer}, head {head}</figcaption></figure>"
            for head, weights in enumerate(heads, start=1)
        )

    body = "".join(f"<section>{figures(layer, heads)}</section>" for layer, heads in enumerate(layers, start=1))
    return f"<h2>{title}</h2><p>Each row is {meaning}. A row's weights add up to 1.</p>{body}"


def _heat_map(weights: Tensor, rows: Sequence[str], columns: Sequence[str]) -> str:
    """weights [rows, columns]."""
    width, height = CELL * len(columns), CELL * len(rows)
    marks = [f'<rect class="frame" width="{width}" height="{height}"/>']
    marks += [f'<text x="-3" y="{CELL * i + 9}" text-anchor="end">{escape(row)}</text>' for i, row in enumerate(rows)]
    marks += [
        f'<text transform="rotate(-90)" x="3" y="{CELL * i + 9}">{escape(c)}</text>' for i, c in enumerate(columns)
    ]
    marks += [
        f'<rect x="{CELL * x}" y="{CELL * y}" width="{CELL}" height="{CELL}" opacity="{weight:.2f}"/>'
        for y, row in enumerate(weights.tolist())
        for x, weight in enumerate(row)
        if weight >= FAINTEST
    ]
    size = f'width="{width + MARGIN}" height="{height + MARGIN}"'
    return f'<svg {size}><g transform="translate({MARGIN} {MARGIN})">{"".join(marks)}</g></svg>'
