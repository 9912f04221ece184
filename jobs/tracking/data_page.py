"""What preparation kept and dropped, as one HTML page with no scripts and no links."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

from pipeline.shards import Band, CorpusCleaning, Example, Manifest

BINS = 32
REASONS = {
    "above_threshold": "Its score is above the max of keep.",
    "below_threshold": "Its score is below the min of keep.",
    "columns": "The row has the wrong number of columns.",
    "copy": "Both sides are the same.",
    "duplicate": "The same pair was read earlier.",
    "empty": "One side is blank.",
    "leak": "A side is in the validation set or a test set.",
    "length_ratio": "One side is much longer than the other.",
    "low_similarity": "The sentence encoder finds the sides too unlike.",
    "mojibake": "The text was decoded wrongly, and cannot be mended.",
    "near_copy": "One side is the other, hardly changed.",
    "no_score": "It has no number in the column of keep.",
    "replaced": "A teacher's translation is used in its place.",
    "shifted": "It is in a block of pairs whose sides do not belong together.",
    "test": "Split off for testing.",
    "too_long": "A side is longer than data.max_length.",
    "unaligned": "The sentence has no sure partner in the other document.",
    "undecodable": "The bytes are not text in the file's encoding.",
    "untranslated": "The entry has no translation.",
    "validation": "Split off for validation.",
    "wrong_language": "A side is in another language.",
    "wrong_script": "A side is in the language's other script.",
}
STYLE = """
:root{color-scheme:light dark;--faint:light-dark(#5b6472,#9ba4b3);--rule:light-dark(#e3e6eb,#333944)}
body{font:15px/1.5 system-ui,sans-serif;max-width:72em;margin:0 auto;padding:2em 1.5em}
h1{font-size:1.6em;margin:0}h2{font-size:1.2em;margin:2em 0 .4em}h3{font-size:1em;margin:1.2em 0 .3em}p{margin:.3em 0}
small,.faint,th{color:var(--faint)}th{font-size:.85em;text-align:left}
table{border-collapse:collapse}.wide{overflow-x:auto}
th,td{padding:.4em 1.4em .4em 0;vertical-align:top;border-bottom:1px solid var(--rule)}
.numbers :is(td,th):not(:first-child){text-align:right;font-variant-numeric:tabular-nums;white-space:nowrap}
.pairs{width:100%;table-layout:fixed;margin:.3em 0 1em;overflow-wrap:anywhere}.pairs th:last-child{width:20%}
summary{cursor:pointer;padding:.15em 0}summary>b{display:inline-block;min-width:10.5em}
summary>span{display:inline-block;min-width:6em;padding-right:1em;text-align:right}
.bar{display:inline-flex;width:12em;max-width:35vw;height:.7em;margin-right:.8em;background:var(--rule)}
i{display:block;background:#2f9e6e}i.dropped{background:#d9583b}
.lengths{display:flex;flex-wrap:wrap;gap:1em 3em;margin-bottom:1em}figure{margin:0;width:22em}
figure div{display:flex;gap:1px;align-items:end;height:5em}figure i{flex:1}
figcaption{display:flex;justify-content:space-between;font-size:.85em;color:var(--faint)}
li{padding:.3em .7em;margin:.3em 0;border-left:3px solid #d97706;background:light-dark(#fff6e5,#3a2c12)}
ul{list-style:none;padding:0;overflow-wrap:anywhere}
"""


def data_page(manifest: Manifest, figures: Mapping[str, float] | None = None) -> str:
    """`figures` are what a run adds to those of the manifest."""
    shown: dict[str, float] = {"vocab_size": manifest.vocab_size}
    shown |= {f"tokens_per_word/{side}": value for side, value in manifest.tokens_per_word.items()}
    warnings = "".join(f"<li>{escape(warning)}" for warning in manifest.warnings)
    sections = [
        f"<h1>Data report</h1><p><b>{manifest.kept:,}</b> of {manifest.read:,} pairs were kept"
        f" ({manifest.kept / manifest.read:.1%}).<ul>{warnings}</ul>",
        _corpora(manifest),
        _drops(manifest),
        _scores(manifest),
        "<h2>Tokens</h2>",
        f'<div class="lengths">{"".join(_lengths(*each) for each in manifest.length_histograms.items())}</div>',
        _numbers([], [[escape(name), f"{value:,}"] for name, value in {**shown, **(figures or {})}.items()]),
    ]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Data report</title>'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style>{"".join(sections)}</html>\n'
    )


def _numbers(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML."""
    body = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    return (
        f'<div class="wide"><table class="numbers"><tr>{"".join(f"<th>{name}" for name in header)}{body}</table></div>'
    )


def _bar(kept: float, dropped: float = 0) -> str:
    """Both are shares of its length."""
    return f'<div class="bar"><i style="width:{kept:.1%}"></i><i class="dropped" style="width:{dropped:.1%}"></i></div>'


def _corpora(manifest: Manifest) -> str:
    rows = []
    for name, pairs in manifest.corpora.items():
        mended = manifest.cleaning[name]["mended"] if manifest.cleaning else 0
        share = manifest.corpus_tokens.get(name, 0) / manifest.target_tokens
        counts = (pairs["read"], pairs["read"] - pairs["kept"], pairs["kept"], mended)
        tokens = f"{share:.1%} &nbsp;{_bar(share)}" if manifest.corpus_tokens else ""
        rows.append([escape(name), *(f"{count:,}" for count in counts), tokens])
    header = ["Corpus", "Read", "Dropped", "Kept", "Mojibake mended", "Share of the target tokens, before weights"]
    return f"<h2>Corpora</h2>{_numbers(header, rows)}"


def _drops(manifest: Manifest) -> str:
    if not manifest.dropped:
        return "<h2>Dropped pairs</h2><p>None."
    by_corpus = ""
    if len(manifest.cleaning) > 1:
        rows = [
            [escape(name), *(f"{each['dropped'].get(reason, 0):,}" for reason in manifest.dropped)]
            for name, each in manifest.cleaning.items()
        ]
        by_corpus = _numbers(["Corpus", *map(escape, manifest.dropped)], rows) + "<h3>Examples</h3>"
    reasons = "".join(
        f"<details><summary><b>{escape(reason)}</b><span>{count:,}</span>"
        f"{_bar(0, count / max(manifest.dropped.values()))}<small>{escape(REASONS.get(reason, ''))}</small></summary>"
        f"{_pairs(manifest.dropped_examples.get(reason, []))}</details>"
        for reason, count in manifest.dropped.items()
    )
    return f"<h2>Dropped pairs</h2>{by_corpus}{reasons}"


def _scores(manifest: Manifest) -> str:
    corpora = "".join(_bands(name, each) for name, each in manifest.cleaning.items() if each["bands"])
    advice = '<p class="faint">Open a band to see pairs from it. Those that a filter dropped are red.'
    return f"<h2>Scores</h2>{advice}{corpora}" if corpora else ""


def _bands(name: str, cleaning: CorpusCleaning) -> str:
    most = max(band["pairs"] for band in cleaning["bands"])

    def shown(band: Band) -> str:
        dropped = f"<small>{band['dropped']:,} dropped</small>" if band["dropped"] else ""
        return (
            f"<details><summary><b>{band['low']:g} to {band['high']:g}</b><span>{band['pairs']:,}</span>"
            f"{_bar((band['pairs'] - band['dropped']) / most, band['dropped'] / most)}{dropped}</summary>"
            f"{_pairs(band['examples'])}</details>"
        )

    return f"<h3>{escape(name)}, by {escape(cleaning['score'])}</h3>{''.join(map(shown, cleaning['bands']))}"


def _pairs(examples: Sequence[Example]) -> str:
    texts = ({key: escape(str(value)) for key, value in example.items()} for example in examples)
    rows = "".join(
        f'<tr><td dir="auto">{each["source"]}<td dir="auto">{each["target"]}'
        f"<td><small><bdi>{each['file']}</bdi>, line {each['line']}</small>"
        for each in texts
    )
    return f'<table class="pairs"><tr><th>Source<th>Target<th>Where{rows}</table>'


def _lengths(side: str, counts: list[int]) -> str:
    longest = max(length for length, count in enumerate(counts) if count)
    width = math.ceil(longest / BINS)
    bins = {start: sum(counts[start : start + width]) for start in range(1, longest + 1, width)}
    bars = "".join(
        f'<i style="height:{count / max(bins.values()):.0%}" title="{count:,} of {start} to {start + width - 1}"></i>'
        for start, count in bins.items()
    )
    caption = f"<span>1</span><span>tokens in a {side} sentence</span><span>{longest}</span>"
    return f"<figure><div>{bars}</div><figcaption>{caption}</figcaption></figure>"
