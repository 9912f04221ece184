"""A recipe's YAML as plain values, with the line on which each key stands."""

import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from model import limits
from model.errors import UserError
from pipeline.formats.decoding import decode, encoding_of

Key = tuple[str | int, ...]


DEEPEST = 50


@dataclass(frozen=True)
class Origin:
    """Where a key was written."""

    source: Path | str  # A file, or what a message calls anything else, such as an override.
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.source} line {self.line}" if self.line else str(self.source)

    def is_under(self, folder: Path) -> bool:
        return isinstance(self.source, Path) and self.source.is_relative_to(folder)


class _TooLarge(Exception):
    def explained(self, where: object) -> UserError:
        return UserError(
            f"{where} has over {limits.RECIPE_VALUES:,} values or {DEEPEST} levels, once its aliases are written out."
            " Remove the aliases that hold other aliases, or themselves."
        )


class _RecipeLoader(yaml.SafeLoader):
    """Only true and false are flags: `no` is Norwegian. Dates stay text."""

    def get_single_node(self) -> yaml.Node | None:
        """Counts the values first: a few aliases can stand for billions, or for themselves."""
        try:
            root = super().get_single_node()
        except RecursionError:
            raise _TooLarge from None
        waiting, count = [(root, 0)], 0
        while waiting:
            node, depth = waiting.pop()
            if isinstance(node, yaml.CollectionNode):
                children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
                waiting += [(child, depth + 1) for child in children]
            count += 1
            if count + len(waiting) > limits.RECIPE_VALUES or depth > DEEPEST:
                raise _TooLarge
        return root


_RecipeLoader.yaml_implicit_resolvers = {
    first: [
        (tag, re.compile("^(?:true|false)$", re.IGNORECASE) if tag.endswith(":bool") else pattern)
        for tag, pattern in resolvers
        if not tag.endswith(":timestamp")
    ]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def parse_value(text: str) -> Any:
    """The right side of KEY=VALUE. What is not YAML, such as *.tsv, is text."""
    try:
        return yaml.load(text, _RecipeLoader)
    except _TooLarge as error:
        raise error.explained(f"The value {text:.40}") from None
    except yaml.YAMLError:
        return text


def read_document(path: Path) -> tuple[dict[str, Any], dict[Key, Origin]]:
    try:
        content = path.read_bytes()
        text = decode(content, encoding_of(content, path, "utf-8"), path)  # YAML is Unicode, and skips the mark.
        document, root = yaml.load(text, _RecipeLoader), yaml.compose(text, _RecipeLoader)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    except _TooLarge as error:
        raise error.explained(path) from None
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", " ".join(str(error).split()))
        where = Origin(path, mark.line + 1 if mark else None)
        raise UserError(f"{where} is not valid YAML ({problem}). Indent with spaces, and quote odd values.") from error
    if not isinstance(document, dict):
        raise UserError(f"{path} is not a recipe. A recipe is YAML with at least `languages` and `data.train`.")
    origins: dict[Key, Origin] = {(): Origin(path)}
    _locate(root, (), path, origins)
    return document, origins


def _locate(node: yaml.Node | None, key: Key, path: Path, origins: dict[Key, Origin]) -> None:
    if len(key) > 4:
        return
    children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(name.value, name, value) for name, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, value, value) for index, value in enumerate(node.value)]
    for name, start, value in children:
        origin = Origin(path, start.start_mark.line + 1)
        if (*key, name) in origins:
            raise UserError(f"{origin}: `{name}` is given twice, and the first would be lost. Join them.")
        origins[*key, name] = origin
        _locate(value, (*key, name), path, origins)
