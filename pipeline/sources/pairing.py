"""Sort the files of a folder, glob or archive into pairs of sides and files that hold both."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence

from model.errors import UserError
from pipeline.formats.columns import yaml_text
from pipeline.formats.detection import SUFFIXES, detect
from pipeline.formats.languages import candidates, is_known, matches
from pipeline.sources.files import File

log = logging.getLogger("raymt")

Part = tuple[File] | tuple[File, File]

_NEUTRAL_SUFFIX = re.compile(r"\.(txt|text|sgml?|xml|raw|tok)$", re.IGNORECASE)
_ROLES = {"src": 0, "source": 0, "tgt": 1, "trg": 1, "target": 1, "ref": 1}
_SGML_ROLE = re.compile(r"[-.](src|ref)(?=\.)")
_PAIR = re.compile(r"(?<![a-z])([a-z]{2})[-_]([a-z]{2})(?![a-z])")


def pair_up(files: list[File], location: str, languages: tuple[str, str]) -> list[Part]:
    if len(files) == 1:
        return [(files[0],)]
    groups: dict[str, list[tuple[str, File]]] = defaultdict(list)
    for file in files:
        stem, tag = _split_tag(file, languages)
        groups[stem].append((tag, file))
    parts: list[Part] = []
    for group in groups.values():
        if pair := _pair(group, languages):
            parts.append(pair)
        elif len(group) == 1:
            tag, file = group[0]
            if detect(file) not in (None, "sgml"):
                parts.append((file,))
            elif any(matches(tag, language) for language in languages):
                raise UserError(f"{file} has no partner in the other language. Add it, or name the files with a glob.")
    if not parts:
        ranks = _ROLES | {"mt": 1}
        example = [yaml_text(str(f)) for f in sorted(files, key=lambda f: ranks.get(f.suffix[1:], 2))]
        raise UserError(
            f"{location}: no files pair up as {languages[0]} and {languages[1]} among {_listing(files)}. Check "
            f"`languages`, or name the two sides in the recipe, like - {{source: {example[0]}, target: {example[1]}}}"
        )
    parts = _without_other_pairs(parts, languages)
    used = {file for part in parts for file in part}
    if unused := [file for file in files if file not in used]:
        log.warning("%s: reading the %s-%s files, and not %s.", location, *languages, _listing(unused))
    return parts


def pair_sides(sources: list[File], targets: list[File], languages: tuple[str, str]) -> list[Part]:
    """Match what the `source` and the `target` of a corpus name."""
    if len(sources) != len(targets):
        raise UserError(
            f"`source` names {len(sources)} files ({_listing(sources)}) but `target` names {len(targets)} "
            f"({_listing(targets)}). Each file needs one partner; ARCHIVE::MEMBER names one in an archive."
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
    held_out = {"test", "dev", "val", "valid", "validation"}
    if any("train" in s and not s & held_out for s in splits) and any(
        s & held_out and "train" not in s for s in splits
    ):
        raise UserError(
            f"{location} holds both training and held-out files ({_listing([part[0] for part in parts])}). "
            "Pick those you mean with a glob, such as FOLDER/train* or ARCHIVE::*train*."
        )


def _split_tag(file: File, languages: tuple[str, str]) -> tuple[str, str]:
    """The name without its language, and the language: the name's end (`x.en`, `x_en-US.txt`), else its folder."""
    if file.suffix in SUFFIXES:
        return str(file), ""
    name = _NEUTRAL_SUFFIX.sub("", _SGML_ROLE.sub("", file.plain_name.replace("::", "/")))
    if (both := re.search(r"\.([a-z]{2})-([a-z]{2})$", name)) and set(both.groups()) == set(languages):
        return str(file), ""
    patterns = (
        r"(?<=[./_-])[a-z]{2,3}[-_]([A-Z]{2}|[A-Z][a-z]{3})$",
        r"(?<=[./_-])[^\W\d_]+$",
        r"(?<=[./])[^./]+$",
        r"(?<=/)[^/]+(?=/[^/]*$)",
    )
    for pattern in patterns:
        match = re.search(pattern, name)
        if match and (match[0] in _ROLES or is_known(match[0]) or any(matches(match[0], lang) for lang in languages)):
            return f"{name[: match.start()]}*{name[match.end() :]}", match[0]
    if match := re.search(r"(?<=\.)[a-z]{2}$", name):  # A language that the table of spellings lacks.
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
    named = [[set(pair) for pair in _PAIR.findall(name) if all(map(is_known, pair))] for name in names]
    if not any(set(languages) in pairs for pairs in named):
        return parts
    return [p for p, pairs in zip(parts, named, strict=True) if len(p) == 2 or not pairs or set(languages) in pairs]


def _distinctions(files: list[File], languages: tuple[str, str]) -> list[list[str]]:
    """For each file, the words of its name that not all the others have."""
    words = [re.findall(r"[^\W\d_]+|\d+", file.plain_name) for file in files]
    shared = set(words[0]).intersection(*words)
    return [[word for word in name if word not in shared and word not in languages] for name in words]


def _relative(files: Sequence[File]) -> list[str]:
    names = [str(file).replace("::", "/") for file in files]
    paths = [name.split("/") for name in names]
    while all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def _listing(files: Sequence[File]) -> str:
    return ", ".join(_relative(files)[:8]) + (f" and {len(files) - 8} more" if len(files) > 8 else "")
