"""BLEU and chrF by sacreBLEU, on detokenized text without its tags."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NotRequired, TypedDict, cast

from sacrebleu.metrics import BLEU, CHRF

from pipeline.shards import Texts

from .bleu_tokenizers import bleu_tokenizer
from .tokenized_bleu import KINDS, FurtherReferences, Kind, tokenized_bleu
from .untagged import TAGS_REMOVED, untagged_lines, untagged_references


class Scores(TypedDict):
    bleu: float
    chrf: float
    signature: str
    chrf_signature: str
    copy_bleu: NotRequired[float]  # Of the untranslated sources.
    copy_chrf: NotRequired[float]
    paper_bleu: NotRequired[float]
    lowercased_bleu: NotRequired[float]
    preservation: NotRequired[dict[str, float]]  # The shares kept, of the kinds that the sources have.
    untranslated: NotRequired[int]  # Sentences that an outside model left as they were, if any.
    directions: NotRequired[dict[str, "Scores"]]  # Of each, where the rest are means.


def bleu_metric(target_language: str, references: Sequence[str] = ()) -> BLEU:
    """The references show the script of a language that is not recognised."""
    return BLEU(tokenize=bleu_tokenizer(target_language, references), force=True)


def score(
    translations: Sequence[str],
    references: list[str],
    target_language: str,
    extra: Sequence[Kind] = (),
    further: FurtherReferences = (),
    sources: Sequence[str] = (),
) -> Scores:
    """With `sources`, also what copying them would get."""
    plain = untagged_references(Texts([], references, further))
    remark = "" if plain.references == references else TAGS_REMOVED
    translations, references, further = untagged_lines(translations), plain.references, plain.further_references
    bleu, chrf = bleu_metric(target_language, references), CHRF()
    all_references: Any = [references, *further]  # sacreBLEU takes a None for a missing one, whatever its types say.
    scores = Scores(
        bleu=bleu.corpus_score(translations, all_references).score,
        chrf=chrf.corpus_score(translations, all_references).score,
        signature=f"{bleu.get_signature()}{remark}",
        chrf_signature=f"{chrf.get_signature()}{remark}",
    )
    if copies := untagged_lines(sources):
        scores["copy_bleu"] = bleu.corpus_score(copies, all_references).score
        scores["copy_chrf"] = chrf.corpus_score(copies, all_references).score
    if "paper" in extra:
        scores["paper_bleu"] = tokenized_bleu(translations, references, target_language, "paper", further)
    if "lowercased" in extra:
        scores["lowercased_bleu"] = tokenized_bleu(translations, references, target_language, "lowercased", further)
    return scores


def mean_scores(each: Mapping[str, Scores]) -> Scores:
    """Of the named directions, which count alike. One that lacks a figure is left out of its mean."""

    def mean(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return means(values)
        return fmean(values) if isinstance(values[0], float) else " ".join(dict.fromkeys(values))

    def means(parts: list[Any]) -> dict[str, Any]:
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: mean([part[key] for part in parts if key in part]) for key in keys}

    return cast(Scores, means(list(each.values())) | {"directions": dict(each)})


def describe(scores: Scores, label: str = "") -> str:
    lines = [f"BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}{label}  {scores['signature']}"]
    if "copy_bleu" in scores:
        lines.append(f"  Copying the source: BLEU {scores['copy_bleu']:.2f}, chrF {scores['copy_chrf']:.2f}")
    extra = {title: scores.get(f"{kind}_bleu") for kind, title in KINDS.items()}
    lines += [f"  {title}: {bleu:.2f}{label}" for title, bleu in extra.items() if bleu is not None]
    for name, each in scores.get("directions", {}).items():
        lines.append(f"  {name}: BLEU {each['bleu']:.2f}, chrF {each['chrf']:.2f}")
    return "\n".join(lines)
