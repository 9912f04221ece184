"""Which files in --out are a run's own. raymt deletes or replaces no others.

Each command ends by recording what it has made. One that was killed could not, so after it, and in an older run's
folder, which has no record, a file is the run's if a run would give it that name.
"""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from model.errors import UserError, check_format
from pipeline.storage.folder import Folder, StorageError, recording_writes

FORMAT_VERSION = 1
LEDGER, STATE, ACTIVITY = ".files.json", "run.json", ".activity.json"
VARIATIONS = "variations"

_TOKENIZERS = r"(source_)?tokenizer\.(model|lookup)"
_MODEL = rf"(config|glossary)\.json|(model|training_sources)\.safetensors|{_TOKENIZERS}"
_STEPS = r"(copy|survey|read|align|unscored|similarity|generate|clean|shuffle\d+|vocabulary|tokenize)(-done)?"
_WORK = rf"purpose|{_STEPS}/\d+(-\d+)?|(raw|clean)-\d+"  # The last kind is no longer written.
_DATA = rf"manifest\.json|{_TOKENIZERS}|(train|valid|test)/\d{{5,}}\.parquet|work/({_WORK})"
# What a run puts into --out, and, for a folder, the names inside.
NAMES = {
    "data": rf"([0-9a-f]{{16}}/)?({_DATA})",
    "checkpoints": r"step-\d{8,}/(checkpoint\.json|(model|optimizer)\.safetensors)",
    "metrics": r"step-\d{8,}\.json",
    "model": _MODEL,
    "init": rf"{_MODEL}|replay\.parquet",
    "translations": r"[^/]+\.txt",
    ".ray-train": r"[0-9a-f]{32}/.+",  # No longer written, but older runs hold it.
    **dict.fromkeys([STATE, ACTIVITY, "report.json", "recipe.yaml", "attention.html", "table.md", "ray.log"]),
}
_PARTIAL = re.compile(r"(?P<folder>.*/)?\.(?P<name>[^/]+)\.(\d+-)?[0-9a-f]{8}\.partial")


def is_a_runs_name(path: str) -> bool:
    if partial := _PARTIAL.fullmatch(path):
        path = (partial["folder"] or "") + partial["name"]
    top, _, rest = path.partition("/")
    return top in NAMES and bool(re.fullmatch(NAMES[top] or "", rest))


def holds_a_run(out: Folder) -> bool:
    return _stored_ledger(out) is not None or stored_key(out) is not None


def stored_key(out: Folder) -> str | None:
    """The identity in the folder's run.json, if raymt wrote that."""
    state = json_object(out, STATE)
    key = state.get("key") if "format_version" in state else None
    return key if isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key) else None


def json_object(out: Folder, name: str) -> dict[str, object]:
    """Empty if the file is missing, or is anything else. One that the storage refuses to show is an error."""
    try:
        document = json.loads(out.read_if_present(name) or b"{}")
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _stored_ledger(out: Folder) -> dict[str, object] | None:
    ledger = json_object(out, LEDGER)
    if "made_by_raymt" not in ledger:
        return None
    check_format(ledger, FORMAT_VERSION, out / LEDGER)
    return ledger


class Ownership:
    """Needs the folder's lock. `translations` are the names of the test sets that this command may write."""

    def __init__(self, out: Folder, translations: Iterable[str] = ()) -> None:
        self.out, self._translations = out, {f"translations/{name}.txt" for name in translations}
        ledger, files = _stored_ledger(out), self._listing()
        if ledger is None and out.exists(LEDGER) and stored_key(out) is None:
            raise self._in_the_way(LEDGER)
        recorded = ledger["made_by_raymt"] if ledger else []
        self.own = files.intersection(recorded if isinstance(recorded, list) else [])
        has_unrecorded_files = ledger.get("in_use") if ledger else stored_key(out)
        if has_unrecorded_files:
            self.own |= set(filter(self._would_write, files))
        self.others = files - self.own

    def __enter__(self) -> Self:
        """Refuses a folder in which a run would replace another's file."""
        if clashes := sorted(filter(self._would_write, self.others)):
            raise self._in_the_way(clashes[0])
        self._record(in_use=True)
        self._delete(path for path in self.own if _PARTIAL.fullmatch(path) or path.startswith(".ray-train/"))
        self._stack = ExitStack()
        self._written = self._stack.enter_context(recording_writes())
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        self.out = replace(self.out, patient=self.out.patient and kind is None)
        with suppress(StorageError):  # The record then stays in use, as after a kill.
            files = self._listing()
            written = {path for path in files if (self.out / path).uri in self._written}
            self.own = (files & self.own) | written | set(filter(self._would_write, files - self.others))
            self._record(in_use=False)

    def require_own(self, folder: str) -> None:
        """Before a folder is replaced as a whole."""
        if theirs := self.others_in(folder):
            raise self._in_the_way(theirs[0])

    def others_in(self, folder: str) -> list[str]:
        return sorted(path for path in self.others if path == folder or path.startswith(f"{folder}/"))

    def owns(self, location: str) -> bool:
        """Whether `location` is one of the run's files, or a folder with some."""
        path = Folder.at(location).resolved().removeprefix(f"{self.out.resolved()}/")
        return any(f"{own}/".startswith(f"{path}/") for own in self.own)

    def variations(self) -> list["Ownership"]:
        """Of a sweep."""
        names = (self.out / VARIATIONS).names() if VARIATIONS in self._folders else []
        folders = (self.out / VARIATIONS / name for name in names)
        return [Ownership(folder) for folder in folders if holds_a_run(folder)]

    def discard(self, spare: Iterable[str] = ()) -> None:
        """Manifests go first, so that a crash leaves nothing half in use."""
        manifests = ("manifest.json", "checkpoint.json", "config.json")
        self._delete(sorted(self.own - set(spare), key=lambda path: (not path.endswith(manifests), path == STATE)))

    def _delete(self, paths: Iterable[str]) -> None:
        paths = list(paths)
        for path in paths:
            self.out.delete(path)
        self.own -= set(paths)
        folders = {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}
        for folder in sorted(folders, reverse=True):
            self.out.delete_if_empty(folder)

    def _would_write(self, path: str) -> bool:
        if path.startswith("translations/") and not _PARTIAL.fullmatch(path):
            return path in self._translations
        return path in NAMES or is_a_runs_name(path)  # A file may stand where a run needs a folder.

    def _listing(self) -> set[str]:
        self._folders = self.out.names()
        names = [name for name in self._folders if name in NAMES or is_a_runs_name(name)]
        return {path for name in names for path in self.out.files(name)}

    def _record(self, in_use: bool) -> None:
        self.out.write_json(
            LEDGER, {"format_version": FORMAT_VERSION, "in_use": in_use, "made_by_raymt": sorted(self.own)}
        )

    def _in_the_way(self, path: str) -> UserError:
        return UserError(
            f"{self.out} holds a `{path}` that no run made, and would lose it. Move it, or choose another --out."
        )
