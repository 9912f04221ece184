"""`evaluate` and `compare`: their test sets, and their results, which are what the commands print with --json."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict, cast

from model.errors import UserError
from model.search.engine import SearchConfig
from model.translate.arguments import GivenGlossary, checked_lines, items_of
from model.translate.translator import Translator
from pipeline.formats.reading import read_lines
from pipeline.prepare.held_out import further_of
from pipeline.shards import Texts

from ..interop.outside.engine import OutsideTranslator
from ..metrics import comparison, evaluation
from ..metrics.scoring import Scores
from ..translating.text_io import unequal_lines
from .loading import Location, Model, ModelSpec, as_glossary, as_translator, is_location

Text = Location | Sequence[str]  # A file, or its lines.
References = Text | Sequence[Text]
_A_TEXT = "a file or a list of lines"


class Evaluation(Scores):
    robustness: NotRequired[dict[str, float]]  # BLEU under each kind of noise.


class Estimate(TypedDict):
    score: float
    interval: float  # Half the width of the 95% interval.


class PairedScores(TypedDict):
    a: Estimate
    b: Estimate
    p_value: float
    signature: str
    copy: NotRequired[float]  # What the untranslated source scores, if it was given.


class Difference(TypedDict):
    line: int
    chrf_gain: float  # Of B over A.
    source: NotRequired[str]
    reference: str
    a: str
    b: str


class Comparison(TypedDict):
    a: str
    b: str
    sentences: int
    bleu: PairedScores
    chrf: PairedScores
    examples: list[Difference]
    untranslated: NotRequired[dict[str, int]]  # By a and by b, if an outside model left any sentence as it was.


def evaluate(
    model: Model,
    source: Text,
    reference: References,
    *,
    from_language: str | None = None,
    to: str | None = None,
    beam: int = 4,
    length_penalty: float | None = None,
    batch_tokens: int | None = None,
    split: bool = True,
    protect: bool = True,
    glossary: GivenGlossary | None = None,
    tokenized: Literal["paper", "lowercased"] | None = None,
    robustness: bool = False,
) -> Evaluation:
    """Translate `source` and score it, as `raymt evaluate --json` does. A text is a file or a list of lines."""
    if tokenized not in (None, "paper", "lowercased"):
        raise UserError(f"Unknown kind of BLEU {tokenized!r}. Choose paper or lowercased.")
    texts = read_test_set(source, reference)
    search = SearchConfig(beam, length_penalty)
    translator = as_translator(model, from_language, to)
    result = evaluation.evaluate(
        translator,
        texts,
        search,
        batch_tokens=batch_tokens,
        split=split,
        protect=protect,
        glossary=as_glossary(glossary, translator),
        tokenized=[tokenized] if tokenized else [],
        with_noise=robustness,
    )
    return cast(Evaluation, result.as_json())


def compare(
    a: Model | Text,
    b: Model | Text,
    *,
    reference: References,
    source: Text | None = None,
    from_language: str | None = None,
    to: str | None = None,
    language: str | None = None,
    beam: int = 4,
    examples: int = 5,
) -> Comparison:
    """Two systems' scores and a paired test, as `raymt compare --json` gives them.

    Each system is a model, which needs `source`, or its translations as a file or a list of lines.
    """
    texts = read_test_set(source, reference)
    names = [_name_of(a, "A"), _name_of(b, "B")]
    systems: list[comparison.System] = []
    for name, system in zip(names, (a, b), strict=True):
        if isinstance(system, Translator | ModelSpec) or (is_location(system) and not os.path.isfile(system)):
            if source is None:
                raise UserError(
                    f"{name} is no file of translations. If it is a model, add --source FILE (in Python, source=)."
                )
            systems.append(as_translator(system, None, None))
        else:
            translations = _read(system, name)
            _check_aligned(translations, _NamedLines("the reference", texts.references))
            systems.append(translations.lines)
    result = comparison.compare_systems(
        names,
        _directed(systems, from_language, to, language),
        texts,
        has_sources=source is not None,
        language=language,
        fallback_language=to,
        examples=examples,
        beam=beam,
    )
    return cast(Comparison, result)


def _directed(
    systems: list[comparison.System], from_language: str | None, to: str | None, language: str | None
) -> list[comparison.System]:
    """An outside model, M2M-100 or NLLB takes the languages that are not named from the other model."""

    def is_open(system: Translator) -> bool:
        is_chosen = system.direction and not from_language and not to
        return (isinstance(system, OutsideTranslator) or system.directions.any_pair) and not is_chosen

    directed = list(systems)
    source, target = from_language, to
    for index, system in enumerate(systems):
        if isinstance(system, Translator) and not is_open(system):
            directed[index] = own = system.towards(from_language, to)
            source, target = source or own.languages[0], target or own.languages[1]
    for index, system in enumerate(systems):
        if isinstance(system, Translator) and is_open(system):
            directed[index] = system.towards(source, target or language)
    return directed


def _name_of(system: Model | Text, letter: str) -> str:
    if isinstance(system, ModelSpec):
        return system.location
    return os.fspath(system) if is_location(system) else letter


class _NamedLines(NamedTuple):
    name: str  # For errors.
    lines: list[str]


def read_test_set(source: Text | None, reference: References) -> Texts:
    """An SGML file may hold several references. Without a source, the first reference stands in for it."""
    first, *others = _each_reference(reference)
    references = _read(first, "the reference")
    sources = references if source is None else _read(source, "source")
    _check_aligned(sources, references)
    further = further_of(references.lines)
    for text in others:
        other = _read(text, "a further reference")
        _check_aligned(sources, other)
        further += [list(other.lines), *further_of(other.lines)]
    return Texts(sources.lines, references.lines, further)


def _read(text: Text, name: str) -> _NamedLines:
    if is_location(text):
        name = os.fspath(text)
        lines = list(read_lines(name))
    else:
        lines = list(checked_lines(items_of(text, name, _A_TEXT), name))
    if not lines:
        raise UserError(f"{name} has no lines. Give a test set of at least one.")
    return _NamedLines(name, lines)


def _check_aligned(first: _NamedLines, second: _NamedLines) -> None:
    if len(first.lines) != len(second.lines):
        raise unequal_lines(first.name, second.name, len(first.lines), len(second.lines))


def _each_reference(reference: References) -> list[Text]:
    """A list holds several references if it holds lists, or files."""
    if is_location(reference):
        return [reference]
    items = list(items_of(reference, "reference", _A_TEXT))
    several = all(os.path.isfile(item) if isinstance(item, str) else _is_a_text(item) for item in items)
    return items if items and several else [items]


def _is_a_text(item: object) -> bool:
    return isinstance(item, os.PathLike | Iterable)
