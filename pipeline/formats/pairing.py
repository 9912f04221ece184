"""Sort the files of a folder, glob or archive into pairs of sides and files that hold both."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from model.errors import UserError
from model.text.language import Language
from pipeline.sources.files import File

from . import mo, tatoeba
from .advice import SideOption, likeliest_sides
from .columns import yaml_text
from .decoding import preview
from .detection import SUFFIXES, detect
from .languages import candidates, could_be_language, is_known, matches, notice_variants

log = logging.getLogger("raymt")

Part = tuple[File] | tuple[File, File]

_NEUTRAL_SUFFIX = re.compile(r"\.(txt|text|sgml?|xml|raw|tok)$", re.IGNORECASE)
_ROLES = {"src": 0, "source": 0, "tgt": 1, "trg": 1, "target": 1, "ref": 1}
_SGML_ROLE = re.compile(r"[-.](src|ref)(?=\.)")
_PAIR = re.compile(r"(?<![a-z])(?:([a-z]{2})[-_]([a-z]{2})|([a-z]{3})[-_]([a-z]{3}))(?![a-z])")
_PAIR_SUFFIX = re.compile(r"\.([a-z]{2,3}(?:_[A-Za-z]{2,4})?)-([a-z]{2,3}(?:_[A-Za-z]{2,4})?)$")  # As OPUS writes it.
_HELD_OUT = {"test", "dev", "devtest", "val", "valid", "validation"}
_SUGGESTED_AMONG = 12  # Files. Each is opened, which in a compressed archive is slow.


def pair_up(files: list[File], location: str, languages: tuple[str, str]) -> list[Part]:
    if len(files) == 1:
        return [(files[0],)]
    parts = _parts(files, languages) or _pairs_by_leading_tag(files, languages)
    if not parts:
        raise _unpaired(files, location, languages)
    parts = _without_other_pairs(parts, languages)
    tags = [_language_of(file, languages) or "" for part in parts if len(part) == 2 for file in part]
    notice_variants(location, tags, languages)
    used = {file for part in parts for file in part}
    if unused := [file for file in files if file not in used]:
        log.warning("%s: reading the %s-%s files, and not %s.", location, *languages, listing(unused))
    return parts


def pair_sides(sources: list[File], targets: list[File], languages: tuple[str, str]) -> list[Part]:
    """Match what the `source` and the `target` of a corpus name."""
    if len(sources) != len(targets):
        raise UserError(
            f"`source` names {len(sources)} files ({listing(sources)}) but `target` names {len(targets)} "
            f"({listing(targets)}). Each file needs one partner; ARCHIVE::MEMBER names one in an archive."
        )
    if len(sources) > 1:
        sources, targets = (sorted(files, key=lambda f: _split_tag(f, languages)[0]) for files in (sources, targets))
        for source, target, *stems in zip(
            sources, targets, _distinctions(sources, languages), _distinctions(targets, languages), strict=True
        ):
            if stems[0] != stems[1]:
                raise UserError(f"{source} and {target} are not named as partners. List each pair in the recipe.")
    for source, target in zip(sources, targets, strict=True):
        if source == target:
            raise UserError(f"{source} is both `source` and `target`. If it holds both sides, give it as `path`.")
    return list(zip(sources, targets, strict=True))


def check_one_split(parts: list[Part], location: str) -> None:
    """A data set's folder often holds its test set too, which must not be trained on by accident."""
    names = _relative([part[0] for part in parts])
    splits = [set(re.split(r"[^a-z]+", name.lower())) for name in names]
    has_training = any("train" in words and not words & _HELD_OUT for words in splits)
    if has_training and any(words & _HELD_OUT and "train" not in words for words in splits):
        raise UserError(
            f"{location} holds both training and held-out files ({listing([part[0] for part in parts])}). "
            "Pick those you mean with a glob, such as FOLDER/train* or ARCHIVE::*train*."
        )


def _groups(files: list[File], split_tag: Callable[[File], tuple[str, str]]) -> list[list[tuple[str, File]]]:
    """The files whose names differ only in a tag, each with its tag."""
    groups: dict[str, list[tuple[str, File]]] = defaultdict(list)
    for file in files:
        stem, tag = split_tag(file)
        groups[stem].append((tag, file))
    return list(groups.values())


def _pairs_by_leading_tag(files: list[File], languages: tuple[str, str]) -> list[Part]:
    """FLORES's layout: `eng_Latn.devtest` and `deu_Latn.devtest`."""
    return [pair for group in _groups(files, _split_leading_tag) if (pair := _pair(group, languages))]


def _parts(files: list[File], languages: tuple[str, str]) -> list[Part]:
    parts: list[Part] = []
    for group in _groups(files, lambda file: _split_tag(file, languages)):
        if release := tatoeba.Release.among([file for _, file in group]):
            parts += release.sides(languages)
        elif pair := _pair(group, languages):
            parts.append(pair)
        elif len(group) == 1:
            tag, file = group[0]
            if detect(file) not in (None, "sgml"):
                parts.append((file,))
            elif _is_wanted(tag, languages):
                raise UserError(f"{file} has no partner in the other language. Add it, or name the files with a glob.")
    return parts


def _unpaired(files: list[File], location: str, languages: tuple[str, str]) -> UserError:
    message = (
        f"{location}: no files pair up as {languages[0]} and {languages[1]} among {listing(files)}."
        " Check `languages`, or name the two sides in the recipe"
    )
    roles = _ROLES | {"mt": 1}
    likeliest = sorted(files, key=lambda file: roles.get(file.suffix[1:], 2))[:_SUGGESTED_AMONG]
    options = [
        SideOption(preview(file), _language_of(file, languages), roles.get(file.suffix[1:])) for file in likeliest
    ]
    if (sides := likeliest_sides(options, languages)) is None:
        return UserError(f"{message}, as `source` and `target`.")
    source, target = (yaml_text(str(likeliest[side])) for side in sides)
    return UserError(f"{message}, like - {{source: {source}, target: {target}}}")


def _language_of(file: File, languages: tuple[str, str]) -> str | None:
    """What a file's name says, if anything. `.mt` is a machine's translation more often than Maltese."""
    tags = [tatoeba.language_of(file), _split_tag(file, languages)[1], _split_leading_tag(file)[1]]
    tags.append(os.path.splitext(_NEUTRAL_SUFFIX.sub("", file.plain_name))[1][1:])
    return next((tag for tag in tags if _is_wanted(tag, languages) or (could_be_language(tag) and tag != "mt")), None)


def _is_wanted(tag: str, languages: tuple[str, str]) -> bool:
    return any(matches(tag, language) for language in languages)


def _are_wanted(tags: Sequence[str], languages: tuple[str, str]) -> bool:
    """Whether these are the two languages, in either order."""
    return all(map(matches, tags, languages)) or all(map(matches, tags, languages[::-1]))


def _split_leading_tag(file: File) -> tuple[str, str]:
    """The name without what precedes its first dot, and that."""
    folder, _, name = file.plain_name.replace("::", "/").rpartition("/")
    tag, _, rest = name.partition(".")
    return (str(file), "") if file.suffix in SUFFIXES else (f"{folder}/*.{rest}", tag)


def _split_tag(file: File, languages: tuple[str, str]) -> tuple[str, str]:
    """The name without its language, and the language: the name's end (`x.en`, `x_en-US.txt`), else its folder."""
    if file.suffix in SUFFIXES or mo.is_compiled(file):
        return str(file), ""
    name = _NEUTRAL_SUFFIX.sub("", _SGML_ROLE.sub("", file.plain_name.replace("::", "/")))
    if (both := _PAIR_SUFFIX.search(name)) and _are_wanted(both.groups(), languages):
        return str(file), ""
    patterns = (
        r"(?<=[./_-])[a-z]{2,3}[-_]([A-Z]{2}|[A-Z][a-z]{3})$",
        r"(?<=[./_-])[^\W\d_]+$",
        r"(?<=[./])[^./]+$",
        r"(?<=/)[^/]+(?=/[^/]*$)",
    )
    for pattern in patterns:
        match = re.search(pattern, name)
        if match and (match[0] in _ROLES or is_known(match[0]) or _is_wanted(match[0], languages)):
            return f"{name[: match.start()]}*{name[match.end() :]}", match[0]
    if match := re.search(r"(?<=\.)[a-z]{2}$", name):  # A less common language.
        return f"{name[: match.start()]}*", match[0]
    return str(file), ""


def _pair(group: list[tuple[str, File]], languages: tuple[str, str]) -> Part | None:
    tags = [tag for tag, _ in group]
    sides = []
    for side, role in enumerate(("src", "ref")):
        indexes = candidates(tags, languages[side], languages[1 - side])
        files = [group[index][1] for index in indexes] or [file for tag, file in group if _ROLES.get(tag) == side]
        # WMT has a -src and a -ref file of each language.
        sides.append([file for file in files if role in _SGML_ROLE.findall(str(file))] or files)
    if not all(sides):
        return None
    for files in sides:
        if len(files) > 1:
            raise UserError(f"{files[0]} and {files[1]} could be the same side. Name one with `source` or `target`.")
    return sides[0][0], sides[1][0]


def _without_other_pairs(parts: list[Part], languages: tuple[str, str]) -> list[Part]:
    """Beside `news.de-en.tsv`, `news.fr-en.tsv` is not meant."""
    names = _relative([part[0] for part in parts])
    named = [_pairs_in(name, languages) for name in names]
    ours = [any(_are_wanted(pair, languages) for pair in pairs) for pairs in named]
    if not any(ours):
        return parts
    return [part for part, pairs, our in zip(parts, named, ours, strict=True) if len(part) == 2 or our or not pairs]


def _pairs_in(name: str, languages: tuple[str, str]) -> list[list[str]]:
    def is_pair(tags: list[str]) -> bool:
        sure = [is_known(tag) or _is_wanted(tag, languages) for tag in tags]
        if all(sure):
            return True
        return any(sure) and all(map(could_be_language, tags)) and not Language.of("-".join(tags)).is_a_locale

    return list(filter(is_pair, ([tag for tag in groups if tag] for groups in _PAIR.findall(name))))


def _distinctions(files: list[File], languages: tuple[str, str]) -> list[list[str]]:
    """For each file, the words of its name that not all the others have."""
    words = [re.findall(r"[^\W\d_]+|\d+", file.plain_name) for file in files]
    shared = set(words[0]).intersection(*words)
    return [[word for word in name if word not in shared and not _is_wanted(word, languages)] for name in words]


def _relative(files: Sequence[File]) -> list[str]:
    names = [str(file).replace("::", "/") for file in files]
    paths = [name.split("/") for name in names]
    while all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def listing(files: Sequence[File]) -> str:
    return ", ".join(_relative(files)[:8]) + (f" and {len(files) - 8} more" if len(files) > 8 else "")
