"""A review as one HTML page, with no scripts and no links."""

import os
from collections.abc import Iterable
from html import escape
from itertools import islice
from typing import NamedTuple

from model.text.directions import Direction

MOST_ROWS, MOST_CHARACTERS = 5000, 4000  # Of a page, and of one text on it. A browser is slow with more.
BANDS = 10
PAGE_START = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Translation review</title>'
STYLE = """
:root{color-scheme:light dark;--faint:light-dark(#5b6472,#9ba4b3);--rule:light-dark(#e3e6eb,#333944)}
body{font:15px/1.5 system-ui,sans-serif;max-width:78em;margin:0 auto;padding:2em 1.5em}
header{display:flex;flex-wrap:wrap;gap:1em 3em;justify-content:space-between;align-items:end;margin-bottom:1.5em}
h1{font-size:1.6em;margin:0 0 .2em}p{margin:.3em 0;max-width:44em}small,.faint{color:var(--faint)}
figure{margin:0;width:17em}figure div{display:flex;gap:2px;align-items:end;height:4.5em}figure i{flex:1;min-height:1px}
figcaption{display:flex;justify-content:space-between;font-size:.8em;color:var(--faint)}
i{display:block;background:hsl(calc(var(--confidence)*150) 65% 46%);border-radius:2px}
table{width:100%;border-collapse:collapse;table-layout:fixed}
th{position:sticky;top:0;background:Canvas;color:var(--faint);font-size:.85em;text-align:left}th:first-child{width:13em}
th,td{padding:.7em 1.2em .7em 0;vertical-align:top;box-shadow:0 1px var(--rule);overflow-wrap:anywhere}
td div{white-space:pre-wrap}.confidence{display:flex;gap:.6em;align-items:center;font-weight:600}
.confidence span{width:6em;background:var(--rule);border-radius:2px}
.confidence i{height:6px;width:calc(var(--confidence)*100%)}
ul{list-style:none;margin:.5em 0 0;padding:.3em .7em;font-size:.87em;border-left:3px solid #d97706;
background:light-dark(#fff6e5,#3a2c12)}
body:has(:checked) tbody tr:not(:has(ul)){display:none}
@media(max-width:45em){thead{display:none}tr,td{display:block}td{box-shadow:none;padding:.2em 0}
tr{padding:.6em 0;border-top:1px solid var(--rule)}}
"""


class Entry(NamedTuple):
    """Its fields are the keys of a line of JSON."""

    file: str
    line: int
    source: str
    translation: str
    confidence: float
    notices: list[str]


def review_page(entries: Iterable[Entry], counts: list[int], with_notices: int, languages: Direction) -> str:
    """`entries` come least sure first. `counts` has the segments in each of the BANDS of confidence."""
    total = sum(counts)
    direction = f", from {escape(languages[0])} to {escape(languages[1])}"
    summary = f"<p><b>{total:,}</b> {'segment' if total == 1 else 'segments'}{direction}, the least sure first."
    if total > MOST_ROWS:
        summary += f" This page has the first {MOST_ROWS:,}; a review that ends in .jsonl has them all."
    summary += (
        '<p class="faint">Confidence estimates how much a translation shares with a human one, from 0 to 1.'
        " A notice lowers it. A high one is no proof."
    )
    if with_notices:
        summary += f'<p><label><input type="checkbox"> Only those with a notice ({with_notices:,})</label>'
    shown = list(islice(entries, MOST_ROWS))
    folders = {os.path.dirname(entry.file) for entry in shown}
    folder = os.path.join(os.path.commonpath(folders), "") if folders else ""  # Which they share, so it goes unsaid.
    rows = "".join(_row(entry._replace(file=entry.file.removeprefix(folder)), languages) for entry in shown)
    return (
        f'{PAGE_START}<meta name="viewport" content="width=device-width"><style>{STYLE}</style>'
        f"<header><div><h1>Translation review</h1>{summary}</div>{_histogram(counts)}</header>"
        f"<table><thead><tr><th>Confidence<th>Source<th>Translation</thead><tbody>\n{rows}</tbody></table></html>\n"
    )


def _histogram(counts: list[int]) -> str:
    bars = "".join(
        f'<i style="--confidence:{(band + 0.5) / BANDS};height:{count / max(1, *counts):.0%}"'
        f' title="{count:,} from {band / BANDS} to {(band + 1) / BANDS}"></i>'
        for band, count in enumerate(counts)
    )
    caption = "<span>0</span><span>segments by confidence</span><span>1</span>"
    return f"<figure><div>{bars}</div><figcaption>{caption}</figcaption></figure>"


def _row(entry: Entry, languages: Direction) -> str:
    meter = f'<span><i style="--confidence:{entry.confidence}"></i></span>'
    items = "".join(f"<li>{_text(notice[:1].upper() + notice[1:])}" for notice in entry.notices)
    return (
        f'<tr><td><div class="confidence">{entry.confidence:.2f}{meter}</div>'
        f"<small><bdi>{_text(entry.file)}</bdi>, line {entry.line}</small>"
        f'<td><div lang="{escape(languages[0])}" dir="auto">{_text(entry.source)}</div>'
        f'<td><div lang="{escape(languages[1])}" dir="auto">{_text(entry.translation)}</div>'
        f"{f'<ul>{items}</ul>' if items else ''}\n"
    )


def _text(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        return f"{escape(text[:MOST_CHARACTERS])} <small>and {len(text) - MOST_CHARACTERS:,} more characters</small>"
    return escape(text)
