"""A recipe's corpus entries, named, and as the pipeline takes them."""

from collections import Counter
from collections.abc import Iterable

from pipeline.corpus import Corpus, Download, Filters, Threshold
from pipeline.sources.transfer import public_url

from .schema import BackTranslation, CorpusEntry, GeneratedEntry, Recipe


def _file_name(location: str) -> str:
    return (public_url(location) if "://" in location else location).rstrip("/").rpartition("/")[2]


def _name(entry: CorpusEntry | GeneratedEntry) -> str:
    if isinstance(entry, CorpusEntry):
        return entry.name or _file_name(entry.path or entry.source or "")
    how = "back-translated" if isinstance(entry, BackTranslation) else "distilled"
    return entry.name or f"{how} {_file_name(entry.text or 'sources')}"


def named_entries(recipe: Recipe) -> dict[str, CorpusEntry | GeneratedEntry]:
    """Everything that is trained on. A corpus keeps its name when another is switched off."""
    return {name: entry for name, entry in by_name(recipe.data.listed).items() if entry.weight}


def switched_off(recipe: Recipe) -> list[str]:
    return [name for name, entry in by_name(recipe.data.listed).items() if not entry.weight]


def by_name(entries: Iterable[CorpusEntry | GeneratedEntry]) -> dict[str, CorpusEntry | GeneratedEntry]:
    """Each is named after its file, unless the recipe names it."""
    named, used = {}, Counter[str]()
    for entry in entries:
        name = _name(entry)
        used[name] += 1
        named[f"{name} ({used[name]})" if used[name] > 1 else name] = entry
    return named


def corpus_of(entry: CorpusEntry, name: str | None = None) -> Corpus:
    keep = Threshold(**entry.keep.model_dump()) if entry.keep else None
    return Corpus(name or _name(entry), keep=keep, **entry.model_dump(exclude={"name", "accept", "clean", "keep"}))


def filters_of(entry: CorpusEntry, recipe: Recipe) -> Filters:
    own = entry.clean.model_dump(exclude_none=True) if entry.clean else {}
    return Filters(**recipe.data.clean.model_dump() | own)


def downloads_of(recipe: Recipe) -> dict[str, Download]:
    return {key: Download(**entry.model_dump()) for key, entry in recipe.data.downloads.items()}
