"""Pair documents with their translations by name. A site is seldom translated whole, so some may have no partner."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.sources.downloads import Fetcher
from pipeline.sources.files import File
from pipeline.sources.locations import find_files
from pipeline.storage.addresses import public

from .detection import document_format
from .languages import matches
from .pairing import Part, listing

log = logging.getLogger("raymt")

_WILDCARDS = re.compile(r"\*+/?|\?|\[.*?]")
_TAG = re.compile(r"(?:^|[./_-])([A-Za-z]{2,3})(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3}))?(?=[./_-]|$)")


def pair_documents(corpus: Corpus, languages: tuple[str, str], fetcher: Fetcher) -> list[Part]:
    locations = corpus.source or "", corpus.target or ""
    sources, targets = (_documents(location, corpus, languages, fetcher) for location in locations)
    if set(sources) == set(targets):
        raise UserError(f"{public(locations[0])} is both `source` and `target`. Name each language's documents.")
    if len(sources) == len(targets) == 1 and locations == (str(sources[0]), str(targets[0])):
        return [(sources[0], targets[0])]
    # docs/*.md also matches docs/*.de.md, and docs/ holds docs/de/.
    shared = set(sources) & set(targets)
    larger = sources if len(sources) > len(targets) else targets
    larger[:] = [file for file in larger if file not in shared]

    names = {
        file: _own_name(file, at) for at, files in zip(locations, (sources, targets), strict=True) for file in files
    }
    partners = _partners(sources, targets, names.__getitem__)
    taken = {*partners, *partners.values()}
    rest = ([file for file in files if file not in taken] for files in (sources, targets))
    partners |= _partners(next(rest), next(rest), lambda file: _bare(names[file], languages))
    if not partners and len(sources) == len(targets) == 1:
        partners = {sources[0]: targets[0]}
    if not partners:
        raise UserError(
            f"No file of `source` ({listing(sources)}) is named as one of `target` ({listing(targets)})."
            " Give partners the same name, or list each pair in the recipe."
        )
    taken = {*partners, *partners.values()}
    if alone := [file for file in (*sources, *targets) if file not in taken]:
        log.warning("%s: not reading what has no partner of the same name: %s.", corpus.name, listing(alone))
    return [(source, partners[source]) for source in sources if source in partners]


def _documents(location: str, corpus: Corpus, languages: tuple[str, str], fetcher: Fetcher) -> list[File]:
    """Without the pictures and style sheets among them."""
    files = find_files(location, fetcher, with_pages=True)

    def is_document(file: File) -> bool:
        is_text = file.suffix in ("", ".txt") or any(matches(file.suffix[1:], language) for language in languages)
        return is_text or document_format(file) not in (None, "json")

    documents = files if corpus.format else list(filter(is_document, files)) or files
    if others := sorted(set(files) - set(documents), key=str):
        cure = "If they are text or string files, name them with a glob of their own"
        log.warning("%s: not reading %s. %s.", corpus.name, listing(others), cure)
    return documents


def _own_name(file: File, location: str) -> str:
    """What the location's folder or wildcards leave open."""
    start, *rest = _WILDCARDS.split(public(location).removeprefix("file://"))
    return str(file).removeprefix(start).removesuffix(rest[-1] if rest else "").lstrip("/:")


def _bare(name: str, languages: tuple[str, str]) -> str:
    """Without its language and its format."""
    name = _TAG.sub(lambda tag: "" if any(matches(tag[1], each) for each in languages) else tag[0], name)
    return re.sub(r"\.[A-Za-z]+$", "", name).lstrip("./_-")


def _partners(sources: Sequence[File], targets: Sequence[File], name_of: Callable[[File], str]) -> dict[File, File]:
    """Of the names that each side has once."""
    named: dict[str, tuple[list[File], list[File]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((sources, targets)):
        for file in files:
            named[name_of(file)][side].append(file)
    return {own[0]: other[0] for own, other in named.values() if len(own) == len(other) == 1}
