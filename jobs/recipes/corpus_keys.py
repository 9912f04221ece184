"""Which corpus a dotted key means, as `crawl` does in `data.train.crawl.weight`."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from model.errors import UserError

from .corpora import by_name
from .documents import Origin
from .schema import BackTranslation, CorpusEntry, Distillation, GeneratedEntry

LISTS: dict[str, type[CorpusEntry | GeneratedEntry]] = {
    "train": CorpusEntry,
    "back_translation": BackTranslation,
    "distillation": Distillation,
}
NAMING_KEYS = ("name", "path", "source", "text")


def numbered(document: dict[str, Any], parts: list[str], origin: Origin) -> list[str]:
    """The key's parts, with a corpus's place in its list for its name. Any other key comes back as it is."""
    data = document.get("data")
    if len(parts) < 3 or parts[0] != "data" or parts[1] not in LISTS or not isinstance(data, dict):
        return parts
    listed, kind, rest = data.get(parts[1]), LISTS[parts[1]], parts[2:]
    if isinstance(listed, str):
        listed = data[parts[1]] = {"path": listed}
    if not listed or not isinstance(listed, list | dict):
        return parts
    is_alone = isinstance(listed, dict)  # One entry may stand without its list, and then its keys need no name.
    entries = [_named_only(entry, kind) for entry in ([listed] if is_alone else listed)]
    corpora = _Corpora(".".join(parts[:2]), entries, origin)

    # A name may hold dots, and even a key, as train.source does. It ends before the last key that leaves a known name.
    before_a_key = [length for length in range(len(rest) - 1, 0, -1) if rest[length] in kind.model_fields]
    if is_alone and not before_a_key and (len(rest) == 1 or rest[0] in kind.model_fields):
        return parts
    lengths = before_a_key or list(range(len(rest), 0, -1))
    for length in lengths:
        if (place := corpora.find(".".join(rest[:length]))) is not None:
            return [*parts[:2], *([] if is_alone else [str(place)]), *rest[length:]]
    if is_alone and rest[0] in kind.model_fields:
        return parts
    raise corpora.unknown(".".join(rest[: lengths[-1]]))


def _named_only(entry: Any, kind: type[CorpusEntry | GeneratedEntry]) -> CorpusEntry | GeneratedEntry:
    """The recipe is not checked yet, so an entry may hold anything."""
    given = entry if isinstance(entry, dict) else {"path": entry}
    values: dict[str, Any] = {key: str(given[key]) if given.get(key) else None for key in NAMING_KEYS}
    return kind.model_construct(**values)


def _short_names(name: str, entry: CorpusEntry | GeneratedEntry) -> set[str]:
    """A file's name, and what is left as its endings come off: crawl.tsv.gz, crawl.tsv and crawl."""
    if entry.name:
        return {entry.name}
    name = re.sub(r" \(\d+\)$", "", name)
    file = name.partition(" ")[2] if isinstance(entry, GeneratedEntry) else name
    return {name, file, *(file[: dot.start()] for dot in re.finditer(r"\.", file))}


class _Corpora:
    def __init__(self, key: str, entries: Sequence[CorpusEntry | GeneratedEntry], origin: Origin) -> None:
        self.key, self.origin = key, origin
        named = by_name(entries)
        self.names = list(named)
        self.short_names = [_short_names(name, entry) for name, entry in named.items()]

    def find(self, wanted: str) -> int | None:
        if wanted.isdecimal() and int(wanted) < len(self.names):
            return int(wanted)
        exact = [place for place, name in enumerate(self.names) if name == wanted]
        if exact and f"{wanted} (2)" not in self.names:
            return exact[0]
        places = [place for place, names in enumerate(self.short_names) if wanted in names]
        if len(places) > 1:
            choices = " or ".join(f"{self.names[place]} (`{self.key}.{place}`)" for place in places)
            raise UserError(
                f"{self.origin}: `{wanted}` could be {choices}. Write its number, or give each corpus a `name`."
            )
        return places[0] if places else None

    def unknown(self, wanted: str) -> UserError:
        meanings = {short: name for name, shorts in zip(self.names, self.short_names, strict=True) for short in shorts}
        near = difflib.get_close_matches(wanted, sorted(meanings), n=1)
        cure = f"Did you mean `{meanings[near[0]]}`?" if near else f"It has {', '.join(self.names)}."
        return UserError(f"{self.origin}: {self.key} has no corpus `{wanted}`. {cure}")
