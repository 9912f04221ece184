"""Part 6: translating with the run's model as a user's program does, with no setting of the process changed."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model import Translator
from model.cuda.kernels import has_kernels
from model.search.captured import CapturedSearcher
from model.search.engine import SearchConfig, SpecialTokens
from model.translate.requests import Request

from .corpus import files_in
from .findings import Findings, check, figure
from .workload import RUN, Sizes

SINGLES, COMPARED = 200, 100
# Rounding may turn a search to another translation, but seldom to a much worse one.
SCORE_TOLERANCE, SHARE_ALIKE = 0.05, 0.9


def _timed(translator: Translator, lines: Sequence[str]) -> tuple[float, list[float]]:
    """The seconds, and each translation's score."""
    began = time.perf_counter()
    translated = translator.translate_requests([Request(line) for line in lines], SearchConfig())
    return time.perf_counter() - began, [result.score for result in translated]


def translate(sizes: Sizes, work: Path) -> Findings:
    if not (folder := work / RUN / "model").is_dir():
        yield check("there is a model", False, "the run made none")
        return
    lines = files_in(work)[0].read_text("utf-8").splitlines()[: sizes.sentences]
    translator = Translator.load(folder)
    engine, tokenizer = translator.torch_engine, translator.tokenizer
    if engine.device.type == "cpu":  # Which would not take the GPU's decoder by itself.
        special = SpecialTokens(tokenizer.start_id, tokenizer.end_id, tokenizer.never_written)
        engine.searcher = CapturedSearcher(engine.models, engine.dtype, special)

    yield figure("first_sentence_seconds", round(_timed(translator, lines[:1])[0], 3))
    alone = [_timed(translator, [line]) for line in lines[:SINGLES]]
    median, p99 = 1000 * np.percentile([seconds for seconds, _ in alone], [50, 99])
    yield figure("single sentences", {"median_ms": round(median, 1), "p99_ms": round(p99, 1), "count": len(alone)})
    for name in ("all sentences", "all sentences again"):
        seconds, together = _timed(translator, lines)
        yield figure(name, {"sentences_a_second": round(len(lines) / seconds, 1), "count": len(lines)})

    searcher, engine.searcher = engine.searcher, None
    yield check("the search is captured", searcher is not None and not searcher.without_graphs, "see the log")
    if has_kernels(translator.model.config, engine.device, engine.dtype):
        yield check("it uses the kernels", searcher is not None and not searcher.without_kernels, "see the log")
    expected = _timed(translator, lines[:COMPARED])[1]
    for name, scores in (("alone", [score for _, [score] in alone]), ("in batches", together)):
        alike = np.isclose(scores[:COMPARED], expected, rtol=SCORE_TOLERANCE).mean()
        yield check(f"{name}, they score as the plain decoder's", alike >= SHARE_ALIKE, f"only {alike:.0%} do")
