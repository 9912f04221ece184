"""Which two columns or fields of a table hold the source and the target."""

import json
import re
import unicodedata
from collections.abc import Sequence

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats.languages import candidates, is_known, matches
from pipeline.sources.files import File

_ROLES = (("source", "src", "original", "input"), ("target", "tgt", "trg", "translation", "translated", "output"))
_FILLER = re.compile(r"^(text|sentence|segment)[ _-]+|[ _-]*(text|string|sentence|segment)s?$")
_NOT_TEXT = re.compile(r"[-+\d.,:/ eET%]*\d[Z%]?|(https?://|www\.)\S+|CC-BY .*Attribution: .*|")


def plain(name: str) -> str:
    """A name as it is compared: without case, quotes or outer spaces."""
    return " ".join(unicodedata.normalize("NFC", name).strip(" \t\"'#*:\ufeff\xa0").casefold().split())


def by_name(names: Sequence[str], corpus: Corpus, languages: tuple[str, str]) -> tuple[int, int] | None:
    """The positions that the names settle: those in `columns`, else the languages, else "source" and "target"."""
    if corpus.columns and any(isinstance(column, str) for column in corpus.columns):
        return _only(*(_named(names, column) for column in corpus.columns))
    labels = [_label(name) for name in names]
    found = _only(candidates(labels, *languages), candidates(labels, *languages[::-1]))
    return found or _only(*([index for index, label in enumerate(labels) if label in role] for role in _ROLES))


def names_languages(names: Sequence[str]) -> bool:
    """Whether these are the names of different languages, whichever."""
    labels = [label for label in map(_label, names) if label]
    if all(len(name) <= 3 and name.istitle() for name in names):  # "It" and "Es" are words.
        return False
    return all(map(is_known, labels)) and not all(matches(label, labels[0]) for label in labels)


def choose(
    names: Sequence[str] | None, sample: Sequence[Sequence[str]], file: File, corpus: Corpus, languages: tuple[str, str]
) -> tuple[int, int]:
    """The source's and the target's position, from 0. The rows of `sample` are equally long."""
    width = len(names or sample[0])
    cells = [[row[index].strip() for row in sample] for index in range(width)]
    if corpus.columns and all(isinstance(column, int) for column in corpus.columns):
        source, target = (int(column) - 1 for column in corpus.columns)
        if max(source, target) < width:
            return source, target
    elif names and (found := by_name(names, corpus, languages)):
        return found[::-1] if not corpus.columns and _says_reversed(names, cells, found, languages) else found
    elif not corpus.columns and (not names or corpus.header):
        texts = [index for index in range(width) if not all(map(_NOT_TEXT.fullmatch, cells[index]))]
        if width == 2 or len(texts) == 2:
            return (0, 1) if width == 2 else (texts[0], texts[1])
    raise _unclear(names, cells, file, corpus, languages)


def _says_reversed(
    names: Sequence[str], cells: list[list[str]], found: tuple[int, int], languages: tuple[str, str]
) -> bool:
    """Whether a column such as `sourceLang` says that the "source" column is in our target language."""
    tags = [cells[i] for i, name in enumerate(names) if re.fullmatch(r"(source|src)[ _-]?lang(uage)?", plain(name))]
    is_target = any(column and all(candidates([tag], *languages[::-1]) for tag in column) for column in tags)
    return is_target and _label(names[found[0]]) in _ROLES[0]


def _unclear(
    names: Sequence[str] | None, cells: list[list[str]], file: File, corpus: Corpus, languages: tuple[str, str]
) -> UserError:
    titles: Sequence[str | int] = names or range(1, len(cells) + 1)
    shown = [f"{title} ({next(filter(None, column), '')[:30]!r})" for title, column in zip(titles, cells, strict=True)]
    fault = f"which columns hold {languages[0]} and {languages[1]} is unclear"
    if corpus.columns:
        fault = f"`columns: {_yaml_list(corpus.columns)}` does not pick two of its columns"
    message = f"{file}: {fault}. It has {', '.join(shown[:12])}{', ...' if len(shown) > 12 else ''}."
    if len(cells) < 2:
        return UserError(f"{message} A corpus needs two.")
    likeliest = sorted(sorted(range(len(cells)), key=lambda index: -_prose(cells[index]))[:2])
    line = f"- {{path: {yaml_text(corpus.path or str(file))}, columns: {_yaml_list([titles[i] for i in likeliest])}}}"
    return UserError(f"{message} Check `languages`, or name the source and the target in the recipe: {line}")


def _prose(cells: list[str]) -> int:
    """How much running text a column holds. Repeated cells, addresses and identifiers count for little."""
    texts = {cell for cell in cells if not _NOT_TEXT.fullmatch(cell)}
    return sum(min(len(text), 40) if " " in text or not (text.isascii() or "/" in text) else 1 for text in texts)


def yaml_text(value: str | int) -> str:
    """A value as it is written in a recipe's one-line mapping."""
    bare = isinstance(value, int) or (re.fullmatch(r"[A-Za-z/][\w./:*-]*\w", value) and value.lower() != "no")
    return str(value) if bare else json.dumps(value, ensure_ascii=False)


def _yaml_list(values: Sequence[str | int]) -> str:
    return f"[{', '.join(map(yaml_text, values))}]"


def _label(name: str) -> str:
    """What is left of `translation.en`, `en_text` or `English (US)`: the language."""
    label = re.sub(r"\s*\(.*\)$", "", re.sub(r"^(\w+\.)+(?=\w)", "", plain(name)))
    return _FILLER.sub("", label) or label


def _named(names: Sequence[str], column: str | int) -> list[int]:
    if isinstance(column, int):
        return [column - 1] if column <= len(names) else []
    exact = [index for index, name in enumerate(names) if name == column]
    return exact or [index for index, name in enumerate(names) if f".{plain(name)}".endswith(f".{plain(column)}")]


def _only(sources: list[int], targets: list[int]) -> tuple[int, int] | None:
    return (sources[0], targets[0]) if len(sources) == len(targets) == 1 and sources != targets else None
