"""Signs that a corpus is not what its owner thinks: misaligned, swapped, tokenized, or in the wrong language."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from model.errors import UserError
from model.text.directions import Direction
from model.text.language import Language
from pipeline.corpus import Row, accepting
from pipeline.formats.identification import can_identify, codes_for, identified_code

from .scripts import hides_its_language, named_script, script_of, scripts_of

BLOCK, SMALLEST_BLOCK, SAMPLE, EXCERPT = 500, 50, 200, 400
ALIGNED_CORRELATION = 0.3
VARIED_LENGTHS = 0.15  # Deviation of log lengths.
SORTED_CORRELATION = 0.7  # Of length with place.
SHORTEST_SENTENCES = 20  # Characters, at the median.
# A space before a full stop or a comma, a mark of BPE or SentencePiece, or an escape of Moses.
TOKENIZED = re.compile(r"\w [.,。，](?: |$)|@@ |\u2581|&apos;|&quot;")
FEWEST_JUDGED = 5  # Rows.
PASSAGE, PASSAGES, FEWEST_PASSAGES = 100, 30, 3  # The characters of one, and how many of them vote on a language.
NEARLY_ALL, MOST, FEW = 0.9, 0.6, 0.1  # Shares of a sample.


def first_misaligned(source_lengths: ArrayLike, target_lengths: ArrayLike) -> int | None:
    """The start of the first run of consecutive rows whose sides' lengths have nothing to do with each other."""
    return next(iter(unrelated_blocks(source_lengths, target_lengths)), None)


def unrelated_blocks(source_lengths: ArrayLike, target_lengths: ArrayLike) -> dict[int, int]:
    """The rows in each such run, by its start."""
    lengths = np.log1p(np.array([source_lengths, target_lengths]))
    blocks = {
        start: lengths[:, start : start + BLOCK] for start in range(0, lengths.shape[1] - SMALLEST_BLOCK + 1, BLOCK)
    }
    return {
        start: block.shape[1]
        for start, block in blocks.items()
        if _lengths_can_tell(block) and np.corrcoef(block)[0, 1] < ALIGNED_CORRELATION
    }


def _lengths_can_tell(block: NDArray[np.float64]) -> bool:
    """Log lengths [2, N] say little where they are all alike, sorted, or those of a list of words."""
    if block.std(axis=1).min() <= VARIED_LENGTHS or np.median(block, axis=1).max() < np.log1p(SHORTEST_SENTENCES):
        return False
    with_place = np.corrcoef(np.arange(block.shape[1]), block)[0, 1:]
    return bool(abs(with_place).max() < SORTED_CORRELATION)


def misalignment(row: Row) -> str:
    return (
        f"looks misaligned within {BLOCK} pairs of {row.file} line {row.line}: the two sides' lengths are"
        " unrelated. Look for a missing or extra line there."
    )


def mostly_shifted(row: Row) -> str:
    return (
        f"looks misaligned from {row.file} line {row.line}: most of the pairs that follow do not translate each other."
        " Look for a missing or extra line there, or before it."
    )


def sampled(rows: int, most: int = SAMPLE) -> list[int]:
    """Evenly spread places."""
    return np.linspace(0, rows - 1, min(rows, most), dtype=int).tolist()


def flaws_of(sample: Sequence[Row], languages: Direction, written: Collection[str] = ()) -> dict[str, str]:
    """What is wrong and how to mend it, by kind. `written` are the languages that the model learns to write from it."""
    sample = [row for row in sample if row.source.strip() and row.target.strip() and row.source != row.target]
    if len(sample) < FEWEST_JUDGED:
        return {}
    found = {}
    sources, targets = [row.source[:EXCERPT] for row in sample], [row.target[:EXCERPT] for row in sample]
    if _are_swapped(sources, targets, languages):
        row = sample[0]
        found["swapped"] = (
            f"has its sides swapped, for a model from {' into '.join(languages)}: {row.file} line {row.line} gives"
            f" the source {row.source[:60]!r} and the target {row.target[:60]!r}. Correct `languages`, or exchange"
            " its `source` and `target` or its `columns`, as in `columns: [2, 1]`."
        )
    for texts, language in zip((sources, targets), languages, strict=True):
        if "swapped" not in found and (other := _other_language(texts, language)):
            row = sample[len(sample) // 2]
            found["language"] = (
                f"has a side in {other}, where {language} is expected: {row.file} line {row.line} has"
                f" {texts[len(sample) // 2][:80]!r}. Correct `languages`, or its files or `columns`."
            )
        tokenized = [(row, text) for row, text in zip(sample, texts, strict=True) if TOKENIZED.search(text)]
        if len(tokenized) > len(texts) / 2:
            row, text = tokenized[0]
            found["tokenized"] = (
                f"is already tokenized: the pair at {row.file} line {row.line} has {text[:80]!r}."
                " A model of it would read and write only such text. Use the raw text."
            )
        if language in written and (mixture := _mixture(sample, texts, language)):
            found["scripts"] = mixture
    return found


def refuse_unaccepted(kind: str, message: str, accepted: Collection[str], is_generated: bool = False) -> None:
    if kind not in accepted:
        raise UserError(f"{message} {accepting(kind, accepted, is_generated)}")


def _are_swapped(sources: Sequence[str], targets: Sequence[str], languages: Direction) -> bool:
    """One language is on the wrong side and not on its own, so the other need not be one that can be identified.

    Short passages vote, as the identifier is always sure of a long text, even between Bosnian and Croatian.
    """
    source, target = (Language.of(language).code for language in languages)
    if source == target:
        return False
    for language, own, other in ((source, sources, targets), (target, targets, sources)):
        passages = _passages(other)
        is_suspect = len(passages) >= FEWEST_PASSAGES and identified_code(" ".join(passages)) == language
        if is_suspect and _share_in(language, passages) >= MOST and _share_in(language, _passages(own)) <= FEW:
            return True
    return False


def _other_language(texts: Sequence[str], language: str) -> str | None:
    """The one that nearly all passages are in, if none is in `language`."""
    passages = _passages(texts)
    if len(passages) < PASSAGES or not can_identify(language) or hides_its_language(language):
        return None
    if (other := identified_code(" ".join(passages))) in codes_for(language):
        return None
    votes = Counter(map(identified_code, passages))
    is_all_other = votes[other] >= NEARLY_ALL * len(passages) and votes.keys().isdisjoint(codes_for(language))
    return other if is_all_other else None


def _passages(texts: Sequence[str]) -> list[str]:
    text = " ".join(texts)
    step = max(PASSAGE, len(text) // PASSAGES)
    return [text[start : start + PASSAGE] for start in range(0, len(text) - PASSAGE // 2, step)]


def _share_in(language: str, passages: Sequence[str]) -> float:
    return sum(identified_code(passage) == language for passage in passages) / max(1, len(passages))


def _mixture(sample: Sequence[Row], texts: Sequence[str], language: str) -> str | None:
    """Where `language` names a script, cleaning drops the other, so only a corpus that nearly lacks it is refused."""
    if (scripts := scripts_of(language)) is None:
        return None
    found = [script_of(text, language) for text in texts]
    counts, code = Counter(filter(None, found)), Language.of(language).code
    if counts.total() < FEWEST_JUDGED:
        return None
    rare, usual = sorted(scripts, key=counts.__getitem__)
    is_mixed = counts[rare] >= FEW * counts.total()
    if named_script(language) == rare and not is_mixed:
        row = sample[found.index(usual)]
        return f"is in {code}-{usual} and not in {language}, as at {row.file} line {row.line}. Correct `languages`."
    if named_script(language) or not is_mixed:
        return None
    row = sample[found.index(rare)]
    return (
        f"mixes two scripts, and so would the model: {counts[rare] / counts.total():.0%} of a sample is in {rare},"
        f" such as {row.file} line {row.line}. To train on one, write {code}-{usual} or {code}-{rare} for {language}"
        " in `languages`."
    )
