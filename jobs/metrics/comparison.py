"""Two systems on one test set: scores with confidence intervals, a paired test, and where they differ most.

For the mean BLEU over several sets there is a paired bootstrap of our own, since sacreBLEU's test offers none.
"""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from model.search.engine import SearchConfig
from model.text.language import Language
from model.translate.requests import Request, count_untranslated, numbered_notices
from model.translate.translator import Translator
from pipeline.formats.identification import identify
from pipeline.shards import Texts

from .scoring import bleu_metric
from .tokenized_bleu import FurtherReferences
from .untagged import TAGS_REMOVED, untagged_lines, untagged_references

log = logging.getLogger("raymt")

SIGNIFICANT = 0.05
RESAMPLES, SEED = 1000, 12345  # As sacreBLEU's.

System = Translator | list[str]  # A model, or the translations that one has made.


def compare_systems(
    names: Sequence[str],
    systems: Sequence[System],
    texts: Texts,
    *,
    has_sources: bool = True,
    language: str | None = None,
    fallback_language: str | None = None,
    examples: int = 5,
    beam: int = 4,
) -> dict[str, Any]:
    """The target's language is `language`, or a model's, or the fallback, or what the references look like."""
    if language and not Language.of(language).is_recognised:
        log.warning(f"--language {language} is not a known language, so the references' script picks BLEU's tokenizer.")
    outputs, untranslated = [], {"a": 0, "b": 0}
    for letter, system in zip("ab", systems, strict=True):
        if not isinstance(system, Translator):
            outputs.append(system)
            continue
        results = system.translate_requests(map(Request, texts.sources), SearchConfig(beam))
        for notice in numbered_notices(results):
            log.warning(notice)
        outputs.append([result.text for result in results])
        untranslated[letter] = count_untranslated(results)
        language = language or system.languages[1]
    language = language or fallback_language or identify(" ".join(texts.references[:200])) or "und"
    sources = texts.sources if has_sources else None
    comparison = compare(names, outputs, sources, texts.references, language, examples, texts.further_references)
    if any(untranslated.values()):
        comparison["untranslated"] = untranslated
    return comparison


def compare(
    names: Sequence[str],
    outputs: Sequence[list[str]],
    sources: Sequence[str] | None,
    references: list[str],
    language: str,
    examples: int,
    further: FurtherReferences = (),
) -> dict[str, Any]:
    """sacreBLEU's paired bootstrap: 1,000 resamples, 95% intervals, and its fixed seed."""
    plain, plain_outputs = untagged_references(Texts([], references, further)), list(map(untagged_lines, outputs))
    metrics = {"bleu": bleu_metric(language, plain.references), "chrf": CHRF()}
    results: Any
    all_references: Any = [plain.references, *plain.further_references]
    signatures, results = PairedTest(list(zip("AB", plain_outputs, strict=True)), metrics, all_references, "bs")()
    remark = "" if plain.references == references else TAGS_REMOVED
    comparison: dict[str, Any] = {"a": names[0], "b": names[1], "sentences": len(references)}
    for key, (title, signature) in zip(metrics, signatures.items(), strict=True):
        a, b = results[title]
        comparison[key] = {
            "a": {"score": float(a.score), "interval": float(a.ci)},
            "b": {"score": float(b.score), "interval": float(b.ci)},
            # The bootstrap counts resamples that differ by more than was seen, so equal outputs would look significant.
            "p_value": 1.0 if a.score == b.score else float(b.p_value),
            "signature": f"{signature}{remark}",
        }
        if sources:
            comparison[key]["copy"] = metrics[key].corpus_score(untagged_lines(sources), all_references).score
    chrf, differing = CHRF(), list[dict[str, Any]]()
    for index, (a, b, reference) in enumerate(zip(outputs[0], outputs[1], references, strict=True)):
        if a != b:
            accepted = [each[index] for each in all_references if each[index] is not None]
            before, after = (chrf.sentence_score(lines[index], accepted).score for lines in plain_outputs)
            gain = after - before
            source = {"source": sources[index]} if sources else {}
            differing.append({"line": index + 1, "chrf_gain": gain, **source, "reference": reference, "a": a, "b": b})
    return comparison | {"examples": sorted(differing, key=lambda e: -abs(e["chrf_gain"]))[:examples]}


class PairedSet(NamedTuple):
    texts: Texts
    language: str  # The target.
    a: list[str]
    b: list[str]


def mean_bleu_p_value(sets: Sequence[PairedSet]) -> float:
    """Each set is resampled by itself. As in sacreBLEU, the differences are centred, and held to the real one."""
    random = np.random.default_rng(SEED)
    differences = np.zeros(1 + RESAMPLES)  # The real one, and then each resample's.
    for each in sets:
        metric, size = bleu_metric(each.language, each.texts.references), len(each.a)
        a, b = (_statistics(metric, lines, each.texts) for lines in (each.a, each.b))
        for index, rows in enumerate([np.arange(size), *random.choice(size, (RESAMPLES, size))]):
            differences[index] += (_bleu(b[rows].sum(0)) - _bleu(a[rows].sum(0))) / len(sets)
    real, resampled = abs(differences[0]), abs(differences[1:])
    if real == 0:
        return 1.0
    more_extreme = np.sum(resampled - resampled.mean() > real)
    return float((1 + more_extreme) / (1 + RESAMPLES))


def _statistics(metric: BLEU, lines: list[str], texts: Texts) -> NDArray[np.int64]:
    """[sentences, 10]: the two lengths, then the matches and the totals of each n-gram size."""
    texts = untagged_references(texts)
    sides: Any = [texts.references, *texts.further_references]
    scores = (
        metric.corpus_score([line], [[side[index]] for side in sides if side[index] is not None])
        for index, line in enumerate(untagged_lines(lines))
    )
    return np.array([[each.sys_len, each.ref_len, *each.counts, *each.totals] for each in scores])


def _bleu(sums: NDArray[np.int64]) -> float:
    length, reference_length, *ngrams = sums.tolist()
    return BLEU.compute_bleu(ngrams[:4], ngrams[4:], length, reference_length, smooth_method="exp").score


def describe(comparison: dict[str, Any]) -> list[str]:
    lines = [
        f"A: {comparison['a']}",
        f"B: {comparison['b']}",
        f"{comparison['sentences']:,} sentences, 95% intervals",
        "",
    ]
    for key, title in (("bleu", "BLEU"), ("chrf", "chrF")):
        a, b, p = (comparison[key][part] for part in ("a", "b", "p_value"))
        verdict = f"{'B' if b['score'] > a['score'] else 'A'} is better" if p < SIGNIFICANT else "not significant"
        scores = f"A {a['score']:.2f} ± {a['interval']:.2f}   B {b['score']:.2f} ± {b['interval']:.2f}"
        lines += [f"{title}  {scores}   p = {p:.3f}: {verdict}", f"      {comparison[key]['signature']}"]
    if "copy" in comparison["bleu"]:
        bleu, chrf = comparison["bleu"]["copy"], comparison["chrf"]["copy"]
        lines += ["", f"Copying the source: BLEU {bleu:.2f}, chrF {chrf:.2f}"]
    if left := comparison.get("untranslated"):
        lines += ["", f"Sentences left untranslated, and scored as they are: A {left['a']:,}, B {left['b']:,}"]
    for example in comparison["examples"]:
        lines += ["", f"Line {example['line']}, chrF {example['chrf_gain']:+.0f} for B"]
        lines += [
            f"  {key.capitalize():<10} {example[key]}" for key in ("source", "reference", "a", "b") if key in example
        ]
    return lines
