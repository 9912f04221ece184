"""From a file or a built-in name, its `extends` chain and KEY=VALUE overrides, to a checked recipe."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from model.errors import UserError, check_format
from pipeline.storage.addresses import without_secrets

from . import schema
from .corpus_keys import numbered
from .documents import Key, Origin, parse_value, read_document
from .editions import across_editions
from .model_names import anchored_model
from .schema import FORMAT_VERSION, Recipe

RecipeSource = str | os.PathLike[str] | Mapping[str, Any]  # A built-in name, a file, or what a file would hold.
Overrides = Sequence[str] | Mapping[str, Any]  # Each as KEY=VALUE, or the values by their dotted keys.

BUILT_IN = Path(__file__).parent
SYNTHETIC = "synthetic:"
SECTIONS: dict[str, type[schema.Section]] = {
    "data": schema.Data,
    "model": schema.Model,
    "train": schema.Train,
    "average": schema.Average,
    "search": schema.SearchSection,
    "scores": schema.ExtraScores,
    "register": schema.Register,
}
ENTRIES: dict[object, type[schema.Section]] = {
    "augment": schema.Augment,
    "downloads": schema.DownloadEntry,
    "back_translation": schema.BackTranslation,
    "distillation": schema.Distillation,
}


@dataclass
class RecipeDraft:
    """A recipe that is not yet checked, and where each of its keys was written."""

    document: dict[str, Any]
    origins: dict[Key, Origin]

    @classmethod
    def read(cls, path: Path) -> "RecipeDraft":
        document, origins = _inherit(path, seen=())
        document.setdefault("name", name_from(path.stem))
        return cls(document, origins)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "RecipeDraft":
        """Its paths are relative to the current folder. Without a name, it has that of the recipe that it extends."""
        own = deepcopy(dict(given))
        name = name_from(Path(str(own.get("extends") or "")).stem)
        inner = [(section, key) for section in SECTIONS if isinstance(own.get(section), dict) for key in own[section]]
        origins: dict[Key, Origin] = dict.fromkeys([(), *((key,) for key in own), *inner], Origin("The recipe"))
        document, origins = _extend(own, origins, Path.cwd(), seen=())
        document.setdefault("name", name)
        return cls(document, origins)

    def set(self, dotted: str, value: Any, origin: Origin, folder: Path) -> None:
        """Paths in `value` are relative to `folder`."""
        key = _assign(self.document, numbered(self.document, dotted.split("."), origin), value, origin)
        if key[0] == "languages":
            self.document.pop("directions", None)
        kept = {other: where for other, where in self.origins.items() if other[: len(key)] != key}
        self.origins = {key[:depth]: origin for depth in range(1, len(key) + 1)} | kept
        _anchor_paths(self.document, folder)

    def override(self, overrides: Overrides) -> "RecipeDraft":
        if isinstance(overrides, Mapping):
            for dotted, value in _by_dotted_key(overrides).items():
                self.set(dotted, deepcopy(value), Origin(f"The override {dotted}"), Path.cwd())
            return self
        if not isinstance(overrides, Sequence) or isinstance(overrides, str):
            raise UserError('The overrides should be a dict. Write, for example, {"train.steps": 200}.')
        for override in overrides:
            dotted, equals, text = str(override).partition("=")
            if not equals or not dotted:
                raise UserError(f"{override!r} is not KEY=VALUE. Write, for example, train.steps=200.")
            self.set(dotted, parse_value(text), Origin(override), Path.cwd())
        return self

    def checked(self) -> Recipe:
        try:
            recipe = Recipe.model_validate(self.document)
        except ValidationError as error:
            errors = sorted(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
            if self.document.get("directions") is not None:  # `languages` then only repeats their first.
                errors.sort(key=lambda details: details["loc"][:1] == ("languages",))
            raise UserError(_explain(errors[0], self.origins)) from None
        if not any(entry.weight for entry in recipe.data.train):
            last = ("data", "train", len(recipe.data.train) - 1, "weight")
            origin = next(
                self.origins[last[:depth]] for depth in range(len(last), -1, -1) if last[:depth] in self.origins
            )
            raise UserError(f"{origin}: every corpus of `data.train` is switched off. Give one a weight above 0.")
        return across_editions(recipe, self.origins, BUILT_IN)


def _by_dotted_key(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """As with `extends`, a section's keys that are not given stay as they are."""
    dotted: dict[str, Any] = {}
    for key, value in overrides.items():
        if key in SECTIONS and isinstance(value, Mapping):
            dotted |= {f"{key}.{name}": each for name, each in value.items()}
        else:
            dotted[key] = value
    return dotted


def load_recipe(name: RecipeSource, overrides: Overrides = ()) -> Recipe:
    """Paths come back absolute: a file's are relative to that file, an override's to the current folder."""
    if isinstance(name, Mapping):
        draft = RecipeDraft.of(name)
    elif isinstance(name, str | os.PathLike):
        draft = RecipeDraft.read(find(os.fspath(name), Path.cwd()))
    else:
        raise UserError(f"A recipe is a built-in name, a path or a dict, not a {type(name).__name__}.")
    return draft.override(overrides).checked()


def name_from(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text).strip(".-") or "model"


def built_in_names(built_in: Path = BUILT_IN) -> list[str]:
    return sorted(path.stem for path in built_in.glob("*.yaml"))


def find(name: str, folder: Path, built_in: Path = BUILT_IN, kind: str = "recipe") -> Path:
    if (path := folder / os.path.expanduser(name)).is_file():
        return Path(os.path.abspath(path))
    if name in (names := built_in_names(built_in)):
        return built_in / f"{name}.yaml"
    near = difflib.get_close_matches(name, names + [path.name for path in folder.glob("*.y*ml")], n=1)
    cure = f"Did you mean {near[0]}?" if near else f"The built-in ones are {', '.join(names)}."
    raise UserError(f"{name} is neither a {kind} file nor a built-in {kind}. {cure}")


def _inherit(path: Path, seen: tuple[Path, ...]) -> tuple[dict[str, Any], dict[Key, Origin]]:
    if path in seen:
        raise UserError(f"{path} extends itself, through {seen[-1]}. Remove one `extends`.")
    return _extend(*read_document(path), path.parent, (*seen, path))


def _extend(
    document: dict[str, Any], origins: dict[Key, Origin], folder: Path, seen: tuple[Path, ...]
) -> tuple[dict[str, Any], dict[Key, Origin]]:
    check_format({"format_version": FORMAT_VERSION, **document}, FORMAT_VERSION, origins[()])
    listed = document.get("directions")
    if listed and isinstance(listed, list) and document.get("languages", listed[0]) != listed[0]:
        raise UserError(f"{origins['languages',]}: `directions` takes the place of `languages`. Remove one of them.")
    if (parent := document.pop("extends", None)) is not None:
        try:
            parent_path = find(str(parent), folder)
        except UserError as error:
            raise UserError(f"{origins['extends',]}: {error}") from None
        inherited, inherited_origins = _inherit(parent_path, seen)
        inherited.pop("name", None)  # Or two recipes would share one folder and one registered model.
        if "languages" in document:
            inherited.pop("directions", None)
        for key, value in document.items():
            below = inherited.get(key)
            if isinstance(value, dict) and isinstance(below, dict):
                if isinstance(value.get("downloads"), dict) and isinstance(below.get("downloads"), dict):
                    value["downloads"] = below["downloads"] | value["downloads"]
                document[key] = below | value
        document, origins = inherited | document, inherited_origins | origins
    _anchor_paths(document, folder)
    return document, origins


def _assign(document: dict[str, Any], names: list[str], value: Any, origin: Origin) -> Key:
    node: Any = document
    key: list[str | int] = []
    for depth, name in enumerate(names, start=1):
        if isinstance(node, list) and name.isdigit() and int(name) < len(node):
            key.append(int(name))
        elif isinstance(node, dict):
            key.append(name)
            node.setdefault(name, None)
        else:
            raise UserError(f"{origin}: {'.'.join(names[: depth - 1])} has no part `{name}`. Give its whole value.")
        if depth == len(names):
            node[key[-1]] = value
        elif node[key[-1]] is None:
            node[key[-1]] = {}
        elif isinstance(node, list) and isinstance(node[int(name)], str):
            node[int(name)] = {"path": node[int(name)]}
        else:
            node[key[-1]] = copy(node[key[-1]])  # Through a YAML alias, another corpus may have the same value.
        node = node[key[-1]]
    return tuple(key)


def _anchor_paths(document: dict[str, Any], folder: Path) -> None:
    """Make the relative paths absolute. Whatever has the wrong shape is left for the schema to refuse."""
    if isinstance(start := document.get("init_from"), str):
        document["init_from"] = anchored_model(start, folder)
    data = document["data"] if isinstance(document.get("data"), dict) else {}
    downloads = data["downloads"] if isinstance(data.get("downloads"), dict) else {}

    def anchored(value: Any, named_sets: bool = False) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if isinstance(value, dict):
            paths = {"path", "source", "target"} & set(value) or (set(value) if named_sets else set())
            return {key: anchored(item) if key in paths else item for key, item in value.items()}
        if not isinstance(value, str) or not value or "://" in value or value.startswith(SYNTHETIC):
            return value
        return value if value.partition("::")[0] in downloads else os.path.join(folder, os.path.expanduser(value))

    if "glossary" in document:
        document["glossary"] = anchored(document["glossary"])
    for key in {"train", "valid", "test", "tokenizer"} & set(data):
        data[key] = anchored(data[key], named_sets=key == "test")
    if isinstance(data.get("encoder"), str):
        data["encoder"] = anchored_model(data["encoder"], folder)
    for entries in (data.get("back_translation"), data.get("distillation")):
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, dict) and "text" in entry:
                entry["text"] = anchored(entry["text"])
            if isinstance(entry, dict) and isinstance(entry.get("model"), str):
                entry["model"] = anchored_model(entry["model"], folder)


def _explain(error: ErrorDetails, origins: dict[Key, Origin]) -> str:
    key = tuple(part for part in error["loc"] if "[" not in str(part))
    unlisted = tuple(part for part in key if part != 0)  # One entry may stand without its list.
    origin = next(origins[way[:n]] for n in range(len(key), -1, -1) for way in (key, unlisted) if way[:n] in origins)
    dotted = ".".join(map(str, key))
    if key == ("variations",):
        return f"{origin}: a file with `variations` is a sweep. Run it with `raymt sweep`."
    if error["type"] == "extra_forbidden":
        return f"{origin}: unknown key `{dotted}`. {_suggest(key)}"
    if error["type"] == "missing" and key[0] == "languages":
        return f"{origin}: `languages` needs a source and a target. Write, for example, languages: [en, de]"
    if key[0] == "directions" and error["type"] != "value_error":
        return (
            f"{origin}: `directions` should be pairs of languages. Write, for example, directions: [[en, de], [de, en]]"
        )
    if error["type"] == "missing" and "languages" in key:
        return f"{origin}: `languages` needs two. Write, for example, languages: [en, de]"
    if error["type"] == "missing":
        return f"{origin}: `{'data.train' if dotted == 'data' else dotted}` is missing. Add it; see docs/recipes.md."
    problem = re.sub(r"^(Value error, |Input |\w+ (?=should))| or instance of \w+", "", error["msg"])
    if error["type"] == "string_pattern_mismatch" and "languages" in key:
        problem = "should be a language's code or name, such as de, pt-BR or German"
    elif error["type"] == "string_pattern_mismatch":
        allowed = "no spaces" if key[-1] == "tag" else "only letters, digits, dots, hyphens and underscores"
        problem = f"should hold {allowed}"
    if error["type"] == "value_error" and problem.endswith("."):  # It names the cure itself.
        return f"{origin}: `{dotted}` {problem}"
    given = without_secrets(repr(error["input"]))
    return f"{origin}: `{dotted}` {problem.replace('valid tuple', 'list of two')}, not {given:.80}."


def _suggest(key: Key) -> str:
    if key[0] == "glossary":
        return f"The keys here are {', '.join(schema.GlossaryEntry.model_fields)}."
    section: type[schema.Section] = SECTIONS[str(key[0])] if len(key) > 1 else Recipe
    if len(key) > 2:
        section = ENTRIES.get(key[1], schema.CorpusEntry)
    if len(key) > 3 and key[-2] == "model":
        section = schema.Endpoint
    if len(key) > 2 and key[-2] in ("clean", "keep"):
        section = schema.Clean if key[-2] == "clean" else schema.Keep
    name, prefix = str(key[-1]).lower(), "".join(f"{part}." for part in key[:-1])
    siblings = [field.alias or name for name, field in section.model_fields.items()]
    if section is Recipe:
        siblings.append("extends")
    near = [f"{title}.{name}" for title, other in SECTIONS.items() if len(key) < 3 and name in other.model_fields]
    as_long = [sibling for sibling in siblings if len(sibling) == len(name)]  # A wrong letter is the likeliest slip.
    matches = difflib.get_close_matches(name, as_long, cutoff=0.8) or difflib.get_close_matches(name, siblings)
    near += [prefix + match for match in matches]
    return f"Did you mean `{near[0]}`?" if near else f"The keys here are {', '.join(siblings)}."
